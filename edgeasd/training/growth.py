"""Choosing what a model may learn of the days that it has monitored.

They are judged by the anchor: a model of the sound from commissioning and of what users have taught since,
without anything that growth has added. Weather comes and goes under it, and wear does not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from edgeasd.model.examples import Example
from edgeasd.model.lasting import is_like_weather
from edgeasd.model.model import Model
from edgeasd.model.modes.clustering import LEAST_WINDOWS

CAME_BACK = 0.15
"""The machine has come back from a day's sound when a later day scores this much less."""
WORN_DAYS = 2
SCATTERS = 4.0
"""Wear keeps the last days over the drift limit by this many times what days scatter, beyond chance."""
_JUDGED = 48


@dataclass(frozen=True)
class Day:
    score: float
    limit: float
    """The median score of its running windows, and their drift limit."""
    like_weather: bool

    @classmethod
    def of(cls, anchor: Model, examples: Sequence[Example]) -> "Day | None":
        """None if the machine hardly ran."""
        cycle = anchor.duty_cycle
        running = [(example, phase) for example in examples if not (phase := cycle.phase(example)).off]
        if len(running) < LEAST_WINDOWS:
            return None
        running = running[:: len(running) // _JUDGED + 1]
        verdicts = [anchor.judge(example) for example, _ in running]
        weights = [round(example.weight) for example, _ in running]
        score = float(np.median(np.repeat([verdict.score for verdict in verdicts], weights)))
        limit = median(cycle.slow_test[phase.mode].score for _, phase in running)
        return cls(score, limit, is_like_weather(anchor, verdicts))


def shows_wear(days: Sequence[Day]) -> bool:
    """Whether the last days stay away from the anchor, further than the days before them wander."""
    if len(days) < 2 * WORN_DAYS or days[-1].like_weather:
        return False
    scatter = float(np.median(np.abs(np.diff([day.score for day in days], 2)))) / 2
    return min(day.score - day.limit for day in days[-WORN_DAYS:]) > max(0.0, SCATTERS * scatter - CAME_BACK)


def learnable(days: Mapping[int, Day], young: bool) -> list[int]:
    """The numbers of the days that hold no wear. A `young` model need not wait for the weather to turn."""
    return [
        number
        for number, day in days.items()
        if day.score <= day.limit / 2
        or (young and day.like_weather)
        or any(later > number and other.score <= day.score - CAME_BACK for later, other in days.items())
    ]


def without_drift(anchor: Model, examples: Sequence[Example]) -> list[Example]:
    """Less what growth has added that could hide wear."""
    least = min(limit.score for limit in anchor.duty_cycle.slow_test) / 2
    return [e for e in examples if e.origin != "grown" or anchor.judge(e).score <= least]
