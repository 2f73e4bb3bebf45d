"""Gathering a sample of each day's sound while the machine is monitored, for the model to grow on.

A day is `learning.hours` of sound. The folder holds the last `YOUNG_DAYS` of them, and today's so far.
"""

import io
import logging
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from edgeasd.disk import write_atomically
from edgeasd.model.examples import Example
from edgeasd.model.recipe import Recipe
from edgeasd.model.store import read_examples, write_examples
from edgeasd.monitor.persistence import KEPT_WINDOWS
from edgeasd.training.baseline import Baseline

YOUNG_DAYS = 14
"""For so long a model learns every day, and takes a small change of colour for the weather."""
CAREFUL_DAYS = 7
"""After that it learns this often."""
DAY_MB = 1.0
SAVES_A_DAY = 4
STATE, ANCHOR = "growth.json", "anchor"

log = logging.getLogger(__name__)


class GrowthState(BaseModel):
    origin: str
    """That of the model which grows."""
    day: int = 0
    """The number of today, and so of the days that are complete."""
    heard_s: float = 0.0
    judged: int = 0
    """The days that were complete when the trainer last looked at them."""
    learned: list[int] = []
    worn: bool = False
    """The anchor has found a slow change, so nothing is put down to the weather."""

    @property
    def young(self) -> bool:
        return self.day < YOUNG_DAYS

    @property
    def kept(self) -> range:
        """The numbers of the complete days whose sound is in the folder."""
        return range(max(0, self.day - YOUNG_DAYS), self.day)


def read_state(folder: Path) -> GrowthState:
    return GrowthState.model_validate_json((folder / STATE).read_bytes())


def read_day(folder: Path, number: int, recipe: Recipe) -> list[Example]:
    """Empty if its file is gone or damaged."""
    with suppress(Exception):  # zipfile and NumPy raise a dozen kinds, depending on the damage
        return read_examples(folder / f"{number}.npz", recipe.specs())
    return []


class Days:
    def __init__(self, folder: Path, recipe: Recipe, origin: str, day_s: float) -> None:
        """Carries on from what is in the folder, if that is for a model of the same origin."""
        self.state = GrowthState(origin=origin)
        with suppress(OSError, ValueError):
            self.state = read_state(folder)
        if self.state.origin != origin:
            shutil.rmtree(folder, ignore_errors=True)
            self.state = GrowthState(origin=origin)
        self._folder, self._day_s, self._unsaved_s = folder, day_s, 0.0
        self._recipe = recipe.model_copy(update={"baseline_mb": DAY_MB})
        self._today = Baseline(self._recipe, read_day(folder, self.state.day, recipe))
        self._held: deque[Example] = deque()
        """These wait, because an alert may yet show that they hold the onset of its sound."""
        self._most_held = min(KEPT_WINDOWS, day_s / recipe.window_s / SAVES_A_DAY)

    @property
    def due(self) -> bool:
        return self.state.judged < self.state.day

    def add_window(self, example: Example | None, step_s: float, alerted: bool) -> None:
        """`example` is None for a window that is not to be learned."""
        if alerted:
            self._held.clear()
        elif example:
            self._held.append(example)
        if len(self._held) > self._most_held:
            self._today.add(self._held.popleft())
        self.state.heard_s += step_s
        self._unsaved_s += step_s
        if self.state.heard_s >= self._day_s:
            self._end_day()
        elif self._unsaved_s >= self._day_s / SAVES_A_DAY:
            self.save()

    def _end_day(self) -> None:
        self.save()
        state, self._today = self.state, Baseline(self._recipe)
        state.day, state.heard_s = state.day + 1, 0.0
        state.learned = [number for number in state.learned if number >= state.day - YOUNG_DAYS]
        self.save()

    def mark_judged(self, learned: list[int]) -> None:
        self.state.judged, self.state.learned = self.state.day, sorted({*self.state.learned, *learned})
        self.save(sound=False)

    def discard(self) -> None:
        """Learn nothing that has been heard so far, because a user has taken some of it back."""
        self._held.clear()
        self._today = Baseline(self._recipe)
        with suppress(OSError):
            (self._folder / f"{self.state.day}.npz").unlink()
        self.mark_judged(list(self.state.kept))

    def save(self, sound: bool = True) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            if sound and self._today.examples and self._unsaved_s:
                write_examples(data := io.BytesIO(), self._today.examples, self._recipe.specs())
                write_atomically(self._folder / f"{self.state.day}.npz", data.getbuffer())
            write_atomically(self._folder / STATE, self.state.model_dump_json().encode())
            (self._folder / f"{self.state.day - YOUNG_DAYS - 1}.npz").unlink(missing_ok=True)
        except OSError as error:
            log.warning("%s cannot be written: %s", self._folder, error.strerror)
        self._unsaved_s *= not sound
