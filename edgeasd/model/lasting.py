"""What several odd windows show together: the sound that they share, and how much of it is only colour."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeasd.audio.window import Array
from edgeasd.features.common import BANDS
from edgeasd.features.prominence import PROMINENCE
from edgeasd.features.wideband import TOPS_HZ
from edgeasd.model.examples import Features
from edgeasd.model.model import Model, Verdict

COLOUR_DB = 3.0
"""Temperature, humidity or an open door make a range of bands up to this much louder or quieter."""
_SCORED = 6


def shared_change(model: Model, verdicts: Sequence[Verdict]) -> Features:
    """The difference from normal sound that three windows in four reach. Unrelated noises share none."""
    window_s, spare = model.recipe.window_s, (len(verdicts) - 1) // 4
    pairs = [
        (v.example.at_gain(-v.undone_db, window_s).features, model.references.features(v.match.alike[0]))
        for v in verdicts
    ]
    ranked = {
        spec: np.sort([ours[spec] - usual[spec] for ours, usual in pairs], axis=0) for spec in pairs[0][1]
    }
    return {spec: rows[spare].clip(min=0) + rows[-1 - spare].clip(max=0) for spec, rows in ranked.items()}


def score_of(model: Model, change: Features, verdict: Verdict) -> float:
    """Of the normal sound that this verdict was compared with, changed by so much."""
    usual = model.references.features(verdict.match.alike[0])
    changed = {spec: usual[spec] + value for spec, value in change.items()}
    return model.score(replace(verdict.example, features={**verdict.example.features, **changed}))


def new_tone_db(model: Model, verdicts: Sequence[Verdict]) -> float:
    """How far a narrow peak that most windows hold rises above the machine's own at or beside it."""
    if PROMINENCE not in verdicts[0].example.features:
        return 0.0
    usual = np.max([model.references.features(v.match.alike[0])[PROMINENCE] for v in verdicts], axis=0)
    beside = sliding_window_view(np.pad(usual.clip(0), 3), 7).max(axis=1)
    heard = np.sort([v.example.features[PROMINENCE] for v in verdicts], axis=0)[len(verdicts) // 4]
    return float((heard - beside).max())


def colour_db(verdicts: Sequence[Verdict]) -> Array:
    """Shape (bands,): the smooth part of the change, as a filter would make it."""
    change_db = np.median([v.comparison.change_db[: BANDS.bands] for v in verdicts], axis=0)
    without_tones = np.median(sliding_window_view(np.pad(change_db, 1, "edge"), 3), axis=1)
    return np.convolve(np.pad(without_tones, 1, "edge"), [0.25, 0.5, 0.25], "valid")


def score_without_colour(model: Model, verdicts: Sequence[Verdict]) -> float:
    colour, scores = colour_db(verdicts).clip(-COLOUR_DB, COLOUR_DB), []
    for verdict in verdicts[:: len(verdicts) // _SCORED + 1]:
        features = {}
        for spec, value in verdict.example.features.items():
            tops_hz = spec.tops_hz()
            gains_db = (
                colour.mean() if tops_hz is None else np.interp(tops_hz, TOPS_HZ[: len(colour)], colour)
            )
            features[spec] = spec.at_gain(value, -gains_db, model.recipe.window_s)
        scores.append(min(verdict.score, model.score(replace(verdict.example, features=features))))
    return median(scores)


def is_like_weather(model: Model, verdicts: Sequence[Verdict], threshold: float = 1.0) -> bool:
    """Whether a change is small, and mostly one of colour. Wear only adds, so some band must have fallen."""
    colour = colour_db(verdicts)
    return bool(
        median(v.score for v in verdicts) < 2 * threshold
        and np.abs(colour).max() < 1.5 * COLOUR_DB
        and colour.min() < -colour.max() / 8
        and score_without_colour(model, verdicts) < threshold
    )
