"""From several standardised scores to one."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edgeasd.spec import Spec


class Fusion(Spec):
    kind: Literal["sum", "max"] = "sum"
    folds: int = Field(5, ge=2, le=20)

    def fuse(self, standardised: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """(..., detectors) to (...)."""
        weighted = standardised * weights
        return np.asarray(weighted.sum(axis=-1) if self.kind == "sum" else weighted.max(axis=-1))
