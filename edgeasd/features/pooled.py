"""One statistic of each dimension over the time of a window."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, SerializeAsAny, model_validator

from edgeasd.audio.window import Array, Doubles, Window
from edgeasd.features.base import Feature, Shape
from edgeasd.kernels.columns import maxima, moments, ranked


class Pooled(Feature):
    """Turns frames of shape (time, dimensions) into a vector of shape (dimensions,)."""

    gives: ClassVar[Shape] = "vector"

    kind: Literal["pooled"] = "pooled"
    of: SerializeAsAny[Feature]
    statistic: Literal["mean", "std", "max", "quantile"] = "mean"
    quantile: float = Field(0.5, ge=0, le=1)
    """Interpolated linearly between the two nearest frames."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.of.gives != "frames":
            raise ValueError(f"'{self.of.kind}' has no frames to pool")
        if self.quantile != 0.5 and self.statistic != "quantile":
            raise ValueError("quantile needs 'statistic: quantile'")
        return self

    def tops_hz(self) -> Doubles | None:
        return self.of.tops_hz()

    def compute(self, window: Window) -> Array:
        if self.statistic == "max":
            return maxima(self.of(window)).ravel()
        if self.statistic != "quantile":
            mean, deviation = moments(self.of(window))
            return mean if self.statistic == "mean" else deviation
        ranks = sorted_frames(self.of, window)
        below, share = divmod(self.quantile * (len(ranks) - 1), 1)
        low, high = ranks[int(below)], ranks[min(int(below) + 1, len(ranks) - 1)]
        between: Array = low + np.float32(share) * (high - low)
        return between


def sorted_frames(feature: Feature, window: Window) -> Array:
    """The feature with each column sorted, least first, once for each window."""
    key = (feature, "sorted")
    if key not in window.cache:
        window.cache[key] = ranked(feature(window))
    return window.cache[key]
