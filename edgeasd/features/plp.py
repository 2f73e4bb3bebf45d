"""Perceptual linear prediction (Hermansky 1990), with the conventions of Ellis's rastamat."""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from edgeasd.audio.window import Array, Doubles, Window
from edgeasd.features import filterbanks
from edgeasd.features.spectrum import Frames
from edgeasd.kernels.linear_prediction import prediction_cepstra, rasta_filtered

_LOUDNESS_POWER = 0.33
_LIFTER_POWER = 0.6


class Plp(Frames):
    """`order` + 1 cepstra of an all-pole model of the loudness in Bark bands."""

    kind: Literal["plp"] = "plp"
    order: int = Field(12, ge=1, le=19)
    rasta: bool = False
    """Band-pass each band's level over time. This removes steady sound, and with it a steady machine."""

    def bank(self) -> Doubles:
        # The two outer bands would be half outside the spectrum. Their neighbours stand in for them.
        return filterbanks.bark(self.fft_samples)[1:-1]

    def static(self, window: Window) -> Array:
        levels_db = self.spectra(window)
        if self.rasta:
            levels_db = rasta_filtered(levels_db)
        loudness = np.exp(levels_db * np.float32(_LOUDNESS_POWER * np.log(10) / 10))
        cepstra = prediction_cepstra(_to_lags(self.order) @ loudness.T.astype(np.float64))
        cepstra[1:] *= np.arange(1, self.order + 1)[:, None] ** _LIFTER_POWER
        return np.ascontiguousarray(cepstra.T, np.float32)


@cache
def _to_lags(order: int) -> Doubles:
    """Shape (order + 1, inner bands): weighs loudness as the ear does, and gives its autocorrelation."""
    hz2 = filterbanks.bark_centres_hz()[1:-1] ** 2
    equal_loudness = (hz2 / (hz2 + 1.6e5)) ** 2 * (hz2 + 1.44e6) / (hz2 + 9.61e6)
    all_bands = np.pad(np.diag(equal_loudness**_LOUDNESS_POWER), ((1, 1), (0, 0)), "edge")
    return np.fft.irfft(all_bands, axis=0)[: order + 1]
