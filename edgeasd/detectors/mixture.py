"""A Gaussian mixture with diagonal covariances, and the parts of a graph that apply it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edgeasd.audio.window import Array, Doubles

MAX_FRAMES = 40_000
FRAMES_PER_COMPONENT = 250
VARIANCE_FLOOR = 0.01

LOG_DENSITIES = """
    centred = Sub(x, centre)
    z = Mul(centred, scale)
    squares = Mul(z, z)
    linear_part = Gemm(z, linear, biases)
    log_densities = Gemm(squares, quadratic, linear_part)
"""
"""From frames `x` (T, D) to each component's weighted log density (T, K), in two matrix products."""

STATISTICS = f"""{LOG_DENSITIES}
    posteriors = Softmax(log_densities)
    counts = ReduceSum<keepdims=0>(posteriors, first_axis)
    zeroth = Unsqueeze(counts, last_axis)
    first = Gemm<transA=1>(posteriors, z)
"""
"""Baum-Welch statistics: `counts` (K,), also as `zeroth` (K, 1), and `first` (K, D)."""


@dataclass(frozen=True)
class Mixture:
    """Of standardised frames, `(x - centre) * scale`, which keep float32 accurate."""

    centre: Doubles
    scale: Doubles
    weights: Doubles
    means: Doubles
    variances: Doubles

    def constants(self) -> dict[str, ArrayLike]:
        """What `LOG_DENSITIES` and `STATISTICS` name."""
        spread = (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=1)
        return {
            "centre": self.centre,
            "scale": self.scale,
            "linear": (self.means / self.variances).T,
            "quadratic": (-0.5 / self.variances).T,
            "biases": np.log(self.weights) - spread / 2,
            "first_axis": [0],
            "last_axis": [-1],
        }


def background_model(windows: Sequence[Array], components: int) -> Mixture:
    """A mixture of frames drawn evenly from every window, with fewer components where frames are few."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    random = np.random.default_rng(0)
    each = max(1, MAX_FRAMES // len(windows))
    rows = np.concatenate([x[random.permutation(len(x))[:each]] for x in windows], dtype=np.float64)
    centre, std = rows.mean(axis=0), rows.std(axis=0)
    scale = 1 / np.maximum(std, 1e-2 * np.median(std) or 1e-2 * std.max() or 1.0)
    fitted = GaussianMixture(
        max(1, min(components, len(rows) // FRAMES_PER_COMPONENT)),
        covariance_type="diag",
        reg_covar=VARIANCE_FLOOR,
        max_iter=25,
        tol=1e-2,
        init_params="k-means++",
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted.fit((rows - centre) * scale)
    return Mixture(centre, scale, fitted.weights_, fitted.means_, fitted.covariances_)
