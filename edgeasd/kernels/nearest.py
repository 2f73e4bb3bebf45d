"""The nearest frame of each reference template: exact, and so the same on every processor."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from edgeasd.audio.window import Array, Doubles
from edgeasd.errors import EdgeasdError
from edgeasd.kernels.jit import kernel
from edgeasd.kernels.quantised_search import CHUNK, ROWS, QuantisedSearch, squared_distance
from edgeasd.kernels.simd import aligned, round_up
from edgeasd.kernels.tiles import BYTE_PRODUCTS

_SHORT_TEMPLATE = 16
"""Up to this many frames, measuring every distance is quicker than screening."""
_MOST_CANDIDATES = 0.04
"""Past this share of the frames, measuring candidates costs more than bytes save."""
_PROBES = 16


class Templates:
    """Reference frames of shape (templates, frames, dims), packed once.

    `use_bytes` changes only the time taken. By default, bytes are used where they are faster.
    """

    def __init__(self, frames: Array, use_bytes: bool | None = None) -> None:
        if frames.ndim != 3 or not frames.size:
            raise EdgeasdError(f"templates must have the shape (templates, frames, dims), not {frames.shape}")
        _, length, self._dims = frames.shape
        # What is measured in full is widened once, not for every pair.
        self._frames = _padded(frames, length, np.float32 if length > _SHORT_TEMPLATE else np.float64)
        self._screen = None
        if length > _SHORT_TEMPLATE:
            self._screen = QuantisedSearch(self._frames, self._dims, BYTE_PRODUCTS and use_bytes is not False)
            if use_bytes is None and self.uses_bytes and self._candidate_share() > _MOST_CANDIDATES:
                self._screen = QuantisedSearch(self._frames, self._dims, use_bytes=False)

    @property
    def uses_bytes(self) -> bool:
        return self._screen is not None and self._screen.uses_bytes

    def nearest(self, query: Array) -> tuple[NDArray[np.int32], Array]:
        """For frames of shape (T, dims): indices and Euclidean distances, both (templates, T).

        Of frames equally near, the first is given.
        """
        if query.ndim != 2 or query.shape[1] != self._dims:
            raise EdgeasdError(
                f"frames of shape {query.shape} do not match templates of {self._dims} dimensions"
            )
        indices, squares, _ = self._search(query)
        return indices, np.sqrt(squares).astype(np.float32)

    def _search(self, query: Array) -> tuple[NDArray[np.int32], Doubles, int]:
        indices = np.empty((len(self._frames), len(query)), np.int32)
        squares = np.empty(indices.shape)
        padded = _padded(query, round_up(len(query), ROWS), self._frames.dtype)
        if self._screen is None:
            return indices, squares, _measure_all(padded, self._frames, indices, squares)
        return indices, squares, self._screen.search(padded, indices, squares)

    def _candidate_share(self) -> float:
        """Bytes are too coarse when a few dimensions, or the gaps between clusters, dwarf the rest."""
        flat = self._frames.reshape(-1, self._frames.shape[2])[:, : self._dims]
        picks = np.arange(_PROBES) * len(flat) // _PROBES
        measured = self._search((flat[picks] + flat[picks - 1]) / 2)[2]
        # One candidate in each template is the nearest, however it is found.
        return (measured / _PROBES - len(self._frames)) / len(flat)


def _padded(frames: Array, length: int, dtype: DTypeLike) -> NDArray[Any]:
    """A copy with `length` frames, and zeros up to a whole number of chunks in each."""
    *outer, count, dims = frames.shape
    shape = (*outer, length, round_up(dims, CHUNK))
    out: NDArray[Any] = aligned(math.prod(shape), dtype).reshape(shape)
    out.fill(0)
    out[..., :count, :dims] = frames
    if not np.vdot(out, out) < 1e32:
        raise EdgeasdError("frames to be matched must be finite, and of a norm below 1e16")
    return out


@kernel
def _measure_all(query: Doubles, frames: Doubles, indices: NDArray[np.int32], squares: Doubles) -> int:
    templates, length, dims = frames.shape
    for template in range(templates):
        for q in range(indices.shape[1]):
            best, nearest = np.inf, 0
            for frame in range(length):
                square = squared_distance(query, q * dims, frames, (template * length + frame) * dims, dims)
                nearest = frame if square < best else nearest
                best = min(best, square)
            squares[template, q], indices[template, q] = best, nearest
    return int(indices.size * length)
