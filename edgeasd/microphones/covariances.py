"""Beams and their powers, from spatial covariances of shape (bins, channels, channels)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Doubles
from edgeasd.kernels.beam import Complex

Matrices = NDArray[np.complex128]

LOADING = 0.01
"""Of the mean power, added to each microphone's, so that the beam does not amplify their own hiss."""
TINY = 1e-30


def steadiest(covariances: Complex) -> Matrices:
    """(bins, channels): the beam whose power varies least from window to window, which is the machine's.

    Each window's covariance is whitened by their mean. The direction with the highest mean logarithm then
    has the geometric mean nearest to the arithmetic one. It passes as the first microphone hears it.
    """
    mean, count = covariances.mean(axis=0, dtype=np.complex128), covariances.shape[-1]
    mean += (LOADING * np.einsum("fcc->f", mean).real / count + TINY)[:, None, None] * np.eye(count)
    whitening = _of_eigenvalues(mean, lambda values: values**-0.5)
    logs = sum(
        _of_eigenvalues(whitening @ each @ whitening, lambda values: np.log(np.maximum(values, 1e-9)))
        for each in covariances
    )
    direction = np.linalg.eigh(logs)[1][..., -1:]
    return np.asarray((mean @ whitening @ direction)[:, 0] * (whitening @ direction)[..., 0].conj())


def _of_eigenvalues(matrices: Matrices, function: Callable[[Doubles], Doubles]) -> Matrices:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray((vectors * function(values)[:, None]) @ vectors.conj().swapaxes(1, 2))


def shared_with(measured: Complex | Matrices, weights: Complex) -> Matrices:
    """(bins, channels): each channel's covariance with the weighted sum."""
    return np.asarray(np.einsum("fcd,fd->fc", measured, weights.conj()))


def steering_of(measured: Matrices, weights: Complex) -> Matrices:
    """(bins, channels): how each channel hears what the weighted sum hears."""
    return shared_with(measured, weights) / (power_of(measured, weights)[:, None] + TINY)


def power_of(measured: Complex | Matrices, weights: Complex) -> Doubles:
    """(bins,): that of the weighted sum."""
    return np.asarray(np.einsum("fc,fc->f", weights, shared_with(measured, weights)).real.clip(0), float)
