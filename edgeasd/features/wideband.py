"""Band energies up to 20 kHz, from the sound at its own rate, and how much of that range a sound holds."""

from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import RATE_HZ, Array, Doubles, Window
from edgeasd.features.bands import Bands, Energy, mean_power_db
from edgeasd.features.base import Feature, Gain, Shape
from edgeasd.kernels.fft import FLOOR_DB, Analyser

_BANDS = Bands()
_LOWER = Energy(of=_BANDS)

TREBLE_EDGES_HZ = np.geomspace(_BANDS.high_hz, 20_000, 25)
"""Of the 24 bands above those that a window at 16 kHz holds."""
TREBLE = slice(_BANDS.bands, None)
CENTRES_HZ = np.concatenate([_BANDS.centres_hz, np.sqrt(TREBLE_EDGES_HZ[:-1] * TREBLE_EDGES_HZ[1:])])
TOPS_HZ = np.concatenate([_BANDS.tops_hz(), TREBLE_EDGES_HZ[1:].round()])
"""Each band's upper edge."""
ABSENT_DB = FLOOR_DB
"""Marks a band that the sample rate cannot carry."""
DITHER_DB = -73.0
"""Just over the dither of 16-bit sound. Lower levels tell of the file's format, and not of the sound."""
EMPTY_DB = DITHER_DB + 5
LOWEST_BAND = int(np.searchsorted(CENTRES_HZ, 2_500))
"""No bandwidth ends below this band. Sound that does is that of another machine, or of none."""

_PASSBAND = 0.91
"""Of half the sample rate. Above it, converters and resamplers roll off."""
_FRAME_S = 0.011
_CLIFF_DB, _CLIFF_TO_DITHER_DB, _EMPTY_BELOW_DB = 25.0, 18.0, 50.0
_SLOPE = 4
"""The bands that a cliff takes, which are a fifth in frequency."""


class Wideband(Feature):
    """Shape (88,): the mean power in dB at `CENTRES_HZ`, on the same scale at every sample rate."""

    gives: ClassVar[Shape] = "vector"

    kind: Literal["wideband"] = "wideband"

    def tops_hz(self) -> Doubles:
        return TOPS_HZ

    def compute(self, window: Window) -> Array:
        energies = np.full(len(CENTRES_HZ), ABSENT_DB, np.float32)
        energies[: TREBLE.start] = _LOWER(window)
        if analyser := _treble_analyser(window.native_rate_hz):
            treble = mean_power_db(analyser(window.native))
            energies[TREBLE][: len(treble)] = np.maximum(treble, DITHER_DB)
        return energies

    def at_gain(self, value: Array, gain_db: Gain, window_s: float) -> Array:
        louder = value + np.asarray(gain_db, np.float32)
        louder[TREBLE] = np.where(value[TREBLE] > DITHER_DB, louder[TREBLE].clip(DITHER_DB), value[TREBLE])
        return louder


WIDEBAND = Wideband()


@lru_cache(maxsize=8)
def _treble_analyser(rate_hz: int) -> Analyser | None:
    edges_hz = TREBLE_EDGES_HZ[: np.searchsorted(TREBLE_EDGES_HZ, _PASSBAND * rate_hz / 2)]
    if rate_hz <= RATE_HZ or len(edges_hz) < 2:
        return None
    size = 1 << round(np.log2(_FRAME_S * rate_hz))
    # The share of each bin that lies under each edge.
    under = np.clip(edges_hz[:, None] * size / rate_hz - np.arange(size // 2 + 1) + 0.5, 0, 1)
    bank = np.diff(under, axis=0)
    same_density = RATE_HZ * _BANDS.frame_samples / (rate_hz * size)
    return Analyser(
        size, 3 * size // 4, size, "power_db", same_density * bank / bank.sum(axis=1, keepdims=True)
    )


def is_empty(energies: Array) -> NDArray[np.bool_]:
    """Which bands may hold only dither, or what a filter has left over."""
    return np.asarray(energies <= np.maximum(EMPTY_DB, energies.max() - _EMPTY_BELOW_DB))


def bandwidth_hz(energies: Array) -> float:
    """Up to where `Wideband` energies hold sound: the limit of their rate, or a cliff below it.

    Upsampling and lossy coding leave a cliff. A spectrum that fades gently is whole, however faint its top.
    """
    energies = energies[: TREBLE.start + np.count_nonzero(energies[TREBLE] > ABSENT_DB)]
    if (empty := is_empty(energies))[-1]:
        above_db = np.maximum.accumulate(energies[::-1])[::-1]
        for foot in range(np.flatnonzero(~empty).max(initial=LOWEST_BAND) + 1, len(energies)):
            top = foot - _SLOPE
            drop_db = min(energies[top - 3 : top + 1].tolist()) - above_db[foot]
            if drop_db >= (_CLIFF_TO_DITHER_DB if above_db[foot] <= EMPTY_DB else _CLIFF_DB):
                # Sound that was upsampled from 16 kHz holds as much as it did at that rate.
                return _BANDS.high_hz if abs(top - TREBLE.start) <= 2 else float(TOPS_HZ[top])
    return float(TOPS_HZ[len(energies) - 1])


def usual_bandwidth_hz(energies: list[Array]) -> float:
    """What nine in ten of some windows hold."""
    return float(np.quantile([bandwidth_hz(each) for each in energies], 0.1, method="higher"))
