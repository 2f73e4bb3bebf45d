"""Following a sound that was just called normal: it raises no alert, and is learned until it scores low."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from edgeasd.diagnosis.observation import Observation
from edgeasd.features.common import BANDS, ENERGY
from edgeasd.model.corrections.speed import BEYOND
from edgeasd.model.examples import Example, stacked
from edgeasd.model.model import Model
from edgeasd.model.modes.drift import LEAST_MARGIN
from edgeasd.monitor.sound_matching import WORSE_TIMES, stands_out

CHECKED_S = 120.0
ROUNDS = 3
"""The model is checked on each such stretch of the sound, and retrained with up to so many of them."""


class Settling:
    def __init__(self, id: str, sound: Sequence[Example], old: Model, day_s: float) -> None:
        """`old` is the model that raised the alert. It follows into the next day's shift, and no longer."""
        self.id, self.left_s = id, 2 * day_s
        self.wanted: list[Example] = []
        """Windows on which the model has failed the check, until they are taken to be learned."""
        verdicts = [old.judge(example) for example in sound[-6:]]
        energies = stacked(sound, ENERGY)
        self._mean_db, self._spread_db = energies.mean(axis=0), energies.std(axis=0)
        self._change_db = np.mean([v.comparison.change_db[: BANDS.bands] for v in verdicts], axis=0)
        self._highest = max(1.0, WORSE_TIMES * max(verdict.score for verdict in verdicts))
        speed = median(example.speed for example in sound)
        self._speed = speed if speed and old.speeds.is_new(speed) else None
        self._needed = max(6, round(min(CHECKED_S, day_s / 8) / old.recipe.window_s))
        self._heard: list[tuple[Example, float, bool]] = []
        self._rounds = ROUNDS

    def holds(self, seen: Observation) -> bool:
        """Whether a window holds this sound, and nothing else that is new."""
        verdict = seen.verdict
        above_db = verdict.unexcused.features[ENERGY] - self._mean_db
        spread_db = np.maximum(self._spread_db, verdict.comparison.spread_db[: BANDS.bands])
        if seen.knock_hz or verdict.score > self._highest or stands_out(above_db, spread_db):
            return False
        if self._speed:
            return bool(verdict.speed and 1 / BEYOND < verdict.speed / self._speed < BEYOND)
        return bool(2 * above_db @ self._change_db > -self._change_db @ self._change_db)

    def add_window(self, example: Example, seen: Observation) -> None:
        """Of a window that holds it, heard by a model that has learned all that was wanted."""
        known = seen.verdict.sound == self.id
        self._heard.append((replace(example, sound=self.id, origin="normal"), seen.verdict.score, known))
        if len(self._heard) < self._needed:
            return
        examples, scores, knowns = zip(*self._heard, strict=True)
        self._heard = []
        if np.quantile(scores, 0.75) > 2 * LEAST_MARGIN or 2 * sum(knowns) < len(knowns):
            self.wanted, self._rounds = list(examples), self._rounds - 1
            self.left_s *= self._rounds >= 0
