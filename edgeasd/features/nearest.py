"""Each template's nearest frame."""

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array


class Templates:
    """Reference frames of shape (templates, frames, dims), packed once."""

    def __init__(self, frames: Array) -> None:
        self._frames = np.array(frames, np.float32)
        self._centre = self._frames.mean((0, 1))
        self._frames -= self._centre
        self._half = (self._frames**2).sum(2) / 2

    def nearest(self, query: Array) -> tuple[NDArray[np.int32], Array]:
        """For (T, dims): indices and Euclidean distances, both (templates, T)."""
        query = np.asarray(query, np.float32) - self._centre
        index = np.array([(h - query @ f.T).argmin(1) for f, h in zip(self._frames, self._half, strict=True)])
        found = np.take_along_axis(self._frames, index[:, :, None], 1)
        return index.astype(np.int32), np.linalg.norm(found - query, axis=2)
