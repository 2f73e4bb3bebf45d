"""The limits of the slow test: how high a healthy machine's score may stay, and for how long.

They come from one operating mode's held-out scores, in the order heard.
"""

import math
from typing import NamedTuple

import numpy as np

from edgeasd.audio.window import Doubles
from edgeasd.model.calibration import USUAL_WINDOW_S

SCORE_RANGE = (-0.2, 1.0)
"""Scores are clipped to this. Gross change is left to the alarm, and very normal sound proves little."""
BLOCKS = 8
LEAST_MARGIN = 0.11
BRIEF_MARGIN, BRIEF_EVIDENCE, BRIEF_S = 0.09, 0.4, 900.0
"""These are added for sound heard that briefly, and fall with the square root of the time."""
DRIFT_WEIGHT = 0.5
SURETY = 13.0
"""Independent healthy windows pass the test once in about e to this power."""
LEAST_EVIDENCE = 2.5
OWN_MARGIN = 1.25
"""On the most evidence that the training sound itself would have gathered."""


class DriftLimit(NamedTuple):
    score: float
    evidence: float
    """How far the score must be over that, summed over windows of 10 s, to raise a warning."""


UNKNOWN = DriftLimit(0.6, LEAST_EVIDENCE)
"""With no held-out scores to go by. No score limit is higher."""


def drift_limit(scores: Doubles, weights: Doubles, window_s: float) -> DriftLimit:
    """`weights` says how many windows each score stands for."""
    if len(scores) < BLOCKS - 2:
        return UNKNOWN
    heard_s, scores = window_s * weights.sum(), np.clip(scores, *SCORE_RANGE)
    blocks = np.array_split(np.arange(len(scores)), min(BLOCKS, len(scores) // 2))
    # One odd spell scores high only because its own fold never heard it. The finished model has.
    blocks.pop(int(np.argmax([scores[block].mean() for block in blocks])))
    means, kept = [scores[block].mean() for block in blocks], np.concatenate(blocks)
    scores, weights = scores[kept], weights[kept]
    mean = float(np.average(scores, weights=weights))
    variance = float(np.average((scores - mean) ** 2, weights=weights))
    # Drift is what the means of blocks vary by, beyond what chance would give.
    drift = math.sqrt(max(0.0, float(np.var(means, ddof=1)) - variance * len(blocks) / len(scores)))
    doubt = math.sqrt(BRIEF_S / heard_s)
    margin = LEAST_MARGIN + DRIFT_WEIGHT * drift + BRIEF_MARGIN * doubt
    score = min(mean + margin, UNKNOWN.score)
    sums = np.cumsum(np.append(0, (scores - score) * weights * window_s / USUAL_WINDOW_S))
    own = float((sums - np.minimum.accumulate(sums)).max())
    by_chance = SURETY * variance * window_s / USUAL_WINDOW_S / (2 * margin)
    return DriftLimit(score, max(LEAST_EVIDENCE + BRIEF_EVIDENCE * doubt, by_chance, OWN_MARGIN * own))
