"""What the daemon goes on learning while it monitors: each day's sound, and one that was called normal."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgeasd.audio.window import Window
from edgeasd.diagnosis.observation import Observation
from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.examples import Example, extract
from edgeasd.model.model import Model
from edgeasd.model.recipe import check_trainable
from edgeasd.model.sounds import ID_LENGTH
from edgeasd.monitor.conditions import Finding, Step
from edgeasd.monitor.news import Age
from edgeasd.monitor.persistence import is_brief
from edgeasd.service.config import LearningSettings
from edgeasd.service.learning.days import Days
from edgeasd.service.learning.jobs import Job, Outcome
from edgeasd.service.learning.learner import learning_s
from edgeasd.service.learning.settling import Settling
from edgeasd.state.versions import Version

NEVER_LEARNED: tuple[Finding, ...] = ("microphone", "stopped", "noise", "bandwidth")


class Grower:
    def __init__(self, folder: Path, model_folder: Path, settings: LearningSettings) -> None:
        self._folder, self._model_folder, self._settings = folder, model_folder, settings
        self._model: Model | None = None
        self._origin = ""
        self._days: Days | None = None
        self._settling: Settling | None = None
        self._last_offset_s = float("-inf")

    def start(self, model: Model | None, version: Version | None) -> None:
        """Follow the model in use. One that cannot be retrained here does not grow."""
        self._model = model
        if not model or not version or self._origin == version.origin:
            return
        self._origin, self._days, self._settling = version.origin, None, None
        with suppress(EdgeasdError):
            check_trainable(model.recipe)
            store.check_destination(self._model_folder)
            if self._settings.grow:
                self._days = Days(
                    self._folder, model.recipe, version.origin, learning_s(model.recipe, self._settings)
                )

    @property
    def age(self) -> Age:
        if not self._days or self._days.state.worn:
            return "fixed"
        return "young" if self._days.state.young else "grown"

    def settle(self, id: str, sound: Sequence[Example], old: Model) -> None:
        """Follow the sound of an alert that `old` raised. A stop or a long run is only a limit to widen."""
        if sound and sound[-1].weight == 1 and old.duty_cycle.phase(sound[-1]).surely_running:
            self._settling = Settling(id, sound, old, learning_s(old.recipe, self._settings))

    def expects(self, seen: Observation) -> bool:
        return bool(self._settling and self._settling.holds(seen))

    def add_window(self, window: Window, step: Step, alerted: bool, training: bool) -> None:
        """`alerted` says that an alert about the sound is open, and `training` that a new model is coming."""
        assert self._model
        model, seen, settling, example = self._model, step.seen, self._settling, None
        window_s = model.recipe.window_s
        overlaps = 0 < window.offset_s - self._last_offset_s < 0.999 * window_s
        passing = step.odd and (seen.knock_hz or (seen.stretch and is_brief(seen.stretch, window_s)))
        wanted = (self._days or settling) and not (alerted or overlaps or passing)
        if wanted and not any(step.findings.get(each) for each in NEVER_LEARNED):
            self._last_offset_s = window.offset_s
            example = extract(window, model.recipe.specs(), model.machine)
        if settling:
            if example and step.expected and not training and not settling.wanted:
                settling.add_window(example, seen)
            settling.left_s -= step.step_s
            self._settling = settling if settling.left_s > 0 else None
        if self._days:
            # A sound that was called normal keeps its id, so that `undo` also takes out what has grown on it.
            sound = settling.id if settling and step.expected else seen.verdict.sound
            tolerated = step.expected or step.score <= 1 + (self.age == "young")
            kept = replace(example, sound=sound * (len(sound) > ID_LENGTH)) if example and tolerated else None
            self._days.add_window(kept, step.step_s, alerted)

    def due(self, alerted: bool) -> tuple[Job, list[Example]] | None:
        """The next job and its sound. The model stays as it is while an alert is open."""
        if alerted:
            return None
        if self._settling and (wanted := self._settling.wanted):
            self._settling.wanted = []
            return Job(kind="settle", alerts=[self._settling.id]), wanted
        return (Job(kind="grow"), []) if self._days and self._days.due else None

    def mark_judged(self, outcome: Outcome) -> None:
        if self._days:
            self._days.state.worn = outcome.worn
            self._days.mark_judged(outcome.days)

    def discard(self) -> None:
        """A user has taken something back, so nothing that was heard before is to be learned."""
        self._settling = None
        if self._days:
            self._days.discard()

    def save(self) -> None:
        if self._days:
            self._days.save()
