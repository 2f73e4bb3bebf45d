"""Finding the training windows that would teach the wrong thing: silence, duplicates and passing noise."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.detectors.geometry import capped, nearest_others

Reason = Literal["silence", "duplicate", "noise"]
Mask = NDArray[np.bool_]

SILENT_DBFS = -80.0
SILENT_BELOW_DB = 25.0
"""Silence is under `SILENT_DBFS` and this far under the loud windows, so a quiet microphone still learns."""
SAME_DB = 0.1
"""RMS difference of the peaks. Two recordings of the steadiest machine differ by ten times as much."""
LASTING_S = 25.0
"""Odd sound that goes on for longer is a state of the machine."""
ODD_RATIO = 2.5
ODD_DEVIATIONS = 3.5
LEAST_WINDOWS = 12
"""With fewer, nothing can be called odd."""
MOST_NOISE = 0.15
"""Of the windows. A noise for 5% of the time touches up to three times that share."""


def silent(levels_dbfs: Array) -> Mask:
    return np.asarray(levels_dbfs < min(SILENT_DBFS, np.quantile(levels_dbfs, 0.9) - SILENT_BELOW_DB))


def repeated(peaks: Array) -> Mask:
    """Which of (windows, slices, bands) copy an earlier one, at any gain."""
    shapes = peaks.reshape(len(peaks), -1)
    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    copies = np.zeros(len(shapes), bool)
    # Copies lie side by side when sorted along any one direction, so few pairs need measuring.
    direction = np.random.default_rng(0).standard_normal(shapes.shape[1])
    keys = shapes @ direction
    order = np.argsort(keys)
    reach = 4 * SAME_DB * np.linalg.norm(direction)
    lows, highs = np.searchsorted(keys[order], [keys - reach, keys + reach])
    for index, (low, high) in enumerate(zip(lows, highs, strict=True)):
        near = order[low:high]
        near = near[(near < index) & ~copies[near]]
        copies[index] = (np.square(shapes[near] - shapes[index]).mean(axis=1) < SAME_DB**2).any()
    return copies


def passing(points: Array, starts_s: NDArray[np.float64], window_s: float) -> Mask:
    """Which windows are unlike all others and soon over. `points` is (windows, d) in dB, in the order heard."""
    noise = np.zeros(len(points), bool)
    if len(points) < LEAST_WINDOWS:
        return noise
    others, distances = nearest_others(points, 8)
    distances = np.hypot(distances, 0.3 * np.sqrt(points.shape[1]))
    spacings = capped(distances.mean(axis=1), 2.0)
    oddness = np.log((distances / spacings[others])[:, 1:4].mean(axis=1))
    centre = np.median(oddness)
    limit = centre + max(np.log(ODD_RATIO), ODD_DEVIATIONS * 1.48 * np.median(np.abs(oddness - centre)))
    odd = np.flatnonzero(oddness > max(limit, np.quantile(oddness, 1 - MOST_NOISE)))
    for run in np.split(odd, np.flatnonzero(np.diff(starts_s[odd]) > 1.5 * window_s) + 1):
        noise[run] = len(run) * window_s <= max(LASTING_S, 2 * window_s)
    return noise
