"""Holding one recording against a model's limit for single units."""

from array import array
from collections.abc import Callable

import numpy as np

from edgeasd.diagnosis.observation import Observation
from edgeasd.model.unit_limit import Measure, Meter, Rating
from edgeasd.monitor.tracker import Report


class UnitJudge:
    def __init__(self, rate: Callable[[Measure], Rating], unit_windows: int, level_db: float) -> None:
        self.like_bad = False
        """Whether the highest score is owed to the known bad units."""
        self._rating, self._level_db = rate, level_db
        self._meter = Meter(unit_windows)
        self._scores, self._gains_db = array("d"), array("d")
        self._highest = -np.inf

    def add(self, seen: Observation, adds_s: float, whole: bool) -> None:
        assert seen.quiet_db is not None
        self._rate(self._meter.add(seen.verdict, seen.quiet_db, adds_s, whole))

    def finish(self) -> "array[float]":
        """The score of each unit that the recording holds."""
        self._rate(self._meter.finish())
        return self._scores

    def _rate(self, measures: list[Measure]) -> None:
        for measure in measures:
            rating = self._rating(measure)
            if rating.score > self._highest:
                self._highest, self.like_bad = rating.score, rating.like_bad
            self._scores.append(rating.score)
            self._gains_db.append(measure.gain_db)

    def level(self) -> Report | None:
        """After `finish`: an alarm if the level is out of tolerance."""
        if not self._gains_db or abs(gain_db := float(np.median(self._gains_db))) <= self._level_db:
            return None
        return Report(
            f"It is {abs(gain_db):.1f} dB {'louder' if gain_db > 0 else 'quieter'} than the good units, and "
            f"the tolerance is {self._level_db:.1f} dB. If every unit is, check the microphone's gain and "
            "position.",
            "alarm",
        )
