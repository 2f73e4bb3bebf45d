"""Whether a new sound is steady, as most faults are, or comes and goes, as voices and traffic do."""

import math
from collections.abc import Sequence

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.features.common import PEAKS
from edgeasd.model.examples import Example

SPAN_S = 30.0
MOST_SPANS = 12
BANDS_JUDGED = 10
IRREGULAR = ((1.5, 1.25), (1.0, 2.5))
"""Either pair: a sound swings by so many dB, and makes its bands swing so many times as far as they did."""
STEADY_DB, CLEAR_DB = 0.75, 4.0
"""A band that has risen by the second and swings by less than the first holds a steady sound of its own."""


def _slices(examples: Sequence[Example]) -> Array:
    return np.vstack([example.features[PEAKS] for example in examples])


def normal_spans(running: Sequence[Example], window_s: float) -> Array:
    """Shape (spans, slices, bands): the peaks of a few stretches of the training sound."""
    length = min(len(running), math.ceil(SPAN_S / window_s))
    starts = np.unique(np.linspace(0, len(running) - length, MOST_SPANS).astype(int))
    return np.stack([_slices(running[s : s + length]) for s in starts])


def _swing_db(levels_db: Array) -> Array:
    """Along the last axis. A sound that only sets in or grows does not swing."""
    low, high = np.quantile(levels_db - np.sort(levels_db), [0.15, 0.85], axis=-1)
    return np.asarray((high - low) / 2.93)  # the standard deviation, if the levels were Gaussian


def _own_swing_db(heard: Array, normal: Array, change_db: np.float32) -> tuple[Array, Array]:
    """Of the added sound alone, and how many times the normal swing the whole is. Time is the last axis."""
    now_db, usual_db = _swing_db(heard), np.quantile(_swing_db(normal), 0.75, axis=0)
    share = np.maximum(1 - 10 ** (-change_db / 10), 0.1)
    return np.sqrt(np.maximum(now_db**2 - usual_db**2, 0)) / share, now_db / (usual_db + 1e-3)


def is_irregular(
    examples: Sequence[Example], change_db: Array, spread_db: Array, spans: Array, was: bool
) -> bool:
    """Of the sound that changed the bands of these windows by `change_db`. If it `was`, less is enough."""
    bands = np.argsort(change_db / (spread_db + 1))[-BANDS_JUDGED:]
    bands = bands[change_db[bands] >= change_db[bands].max() / 2]
    if not len(bands):
        return False
    heard = _slices(examples)[:, bands].mean(axis=1)
    own_db, times = _own_swing_db(heard, spans[:, :, bands].mean(axis=2), change_db[bands].mean())
    return bool(
        own_db >= STEADY_DB if was else any(own_db >= db and times >= least for db, least in IRREGULAR)
    )


def has_steady_band(examples: Sequence[Example], change_db: Array, spans: Array) -> bool:
    """Whether a steady new sound lies beneath an irregular one."""
    heard = _slices(examples).T
    share = np.maximum(1 - 10 ** (-change_db / 10), 0.1)
    floor_db = heard.min(axis=1) - np.median(spans, axis=(0, 1))
    return bool(
        ((floor_db >= CLEAR_DB / 2) & (change_db >= CLEAR_DB) & (_swing_db(heard) / share < STEADY_DB)).any()
    )
