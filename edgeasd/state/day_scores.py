"""The last day's scores in a form that is small enough to publish, and to keep for a whole plant."""

from typing import Annotated, NamedTuple

from pydantic import Field

from edgeasd.events.base import Record
from edgeasd.state.history import History

STEP_S = 1_200
STEPS = 72

Score = Annotated[float, Field(ge=-1e12, le=1e12)]


class ScoreStep(NamedTuple):
    """The windows of 20 minutes."""

    start_s: Annotated[int, Field(ge=0, lt=2**37)]
    windows: Annotated[int, Field(ge=1, le=10**6)]
    low: Score
    mean: Score
    high: Score
    threshold: Score


class DayScores(Record):
    """What is retained on the `scores` topic."""

    steps: list[ScoreStep] = Field(max_length=STEPS)
    """For each 20 minutes in which anything was scored: its start in seconds since 1970, the number of
    windows, their lowest, mean and highest score, and the threshold."""


def day_scores(history: History, now_s: float) -> DayScores:
    end_s = (now_s // STEP_S + 1) * STEP_S
    rows = history.series(end_s - STEPS * STEP_S, end_s, STEPS)
    columns = rows[rows["count"] > 0][["time", "count", "low", "score", "high", "threshold"]].tolist()
    return DayScores.model_construct(
        steps=[
            ScoreStep(int(start_s), count, *(round(score, 3) for score in scores))
            for start_s, count, *scores in columns
        ]
    )
