"""Samples to band energies in one pass: taper, FFT, power, filter bank and logarithm.

Each lane of a vector is one frame, so the FFT needs no shuffles and the result does not depend on
the width of the processor's registers.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array, Doubles
from edgeasd.kernels.jit import inline, kernel
from edgeasd.kernels.simd import (
    LANES,
    WIDE,
    aligned,
    fma,
    frexp,
    full,
    item,
    load,
    maximum,
    sqrt,
    store,
)
from edgeasd.kernels.tiles import products, store_all, transpose

Measure = Literal["power_db", "product_db", "magnitude"]
Indices = NDArray[np.int64]

FLOOR_DB = -160.0
"""What silence gives: below the rounding noise of 24-bit sound."""
PRODUCT_FLOOR = 1e-6
"""The product spectrum can be negative. It is raised to this share of its frame's peak."""

_FLOOR = 10 ** (FLOOR_DB / 10)
_DB_PER_OCTAVE = 10 * np.log10(2)
_DB_PER_ATANH = 20 / np.log(10)
_GROUP = 8
"""Bands that are summed together, over the bins that any of them weighs."""
PAIR = 2 * LANES
"""A complex vector: its real parts, then its imaginary parts."""


class Analyser:
    """The tables for one way of turning Hann-tapered frames into spectra. `bank` is (bands, bins)."""

    def __init__(self, frame: int, hop: int, fft_size: int, measure: Measure, bank: Doubles | None) -> None:
        self._frame, self._hop, self._fft_size, self._measure = frame, hop, fft_size, measure
        self._dims = fft_size // 2 + 1 if bank is None else len(bank)
        # Separating the spectra of the even and odd samples doubles them, which the taper undoes.
        taper = np.hanning(frame + 1)[:-1] / 2
        tapers = [taper, taper * np.arange(frame)] if measure == "product_db" else [taper]
        self._tapers = np.pad(tapers, ((0, 0), (0, -frame % LANES))).astype(np.float32)
        self._turns, self._order = fft_tables(fft_size)
        self._spans, self._weights = _pack(np.zeros((0, 0)) if bank is None else bank)

    def __call__(self, samples: Array) -> Array:
        """Shape (frames, bands or bins), followed in memory by `WIDE` finite values. Needs a frame."""
        frames = 1 + (len(samples) - self._frame) // self._hop
        rows = max(frames, LANES)
        missing = (rows - 1) * self._hop + self._tapers.shape[1] - len(samples)
        samples = np.ascontiguousarray(np.pad(samples, (0, missing)) if missing > 0 else samples, np.float32)
        out: Array = aligned(rows * self._dims + WIDE)
        out[-WIDE:] = 0
        spectra = len(self._tapers) * self._fft_size
        work = aligned((spectra + self._fft_size // 2 + self._dims + 3 * max(LANES, _GROUP)) * LANES)
        _analyse(
            samples, self._hop, rows, self._tapers, self._turns, self._order, self._measure == "magnitude",
            self._spans, self._weights, self._dims, work, out,
        )  # fmt: skip
        return out[: frames * self._dims].reshape(frames, self._dims)


def fft_tables(fft_size: int) -> tuple[Array, Indices]:
    """The twiddle factors, and where `complex_fft` leaves each bin, with bin 0 again at the end."""
    turns = np.exp(-2j * np.pi * np.arange(fft_size) / fft_size).astype(np.complex64).view(np.float32)
    order = np.zeros(1, np.int64)
    while len(order) < fft_size // 2:
        order = np.concatenate([2 * order, 2 * order + 1])
    return turns, np.append(order, 0) * PAIR


def _pack(bank: Doubles) -> tuple[Indices, Array]:
    """Each group's first bin and number of bins, and the weights as (bins of every group, `_GROUP`)."""
    spans, weights = [], [np.zeros((0, _GROUP))]
    for first in range(0, len(bank), _GROUP):
        group = bank[first : first + _GROUP]
        used = np.flatnonzero(group.any(axis=0))
        start, stop = (used[0], used[-1] + 1) if len(used) else (0, 0)
        spans.append((start, stop - start))
        weights.append(np.pad(group[:, start:stop].T, ((0, 0), (0, _GROUP - len(group)))))
    return np.array(spans, np.int64).reshape(-1, 2), np.ascontiguousarray(np.vstack(weights), np.float32)


@inline
def turn(re: Any, im: Any, turns: Array, k: int) -> Any:
    """(re + i im) * exp(-2 pi i k / fft_size)."""
    cos, sin = item(turns, 2 * k), item(turns, 2 * k + 1)
    return fma(-im, sin, re * cos), fma(re, sin, im * cos)


@inline
def complex_fft(work: Array, at: int, points: int, turns: Array) -> None:
    """A complex FFT in place, by decimation in frequency, two stages at a time. It ends bit-reversed."""
    end = at + points * PAIR
    span, stride = points * PAIR, 2
    while span >= 4 * PAIR:
        quarter = span >> 2
        group = at
        while group < end:
            a, k = group, 0
            while a < group + quarter:
                b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter
                ar, ai = load(work, a, LANES), load(work, a + LANES, LANES)
                br, bi = load(work, b, LANES), load(work, b + LANES, LANES)
                cr, ci = load(work, c, LANES), load(work, c + LANES, LANES)
                dr, di = load(work, d, LANES), load(work, d + LANES, LANES)
                pr, pi, qr, qi = ar + cr, ai + ci, br + dr, bi + di
                rr, ri, sr, si = ar - cr, ai - ci, br - dr, bi - di
                store_all(work, a, (pr + qr, pi + qi))
                second, third, fourth = (pr - qr, pi - qi), (rr + si, ri - sr), (rr - si, ri + sr)
                if k:
                    second = turn(second[0], second[1], turns, 2 * k)
                    third = turn(third[0], third[1], turns, k)
                    fourth = turn(fourth[0], fourth[1], turns, 3 * k)
                store_all(work, b, second)
                store_all(work, c, third)
                store_all(work, d, fourth)
                a, k = a + PAIR, k + stride
            group += span
        span, stride = quarter, 4 * stride
    if span > PAIR:
        for a in range(at, end, 2 * PAIR):
            x, y = load(work, a, PAIR), load(work, a + PAIR, PAIR)
            store_all(work, a, (x + y, x - y))


@inline
def real_bins(work: Array, low: int, high: int, turns: Array, k: int) -> Any:
    """Bins k and fft_size / 2 - k of the real signal, from those of its samples paired as complex numbers."""
    ar, ai = load(work, low, LANES), load(work, low + LANES, LANES)
    br, bi = load(work, high, LANES), load(work, high + LANES, LANES)
    even_re, even_im = ar + br, ai - bi
    odd_re, odd_im = turn(ai + bi, br - ar, turns, k)
    return even_re + odd_re, even_im + odd_im, even_re - odd_re, even_im - odd_im


@inline
def _decibels(power: Any) -> Any:
    mantissa, octaves = frexp(maximum(power, _FLOOR))
    # ln m = 2 atanh(s), and |s| < 0.172 makes four terms of the series exact in float32.
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    series = fma(fma(fma(s2, _DB_PER_ATANH / 7, _DB_PER_ATANH / 5), s2, _DB_PER_ATANH / 3), s2, _DB_PER_ATANH)
    return fma(octaves, _DB_PER_OCTAVE, s * series)


@kernel
def _analyse(
    samples: Array,
    hop: int,
    frames: int,
    tapers: Array,
    turns: Array,
    order: Indices,
    magnitude: bool,
    spans: Indices,
    weights: Array,
    dims: int,
    work: Array,
    out: Array,
) -> None:
    points = len(order) - 1
    length = tapers.shape[1]
    is_product = len(tapers) == 2
    # `work` holds each taper's FFT, then the bins, then the bands.
    size = points * PAIR
    bins = len(tapers) * size
    bands = bins + (points + 1) * LANES if len(spans) else bins
    zero = full(0.0, LANES)
    for i in range(bins, len(work), LANES):
        store(work, i, zero)

    for block in range(0, frames, LANES):
        # The last block overlaps the one before, so that none reads past the samples.
        first = block if block + LANES <= frames else frames - LANES
        for taper in range(len(tapers)):
            at = taper * size
            for n in range(0, length, LANES):
                gains = load(tapers, taper * length + n, LANES)
                transpose(samples, first * hop + n, hop, gains, work, at + n * LANES, LANES)
            for i in range(at + length * LANES, at + size, LANES):
                store(work, i, zero)
            complex_fft(work, at, points, turns)

        for k in range(points // 2 + 1):
            low, high = item(order, k), item(order, points - k)
            x = real_bins(work, low, high, turns, k)
            y = real_bins(work, size + low, size + high, turns, k) if is_product else x
            store(work, bins + k * LANES, fma(x[0], y[0], x[1] * y[1]))
            store(work, bins + (points - k) * LANES, fma(x[2], y[2], x[3] * y[3]))
        # A loop of its own: inside the one above, LLVM takes the slow root whether or not it is wanted.
        if magnitude:
            for i in range(bins, bins + (points + 1) * LANES, LANES):
                store(work, i, sqrt(load(work, i, LANES)))
        if is_product:
            peak = zero
            for k in range(points + 1):
                peak = maximum(peak, load(work, bins + k * LANES, LANES))
            for k in range(points + 1):
                store(
                    work, bins + k * LANES, maximum(load(work, bins + k * LANES, LANES), peak * PRODUCT_FLOOR)
                )

        done = 0
        for group in range(len(spans)):
            start, count = item(spans, 2 * group), item(spans, 2 * group + 1)
            sums = products(zero, weights, done * _GROUP, _GROUP, work, bins + start * LANES, count)
            store_all(work, bands + group * _GROUP * LANES, sums)
            done += count
        if not magnitude:
            for i in range(bands, bands + dims * LANES, LANES):
                store(work, i, _decibels(load(work, i, LANES)))

        # From the right, because the last columns spill into the start of the next row.
        for column in range((dims - 1) // LANES * LANES, -1, -LANES):
            transpose(work, bands + column * LANES, LANES, full(1.0, LANES), out, first * dims + column, dims)
