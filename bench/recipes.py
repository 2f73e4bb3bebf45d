"""The tables of docs/recipes.md: every recipe's accuracy and cost, and the four classifiers' F1.

    python -m bench.recipes DATA [ROW ...]

DATA holds the data sets `mimii`, `mimii-0dB` and `drone`. A ROW is a recipe's name, or `classifiers`;
with none, all are measured. Costs are CPU time on one thread, on the drone's training flights.
"""

from bench import timing  # isort: skip

import argparse
import tempfile
from pathlib import Path

from edgeasd.audio.framing import Framing
from edgeasd.audio.window import Window
from edgeasd.lab.evaluation import evaluate
from edgeasd.lab.figures import tabulate
from edgeasd.lab.layouts import read_dataset
from edgeasd.lab.supervised import classify
from edgeasd.model.recipe import load_recipe, recipe_names
from edgeasd.model.store import save_model
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train

SETS = ("mimii", "mimii-0dB", "drone")


def line(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*titles):
    line(*titles)
    print("|---" + "|---:" * (len(titles) - 1) + "|")


def means(done, dataset):
    if done.problems:
        raise SystemExit("\n".join(done.problems))
    return {name: table.mean.estimates for name, table in tabulate(done.outcomes, dataset).items()}


def costs(recipe, dataset):
    """Training with its features and calibration, one window from samples to score, and the model."""
    clips = dataset.machines[0].splits[0].train
    windows = [window for clip in clips for window in clip.windows(Framing(recipe.window_s))]
    start_s = timing.cpu_s()
    baseline = Baseline(recipe)
    for window in windows:
        baseline.add_window(window)
    model = train(baseline)
    train_s = timing.cpu_s() - start_s
    samples = windows[len(windows) // 2].samples
    window_s = timing.race({"": lambda: model.judge(model.extract(Window(samples)))})[""]
    with tempfile.TemporaryDirectory() as folder:
        save_model(Path(folder), model, baseline)
        sizes = {path.name: path.stat().st_size / 1e6 for path in Path(folder).iterdir()}
    scoring_mb = sum(size for name, size in sizes.items() if not name.startswith("baseline."))
    return (
        f"{train_s:.1f} s",
        f"{1000 * window_s:.1f} ms",
        f"{scoring_mb:.2f} MB",
        f"{sum(sizes.values()):.1f} MB",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DATA")
    parser.add_argument("rows", nargs="*", metavar="ROW", default=[*recipe_names(), "classifiers"])
    arguments = parser.parse_args()
    datasets = [read_dataset(arguments.folder / name) for name in SETS]
    if recipes := [load_recipe(name) for name in arguments.rows if name != "classifiers"]:
        heading("Recipe", *SETS, "Training", "A window", "Model", "Folder")
    for recipe in recipes:
        found = [means(evaluate(dataset, [recipe]), dataset)[recipe.name] for dataset in datasets]
        cells = (f"{100 * each['auc'].value:.1f} / {100 * each['pauc'].value:.1f}" for each in found)
        line(f"`{recipe.name}`", *cells, *costs(recipe, datasets[-1]))
    if "classifiers" in arguments.rows:
        print()
        heading("Classifier", *SETS, "mimii, UBM-All")
        runs = [*((dataset, False) for dataset in datasets), (datasets[0], True)]
        found = [means(classify(data, load_recipe("ivector-ocsvm"), pooled), data) for data, pooled in runs]
        for name in found[0]:
            f1s = (each[name]["f1"] for each in found)
            line(f"`{name}`", *(f"{100 * f.value:.1f} ({100 * f.low:.0f}-{100 * f.high:.0f})" for f in f1s))


if __name__ == "__main__":
    main()
