"""How far each narrow band stands above its surroundings, which shows tones and resonances."""

from typing import ClassVar, Literal

import numpy as np

from edgeasd.audio.window import Array, Doubles, Window
from edgeasd.features.bands import Bands, Energy
from edgeasd.features.base import Feature, Gain, Shape

NARROW_BANDS = Bands(frame_s=0.256, hop_s=0.208, bands=512, knee_hz=1500)
"""They are 5 Hz apart at the bottom and 30 Hz at the top."""

_ENERGY = Energy(of=NARROW_BANDS)
_REACH, _STRIDE = 48, 16
_BANDS = np.arange(NARROW_BANDS.bands)
_KNOTS = np.arange(0, len(_BANDS) + 1, _STRIDE)
_AROUND = np.pad(_BANDS, (_REACH, _REACH + 1), "reflect")[_KNOTS[:, None] + np.arange(2 * _REACH + 1)]


class Prominence(Feature):
    """Shape (512,): the mean power of `NARROW_BANDS` in dB, less its running median over 97 bands.

    It does not depend on the gain, and hardly on the colour of a microphone or of a broad noise.
    """

    gives: ClassVar[Shape] = "vector"

    kind: Literal["prominence"] = "prominence"

    def tops_hz(self) -> Doubles:
        # A median is hardly moved by the last quarter of its bands.
        return NARROW_BANDS.tops_hz().take(_BANDS + _REACH // 2, mode="clip")

    def compute(self, window: Window) -> Array:
        energies = _ENERGY(window)
        # The median changes slowly, so it is taken at every sixteenth band.
        medians = np.sort(energies[_AROUND], axis=1)[:, _REACH]
        return np.asarray(energies - np.interp(_BANDS, _KNOTS, medians), np.float32)

    def at_gain(self, value: Array, gain_db: Gain, window_s: float) -> Array:
        return value


PROMINENCE = Prominence()
