"""Rows of lines in an envelope spectrum, and the shaft's speed as its own row shows it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Doubles
from edgeasd.diagnosis.envelope_spectrum import EnvelopeSpectrum

HARMONICS = np.arange(1, 6)
LINE_DB = 6.0
"""A line must stand this high above the noise."""
DOUBT_DB = 3.0
"""This is added to a limit for a single frame, and divided by the number of frames."""
SPEED_ERROR = 0.03
"""The shaft's lines confirm a given speed if they are within this share of it."""
SAME_RATE = 0.003
"""Two measured rates within this share of each other are taken for one."""
_SPEEDS = np.geomspace(1 / 3, 3, 5_001)
"""The shaft's lines are sought at these multiples of the given speed."""
_MAINS_HZ = np.array([50.0, 60.0])


@dataclass(frozen=True)
class Speed:
    shaft_hz: float
    """The speed as measured if it is confirmed, and otherwise as given."""
    confirmed: bool = False
    other_hz: float | None = None
    """The speed that the lines show instead, if they contradict the given one."""


def measure_speed(spectrum: EnvelopeSpectrum, given_hz: float, cage_hz: float | None = None) -> Speed:
    """The clearest row of lines is the shaft's, unless the mains, the cage or a slower row explains it."""
    rates_hz = given_hz * _SPEEDS
    lines_db = spectrum.at(np.outer(HARMONICS, rates_hz))
    near = np.abs(_SPEEDS - 1) <= SPEED_ERROR
    # A wrong rate can meet one or two strong lines of the bearing, so each of the first three must stand.
    clear = lines_db[:, :3].min(axis=1) >= LINE_DB + DOUBT_DB / spectrum.frames
    heights_db = np.where(clear & peaks(lines_db.mean(axis=1)), lines_db.mean(axis=1), 0)
    while heights_db.max() > 0:
        band, step = map(int, np.unravel_index(heights_db.argmax(), heights_db.shape))
        rate_hz = float(rates_hz[step])
        if not is_harmonic(spectrum, band, rate_hz, heights_db[band, step], (2, 3)):
            if near[step]:
                return Speed(rate_hz, confirmed=True)
            of_cage = cage_hz and off_multiple(rate_hz, cage_hz) <= SAME_RATE * rate_hz
            if not (of_cage or is_mains(rate_hz)):
                return Speed(given_hz, other_hz=rate_hz)
        heights_db[:, np.abs(rates_hz / rate_hz - 1) < 0.01] = 0
    return Speed(given_hz)


def peaks(heights_db: Doubles) -> NDArray[np.bool_]:
    """Where each band of (bands, rates) has a local maximum. An end is none."""
    return np.pad(np.diff(np.sign(np.diff(heights_db))) < 0, ((0, 0), (1, 1)))


def off_multiple(rate_hz: float, base_hz: float | Doubles) -> Doubles:
    return np.asarray(np.abs(rate_hz - np.rint(rate_hz / base_hz) * base_hz))


def is_mains(rate_hz: float) -> bool:
    return bool(off_multiple(rate_hz, _MAINS_HZ).min() <= 0.002 * rate_hz)


def is_harmonic(
    spectrum: EnvelopeSpectrum, band: int, rate_hz: float, height_db: float, divisors: Sequence[int]
) -> bool:
    """Whether lines stand between its own, so that they all belong to something slower."""
    for divisor in divisors:
        between = np.array([k for k in range(1, 3 * divisor) if k % divisor])
        if np.median(spectrum.at(between * rate_hz / divisor)[band]) >= height_db / 2:
            return True
    return False
