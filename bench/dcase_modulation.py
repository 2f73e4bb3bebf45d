"""AUC, pAUC and alerts of two back ends on the published modulation spectra of DCASE 2020, Task 2.

    python bench/dcase_modulation.py DIR [--json] [--only paper|default]

DIR holds a TYPE_id_NN.npz for each machine, with the arrays `train`, `test` and `anomalous`.
`paper` is the back end of the `modulation` recipe, and `default` all that the default recipe
attaches to its modulation feature. Both are fitted, calibrated and scored by the product's own code,
and their scores go through the real monitor. `caught` is the share of five-minute stretches of faulty clips
that raise an anomaly, and `false_alerts` counts the alerts on the healthy clips, played as one stream.
"""

import argparse
import json
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from edgeasd import wording
from edgeasd.audio.window import Window
from edgeasd.diagnosis.observation import Observation
from edgeasd.features.common import COMMON_FEATURES
from edgeasd.lab.alert_figures import measure_alerts
from edgeasd.lab.figures import Row, Table
from edgeasd.lab.metrics import estimate, trials
from edgeasd.lab.pump import pump
from edgeasd.model.calibration import calibrate
from edgeasd.model.corrections.profile import fit_profile
from edgeasd.model.examples import extract
from edgeasd.model.model import Model, part_key
from edgeasd.model.modes.duty_cycle import fit_duty_cycle
from edgeasd.model.pipeline import fit_stages
from edgeasd.model.recipe import load_recipe
from edgeasd.model.summary import Summary
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.training.folds import hold_out

CLIP_S = 10
RECIPES = {"paper": "modulation", "default": "default"}


def modulation_view(name):
    """A recipe with only the detectors that depend on its modulation feature."""
    recipe = load_recipe(name)
    return recipe.keeping([d for d in recipe.detectors if recipe.feature_of(d) == "modulation"])


def measure(recipe, path):
    # The data holds no sound. All clips get one spectrum, which shows no change of gain or mode.
    blank = extract(Window(pump(CLIP_S)), COMMON_FEATURES)
    spec = recipe.features["modulation"]
    with np.load(path) as arrays:
        train, test = (
            [
                replace(blank, features=blank.features | {spec: row.ravel().astype(np.float32)}, position=i)
                for i, row in enumerate(arrays[part])
            ]
            for part in ("train", "test")
        )
        anomalous = arrays["anomalous"].astype(bool)
    calibration = calibrate(recipe, train, hold_out(recipe, train).raw)
    parts = {
        "profile": fit_profile(train[:2]),
        "duty-cycle": fit_duty_cycle(train, [], calibration.scales[""].held_out, CLIP_S),
    }
    fitted = fit_stages(recipe, train) | {
        part_key(name, calibration, ""): part for name, part in parts.items()
    }
    model = Model(recipe, fitted, calibration, Summary.model_construct())
    seen = [Observation(example, model.judge(example)) for example in test]
    alerts = measure_alerts(
        lambda: Monitor(model, AlertSettings(), Incidents(path.stem), CLIP_S),
        compress(seen, ~anomalous),
        compress(seen, anomalous),
        CLIP_S,
    )
    return Row(
        path.stem, estimate([trials([each.verdict.score for each in seen], anomalous)]), alerts=[alerts]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", choices=RECIPES, help="measure one back end")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.folder.glob("*.npz"))):
        parser.error(f"{arguments.folder} holds no .npz files")
    recipes = {key: modulation_view(name) for key, name in RECIPES.items() if arguments.only in (None, key)}
    tables = {name: Table(r.name, [measure(r, path) for path in paths]) for name, r in recipes.items()}
    if arguments.json:
        print(json.dumps({name: table.as_json() for name, table in tables.items()}))
        return
    lines = [["", *(title for name in tables for title in (f"{name} AUC", "pAUC", "caught", "false alerts"))]]
    for rows in zip(*([*table.machines, table.mean] for table in tables.values()), strict=True):
        lines.append([rows[0].name])
        for found in (row.as_json() for row in rows):
            lines[-1] += [
                *(f"{100 * found[key]:.1f}" for key in ("auc", "pauc", "caught")),
                str(found["false_alerts"]),
            ]
    print(wording.table(lines, numbers=True))


if __name__ == "__main__":
    main()
