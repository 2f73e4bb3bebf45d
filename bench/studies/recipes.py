"""Every [recipe](recipes.md) on the sets of [ranking](#ranking), as AUC / pAUC in percent, with each machine
alone.

The drone has two draws of its noise here. The sets are small, so they rank recipes roughly and do not compare
with published tables. The costs are for the drone's 15 minutes, and "Model" is what scoring loads.
"""

import time
from dataclasses import replace
from statistics import mean

from bench.parts.ranking import percent, tables
from bench.parts.recordings import ranked_set
from bench.parts.timing import duration, race
from bench.suite import Figure, needs
from edgeasd.audio.framing import Framing
from edgeasd.audio.window import Window
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.evaluation import evaluate
from edgeasd.model.recipe import load_recipe, recipe_names
from edgeasd.model.store import save_model
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train

SETS = ("mimii", "mimii-0dB", "noisy drone", "brief sounds")


def costs(recipe, clips, folder):
    windows = [window for clip in clips for window in clip.windows(Framing(recipe.window_s))]
    start_s = time.process_time()
    baseline = Baseline(recipe)
    for window in windows:
        baseline.add_window(window)
    model = train(baseline)
    train_s = time.process_time() - start_s
    samples = windows[len(windows) // 2].samples
    window_s = race({"": lambda: observe(model, Window(samples))})[""]
    save_model(folder, model, baseline)
    size = sum(path.stat().st_size for path in folder.iterdir() if not path.name.startswith("baseline."))
    return {"Training": duration(train_s), "A window": duration(window_s), "Model": f"{size / 1e6:.1f} MB"}


def measure(run):
    needs("torch")
    sets = {name: ranked_set(run.data, name) for name in SETS}
    sets["noisy drone"] = drone = replace(sets["noisy drone"], machines=sets["noisy drone"].machines[:2])
    aucs = {}
    for name in dict.fromkeys(["default", *(["modulation"] if run.quick else recipe_names())]):
        recipe = load_recipe(name)
        rows = {title: tables(evaluate(each, [recipe]), each)[name].mean for title, each in sets.items()}
        aucs[name] = mean(percent(row, "auc") for row in rows.values())
        columns = {title: f"{percent(r, 'auc'):.1f} / {percent(r, 'pauc'):.1f}" for title, r in rows.items()}
        columns |= {"Mean AUC": f"{aucs[name]:.1f}"}
        columns |= costs(recipe, drone.machines[0].splits[0].train, run.scratch / name)
        if name == "default":
            yield Figure("`default`", columns, "90", aucs[name] >= 90)
        else:
            yield Figure(f"`{name}`", columns, "Under `default`", aucs[name] < aucs["default"])
