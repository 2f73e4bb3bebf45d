"""What the features of short-time spectra share, and the plain spectrogram."""

from functools import lru_cache
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from edgeasd.audio.window import RATE_HZ, Array, Doubles, Window
from edgeasd.errors import EdgeasdError
from edgeasd.features import filterbanks
from edgeasd.features.base import Feature, Shape
from edgeasd.features.enhance import enhanced
from edgeasd.features.filterbanks import NYQUIST_HZ
from edgeasd.kernels.columns import standardised, with_deltas
from edgeasd.kernels.fft import Analyser, Measure

_MOST_HOPS = 128
"""Hops in the length of an FFT. This bounds the time and memory that each sample costs."""

FrameSeconds = Annotated[float, Field(ge=0.001, le=4.096)]
HopSeconds = Annotated[float, Field(ge=0.0005, le=10)]
FftSize = Annotated[int, Field(ge=16, le=65536)]
Hertz = Annotated[float, Field(ge=0, le=NYQUIST_HZ)]
Count = Annotated[int, Field(ge=1, le=1024)]


class ShortTime(Feature):
    """A feature of Hann-tapered frames. The window is not padded, so each frame is all real sound."""

    measure: ClassVar[Measure] = "power_db"

    frame_s: FrameSeconds = 0.025
    hop_s: HopSeconds = 0.01
    fft_size: FftSize | None = None
    """A power of two; by default the least that holds a frame."""
    enhance: bool = False

    @model_validator(mode="after")
    def _frame_fits(self) -> Self:
        if self.fft_samples.bit_count() != 1 or self.fft_samples < self.frame_samples:
            raise ValueError(
                f"fft_size must be a power of two that holds a frame of {self.frame_samples} samples"
            )
        if self.fft_samples > _MOST_HOPS * self.hop_samples:
            least_s = self.fft_samples / _MOST_HOPS / RATE_HZ
            raise ValueError(f"hop_s must be at least {least_s:g} for a {self.fft_samples}-point FFT")
        return self

    @property
    def frame_samples(self) -> int:
        return round(self.frame_s * RATE_HZ)

    @property
    def hop_samples(self) -> int:
        return round(self.hop_s * RATE_HZ)

    @property
    def fft_samples(self) -> int:
        return self.fft_size or 1 << (self.frame_samples - 1).bit_length()

    def bank(self) -> Doubles | None:
        """Weights of shape (bands, bins), or None to keep the bins."""
        return None

    def spectra(self, window: Window, frames: int = 1, margin: int = 0) -> Array:
        """`measure` in each band, for at least `frames` frames, without `margin` samples at each end."""
        needed = self.frame_samples + (frames - 1) * self.hop_samples + 2 * margin
        if len(window.samples) < needed:
            raise EdgeasdError(
                f"the feature '{self.kind}' needs a window of at least {needed / RATE_HZ:g} s,"
                f" not {window.duration_s:g} s"
            )
        samples = enhanced(window) if self.enhance else window.samples
        return _analyser(self)(samples[margin : len(samples) - margin])


@lru_cache(maxsize=64)
def _analyser(spec: ShortTime) -> Analyser:
    return Analyser(spec.frame_samples, spec.hop_samples, spec.fft_samples, spec.measure, spec.bank())


class Frames(ShortTime):
    """One row for each frame."""

    gives: ClassVar[Shape] = "frames"

    deltas: Literal[0, 1, 2] = 0
    """1 appends each column's slope over nine frames, and 2 that slope's slope too."""
    normalise: bool = False
    """Give each column a mean of 0 and a variance of 1 over the window."""

    def static(self, window: Window) -> Array:
        """The frames, before deltas and normalisation."""
        return self.spectra(window)

    def compute(self, window: Window) -> Array:
        if not (self.deltas or self.normalise):
            return self.static(window)
        frames = _plain(self)(window)
        if self.deltas:
            frames = with_deltas(frames, self.deltas)
        return standardised(frames) if self.normalise else frames


@lru_cache(maxsize=64)
def _plain(spec: Frames) -> Frames:
    return spec.model_copy(update={"deltas": 0, "normalise": False})


class Spectrogram(Frames):
    """The power in each bin of the FFT, in dB."""

    kind: Literal["spectrogram"] = "spectrogram"

    @property
    def centres_hz(self) -> Doubles:
        return filterbanks.bins_hz(self.fft_samples)
