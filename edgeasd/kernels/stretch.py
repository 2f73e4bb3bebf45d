"""Resampling by any ratio near 1, to undo a change of speed, in under half of soxr's time.

It is flat to 90% of the lower Nyquist frequency, which is as far as features reach. Above that it aliases.
"""

from functools import lru_cache

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.kernels.jit import kernel
from edgeasd.kernels.simd import LANES, aligned, fma, full, item, load, put, round_up, total

_TAPS = 46
"""With `_KAISER_BETA`, this many keep the error 70 dB under the sound."""
_KAISER_BETA = 7.4
_PHASES = 64
"""The filter is tabulated at this many places between two samples, and is interpolated between those."""
_UNROLLED = 48
"""The filter's length is a multiple of this, which is a whole number of registers on every processor."""
_ONE = 1 << 32
"""One sample, as a position in fixed point."""


def stretched(samples: Array, ratio: float) -> Array:
    """The same sound in `ratio` times as many samples. Silence is assumed beyond both ends."""
    filters = _filters(min(1.0, round(ratio, 2)))
    taps = filters.shape[1] * _UNROLLED
    padded = np.concatenate([np.zeros(taps // 2 - 1, np.float32), samples, np.zeros(taps, np.float32)])
    out = np.zeros(round(len(samples) * ratio), np.float32)
    _interpolate(padded, round(_ONE / ratio), filters, out)
    return out


@lru_cache(maxsize=64)
def _filters(cutoff: float) -> Array:
    """Shape (phases, parts, 2, `_UNROLLED`): a windowed sinc at each phase, and its step to the next."""
    half = round_up(int(_TAPS / cutoff), _UNROLLED) // 2
    taper = np.kaiser(2 * half * _PHASES + 1, _KAISER_BETA)
    response = taper * cutoff * np.sinc(cutoff * np.linspace(-half, half, len(taper)))
    rows = response[_PHASES * np.arange(1, 2 * half + 1) - np.arange(_PHASES + 1)[:, None]]
    rows /= rows.sum(axis=1, keepdims=True)
    rows = rows.reshape(_PHASES + 1, -1, _UNROLLED)
    filters: Array = aligned(_PHASES * 4 * half).reshape(_PHASES, -1, 2, _UNROLLED)
    filters[:, :, 0], filters[:, :, 1] = rows[:-1], np.diff(rows, axis=0)
    return filters


@kernel
def _interpolate(samples: Array, step: int, filters: Array, out: Array) -> None:
    parts = filters.shape[1]
    for part in range(parts):
        for index in range(len(out)):
            position = index * step
            fraction = (position & (_ONE - 1)) * _PHASES
            share = np.float32(fraction & (_ONE - 1)) * np.float32(1 / _ONE)
            row = ((fraction >> 32) * parts + part) * 2 * _UNROLLED
            first, sums = (position >> 32) + part * _UNROLLED, full(0.0, LANES)
            for tap in range(0, _UNROLLED, LANES):
                weights, slopes = load(filters, row + tap, LANES), load(filters, row + _UNROLLED + tap, LANES)
                sums = fma(fma(slopes, share, weights), load(samples, first + tap, LANES), sums)
            put(out, index, item(out, index) + total(sums))
