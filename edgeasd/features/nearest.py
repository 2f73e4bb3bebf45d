"""The nearest frame of each reference template, exactly, at the speed of an approximate search.

A tiled matrix product estimates every distance, from bytes where the processor has a byte dot product.
The estimates' error is bounded, so the nearest frame is among the few within that bound of the best.
Those are measured again in float64. The result is therefore the same on every processor.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.errors import EdgeasdError
from edgeasd.features.jit import inline, kernel
from edgeasd.features.simd import (
    LANES,
    WIDE,
    aligned,
    at_most,
    convert,
    fma,
    full,
    item,
    least,
    least_by_lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    rint,
    round_up,
    store,
    total,
)
from edgeasd.features.tiles import BYTE_DOT, ROW_BYTE_OFFSET, products

_ROWS = 4
"""Query frames in a tile. With `WIDE` reference frames, its sums fill half of the registers."""
_CHUNK = 8
"""Dimensions measured at once. It is the same everywhere, so that sums round alike."""
_SEGMENT_BYTES = 200_000
"""References searched before the queries start again: what stays in a Pi's second-level cache."""
_MOST_CANDIDATES = 0.04
"""Past this share of the frames, measuring candidates costs more than the bytes save."""
_FAR = 1e38
_EPSILON = 2.0**-23
_HALF_NORM, _SCALE, _ERROR = range(3)


