"""Finding a periodic knock that normal sound does not have."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.features.common import BANDS
from edgeasd.features.rhythm import CARRIERS, EDGES_HZ, edge_index, envelope_lines
from edgeasd.model.corrections.references import Comparison

NEW_DB = 5.0
"""A line must be this far above the strongest that normal sound has near its rate."""
CLEAR_DB = 12.0
"""And this far above the envelope's noise around it."""
HARMONICS = 6
LEAST_KNOCKS = 5
WANDER = 0.005
"""A machine's speed moves by about this share within a window, which smears each line as much."""
FAST_HZ = (150.0, 1_010.0)
"""`Rhythm` ends at 450 Hz, so it does not hold two harmonics of these."""
LEAST_DEPTH = 0.04
"""Of the envelope's swing at its strongest line. Noise that beats with a new tone reaches less."""
GROWN_DB = 1.0
TONE_HZ = 2.0
_FAST_SAMPLES = 16_000
_FLOOR_BINS = 40
_FAST_BINS_HZ = np.fft.rfftfreq(_FAST_SAMPLES, 1 / RATE_HZ)
_CENTRES_HZ = BANDS.centres_hz
_QUARTER = _FAST_SAMPLES // 4
_TAPERS = np.hanning(_FAST_SAMPLES).reshape(-1, 4).T.astype(np.float32, order="C")
_TURNS = np.exp(2j * np.pi * np.outer(range(4), range(2 * _QUARTER)) / _FAST_SAMPLES).astype(np.complex64)


def new_knock_hz(window: Window, comparison: Comparison, gain_db: float) -> float | None:
    # Fast knocks first: in the slow envelope they fold down to a wrong rate.
    if rate_hz := _fast_knock_hz(window, comparison, gain_db):
        return rate_hz
    if not _slow_knock_hz(window, comparison.rhythm_db):
        return None
    # A new tone that beats with the machine's makes such lines too. A knock outlasts the loss of a tone.
    return _slow_knock_hz(
        _without_tone(window, int(comparison.change_db[: BANDS.bands].argmax())), comparison.rhythm_db
    )


