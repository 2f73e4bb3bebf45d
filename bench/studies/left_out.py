"""How well the settings of `default` carry over to a machine that had no say in them, as AUC in percent.

The 512 candidates are every set of views that includes `modulation`, with and without each kind of constant.
For each machine in turn, the best candidate on the others is scored on it. MIMII counts as the mean of its
four microphones. Nothing is corrected or set aside. The other rows' target says that no part of `default`
does harm.
"""

from collections import defaultdict
from itertools import islice, product

import numpy as np
import soundfile
from scipy.stats import rankdata

from bench.parts.recordings import brief_sounds, cut, drone, read_all, toycars, whole_windows
from bench.suite import Figure
from edgeasd.audio.framing import Framing
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.datasets import FOLDS
from edgeasd.model.calibration import calibrate
from edgeasd.model.examples import extract
from edgeasd.model.pipeline import Pipeline, fit_stages
from edgeasd.model.recipe import load_recipe
from edgeasd.training.folds import hold_out

DEFAULT = load_recipe("default")
VIEWS = {name: view for name, view in DEFAULT.detectors.items() if name != "treble"}
"""The sets hold no treble."""
CONSTANTS = {
    "tolerances": {"tolerance_db": 0.01, "top_tolerances_db": ()},
    "least_spread": {"least_spread": 1e-6},
    "head_start": {"head_start": 0.0},
}
"""The settings that switch each one off."""
CHOICES = [*(name for name in VIEWS if name != "modulation"), *CONSTANTS]
NOISE_DB, DRAWS = 12, range(20, 24)


def views_of(chosen):
    """By the name of their column of raw scores, which only the tolerances change."""
    off = {key: value for name in CONSTANTS.keys() - chosen for key, value in CONSTANTS[name].items()}
    return {
        name + ("" if "tolerances" in chosen else "-exact"): view.model_copy(
            update={key: value for key, value in off.items() if hasattr(view, key)}
        )
        for name, view in VIEWS.items()
        if name in chosen or name == "modulation"
    }


def recipe_of(views, window_s):
    return DEFAULT.model_copy(update={"detectors": views, "window_s": window_s})


EVERY_VIEW = views_of(set(CHOICES)) | views_of(set(CHOICES) - {"tolerances"})
CANDIDATES = [
    frozenset(name for name, on in zip(CHOICES, switches, strict=True) if on)
    for switches in product((True, False), repeat=len(CHOICES))
]
CANDIDATE_VIEWS = [views_of(chosen) for chosen in CANDIDATES]


def examples(sounds, window_s):
    return [extract(w, DEFAULT.features.values()) for sound in sounds for w in cut(sound, Framing(window_s))]


def aucs(train, healthy, faulty, window_s):
    """Of each candidate, on one split."""
    whole = recipe_of(EVERY_VIEW, window_s)
    held_out = hold_out(whole, train).raw
    pipeline = Pipeline(whole, fit_stages(whole, train))
    raw = np.array([[score.value for score in pipeline.scores(e).values()] for e in healthy + faulty])
    fused = []
    for views in CANDIDATE_VIEWS:
        columns = [list(EVERY_VIEW).index(name) for name in views]
        scale = calibrate(recipe_of(views, window_s), train, held_out[:, columns]).scales[""]
        fused.append(whole.fusion.fuse((raw[:, columns] - scale.centres) / scale.spreads + scale.head_starts))
    ranks = rankdata(fused, axis=1)[:, len(healthy) :]
    return 100 * (ranks.mean(axis=1) - (len(faulty) + 1) / 2) / len(healthy)


def splits(run):
    """Each as its set, its machine, and the arguments of `aucs`."""
    data = run.data
    for folder in sorted([*data.glob("mimii/*/id_*"), *data.glob("mimii-0dB/*/id_*")]):
        name, machine = folder.parts[-3], "/".join(folder.parts[-2:])
        clips = [
            [soundfile.read(path, dtype="float32", always_2d=True)[0] for path in sorted(part.iterdir())]
            for part in (folder / "normal", folder / "abnormal")
        ]
        for channel in range(clips[0][0].shape[1]):
            normal, faulty = (examples([clip[:, channel] for clip in part], 10) for part in clips)
            for held in np.array_split(np.arange(len(normal)), FOLDS):
                start, end = held[0], held[-1] + 1
                yield name, machine, (normal[:start] + normal[end:], normal[start:end], faulty, 10)
    for draw in DRAWS:
        yield "noisy drone", "drone", (*(examples(part, 10) for part in drone(data, NOISE_DB, draw)), 10)
    learned, healthy, broken = drone(data)
    good, bad = (whole_windows(part).reshape(-1, 10 * RATE_HZ) for part in (healthy, broken))
    briefly = [np.append(a[: 8 * RATE_HZ], b[8 * RATE_HZ :]) for a, b in zip(good, bad, strict=False)]
    yield "drone, 2 s in 10", "drone", (*(examples(part, 10) for part in (learned, healthy, briefly)), 10)
    for folder in toycars(run):
        parts = (read_all(folder / part) for part in ("train", "test/normal", "test/anomaly"))
        train, healthy, faulty = (examples(part, 6) for part in parts)
        yield "ToyCars", f"ToyCar/{folder.name}", (train, healthy, faulty, 6)
        for few in np.array_split(train, 4):
            yield "ToyCars, 8 clips", f"ToyCar/{folder.name}", (list(few[::6][:8]), healthy, faulty, 6)
    yield "brief sounds", "slider/id_00", (*(examples(part, 10) for part in brief_sounds(data)), 10)


def measure(run):
    found = defaultdict(list)
    for name, machine, split in islice(splits(run), 25 if run.quick else None):
        found[name, machine].append(aucs(*split))
    table = {key: np.mean(rows, axis=0) for key, rows in found.items()}
    sets = list(dict.fromkeys(name for name, _ in table))
    picks = {
        machine: int(np.mean([row for (_, other), row in table.items() if other != machine], axis=0).argmax())
        for _, machine in table
    }

    def means(pick):
        by_set = {
            each: np.mean([r[pick(m)] for (name, m), r in table.items() if name == each]) for each in sets
        }
        return by_set | {"Mean": np.mean(list(by_set.values()))}

    def fixed(chosen):
        return means(lambda _: CANDIDATES.index(frozenset(chosen)))

    default = fixed(CHOICES)

    def figure(title, aucs, target, met):
        return Figure(title, {name: f"{auc:.1f}" for name, auc in aucs.items()}, target, met(aucs["Mean"]))

    yield figure("`default`", default, "85", lambda auc: auc >= 85)
    yield figure(
        "Chosen without it", means(picks.get), "`default` - 3", lambda auc: auc >= default["Mean"] - 3
    )
    for name in CHOICES:
        without = fixed(set(CHOICES) - {name})
        yield figure(f"No `{name}`", without, "Under `default` + 1", lambda auc: auc < default["Mean"] + 1)
