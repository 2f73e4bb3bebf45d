"""What the features of short-time spectra share, and the plain spectrogram."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, model_validator

from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.errors import EdgeasdError
from edgeasd.features import filterbanks
from edgeasd.features.base import Feature, Shape
from edgeasd.features.enhance import enhanced
from edgeasd.features.filterbanks import Doubles

FLOOR = 1e-16


class ShortTime(Feature):
    frame_s: float = Field(0.025, ge=0.001, le=4.096)
    hop_s: float = Field(0.01, ge=0.0005, le=10)
    fft_size: int | None = Field(None, ge=16, le=65536)
    enhance: bool = False

    @property
    def frame_samples(self) -> int:
        return round(self.frame_s * RATE_HZ)

    @property
    def hop_samples(self) -> int:
        return round(self.hop_s * RATE_HZ)

    @property
    def fft_samples(self) -> int:
        return self.fft_size or 1 << (self.frame_samples - 1).bit_length()

    def spectra(self, window: Window, ramp: bool = False, trim: int = 0):
        x = enhanced(window) if self.enhance else window.samples
        x = x[trim : len(x) - trim]
        n = self.frame_samples
        if len(x) < n:
            raise EdgeasdError(f"a window of {window.duration_s:g} s is shorter than a frame of {self.kind}")
        taper = np.hanning(n + 1)[:-1] * (np.arange(n) if ramp else 1)
        return np.fft.rfft(
            sliding_window_view(x, n)[:: self.hop_samples] * taper.astype(np.float32), self.fft_samples
        )

    def power(self, window: Window, bank=None):
        s = self.spectra(window)
        p = s.real**2 + s.imag**2
        return p if bank is None else p @ bank.T.astype(np.float32)


def decibels(power):
    return 10 * np.log10(np.maximum(power, FLOOR))


class Frames(ShortTime):
    gives: ClassVar[Shape] = "frames"

    deltas: Literal[0, 1, 2] = 0
    normalise: bool = False

    @abstractmethod
    def static(self, window: Window) -> Array: ...

    def compute(self, window: Window) -> Array:
        parts = [self.static(window)]
        for _ in range(self.deltas):
            p = np.pad(parts[-1], ((4, 4), (0, 0)), "edge")
            parts.append(sum(k * p[4 + k : len(p) - 4 + k] for k in range(-4, 5)) / 60)
        x = np.hstack(parts)
        if self.normalise:
            x = (x - x.mean(0, dtype=np.float64)) / np.maximum(x.std(0, dtype=np.float64), 1e-3)
        return np.ascontiguousarray(x, np.float32)


class Spectrogram(Frames):
    kind: Literal["spectrogram"] = "spectrogram"

    @property
    def centres_hz(self) -> Doubles:
        return filterbanks.bins_hz(self.fft_samples)

    def static(self, window: Window) -> Array:
        return decibels(self.power(window))
