"""From several standardised scores to one."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edgeasd.spec import Spec

SHARPNESS = 2.0
"""Of the soft maximum: a detector one deviation behind the leader counts a seventh as much."""


class Fusion(Spec):
    kind: Literal["sum", "max"] = "sum"
    """`max` is soft. It suits views that hear different faults, which a sum would dilute."""
    folds: int = Field(5, ge=2, le=20)
    deviations: float = Field(4.0, gt=0)
    """Of the fused score, from typical normal sound to the threshold, given plenty of that sound."""

    def fuse(self, weighted: NDArray[np.float64]) -> NDArray[np.float64]:
        """(..., detectors) to (...)."""
        if self.kind == "sum":
            return np.asarray(weighted.sum(axis=-1))
        return np.asarray(np.logaddexp.reduce(SHARPNESS * weighted, axis=-1) / SHARPNESS)