def _floor(lines: Array, bins: int) -> Array:
    """The median of each stretch of an even number of bins, at every bin. Sorting beats `numpy.median`."""
    ranked = np.sort(lines.reshape(*lines.shape[:-1], -1, bins))
    return np.repeat((ranked[..., bins // 2 - 1] + ranked[..., bins // 2]) / 2, bins, axis=-1)


@lru_cache(maxsize=8)
def _bins_between_edges(bins: int, duration_s: float) -> NDArray[np.intp]:
    return np.bincount(edge_index(np.arange(bins) / duration_s), minlength=len(EDGES_HZ) - 1)


def _without_tone(window: Window, band: int) -> Window:
    """Less a band's strongest line, if that holds most of the band's power."""
    spectrum = np.fft.rfft(window.samples)
    low, high = np.rint(BANDS.corners_hz[[band, band + 2]] * window.duration_s).astype(int)
    power = np.abs(spectrum[low:high]) ** 2
    near = np.abs(np.arange(len(power)) - power.argmax()) <= TONE_HZ * window.duration_s
    if 2 * power[near].sum() < power.sum():
        return window
    spectrum[low:high][near] = 0
    return Window(np.fft.irfft(spectrum, len(window.samples)).astype(np.float32))


def _slow_knock_hz(window: Window, normal_db: Array) -> float | None:
    """The rate of a new row of envelope lines, if there is one. `normal_db` is laid out as `Rhythm` is."""
    lines = envelope_lines(window)
    bins = min(lines.shape[1], int(EDGES_HZ[-1] * window.duration_s)) // _FLOOR_BINS * _FLOOR_BINS
    lines = lines[:, :bins]
    # A machine's own lines wander a little, so each counts for the rates on either side too.
    normal = normal_db.reshape(CARRIERS, -1)
    normal = np.hstack([normal[:, :1], normal, normal[:, -1:]])
    normal = np.maximum.reduce([normal[:, :-2], normal[:, 1:-1], normal[:, 2:]])
    over_usual = lines - normal.repeat(_bins_between_edges(bins, window.duration_s), axis=1) - NEW_DB
    if np.count_nonzero(over_usual > 0) < 2:
        return None
    over_floor = lines - _floor(lines, _FLOOR_BINS)
    margins = np.minimum(over_usual, over_floor - CLEAR_DB)
    carrier = np.maximum(margins, 0).sum(axis=1).argmax()
    depth, new, clear = lines[carrier], margins[carrier] > 0, over_floor[carrier]
    if np.count_nonzero(new) < 2:
        return None
    peaks = 1 + np.flatnonzero((depth[1:-1] > depth[:-2]) & (depth[1:-1] >= depth[2:]))
    peaks = peaks[(peaks >= LEAST_KNOCKS) & (clear[peaks] > CLEAR_DB / 2)]
    below, top, above = depth[peaks - 1], depth[peaks], depth[peaks + 1]
    places = peaks + (above - below) / (2 * (2 * top - below - above))
    found = places[new[peaks]]
    if len(found) < 2:
        return None
    # Two tones that beat give one line; a knock gives several, at multiples of its rate.
    strength = 10 ** (depth[peaks][new[peaks]] / 20)
    orders = np.rint(found / places[:, None])
    fits = (orders >= 1) & (np.abs(found - orders * places[:, None]) <= 0.5 + 0.1 * orders + WANDER * found)
    fits &= orders <= HARMONICS
    # A smeared line has several peaks, which are of one order.
    several = np.where(fits, orders, 0).max(axis=1) > np.where(fits, orders, np.inf).min(axis=1)
    support = (fits * strength).sum(axis=1) * several
    support *= depth[peaks] > (depth[peaks][new[peaks]] + np.where(fits, 0, -np.inf)).max(axis=1) - 10
    if not support.any():
        return None
    best = np.flatnonzero(support >= 0.5 * support.max())[0]
    row = fits[best]
    return float(found[row].sum() / orders[best, row].sum() / window.duration_s)


def _envelope_spectrum(spectrum: NDArray[np.complexfloating]) -> tuple[Array, float]:
    """The magnitudes of the first `_QUARTER` lines of a sound's squared envelope, and its mean, to one scale.

    Time is dealt out to four rows, because NumPy vectorises its FFT only across rows.
    """
    # Without its negative frequencies the sound is analytic, and its magnitude is the envelope.
    turned = spectrum[:-1] * _TURNS
    power = np.abs(np.fft.ifft(turned[:, :_QUARTER] + turned[:, _QUARTER:])) ** 2
    mean = power.mean()
    halves = np.fft.rfft((power - mean) * _TAPERS, norm="forward")
    rows = np.hstack([halves.conj(), halves[:, -2:0:-1]])
    return np.abs((rows * _TURNS[:, :_QUARTER]).sum(axis=0)) + 1e-30, float(mean)


def _fast_knock_hz(window: Window, comparison: Comparison, gain_db: float) -> float | None:
    """The rate of a row of lines in the envelope of the bands that have grown, and so of a new sound."""
    change_db = (comparison.change_db - gain_db)[: BANDS.bands]
    grown = change_db > np.maximum(GROWN_DB, 3 * comparison.spread_db[: BANDS.bands])
    if grown.sum() < 2:
        return None
    start = max(0, len(window.samples) - _FAST_SAMPLES) // 2
    spectrum = np.fft.rfft(window.samples[start : start + _FAST_SAMPLES], _FAST_SAMPLES)
    shares = np.interp(_FAST_BINS_HZ, _CENTRES_HZ, grown * (1 - 10 ** (-change_db / 10)), right=0)
    lines, mean_power = _envelope_spectrum(spectrum * shares.astype(np.float32))
    floor = _floor(lines, 100)
    clear = (lines > floor * 10 ** (CLEAR_DB / 20)) & (lines > lines.max() / 300)
    peaks = 1 + np.flatnonzero(clear[1:-1] & (lines[1:-1] > lines[:-2]) & (lines[1:-1] >= lines[2:]))
    if len(peaks) < 2:
        return None
    strongest = peaks[lines[peaks].argmax()]
    if lines[strongest] < LEAST_DEPTH * mean_power:
        return None
    firsts = peaks[(peaks <= strongest) & (lines[peaks] > lines[strongest] / 3), None]
    orders = np.rint(peaks / firsts)
    rows = (orders >= 1) & (orders <= HARMONICS)
    rows &= np.abs(peaks - orders * firsts) <= 0.6 * (1 + orders) + WANDER * peaks
    found = np.flatnonzero(rows[:, peaks.searchsorted(strongest)] & (rows & (orders == 2)).any(axis=1))
    if not len(found):
        return None
    row, orders = peaks[rows[found[0]]], orders[found[0], rows[found[0]]]
    rate_hz = float(np.average(_FAST_BINS_HZ[row] / orders, weights=lines[row] * orders))
    return rate_hz if FAST_HZ[0] <= rate_hz <= FAST_HZ[1] else None
