"""Log-mel energies."""

from functools import cache
from typing import Literal

from pydantic import Field

from edgeasd.audio.window import Array, Window
from edgeasd.features import filterbanks
from edgeasd.features.spectrum import Frames, decibels

mel_bank = cache(filterbanks.mel)


class LogMel(Frames):
    kind: Literal["logmel"] = "logmel"
    frame_s: float = Field(0.064, ge=0.001, le=4.096)
    hop_s: float = Field(0.032, ge=0.0005, le=10)
    bands: int = 128
    low_hz: float = 0.0
    high_hz: float = 8000.0

    @property
    def centres_hz(self) -> filterbanks.Doubles:
        return filterbanks.mel_corners_hz(self.bands, self.low_hz, self.high_hz)[1:-1]

    def static(self, window: Window) -> Array:
        return decibels(self.power(window, mel_bank(self.bands, self.low_hz, self.high_hz, self.fft_samples)))
