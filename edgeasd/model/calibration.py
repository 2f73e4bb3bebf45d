"""The scale of each score, measured out of fold on normal sound."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from edgeasd.audio.window import Doubles
from edgeasd.detectors.base import Score
from edgeasd.model.examples import Example, by_machine
from edgeasd.model.recipe import Recipe
from edgeasd.spec import Spec

USUAL_WINDOW_S = 10.0
DOUBT_WINDOWS = 6
"""With only this much sound the spread is a guess, and the threshold is twice as far."""
TAIL_WINDOWS = 100
"""Fewer say nothing about one window in a hundred."""
LEAST_RATE = 0.002
TAIL_MARGIN = 1.1
"""The threshold clears the held-out scores by this margin, but for that share or the highest two."""
MOST_STRETCH = 1.75
"""But it goes at most this many times as far, and ignores scores beyond, so odd sound cannot blind it."""
_TAIL = 0.2


class Scale(Spec):
    """One machine's. On it, 0 is typical normal sound and 1 is the default threshold."""

    centres: list[float]
    spreads: list[float]
    """Of each detector's raw score."""
    head_starts: list[float]
    centre: float
    limit: float
    """Of the fused score: its centre, and the distance from there to the threshold."""
    windows: int
    over: int
    """How many of the `windows` that were held out in turn passed the threshold."""
    rate: float
    """The share of normal windows expected over the threshold, from the tail of their scores."""
    held_out: list[float]
    """Their scores, in the order heard."""


class Calibration(Spec):
    scales: dict[str, Scale]
    """By machine."""

    def apply(
        self, recipe: Recipe, scores: Mapping[str, Score], machine: str = ""
    ) -> tuple[float, dict[str, float]]:
        """The fused score, and each detector's in the same units."""
        scale = self.scales[machine]
        raw = np.array([scores[name].value for name in recipe.detectors])
        weighted = (raw - scale.centres) / scale.spreads * _factors(recipe)
        fused = (float(recipe.fusion.fuse(weighted + scale.head_starts)) - scale.centre) / scale.limit
        return fused, dict(zip(recipe.detectors, (weighted / scale.limit).tolist(), strict=True))


def calibrate(recipe: Recipe, examples: Sequence[Example], raw: Doubles) -> Calibration:
    """`raw` holds the examples' held-out scores, as (examples, detectors)."""
    machines = np.array([example.machine for example in examples])
    return Calibration(scales={m: _scale(recipe, raw[machines == m]) for m in by_machine(examples)})


def _factors(recipe: Recipe) -> Doubles:
    return np.array([detector.sign * detector.weight for detector in recipe.detectors.values()])


def robust_spread(values: Doubles) -> Doubles:
    """Each column's standard deviation if it were Gaussian, with the pull of wild values bounded."""
    away = np.abs(values - np.median(values, axis=0))
    bounded = np.minimum(away, 6 * np.quantile(away, 0.6, axis=0))
    return np.asarray(math.sqrt(math.pi / 2) * bounded.mean(axis=0))


def _scale(recipe: Recipe, raw: Doubles) -> Scale:
    """`raw` is (windows, detectors)."""
    fusion, count = recipe.fusion, len(raw)
    # Short windows are many, but tell no more of the machine than the sound that they hold.
    worth = count * min(1, recipe.window_s / USUAL_WINDOW_S)
    centres = np.median(raw, axis=0)
    least = [d.spread_floor() for d in recipe.detectors.values()]
    spreads = np.maximum(robust_spread(raw), least)
    head_starts = [d.head_start_after(worth) for d in recipe.detectors.values()]
    fused = fusion.fuse((raw - centres) / spreads * _factors(recipe) + head_starts)
    centre = float(np.median(fused))
    # Least spreads narrow the fused score, which must not undo them.
    spread = max(float(robust_spread(fused)), float(np.abs(_factors(recipe)).max()))
    usual = fusion.deviations * (1 + DOUBT_WINDOWS / worth) * spread
    limit = usual
    if count >= TAIL_WINDOWS:
        reachable = (fused - centre)[fused - centre <= MOST_STRETCH * usual]
        high = np.quantile(reachable, 1 - max(LEAST_RATE, 1.5 / count))
        limit = float(np.clip(TAIL_MARGIN * high, usual, MOST_STRETCH * usual))
    scores = (fused - centre) / limit
    over = int((scores > 1).sum())
    return Scale(
        centres=centres.tolist(),
        spreads=spreads.tolist(),
        head_starts=head_starts,
        centre=centre,
        limit=limit,
        windows=len(raw),
        over=over,
        rate=max(over / len(raw), _tail_rate(scores)),
        held_out=scores.round(4).tolist(),
    )


def _tail_rate(scores: Doubles) -> float:
    """The share over 1, if the highest scores thin out exponentially."""
    start = min(1.0, float(np.quantile(scores, 1 - _TAIL)))
    excess = scores[scores >= start] - start
    return _TAIL * math.exp(-(1 - start) / max(float(excess.mean()), 1e-9))
