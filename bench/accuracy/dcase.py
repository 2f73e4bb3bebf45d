"""The full test sets of ten DCASE 2020 machines, as published modulation spectra, which only one view can
use.

The product's own code fits, calibrates and scores them. [Stretches and false alerts](evaluation.md#alerts)
are as in `evaluate`. The figures are means over machines, in percent with 95% intervals.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from bench.parts.ranking import ranked
from bench.suite import Figure, at_most
from edgeasd.audio.window import Window
from edgeasd.diagnosis.observation import Observation
from edgeasd.features.common import COMMON_FEATURES
from edgeasd.lab.alert_figures import measure_alerts
from edgeasd.lab.figures import Row, Table
from edgeasd.lab.metrics import estimate, trials
from edgeasd.lab.pump import pump
from edgeasd.model.calibration import calibrate
from edgeasd.model.examples import extract
from edgeasd.model.model import Model
from edgeasd.model.modes.fitting import fit_duty_cycle
from edgeasd.model.normal_sound import with_corrections
from edgeasd.model.pipeline import fit_stages
from edgeasd.model.recipe import load_recipe
from edgeasd.model.summary import Summary
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.training.folds import hold_out

CLIP_S = 10


def fitted_model(recipe, train):
    """The model is put together by hand, because the other steps of training need sound."""
    calibration = calibrate(recipe, train, hold_out(recipe, train).raw)
    model = Model(recipe, fit_stages(recipe, train), calibration, Summary.model_construct())
    cycle = fit_duty_cycle(train, [], calibration.scales[""].held_out, CLIP_S)
    return with_corrections(model.with_parts({"duty-cycle": cycle}), train[:2])


def modulation_view(name):
    """A recipe with only the detectors that depend on its modulation feature."""
    recipe = load_recipe(name)
    return recipe.keeping([d for d in recipe.detectors if recipe.feature_of(d) == "modulation"])


def machine_row(recipe, path):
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
    model = fitted_model(recipe, train)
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


def measure(run):
    paths = sorted(run.data.glob("dcase2020-modulation/*.npz"))
    ours, paper = (
        Table(name, [machine_row(modulation_view(name), path) for path in paths])
        for name in ("default", "modulation")
    )
    yield ranked("`default`", ours, 92.7, 83)
    yield ranked("`modulation`, published at 84.4 and 73.7", paper, 84.3, 73.6)
    found = ours.mean.as_json()
    yield Figure(
        "Faulty stretches that `default` catches", f"{found['caught']:.1%}", "90%", found["caught"] >= 0.9
    )
    yield at_most(f"Its false alerts in {found['healthy_hours']:.1f} hours", found["false_alerts"], 0)
