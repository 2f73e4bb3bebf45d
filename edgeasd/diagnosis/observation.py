"""All the heavy work on one window. It is pure, so windows can be observed in parallel."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from edgeasd.audio.hiss import only_hiss
from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.diagnosis.knocks import new_knock_hz
from edgeasd.diagnosis.shaft_clues import Samples
from edgeasd.features.base import Feature
from edgeasd.features.common import BANDS, ENERGY, RHYTHM
from edgeasd.model.corrections.speed import SAME_SPEED, slowed
from edgeasd.model.examples import Example
from edgeasd.model.model import TYPICAL, Model, Verdict
from edgeasd.model.unit_limit import QUIET

LOUD_DB = 3.0
"""Above the loudest normal frames, in the mean of a frame's worst bands."""
_WORST_BANDS = 4

Stretch = tuple[float, float]
"""From and to, in seconds from the start of a window."""
_Judged = tuple[Window, Example, Verdict]


@dataclass(frozen=True)
class Observation:
    example: Example
    """As it was heard."""
    verdict: Verdict
    stretch: Stretch | None = None
    """The odd part of the window. This and the knock are sought only where some sensitivity would alert."""
    knock_hz: float | None = None
    hiss: bool = False
    """Whether an odd window of a machine that pauses holds only what a sound card gives by itself."""
    adds_s: float = math.inf
    """The time that it adds to the windows before it, where that is less than the hop."""
    sound: Samples | None = None
    quiet_db: Array | None = None
    """The spectrum that a model's limit for single units needs, if it has one."""


@dataclass(frozen=True)
class Deafness:
    """A window that held no sound from a working microphone."""

    fault: str


def is_deafness(seen: Observation | Deafness) -> bool:
    return isinstance(seen, Deafness)


def observe(model: Model, window: Window, keep_sound: bool = False) -> Observation | Deafness:
    """A monitor that is to name bearings and tones needs `keep_sound`."""
    return _examined(model, keep_sound, _judged(model, model.listen(window)))


def observing_steps(model: Model, keep_sound: bool) -> list[Callable[[Any], Any]]:
    """`observe` as a chain of small steps. Taking many windows through each step in turn is faster."""
    features = (partial(_with_feature, spec) for spec in model.scored_specs)
    return [model.listen, *features, partial(_judged, model), partial(_examined, model, keep_sound)]


def _with_feature(spec: Feature, window: Window) -> Window:
    if not window.fault:
        spec(window)
    return window


def _judged(model: Model, window: Window) -> _Judged | Deafness:
    if window.fault:
        return Deafness(window.fault)
    example = model.extract_to_judge(window)
    return window, example, model.judge(example, window)


def _examined(model: Model, keep_sound: bool, judged: _Judged | Deafness) -> Observation | Deafness:
    if isinstance(judged, Deafness):
        return judged
    window, example, verdict = judged
    sound = Samples(window.native, window.native_rate_hz) if keep_sound and verdict.score > 0 else None
    ratio, limit = verdict.undone_speed, model.summary.limit
    slower = slowed(window, ratio) if ratio != 1 and (limit or verdict.score > TYPICAL) else window
    # A limit was set on good units as they were heard, so only a plain change of speed is undone for it.
    quiet_db = QUIET(slower if abs(ratio - 1) > 3 * SAME_SPEED else window) if limit else None
    if verdict.score <= TYPICAL:
        return Observation(example, verdict, adds_s=window.adds_s, sound=sound, quiet_db=quiet_db)
    with_rhythm = replace(verdict.example, features={**verdict.example.features, RHYTHM: RHYTHM(slower)})
    knock_hz = new_knock_hz(slower, verdict.comparison, verdict.undone_db)
    start, end = _odd_part(slower, verdict)
    return Observation(
        with_rhythm if verdict.example is example else example,
        replace(verdict, example=with_rhythm),
        stretch=(start * window.duration_s, end * window.duration_s),
        knock_hz=knock_hz and knock_hz * ratio,
        hiss=model.duty_cycle.pauses and only_hiss(window.samples, RATE_HZ),
        adds_s=window.adds_s,
        sound=sound,
        quiet_db=quiet_db,
    )


def _odd_part(window: Window, verdict: Verdict) -> tuple[float, float]:
    """From the first odd moment to the last, as shares: by frames that are too loud, or by detectors."""
    frames, comparison, by_time = BANDS(window), verdict.comparison, verdict.by_time
    evidence = (
        np.sort(frames - comparison.ceiling_db, axis=1)[:, -_WORST_BANDS:].mean(axis=1) - verdict.undone_db
    )
    if evidence.max() > 2 * LOUD_DB:
        odd = evidence > max(LOUD_DB, evidence.max() / 3)
    elif by_time is not None and by_time.min() > 0:
        odd = by_time >= by_time.max() / 2
    else:
        return 0.0, 1.0
    found = np.flatnonzero(odd)
    start, end = float(found[0] / len(odd)), float((found[-1] + 1) / len(odd))
    # The loudest moment of a steady fault is no passing noise: the rest must be normal.
    rest = np.delete(frames, slice(round(start * len(frames)), round(end * len(frames))), axis=0)
    if len(rest):
        change_db = comparison.change_db[: BANDS.bands] - verdict.undone_db
        worst = np.argsort(change_db / (comparison.spread_db[: BANDS.bands] + 1))[-_WORST_BANDS:]
        rest_db = 10 * np.log10(np.mean(10 ** ((rest[:, worst] - ENERGY(window)[worst]) / 10), axis=0))
        if (change_db[worst] + rest_db).mean() > max(LOUD_DB, change_db[worst].mean() / 2):
            return 0.0, 1.0
    return start, end
