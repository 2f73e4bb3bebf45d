"""All the heavy work on one window. It is pure, so windows can be observed in parallel."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.audio.window import Array, Window
from edgeasd.diagnosis.knocks import new_knock_hz
from edgeasd.diagnosis.shaft_clues import Samples
from edgeasd.features.common import BANDS, ENERGY, RHYTHM
from edgeasd.model.corrections.profile import Comparison
from edgeasd.model.corrections.speed import slowed
from edgeasd.model.examples import Example
from edgeasd.model.model import TYPICAL, Model, Verdict

Stretch = tuple[float, float]
"""From and to, in seconds from the start of a window."""


LOUD_DB = 3.0
"""Above the loudest normal frames, in the mean of a frame's worst bands."""
_WORST_BANDS = 4


@dataclass(frozen=True)
class Observation:
    example: Example
    verdict: Verdict
    stretch: Stretch | None = None
    """The odd part of the window. This and the knock are sought only where some sensitivity would alert."""
    knock_hz: float | None = None
    adds_s: float = math.inf
    """The time that it adds to the windows before it, where that is less than the hop."""
    sound: Samples | None = None


@dataclass(frozen=True)
class Deafness:
    """A window that held no sound from a working microphone."""

    fault: str


def is_deafness(seen: Observation | Deafness) -> bool:
    return isinstance(seen, Deafness)


def observe(model: Model, window: Window, keep_sound: bool = False) -> Observation | Deafness:
    """A monitor that is to name bearings and tones needs `keep_sound`."""
    window = model.listen(window)
    if window.fault:
        return Deafness(window.fault)
    example, verdict = model.score_window(window)
    sound = Samples(window.native, window.native_rate_hz) if keep_sound and verdict.score > 0 else None
    seen = Observation(example, verdict, adds_s=window.adds_s, sound=sound)
    if verdict.score <= TYPICAL:
        return seen
    comparison, ratio = verdict.comparison, verdict.undone_speed
    window = slowed(window, ratio) if ratio != 1 else window
    example = replace(example, features={**example.features, RHYTHM: RHYTHM(window)})
    knock_hz = new_knock_hz(window, comparison, verdict.undone_db)
    return replace(
        seen,
        stretch=_stretch(window, comparison, verdict.undone_db, verdict.by_time),
        example=example,
        knock_hz=knock_hz and knock_hz * ratio,
    )


def _stretch(window: Window, comparison: Comparison, gain_db: float, by_time: Array | None) -> Stretch:
    """From the first odd moment to the last: by the frames that are too loud, else by the detectors."""
    frames, whole = BANDS(window), (0.0, window.duration_s)
    evidence = np.sort(frames - comparison.ceiling_db, axis=1)[:, -_WORST_BANDS:].mean(axis=1) - gain_db
    if evidence.max() > 2 * LOUD_DB:
        odd = evidence > max(LOUD_DB, evidence.max() / 3)
    elif by_time is not None and by_time.min() > 0:
        odd = by_time >= by_time.max() / 2
    else:
        return whole
    found = np.flatnonzero(odd)
    start, end = found[0] / len(odd), (found[-1] + 1) / len(odd)
    # The loudest moment of a steady fault is no passing noise: the rest must be normal.
    rest = np.delete(frames, slice(round(start * len(frames)), round(end * len(frames))), axis=0)
    if len(rest):
        change_db = comparison.change_db - gain_db
        left_db = change_db + 10 * np.log10(np.mean(10 ** ((rest - ENERGY(window)) / 10), axis=0))
        worst = np.argsort(change_db / (comparison.spread_db + 1))[-_WORST_BANDS:]
        if left_db[worst].mean() > max(LOUD_DB, change_db[worst].mean() / 2):
            return whole
    return float(start * window.duration_s), float(end * window.duration_s)
