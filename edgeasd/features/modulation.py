"""The modulation spectrum: how strongly each band's envelope beats at each rate.

The defaults are those of Tiwari, Jain, Avila, Monteiro, Kshirsagar, Gaballah and Falk (DCASE 2020).
"""

import math
from functools import lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from edgeasd.audio.window import RATE_HZ, Array, Doubles, Window
from edgeasd.features import filterbanks
from edgeasd.features.base import Gain, Shape
from edgeasd.features.filterbanks import NYQUIST_HZ
from edgeasd.features.spectrum import Count, FftSize, FrameSeconds, Hertz, HopSeconds, ShortTime
from edgeasd.kernels.envelopes import band_pass_energies
from edgeasd.kernels.fft import Measure

_Q = 2.0
_ENERGY_FRAME_S, _ENERGY_HOP_S = 0.256, 0.064
# 120 dB down, below what float32 resolves. Dropping such weights narrows the low bands.
_LEAST_WEIGHT = 1e-6


class Modulation(ShortTime):
    """Linear energies of shape (bands * rates,), with the rate running fastest."""

    gives: ClassVar[Shape] = "vector"
    measure: ClassVar[Measure] = "magnitude"

    kind: Literal["modulation"] = "modulation"
    frame_s: FrameSeconds = 0.01
    hop_s: HopSeconds = 0.0025
    fft_size: FftSize | None = 512
    bands: Count = 60
    low_hz: float = Field(125.0, gt=0, lt=NYQUIST_HZ)
    high_hz: Hertz = NYQUIST_HZ
    rates: Count = 8
    low_rate_hz: float = Field(4.0, ge=0.25)
    high_rate_hz: float = 128.0

    @model_validator(mode="after")
    def _ranges_fit(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        limit_hz = RATE_HZ / self.hop_samples / 2
        if not self.low_rate_hz <= self.high_rate_hz < limit_hz:
            raise ValueError(
                f"high_rate_hz must be at least low_rate_hz, and below {limit_hz:g} at this hop_s"
            )
        return self

    @property
    def centres_hz(self) -> Doubles:
        return filterbanks.erb_centres_hz(self.bands, self.low_hz, self.high_hz)

    @property
    def rates_hz(self) -> Doubles:
        return np.geomspace(self.low_rate_hz, self.high_rate_hz, self.rates)

    def tops_hz(self) -> Doubles:
        # A gammatone filter's skirt is wide.
        return np.repeat(1.25 * self.centres_hz, self.rates)

    def bank(self) -> Doubles:
        weights = filterbanks.gammatone(self.bands, self.low_hz, self.high_hz, self.fft_samples)
        return np.where(weights < _LEAST_WEIGHT, 0, weights / self.fft_samples)

    def compute(self, window: Window) -> Array:
        # The published frames are centred in their FFT, so the first starts this far in.
        margin = (self.fft_samples - self.frame_samples) // 2
        envelopes = self.spectra(window, _steps(_ENERGY_FRAME_S, self.hop_samples), margin)
        weights = _time_weights(len(envelopes), self.hop_samples)
        return band_pass_energies(envelopes, _filters(self), weights).flatten()

    def at_gain(self, value: Array, gain_db: Gain, window_s: float) -> Array:
        return value * np.asarray(10 ** (gain_db / 10), np.float32)


def _steps(seconds: float, hop_samples: int) -> int:
    return math.ceil(round(seconds * RATE_HZ) / hop_samples)


@lru_cache(maxsize=64)
def _filters(spec: Modulation) -> Array:
    """Shape (rates, 3): (g, p, q) of the band-pass y[t] = g (x[t] - x[t-2]) + p y[t-1] + q y[t-2]."""
    warped = np.tan(np.pi * spec.rates_hz * spec.hop_samples / RATE_HZ)
    width = warped / _Q
    terms = np.column_stack([width, 2 - 2 * warped**2, width - 1 - warped**2])
    filters: Array = (terms / (1 + width + warped**2)[:, None]).astype(np.float32)
    return filters


@lru_cache(maxsize=16)
def _time_weights(steps: int, hop_samples: int) -> Array:
    """The mean energy of overlapping Hamming frames is one weighted sum of squares, with these weights."""
    length = _steps(_ENERGY_FRAME_S, hop_samples)
    starts = np.zeros(steps - length + 1)
    starts[:: _steps(_ENERGY_HOP_S, hop_samples)] = 1
    weights = np.convolve(starts / starts.sum(), np.hamming(length + 1)[:-1] ** 2)
    return weights.astype(np.float32)