class Templates:
    """Reference frames of shape (templates, frames, dims), packed once.

    `use_bytes` picks the estimate, which changes only the time taken; by default the faster is used.
    """

    def __init__(self, frames: Array, use_bytes: bool | None = None) -> None:
        if frames.ndim != 3 or not frames.size:
            raise EdgeasdError(f"templates must have the shape (templates, frames, dims), not {frames.shape}")
        self._count, self._length, self._dims = frames.shape
        self._frames = _padded(frames, self._length)
        self._centre = self._frames.mean(axis=1).mean(axis=0)
        self._pack(BYTE_DOT and use_bytes is not False)
        if self.uses_bytes and use_bytes is None:
            # Bytes are too coarse when a few dimensions, or the gaps between clusters, dwarf the rest.
            flat = self._frames.reshape(-1, len(self._centre))
            picks = np.linspace(0, len(flat) - 1, 16).astype(int)
            probes = (flat[picks, : self._dims] + flat[picks - 1, : self._dims]) / 2
            if self._search(probes)[2] > _MOST_CANDIDATES * len(probes) * len(flat):
                self._pack(False)

    def nearest(self, query: Array) -> tuple[NDArray[np.int32], Array]:
        """For frames of shape (T, dims): indices and Euclidean distances, both (templates, T).

        Of frames equally near, the first is given.
        """
        if query.ndim != 2 or query.shape[1] != self._dims:
            raise EdgeasdError(
                f"frames of shape {query.shape} do not match templates of {self._dims} dimensions"
            )
        return self._search(query)[:2]

    def _pack(self, use_bytes: bool) -> None:
        self.uses_bytes = use_bytes
        words, facts = self._encode(self._frames.reshape(-1, len(self._centre)), 0)
        steps, width = words.shape[1], round_up(self._length, WIDE)
        self._segment = min(width, 1024, round_up(_SEGMENT_BYTES // (4 * steps) + 1, WIDE))
        self._words = aligned(self._count * width * steps, words.dtype)
        tiles = self._by_template(words, 0).reshape(-1, WIDE, steps)
        self._words.reshape(-1, steps, WIDE)[:] = tiles.transpose(0, 2, 1)
        self._half_norms = self._by_template(facts[:, _HALF_NORM], _FAR)
        self._scales = self._by_template(facts[:, _SCALE], 0)
        # What the offset of the query's bytes adds to each product, taken away in advance.
        added = (
            ROW_BYTE_OFFSET * words.view(np.int8).sum(axis=1, dtype=np.int32)
            if use_bytes
            else 0 * words[:, 0]
        )
        self._starts = self._by_template(-added, 0)
        self._worst = self._by_template(facts, 0).max(axis=1)

    def _by_template(self, rows: NDArray[Any], fill: float) -> NDArray[Any]:
        """A row for each frame, as (templates, frames filled up to whole tiles, ...)."""
        shape = (self._count, round_up(self._length, WIDE), *rows.shape[1:])
        out: NDArray[Any] = aligned(math.prod(shape), rows.dtype).reshape(shape)
        out[:, : self._length] = rows.reshape(self._count, self._length, *rows.shape[1:])
        out[:, self._length :] = fill
        return out

    def _encode(self, frames: Array, byte_offset: int) -> tuple[NDArray[Any], Array]:
        """Centred frames as 32-bit words, and each one's half squared norm, scale and rounding error."""
        facts = np.empty((len(frames), 3), np.float32)
        codes = np.empty(frames.shape, np.int8)
        if not _quantise(frames, self._centre, byte_offset, codes, facts):
            raise EdgeasdError("frames to be matched must be finite, and of a norm below 1e15")
        if self.uses_bytes:
            return codes.view(np.int32)[:, : (self._dims + 3) // 4], facts
        centred = (frames - self._centre)[:, : self._dims]
        facts[:, _HALF_NORM], facts[:, _SCALE:] = np.einsum("ij,ij->i", centred, centred) / 2, (1, 0)
        return centred, facts

    def _search(self, query: Array) -> tuple[NDArray[np.int32], Array, int]:
        frames = _padded(query, round_up(len(query), _ROWS))
        words, facts = self._encode(frames, ROW_BYTE_OFFSET)
        tiles = np.ascontiguousarray(words.reshape(-1, _ROWS, words.shape[1]).transpose(0, 2, 1))
        indices = np.zeros((self._count, len(query)), np.int32)
        squares = np.full(indices.shape, np.inf)
        candidates = _search(
            frames, tiles, facts,
            self._frames, self._words, self._starts, self._half_norms, self._scales, self._worst,
            aligned(_ROWS * (self._segment + LANES)).reshape(_ROWS, -1), indices, squares,
        )  # fmt: skip
        return indices, np.sqrt(squares).astype(np.float32), candidates


def _padded(frames: Array, length: int) -> Array:
    """A float32 copy with `length` frames, and zeros up to a whole number of chunks in each."""
    *outer, count, dims = frames.shape
    out = np.zeros((*outer, length, round_up(dims, _CHUNK)), np.float32)
    out[..., :count, :dims] = frames
    return out


@kernel
def _quantise(frames: Array, centre: Array, byte_offset: int, codes: NDArray[np.int8], facts: Array) -> bool:
    """Scale each centred frame to fill a signed byte. False if a frame is too large, or not a number."""
    count, dims = frames.shape
    for i in range(count):
        peak = full(1e-20, _CHUNK)
        squares = rounded = errors = full(0.0, _CHUNK)
        for d in range(0, dims, _CHUNK):
            x = load(frames, i * dims + d, _CHUNK) - load(centre, d, _CHUNK)
            peak, squares = maximum(peak, maximum(x, -x)), fma(x, x, squares)
        if not total(squares) < 1e30:
            return False
        scale = np.float32(least(-peak) / -127)
        for d in range(0, dims, _CHUNK):
            x = load(frames, i * dims + d, _CHUNK) - load(centre, d, _CHUNK)
            code = rint(x / scale)
            error = fma(code, -scale, x)
            rounded, errors = fma(code, code, rounded), fma(error, error, errors)
            store(codes, i * dims + d, convert(code + byte_offset, np.int8))
        facts[i, _HALF_NORM], facts[i, _SCALE] = total(rounded) * scale * scale / 2, scale
        facts[i, _ERROR] = math.sqrt(total(errors))
    return True


@inline
def _square(a: Array, a_at: int, b: Array, b_at: int, dims: int) -> Any:
    """The squared distance between two frames, in float64."""
    sums = convert(full(0.0, _CHUNK), np.float64)
    for d in range(0, dims, _CHUNK):
        gap = convert(load(a, a_at + d, _CHUNK), np.float64) - convert(load(b, b_at + d, _CHUNK), np.float64)
        sums = fma(gap, gap, sums)
    return total(sums)


@kernel
def _search(
    query: Array,
    query_words: NDArray[Any],
    query_facts: Array,
    frames: Array,
    words: NDArray[Any],
    starts: NDArray[Any],
    half_norms: Array,
    scales: Array,
    worst: Array,
    estimates: Array,
    indices: NDArray[np.int32],
    squares: NDArray[np.float64],
) -> int:
    """Fill `indices` and `squares`, and count the candidates that were measured."""
    templates, length, dims = frames.shape
    width, steps = scales.shape[1], query_words.shape[1]
    # Each row of `estimates` holds half the squared distances to one segment, less the query's half
    # squared norm, and then their least in each lane.
    stride = estimates.shape[1]
    segment = stride - LANES
    candidates = 0
    for template in range(templates):
        for first in range(0, length, segment):
            span = min(segment, width - first)
            for row in range(0, len(query), _ROWS):
                for i in range(_ROWS):
                    store(estimates, i * stride + segment, full(_FAR, LANES))
                for j in range(0, span, WIDE):
                    at = template * width + first + j
                    dots = products(
                        load(starts, at, WIDE), query_words, row * steps, _ROWS, words, at * steps, steps
                    )
                    scale, half_norm = load(scales, at, WIDE), load(half_norms, at, WIDE)
                    for i in range(_ROWS):
                        estimate = fma(dots[i] * scale, -item(query_facts, 3 * (row + i) + _SCALE), half_norm)
                        store(estimates, i * stride + j, estimate)
                        lows = i * stride + segment
                        store(estimates, lows, minimum(least_by_lane(estimate), load(estimates, lows, LANES)))

                for q in range(row, min(row + _ROWS, indices.shape[1])):
                    at = (q - row) * stride
                    best, nearest = squares[template, q], indices[template, q]
                    own = item(query_facts, 3 * q + _HALF_NORM)
                    # Rounding to bytes moves a distance by at most `error`, by the triangle inequality;
                    # float32 arithmetic moves an estimate by at most `slack`.
                    error = item(query_facts, 3 * q + _ERROR) + item(worst, 3 * template + _ERROR)
                    slack = (dims + 16) * _EPSILON * 2 * (
                        own + item(worst, 3 * template + _HALF_NORM)
                    ) + 1e-30
                    lowest = least(load(estimates, at + segment, LANES)) + own + slack
                    reach = min(math.sqrt(2 * abs(lowest)) + error, math.sqrt(best)) + error
                    limit = reach * reach / 2 + slack - own
                    for j in range(0, span, WIDE):
                        found = at_most(load(estimates, at + j, WIDE), limit)
                        while found:
                            frame = first + j + lowest_bit(found)
                            found &= found - 1
                            square = _square(
                                query, q * dims, frames, (template * length + frame) * dims, dims
                            )
                            nearest = frame if square < best else nearest
                            best = min(best, square)
                            candidates += 1
                    squares[template, q], indices[template, q] = best, nearest
    return candidates
