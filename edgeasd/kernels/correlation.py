"""Cross-correlation of a sparse signal, such as a spectrum's tones, with a few fixed patterns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.kernels.jit import kernel
from edgeasd.kernels.simd import WIDE, fma, full, item, load, round_up, store


class Correlator:
    def __init__(self, patterns: NDArray[Any], reach: int) -> None:
        """`patterns` is (count, length). Signals are shifted by up to `reach` either way."""
        self._shifts = 2 * reach + 1
        self._reversed = np.pad(
            np.ascontiguousarray(patterns[:, ::-1], np.float32), ((0, 0), (reach, reach + WIDE))
        )
        self._length = patterns.shape[1]

    def __call__(self, signal: Array) -> Array:
        """Shape (count, 2 * reach + 1): the sums of pattern[i] * signal[i + shift], from the lowest shift."""
        assert len(signal) == self._length
        out = np.empty((len(self._reversed), round_up(self._shifts, WIDE)), np.float32)
        _correlate(signal, (signal != 0).nonzero()[0], self._reversed, out)
        return out[:, : self._shifts]


@kernel
def _correlate(signal: Array, nonzero: NDArray[np.intp], reversed_patterns: Array, out: Array) -> None:
    for row in range(len(out)):
        last = row * reversed_patterns.shape[1] + len(signal) - 1
        for shift in range(0, out.shape[1], WIDE):
            sums = full(0.0, WIDE)
            for at in nonzero:
                sums = fma(load(reversed_patterns, last - at + shift, WIDE), item(signal, at), sums)
            store(out, row * out.shape[1] + shift, sums)
