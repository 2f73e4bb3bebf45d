"""AUC, pAUC, F1 and the false-positive rate, with confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeasd.audio.window import Doubles

MAX_FPR = 0.1
THRESHOLD = 1.0
"""Where a calibrated score becomes anomalous, at the default sensitivity."""
DRAWS = 1000
METRICS = ("auc", "pauc", "f1", "f1_at_10", "fpr")
_BLOCK_VALUES = 500_000


@dataclass(frozen=True)
class Trials:
    """What one model made of its test sound. Each array has a value for each clip or window."""

    scores: Doubles
    anomalous: NDArray[np.bool_]
    recordings: NDArray[np.int64]
    """A number for each recording, the same in every fold."""

    @property
    def has_both_labels(self) -> bool:
        return bool(self.anomalous.any() and not self.anomalous.all())


@dataclass(frozen=True)
class Estimate:
    """A figure from 0 to 1 with its 95% interval."""

    value: float
    low: float
    high: float
    draws: Doubles
    recordings: int


def trials(scores: ArrayLike, anomalous: ArrayLike) -> Trials:
    """Scores that each come from a recording of their own."""
    values = np.asarray(scores, float)
    return Trials(values, np.asarray(anomalous, bool), np.arange(len(values)))


def measure(fold: Trials) -> dict[str, float]:
    """Every metric, with no interval."""
    return dict(zip(METRICS, _weighted(fold, np.ones((1, len(fold.scores))))[0].tolist(), strict=True))


def _weighted(fold: Trials, weights: Doubles) -> Doubles:
    """(draws, trials) to (draws, metrics). The weights stand for how often a trial was drawn."""
    order = np.argsort(-fold.scores)
    scores, anomalous = fold.scores[order], fold.anomalous[order]
    # The ROC curve has a corner after each run of equal scores.
    corners = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    true, false = (
        np.pad(np.cumsum(weights[:, order] * label, axis=1)[:, corners], ((0, 0), (1, 0)))
        for label in (anomalous, ~anomalous)
    )
    tpr, fpr = true / true[:, -1:], false / false[:, -1:]
    width, rise = np.diff(fpr), np.diff(tpr)
    auc = (width * (tpr[:, :-1] + rise / 2)).sum(axis=1)
    inside = np.diff(np.minimum(fpr, MAX_FPR))
    area = (inside * (tpr[:, :-1] + rise * inside / np.maximum(width, 1e-300) / 2)).sum(axis=1)
    chance = MAX_FPR**2 / 2
    pauc = (1 + (area - chance) / (MAX_FPR - chance)) / 2

    positives, negatives = anomalous.sum(), (~anomalous).sum()
    f1 = 2 * tpr * positives / ((tpr + 1) * positives + fpr * negatives)
    at_threshold = (scores[corners] > THRESHOLD).sum()
    at_limit = (fpr <= MAX_FPR + 1e-12).sum(axis=1) - 1
    f1_at_limit = f1[np.arange(len(f1)), at_limit]
    figures = np.stack([auc, pauc, f1[:, at_threshold], f1_at_limit, fpr[:, at_threshold]], axis=1)
    # Rounding takes off what the sums leave, so that a perfect ranking is exactly 1.
    return np.asarray(figures.round(12))


def estimate(folds: Sequence[Trials], seed: int = 0) -> dict[str, Estimate]:
    """Each metric as a mean over folds, with an interval from a Bayesian bootstrap over recordings.

    Windows of one recording are not independent, nor are folds that share their anomalous clips,
    so a recording keeps one weight throughout a draw.
    """
    random = np.random.default_rng(seed)
    count = 1 + max(int(fold.recordings.max()) for fold in folds)
    block = max(1, _BLOCK_VALUES // max(count, *(len(fold.scores) for fold in folds)))
    blocks = []
    for start in range(0, DRAWS, block):
        weights = random.exponential(size=(min(block, DRAWS - start), count))
        # Folds hold few normal clips, so a fold must gain or lose weight with them.
        shares = np.array([weights[:, fold.recordings[~fold.anomalous]].mean(axis=1) for fold in folds])
        figures = np.array([_weighted(fold, weights[:, fold.recordings]) for fold in folds])
        blocks.append((figures * (shares / shares.sum(axis=0))[..., None]).sum(axis=0))
    draws = np.concatenate(blocks)
    values = np.mean([list(measure(fold).values()) for fold in folds], axis=0)
    normal = len({r for fold in folds for r in fold.recordings[~fold.anomalous]})
    every = len({r for fold in folds for r in fold.recordings})
    return {
        name: _estimate(float(value), column, normal if name == "fpr" else every)
        for name, value, column in zip(METRICS, values, draws.T, strict=True)
    }


def mean(estimates: Sequence[Estimate]) -> Estimate:
    """Over these machines. The interval does not cover how other machines would differ."""
    draws = np.mean([each.draws for each in estimates], axis=0)
    recordings = sum(each.recordings for each in estimates)
    return _estimate(float(np.mean([each.value for each in estimates])), draws, recordings)


def _estimate(value: float, draws: Doubles, recordings: int) -> Estimate:
    # A few recordings without an error would give an interval of no width. So allow for one more,
    # unheard, that is as likely to be wholly right as wholly wrong.
    random = np.random.default_rng(0)
    share = random.beta(1, recordings, DRAWS)
    widened = (1 - share) * draws + share * random.integers(2, size=DRAWS)
    low, high = np.quantile(widened.clip(0, 1), [0.025, 0.975])
    return Estimate(value, min(float(low), value), max(float(high), value), draws, recordings)
