"""Keeping a beam on the machine in the bins where something else is steadier.

Where a machine is faint or varies, the steadiest sound is a neighbour's or the microphones' own hiss.
A beam on that would be deaf to a fault there. The machine's direct sound has one delay for each
microphone at all frequencies, so the bins that hold it show where to listen in the others.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Doubles
from edgeasd.kernels.beam import Complex
from edgeasd.microphones.covariances import TINY, Matrices

STEP_HZ, SMOOTH_HZ = 60.0, 250.0
"""Direct sound turns its phases evenly from step to step, over this width; reverberation does not."""
SHARPNESS = 16
"""The power of that evenness by which a bin's say is weighted."""
FINER = 16
"""Delays are found to this fraction of a sample."""
LEAST_HZ = 500.0
"""Below this, every direction fits a small array."""
CLEAR = 0.93
"""The delays are trusted if they explain this share of the sound in the bins that had the say."""
LEAST_FIT, LEAST_GAIN_DB = 0.6, -5.0
"""A bin is astray if its sound fits the delays less well, or if its beam passes less of the direct sound."""


def kept_on_machine(weights: Complex, steering: Complex, bin_hz: float) -> tuple[Matrices, Matrices] | None:
    """Both as (bins, channels), with a delay-and-sum beam in the bins that are astray.

    None if the machine's direct sound is not clear enough to go by.
    """
    bins, count = steering.shape
    step, size = max(1, round(STEP_HZ / bin_hz)), 2 * (bins - 1)
    phases = steering * steering[:, :1].conj()
    phases /= np.abs(phases) + TINY
    turns = np.pad(phases[step:, 1:] * phases[:-step, 1:].conj(), ((step // 2, step - step // 2), (0, 0)))
    say = np.mean([np.abs(_smoothed(each, SMOOTH_HZ / bin_hz)) for each in turns.T], axis=0) ** SHARPNESS
    lags = np.fft.irfft(phases * say[:, None], FINER * size, axis=0).argmax(axis=0)
    direct = np.exp(-2j * np.pi * np.outer(np.arange(bins), lags) / (FINER * size))

    fit = np.abs((steering * direct.conj()).sum(axis=1)) ** 2
    fit /= count * (np.abs(steering) ** 2).sum(axis=1) + TINY
    high = slice(round(LEAST_HZ / bin_hz), None)
    if fit[high] @ say[high] < CLEAR * say[high].sum():
        return None
    gain_db = 20 * np.log10(np.abs((weights * direct).sum(axis=1)) + TINY)
    astray = (_smoothed(fit - LEAST_FIT, step) < 0) | (_smoothed(gain_db - LEAST_GAIN_DB, step) < 0)
    return np.where(astray[:, None], direct.conj() / count, weights), np.where(
        astray[:, None], direct, steering
    )


def _smoothed(values: NDArray[Any], width: float) -> Doubles:
    count = round(width) | 1
    return np.convolve(values, np.full(count, 1 / count), "same")
