"""Finding the training windows that would teach the wrong thing: duplicates and passing noise."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.detectors.geometry import nearest_others

Reason = Literal["silence", "duplicate", "noise"]
Mask = NDArray[np.bool_]

SAME_DB = 0.1
"""RMS difference of the peaks. Two recordings of the steadiest machine differ by ten times as much."""
LASTING_S = 20.0
"""Odd sound that goes on for longer is a state of the machine."""
AROUND_S = 40.0
"""The sound on each side that a window is held against."""
LOUDER_DB = 2.0
LOUDER_DEVIATIONS = 4.0
"""A noise stands out by both, in the mean of its worst bands."""
WORST_BANDS = 6
LEAST_WINDOWS = 6
MOST_NOISE = 0.2
"""Of the windows. Noises of 5 s for 5% of the time touch 15% of 10 s windows."""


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


def passing(energies: Array, starts_s: NDArray[np.float64], window_s: float) -> Mask:
    """Which windows are louder than before and after, in a way that does not recur, and not for long.

    `energies` is (windows, bands) in dB, in the order heard. What is merely quieter is no noise.
    """
    count = len(energies)
    noise = np.zeros(count, bool)
    if count < LEAST_WINDOWS:
        return noise
    reach = min(max(3, round(AROUND_S / window_s)), count - 1)
    padded = np.pad(energies, ((reach, reach), (0, 0)), "reflect")
    # The lower median, since two neighbours of four may hold the same noise.
    sides = np.sort(sliding_window_view(padded, reach, axis=0), axis=2)[:, :, (reach - 1) // 2]
    louder = np.maximum(energies - np.maximum(sides[:count], sides[reach + 1 :]), 0)
    excess_db = np.sort(louder, axis=1)[:, -WORST_BANDS:].mean(axis=1)
    centre_db = np.median(excess_db)
    deviation_db = 1.48 * np.median(np.abs(excess_db - centre_db))
    limit_db = max(LOUDER_DB, centre_db + LOUDER_DEVIATIONS * deviation_db)
    # A start-up is as brief, but each is like the last.
    lone = nearest_others(energies, 3)[1][:, -1] > np.linalg.norm(louder, axis=1) / 2
    odd = np.flatnonzero(lone & (excess_db > max(limit_db, np.quantile(excess_db, 1 - MOST_NOISE))))
    # Two noises can follow each other, but only a state sounds the same from one window to the next.
    goes_on = (
        np.linalg.norm(np.diff(energies[odd], axis=0), axis=1) < np.linalg.norm(louder[odd[1:]], axis=1) / 2
    )
    goes_on &= np.diff(starts_s[odd]) < 1.5 * window_s
    for run in np.split(odd, np.flatnonzero(~goes_on) + 1):
        noise[run] = len(run) * window_s <= max(LASTING_S, 2 * window_s)
    return noise
