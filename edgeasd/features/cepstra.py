"""MFCC, LFCC and PSCC."""

from typing import Literal

import numpy as np

from edgeasd.audio.window import Array, Window
from edgeasd.features import filterbanks
from edgeasd.features.mel import mel_bank
from edgeasd.features.spectrum import Frames, decibels


class Cepstra(Frames):
    coefficients: int = 20
    bands: int = 40
    low_hz: float = 0.0
    high_hz: float = 8000.0

    def energies(self, window):
        return self.power(window, mel_bank(self.bands, self.low_hz, self.high_hz, self.fft_samples))

    def static(self, window: Window) -> Array:
        return decibels(self.energies(window)) @ filterbanks.dct(self.coefficients, self.bands).T


class Mfcc(Cepstra):
    kind: Literal["mfcc"] = "mfcc"


class Lfcc(Cepstra):
    kind: Literal["lfcc"] = "lfcc"

    def energies(self, window):
        corners_hz = np.linspace(self.low_hz, self.high_hz, self.bands + 2)
        return self.power(window, filterbanks.triangles(corners_hz, self.fft_samples))


class Pscc(Cepstra):
    kind: Literal["pscc"] = "pscc"

    def energies(self, window):
        x, y = self.spectra(window), self.spectra(window, ramp=True)
        product = x.real * y.real + x.imag * y.imag
        product = np.maximum(product, 1e-6 * product.max(1, keepdims=True))
        return product @ mel_bank(self.bands, self.low_hz, self.high_hz, self.fft_samples).T.astype(
            np.float32
        )
