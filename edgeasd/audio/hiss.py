"""Telling a sound card's own noise from a machine that is recorded faintly.

An open input gives a white or pink floor, often with a hum or a whine from the power supply. Sound that has
come through the air or through a casing has resonances, and tones at other pitches.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array

MAINS_HZ = (50, 60)
MAINS_DRIFT_HZ = 0.2
USB_FRAME_HZ = 1_000
LOWEST_WHINE_HZ = 900
"""A power supply whines above this. A lower tone is taken for a machine."""
TONE = 40
"""A bin with this many times the median power of its band holds a tone. Noise reaches about 20 by chance."""
LONGEST_S = 10
"""More sound than this is not examined."""

_EDGES_HZ = 100 * 2 ** (np.arange(19) / 3)
"""Thirds of an octave, within the range in which a sound card's filters are flat."""
_CENTRES_HZ = np.sqrt(_EDGES_HZ[1:] * _EDGES_HZ[:-1])
_CORNERS_HZ = np.append(0, np.geomspace(30, 100_000, 25))
_FLOORS_DB = np.vstack(
    [10 * np.log10(1 + (_CORNERS_HZ[:, None] / _CENTRES_HZ) ** slope) for slope in (0.5, 0.75, 1, 1.25)]
)
"""Shape (floors, bands): white noise, with pink noise that outweighs it below a corner frequency."""
_CHANCE_DB = 13.0
"""The median of n bins of noise seldom strays by more than this divided by the root of n."""
_taper = lru_cache(maxsize=2)(np.blackman)


def spectrum(samples: Array, rate_hz: int) -> tuple[Array, Array]:
    """Frequencies, and powers that add up to the signal's."""
    taper = _taper(len(samples))
    power = np.abs(np.fft.rfft((samples - samples.mean()) * taper)) ** 2
    hz = np.fft.rfftfreq(len(samples), 1 / rate_hz)
    return hz.astype(np.float32), (2 * power / (len(samples) * (taper @ taper))).astype(np.float32)


def mains_lines(hz: Array, mains_hz: int) -> tuple[Array, NDArray[np.bool_]]:
    """The order of the mains harmonic that is nearest to each bin, and whether the bin lies on it."""
    order = np.maximum(1, np.round(hz / mains_hz))
    return order, np.abs(hz - order * mains_hz) <= np.minimum(order * MAINS_DRIFT_HZ, 8) + 3 * hz[1]


@dataclass(frozen=True)
class Hiss:
    below_dbfs: float
    uneven_db: float
    """How far the bands may lie from a card's floor, as an RMS, beyond chance."""
    any_tones: bool

    def fits(self, hz: Array, power: Array) -> bool:
        if power.sum() > 10 ** (self.below_dbfs / 10):
            return False
        edges = np.searchsorted(hz, _EDGES_HZ[0.9 * hz[-1] >= _EDGES_HZ])
        bins = np.diff(edges)
        if not len(bins) or not bins.all():
            return False
        floors = np.array([np.median(band) for band in np.split(power, edges)[1:-1]], float) + 1e-30
        weights = 1 / (self.uneven_db**2 + _CHANCE_DB**2 / bins)
        left_db = 10 * np.log10(floors) - _FLOORS_DB[:, : len(bins)]
        left_db -= np.average(left_db, axis=1, weights=weights, keepdims=True)
        if (weights * left_db**2).mean(axis=1).min() > 1:
            return False
        tones = edges[0] + np.flatnonzero(power[edges[0] : edges[-1]] > TONE * np.repeat(floors, bins))
        return self.any_tones or any(_are_electrical(tones, hz, power, each) for each in MAINS_HZ)

    def heard_in(self, samples: Array, rate_hz: int) -> bool:
        faint = bool(samples[-rate_hz:].var() < 10 ** (self.below_dbfs / 10))
        return faint and self.fits(*spectrum(samples, rate_hz))


def _are_electrical(tones: NDArray[np.intp], hz: Array, power: Array, mains_hz: int) -> bool:
    """Whether these bins hold only the harmonics of the mains, of USB's frames and of one whine."""
    tones = _off_harmonics(tones[~mains_lines(hz, mains_hz)[1][tones]], hz, USB_FRAME_HZ)
    if not len(tones):
        return True
    lowest = tones[hz[tones] < 1.02 * hz[tones[0]]]
    lowest_hz = float(hz[lowest[power[lowest].argmax()]])
    # The whine's own pitch may lie on a harmonic of the mains, so the lowest tone left may be an overtone.
    orders = range(1, int(lowest_hz / LOWEST_WHINE_HZ) + 1)
    return any(not len(_off_harmonics(tones, hz, lowest_hz / order)) for order in orders)


def _off_harmonics(tones: NDArray[np.intp], hz: Array, pitch_hz: float) -> NDArray[np.intp]:
    """A whine wanders a little, so a bin within a hundredth of a harmonic counts as on it."""
    harmonics_hz = pitch_hz * np.maximum(1, np.round(hz[tones] / pitch_hz))
    return np.extract(np.abs(hz[tones] - harmonics_hz) > harmonics_hz / 100 + 3 * hz[1], tones)


FAINT_HISS = Hiss(below_dbfs=-60, uneven_db=1.0, any_tones=True)
_PLAIN_HISS = Hiss(below_dbfs=-45, uneven_db=0.8, any_tones=False)


def plain_hiss(samples: Array, rate_hz: int) -> bool:
    """Whether this is an open input at any usual gain. A faint machine is not taken for one."""
    return _PLAIN_HISS.heard_in(samples[-LONGEST_S * rate_hz :], rate_hz)


def only_hiss(samples: Array, rate_hz: int) -> bool:
    """Whether the last second may be an open input. A very faint machine or a silent room can pass too."""
    last = samples[-rate_hz:]
    return FAINT_HISS.heard_in(last, rate_hz) or plain_hiss(last, rate_hz)
