"""How well `default` ranks faults above normal sound, beside other recipes and beside its own parts.

    python bench/accuracy.py DATA [--recipes NAME ...] [--no-ablation]

DATA holds dcase2020-modulation/, mimii/, mimii-0dB/, drone/ and interference/. Figures are AUC / pAUC
in percent. The neural recipes need the torch extra, and take most of the time.
"""

import argparse
from pathlib import Path

import numpy as np
from dcase_modulation import measure, modulation_view
from recordings import Sound, drone, read_all, rms, tone, whole_windows, with_noises

from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.datasets import Dataset, Machine, Split
from edgeasd.lab.evaluation import evaluate
from edgeasd.lab.figures import Table, tabulate
from edgeasd.lab.layouts import read_dataset
from edgeasd.model.recipe import load_recipe

PEERS = ["dense-ae", "modulation", "fisher-gmm", "ivector-ocsvm", "copy-reference", "ensemble"]
TARGETS = {"dcase2020-modulation": "92.2 / 83", "mimii": "88", "mimii-0dB": "85", "noisy drone": "90"}
NOISE_DB = 12
DRAWS = 10


def as_machine(name, learned, healthy, faulty):
    train, good, bad = (
        [Sound(Path(name, part, str(i)), part == "faulty", samples=sound) for i, sound in enumerate(sounds)]
        for part, sounds in {"learned": learned, "healthy": healthy, "faulty": faulty}.items()
    )
    return Machine(name, [Split(train, [*good, *bad])])


def noisy_drone(data, first_draw):
    """Each draw of the noise is a machine of its own."""
    draws = range(first_draw, first_draw + DRAWS)
    return Dataset("", [as_machine(f"draw{d}", *drone(data, NOISE_DB, d)) for d in draws], "window")


def brief_sounds(data):
    """Not real faults: 0.3 s of a tone or an everyday sound, 6 dB above a healthy slider, in each window."""
    clips = read_all(data / "dcase2020/slider/train")
    learned, healthy = clips[: len(clips) * 2 // 3], clips[len(clips) * 2 // 3 :]
    random = np.random.default_rng(1)
    length = round(0.3 * RATE_HZ)
    events = [tone(length, hz) for hz in random.uniform(500, 5000, 40)]
    for noise in read_all(data / "interference"):
        start = max(0, np.abs(noise).argmax() - length // 3)
        events.append(noise[start : start + length])
    hosts = whole_windows(healthy).reshape(len(healthy), -1)
    faulty = [
        with_noises(hosts[i % len(hosts)], [event], [random.uniform(0, 9)], 2 * rms(*learned))
        for i, event in enumerate(events)
    ]
    return Dataset("", [as_machine("slider", learned, healthy, faulty)], "window")


def ablations(default):
    names = list(default.detectors)
    parts = {f"  without {name}": [other for other in names if other != name] for name in names}
    parts |= {f"  {name} alone": [name] for name in names}
    recipes = [default.keeping(kept).model_copy(update={"name": name}) for name, kept in parts.items()]
    summed = default.fusion.model_copy(update={"kind": "sum"})
    return [*recipes, default.model_copy(update={"name": "  fused by sum", "fusion": summed})]


def cell(table):
    estimates = table.mean.estimates
    return f"{100 * estimates['auc'].value:.1f} / {100 * estimates['pauc'].value:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--recipes", nargs="*", default=PEERS, metavar="NAME", help="to set beside default")
    parser.add_argument("--no-ablation", action="store_true")
    parser.add_argument(
        "--first-draw", type=int, default=20, help="the settings were chosen on draws 0 to 11"
    )
    arguments = parser.parse_args()
    data, default = arguments.data, load_recipe("default")
    parts = [] if arguments.no_ablation else ablations(default)
    recipes = [default, *parts, *map(load_recipe, arguments.recipes)]

    paths = sorted((data / "dcase2020-modulation").glob("*.npz"))
    views = {name: modulation_view(name) for name in ("default", "modulation")}
    columns = {
        "dcase2020-modulation": {n: Table(n, [measure(r, p) for p in paths]) for n, r in views.items()}
    }
    sets = {
        "mimii": lambda: read_dataset(data / "mimii"),
        "mimii-0dB": lambda: read_dataset(data / "mimii-0dB"),
        "noisy drone": lambda: noisy_drone(data, arguments.first_draw),
        "brief sounds": lambda: brief_sounds(data),
    }
    for name, make in sets.items():
        dataset = make()
        evaluation = evaluate(dataset, recipes)
        for problem in evaluation.problems:
            print(f"{name}: {problem}")
        columns[name] = tabulate(evaluation.outcomes, dataset)

    def row(title, cells):
        print(f"{title:22}" + "".join(f"{text:>22}" for text in cells))

    row("", columns)
    row("target", (TARGETS.get(name, "") for name in columns))
    for name in (recipe.name for recipe in recipes):
        row(name, (cell(tables[name]) if name in tables else "-" for tables in columns.values()))
    print("\ndefault's AUC, with its 95% interval and by machine")
    for name, tables in columns.items():
        auc = tables["default"].mean.estimates["auc"]
        machines = (f"{m.name} {100 * m.estimates['auc'].value:.0f}" for m in tables["default"].machines)
        print(f"{name} ({100 * auc.low:.1f} to {100 * auc.high:.1f}): {', '.join(machines)}")


if __name__ == "__main__":
    main()
