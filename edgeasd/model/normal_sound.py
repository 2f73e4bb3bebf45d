"""Fitting the parts of a model that its corrections need, from a machine's normal examples alone."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edgeasd.detectors.base import Fitted
from edgeasd.features.common import SPECTRUM
from edgeasd.model.corrections.accepted import fit_sound
from edgeasd.model.corrections.bandwidth import fit_bandwidth
from edgeasd.model.corrections.references import fit_references, misfits_db
from edgeasd.model.corrections.speed import fit_speeds
from edgeasd.model.examples import Example, stacked
from edgeasd.model.model import LEVEL_DB, TYPICAL, Model
from edgeasd.model.sounds import fit_sounds


def with_corrections(model: Model, normal: Sequence[Example], accepted: Sequence[Example] = ()) -> Model:
    """For the model's own machine, whose duty cycle is fitted. `accepted` is what a user called normal."""
    cycle = model.duty_cycle
    model = model.with_parts(
        {
            "references": fit_references(normal, cycle, model.recipe.judged_specs()),
            "bandwidth": fit_bandwidth(normal),
            "speeds": fit_speeds(cycle.running(normal)),
            "sounds": fit_sounds([*normal, *accepted], cycle, model.recipe.window_s),
        },
    )
    return model.with_parts(_accepted_parts(model, normal, accepted)) if accepted else model


def _accepted_parts(
    model: Model, normal: Sequence[Example], accepted: Sequence[Example]
) -> dict[str, Fitted]:
    """A gain and a speed widen their ranges. What is odd without them is a sound, one for each alert."""
    sounds, gains_db = defaultdict(list), set()
    for example in accepted:
        verdict = model.judge(example)
        louder = verdict.comparison.same_shape and abs(verdict.match.excess_db) >= LEVEL_DB
        if louder:
            gains_db.add(round(verdict.match.gain_db))
        faster = example.speed and model.speeds.is_new(example.speed)
        if verdict.score > (1 if louder else TYPICAL if faster else 0) and example.weight == 1:
            sounds[example.recording].append(
                example.at_gain(-verdict.match.gain_db * louder, model.recipe.window_s)
            )
    speeds = sorted({round(example.speed, 3) for example in accepted if example.speed})
    parts = {"accepted": Fitted({"gains_db": np.array(sorted(gains_db), float), "speeds": np.array(speeds)})}
    return parts | {f"sound{i}-": _sound(model, sound, normal) for i, sound in enumerate(sounds.values())}


def _sound(model: Model, sound: Sequence[Example], normal: Sequence[Example]) -> Fitted:
    """It excuses as few dimensions as will bring its own windows down to half of the threshold."""
    mode = statistics.mode(model.duty_cycle.phase(example).mode for example in sound)
    points = model.references.points
    if in_mode := [example for example in normal if model.duty_cycle.phase(example).mode == mode]:
        normal = in_mode
    else:  # A stop that was called normal has no training windows, so it is held against the running machine.
        points = points[: len(points) - len(model.duty_cycle.pause_spectra)]
    _, costs = misfits_db(stacked(normal, SPECTRUM), np.median(stacked(sound, SPECTRUM), axis=0))
    similar = [normal[i] for i in np.argsort(costs)[: max(40, len(normal) // 2)]]
    for deviations in (2.0, 1.0, 0.0):
        fitted = fit_sound(sound, similar, points, model.recipe.judged_specs(), deviations)
        taught = model.with_parts({"sound0-": fitted})
        if np.quantile([taught.judge(example).score for example in sound], 0.8) < 0.5:
            break
    return fitted
