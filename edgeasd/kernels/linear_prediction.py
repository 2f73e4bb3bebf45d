"""The recursions of perceptual linear prediction."""

import numpy as np

from edgeasd.audio.window import Array, Doubles
from edgeasd.kernels.jit import kernel

_RASTA_POLE = 0.94


def rasta_filtered(levels: Array) -> Array:
    """Each column of `levels`, of shape (time, bands), through the RASTA band-pass filter."""
    out = np.zeros_like(levels)
    _rasta(levels, out)
    return out


def prediction_cepstra(lags: Doubles) -> Doubles:
    """From autocorrelations of shape (order + 1, frames): the log of the prediction error, then cepstra."""
    cepstra = np.zeros_like(lags)
    _predict(lags, np.zeros_like(lags), cepstra)
    cepstra[0] = np.log(cepstra[0])
    return cepstra


@kernel
def _rasta(levels: Array, out: Array) -> None:
    """The first four frames only fill the filter, and stay 0."""
    for t in range(4, len(levels)):
        for b in range(levels.shape[1]):
            slope = 0.2 * (levels[t, b] - levels[t - 4, b]) + 0.1 * (levels[t - 1, b] - levels[t - 3, b])
            out[t, b] = _RASTA_POLE * out[t - 1, b] + slope


@kernel
def _predict(lags: Doubles, poles: Doubles, out: Doubles) -> None:
    """The prediction error, then the cepstra, by Levinson's recursion. All are (order + 1, frames).

    `poles` and `out` start at 0. Time is the inner loop everywhere, so that each loop vectorises.
    """
    size, frames = lags.shape
    error = out[0]
    for t in range(frames):
        error[t] = lags[0, t]
    for n in range(1, size):
        reflection = poles[n]
        for m in range(1, n):
            for t in range(frames):
                reflection[t] += poles[m, t] * lags[n - m, t]
        for t in range(frames):
            reflection[t] = -(reflection[t] + lags[n, t]) / error[t]
            error[t] *= 1 - reflection[t] * reflection[t]
        for m in range(1, (n + 1) // 2):
            low, high = poles[m], poles[n - m]
            for t in range(frames):
                low[t], high[t] = low[t] + reflection[t] * high[t], high[t] + reflection[t] * low[t]
        if n % 2 == 0:
            middle = poles[n // 2]
            for t in range(frames):
                middle[t] *= 1 + reflection[t]
    for n in range(1, size):
        for t in range(frames):
            out[n, t] = -poles[n, t]
        for m in range(1, n):
            share = (n - m) / n
            for t in range(frames):
                out[n, t] -= share * poles[m, t] * out[n - m, t]
