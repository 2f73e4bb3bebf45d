"""A spectrogram with fine bands where machines turn, and four ways to sum it up over time."""

import math
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, SerializeAsAny, model_validator

from edgeasd.audio.window import RATE_HZ, Array, Doubles, Window
from edgeasd.errors import EdgeasdError
from edgeasd.features import filterbanks
from edgeasd.features.base import Feature, Shape
from edgeasd.features.pooled import sorted_frames
from edgeasd.features.spectrum import Count, Frames, FrameSeconds, Hertz, HopSeconds
from edgeasd.kernels.columns import maxima, means

_LEAST_FLUX_DB = 0.1


class Bands(Frames):
    """Mean power in triangular bands, in dB: evenly spaced below `knee_hz`, logarithmically above.

    The mel scale has its knee at 700 Hz, which lumps a shaft's rate together with its harmonics.
    """

    kind: Literal["bands"] = "bands"
    frame_s: FrameSeconds = 0.064
    hop_s: HopSeconds = 0.032
    bands: Count = 64
    low_hz: Hertz = 20.0
    high_hz: Hertz = 7200.0
    """Above this, resamplers cut the sound off."""
    knee_hz: float = Field(450.0, gt=0)

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError("low_hz must be below high_hz")
        return self

    @property
    def corners_hz(self) -> Doubles:
        """Shape (bands + 2,): the centres, with the outer edge at each end."""
        knee_hz = self.knee_hz
        return np.geomspace(self.low_hz + knee_hz, self.high_hz + knee_hz, self.bands + 2) - knee_hz

    @property
    def centres_hz(self) -> Doubles:
        return self.corners_hz[1:-1]

    def tops_hz(self) -> Doubles:
        return np.tile(self.corners_hz[2:].round(), 1 + self.deltas)

    def bank(self) -> Doubles:
        bins_hz = filterbanks.bins_hz(self.fft_samples)
        # No slope is steeper than one bin, so no band falls between two bins.
        widths = np.maximum(np.diff(self.corners_hz), RATE_HZ / self.fft_samples)
        weights = np.empty((self.bands, len(bins_hz)))
        for row, centre_hz, below, above in zip(weights, self.centres_hz, widths, widths[1:], strict=False):
            row[:] = np.interp(bins_hz - centre_hz, [-below, 0, above], [0, 1, 0])
            row /= row.sum()
        return weights


class OverTime(Feature):
    """A summary of frames in dB."""

    gives: ClassVar[Shape] = "vector"

    of: SerializeAsAny[Feature] = Field(default_factory=Bands)

    @model_validator(mode="after")
    def _has_frames(self) -> Self:
        if self.of.gives != "frames":
            raise ValueError(f"'{self.of.kind}' has no frames to sum up")
        return self

    def tops_hz(self) -> Doubles | None:
        return self.of.tops_hz()

    def frames(self, window: Window, least: int) -> Array:
        if len(frames := self.of(window)) < least:
            raise EdgeasdError(
                f"the feature '{self.kind}' needs {least} frames; {window.duration_s:g} s gives {len(frames)}"
            )
        return frames


class Steady(OverTime):
    """Each band's mean over its quietest frames, in dB: what is there beneath the noises that come and go."""

    kind: Literal["steady"] = "steady"
    share: float = Field(0.85, gt=0, le=1)
    depth_db: float = Field(12.0, gt=0)
    """No frame counts as further below the median, so a drop-out does not drag the mean down."""

    def compute(self, window: Window) -> Array:
        frames = sorted_frames(self.of, window)
        floor = frames[len(frames) // 2] - np.float32(self.depth_db)
        return means(np.maximum(frames[: math.ceil(self.share * len(frames))], floor))


class Energy(OverTime):
    """Each band's mean power, in dB. A short, loud sound moves it more than it moves the mean of the dBs."""

    kind: Literal["energy"] = "energy"

    def compute(self, window: Window) -> Array:
        return mean_power_db(self.of(window))


def mean_power_db(frames: Array) -> Array:
    """From (time, bands) to (bands,), both in dB."""
    top = maxima(frames)[0]
    nepers = frames - top
    nepers *= np.float32(np.log(10) / 10)
    return np.asarray(top + 10 * np.log10(means(np.exp(nepers, out=nepers))), np.float32)


class Flux(OverTime):
    """Each band's mean step from frame to frame, itself in dB: low for a tone, high for a rattle.

    It does not depend on the gain, nor on the colour of the microphone.
    """

    kind: Literal["flux"] = "flux"

    def compute(self, window: Window) -> Array:
        steps = np.diff(self.frames(window, 2), axis=0)
        return np.asarray(10 * np.log10(means(np.abs(steps, out=steps)) + _LEAST_FLUX_DB), np.float32)


class Peaks(OverTime):
    """Shape (slices, bands): the maxima of equal slices of the window, so no click is averaged away."""

    gives: ClassVar[Shape] = "frames"

    kind: Literal["peaks"] = "peaks"
    slices: Count = 8

    def compute(self, window: Window) -> Array:
        return maxima(self.frames(window, self.slices), self.slices)
