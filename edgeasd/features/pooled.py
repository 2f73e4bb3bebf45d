"""One statistic over time."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, SerializeAsAny

from edgeasd.audio.window import Array, Window
from edgeasd.features.base import Feature, Shape


class Pooled(Feature):
    gives: ClassVar[Shape] = "vector"
    kind: Literal["pooled"] = "pooled"
    of: SerializeAsAny[Feature]
    statistic: Literal["mean", "std", "max", "quantile"] = "mean"
    quantile: float = Field(0.5, ge=0, le=1)

    def compute(self, window: Window) -> Array:
        x = self.of(window)
        if self.statistic == "quantile":
            return np.quantile(x, self.quantile, axis=0).astype(np.float32)
        return getattr(x, self.statistic)(axis=0)
