"""The modulation spectrum."""

from functools import cache
from typing import ClassVar, Literal

import numba
import numpy as np

from edgeasd.audio.window import Array, Window
from edgeasd.features import filterbanks
from edgeasd.features.base import Shape
from edgeasd.features.spectrum import ShortTime

_bank = cache(filterbanks.gammatone)


@numba.njit(cache=True)
def _energies(x, w, weights):
    out = np.zeros((len(w), x.shape[1]))
    for r in range(len(w)):
        b = w[r] / 2
        a0 = 1 + b + w[r] ** 2
        g, a1, a2 = b / a0, (2 * w[r] ** 2 - 2) / a0, (1 - b + w[r] ** 2) / a0
        s1, s2 = np.zeros(x.shape[1]), np.zeros(x.shape[1])
        for t in range(len(x)):
            for i in range(x.shape[1]):
                y = g * x[t, i] + s1[i]
                s1[i] = s2[i] - a1 * y
                s2[i] = -g * x[t, i] - a2 * y
                out[r, i] += weights[t] * y * y
    return out


class Modulation(ShortTime):
    gives: ClassVar[Shape] = "vector"
    kind: Literal["modulation"] = "modulation"
    frame_s: float = 0.01
    hop_s: float = 0.0025
    fft_size: int | None = 512
    bands: int = 60
    low_hz: float = 125.0
    rates: int = 8
    low_rate_hz: float = 4.0
    high_rate_hz: float = 128.0

    @property
    def centres_hz(self) -> filterbanks.Doubles:
        return filterbanks.erb_centres_hz(self.bands, self.low_hz)

    @property
    def rates_hz(self) -> filterbanks.Doubles:
        return np.geomspace(self.low_rate_hz, self.high_rate_hz, self.rates)

    def compute(self, window: Window) -> Array:
        n = self.fft_samples
        x = np.abs(self.spectra(window, trim=(n - self.frame_samples) // 2))
        x = x @ (_bank(self.bands, self.low_hz, n).T / n).astype(np.float32)
        length, hop = (int(np.ceil(s / self.hop_s)) for s in (0.256, 0.064))
        starts = range(0, len(x) - length + 1, hop)
        weights, taper = np.zeros(len(x)), np.hamming(length + 1)[:-1] ** 2 / len(starts)
        for start in starts:
            weights[start : start + length] += taper
        return _energies(x, np.tan(np.pi * self.rates_hz * self.hop_s), weights).T.astype(np.float32).ravel()
