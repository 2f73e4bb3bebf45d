"""From a baseline of normal sound to a calibrated model."""

from collections.abc import Callable

from edgeasd.errors import EdgeasdError
from edgeasd.model.calibration import calibrate
from edgeasd.model.examples import Baseline
from edgeasd.model.model import Model, Summary
from edgeasd.model.pipeline import fit_stages

MIN_SOUND_S = 60.0
FIRM_WINDOWS = 100


def train(baseline: Baseline, machine: str = "", progress: Callable[[float], None] = lambda _: None) -> Model:
    """`progress` is told the share of the work that is done."""
    recipe = baseline.recipe
    examples = [example for example in baseline.examples if not example.label]
    heard_s = baseline.heard * recipe.window_s
    if heard_s < MIN_SOUND_S:
        raise EdgeasdError(
            f"too little sound: {heard_s:g} s in whole windows; a model needs {MIN_SOUND_S:g} s"
        )
    calibration = calibrate(recipe, examples, progress)
    firm = len(examples) >= FIRM_WINDOWS
    summary = Summary(
        heard_s=heard_s,
        windows=len(examples),
        recordings=len({example.recording for example in examples}),
        firm=firm,
        notes=[] if firm else ["This is too little sound for a firm threshold."],
    )
    return Model(recipe, fit_stages(recipe, examples), calibration, summary, machine)
