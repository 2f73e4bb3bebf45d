"""Log-mel energies, and what every bank of triangular filters shares."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from edgeasd.audio.window import Doubles
from edgeasd.features import filterbanks
from edgeasd.features.filterbanks import NYQUIST_HZ
from edgeasd.features.spectrum import Count, Frames, FrameSeconds, Hertz, HopSeconds


class Banded(Frames):
    """Frames from triangular filters: by default of equal area, on Slaney's mel scale."""

    bands: Count = 40
    low_hz: Hertz = 0.0
    high_hz: Hertz = NYQUIST_HZ

    @model_validator(mode="after")
    def _every_band_hears(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        bins_hz, corners_hz = filterbanks.bins_hz(self.fft_samples), self.corners_hz
        if np.any(bins_hz.searchsorted(corners_hz[:-2], "right") >= bins_hz.searchsorted(corners_hz[2:])):
            raise ValueError(
                f"some of the {self.bands} bands fall between the bins of a {self.fft_samples}-point FFT;"
                " use fewer bands or a larger fft_size"
            )
        return self

    @property
    def corners_hz(self) -> Doubles:
        """Shape (bands + 2,): the centres, with the outer edge at each end."""
        return filterbanks.mel_corners_hz(self.bands, self.low_hz, self.high_hz)

    @property
    def centres_hz(self) -> Doubles:
        return self.corners_hz[1:-1]

    def bank(self) -> Doubles:
        return filterbanks.mel(self.bands, self.low_hz, self.high_hz, self.fft_samples)


class LogMel(Banded):
    """The power in mel bands, in dB. The defaults are those of the DCASE 2020 baseline."""

    kind: Literal["logmel"] = "logmel"
    frame_s: FrameSeconds = 0.064
    hop_s: HopSeconds = 0.032
    bands: Count = 128
