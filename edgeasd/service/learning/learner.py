"""Learning on site: a baseline that grows with the sound heard, and carries on after a restart."""

import logging
import secrets
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from edgeasd.audio.hiss import plain_hiss
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.disk import write_atomically
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.health import LearningProgress, StateShare
from edgeasd.model.modes.clustering import heard_modes
from edgeasd.model.recipe import Recipe
from edgeasd.monitor.persistence import KEPT_WINDOWS
from edgeasd.service.config import LearningSettings
from edgeasd.training.baseline import Baseline
from edgeasd.training.checkpoint import load_checkpoint, save_checkpoint
from edgeasd.training.fitting import MIN_SOUND_S, needed_windows

PROGRESS, EXAMPLES = "progress.json", "examples.npz"
AT_RISK = 0.125
"""The share of what has been heard that a power cut may cost. Saving more often would wear the card."""
SAVE_EVERY_S = (10.0, 7_200.0)
STATES_EVERY_S = 300.0
PREVIEW_SHARE = 96
"""A provisional model is due after this part of the learning: a quarter of an hour of a day."""
CALM_S = 30.0
"""The sound of an alert began after the last spell of this length in which nothing was amiss."""

log = logging.getLogger(__name__)


class Spell(BaseModel):
    """The windows of a baseline, by position, in which an alert's sound was heard."""

    start: int
    end: int | None = None
    """None while the alert is open."""

    def __contains__(self, position: int) -> bool:
        return self.start <= position and (self.end is None or position < self.end)


class Progress(BaseModel):
    recipe: Recipe
    heard: int = 0
    """Windows."""
    counted_s: float = 0.0
    audible_s: float = 0.0
    id: str = Field(default_factory=lambda: secrets.token_hex(4))
    """Tells one period of learning from the next."""
    refusal: str | None = None
    """Why no model came of it when that was last tried."""
    retry_at_s: float = 0.0
    unchanged_s: float = 0.0
    """For how long the model in use has found the running machine normal."""
    spells: dict[str, Spell] = {}
    """By the alert's id. A sound that raised an alert and went away again is not learned."""
    earlier: list[str] = []
    """The alerts that were open when learning began."""
    normal: list[str] = []
    """The provisional model's warnings that a user called normal."""
    adds_s: float | None = None
    """For `learn`: how much sound to add to the model in use."""
    preview_s: float = 0.0
    """The sound that it had when a provisional model was last tried."""


def restore(folder: Path) -> tuple[Progress, Baseline]:
    progress = Progress.model_validate_json((folder / PROGRESS).read_bytes())
    if not progress.heard:
        return progress, Baseline(progress.recipe)
    return progress, load_checkpoint(folder / EXAMPLES, progress.recipe, progress.heard)


def begun(folder: Path) -> Progress | None:
    with suppress(OSError, ValueError):
        return Progress.model_validate_json((folder / PROGRESS).read_bytes())
    return None


def learning_s(recipe: Recipe, settings: LearningSettings) -> float:
    return max(settings.hours * 3600, needed_windows(recipe) * recipe.window_s)


class Learner:
    def __init__(
        self,
        folder: Path,
        recipe: Recipe,
        settings: LearningSettings,
        layout: Layout | None = None,
        keep_sound: bool = True,
        adds_s: float | None = None,
    ) -> None:
        """Carries on from what is in the folder, if its features and microphones are the same."""
        self.error: str | None = None
        self._learning_s = adds_s or learning_s(recipe, settings)
        self.baseline = Baseline(recipe, layout=layout)
        self._folder = folder
        self._keep_sound = keep_sound
        self._silence_dbfs = settings.silence_dbfs
        self._progress = Progress(recipe=recipe, adds_s=adds_s)
        self._unsaved_s = self._unsorted_s = 0.0
        self._last_offset_s = float("-inf")
        self._quiet = False
        self._calm_until, self._calm_s = 0, 0.0
        if (folder / PROGRESS).exists():
            self._resume(recipe)
        self._states = heard_modes(self.baseline.examples)

    def _resume(self, recipe: Recipe) -> None:
        try:
            progress, baseline = restore(self._folder)
        except Exception as error:  # zipfile and NumPy raise a dozen kinds, depending on the damage
            log.error("%s cannot be read (%s); learning starts afresh", self._folder, type(error).__name__)
            forget(self._folder)
            return
        if not progress.heard:
            baseline = self.baseline
        then = progress.recipe.specs(), progress.recipe.window_s, baseline.layout
        if then == (recipe.specs(), recipe.window_s, self.baseline.layout):
            self._progress = progress.model_copy(update={"recipe": recipe})
            self.baseline, baseline.recipe = baseline, recipe
        else:
            log.warning("the recipe's features or the microphones have changed; learning starts afresh")
            forget(self._folder)

    @property
    def id(self) -> str:
        return self._progress.id

    @property
    def adds(self) -> bool:
        return bool(self._progress.adds_s)

    @property
    def normal(self) -> list[str]:
        return self._progress.normal

    def accept(self, id: str) -> None:
        self._progress.normal.append(id)
        self.save()

    def take_preview(self) -> bool:
        """True when it is time to try a provisional model. It asks for twice the sound after each try."""
        progress = self._progress
        due_s = max(self._learning_s / PREVIEW_SHARE, MIN_SOUND_S, 2 * progress.preview_s)
        if due := due_s <= progress.audible_s and 2 * self.counted_s < self.needed_s:
            progress.preview_s = progress.audible_s
        return due and self.save()

    @property
    def refusal(self) -> str | None:
        return self._progress.refusal

    def refuse(self, why: str) -> None:
        """Go on learning for a tenth longer."""
        self._progress.refusal = why
        self._progress.retry_at_s = self.counted_s + max(MIN_SOUND_S, self._learning_s / 10)
        self.save()

    @property
    def needed_s(self) -> float:
        return max(self._learning_s, self._progress.retry_at_s)

    @property
    def counted_s(self) -> float:
        return self._progress.counted_s

    @property
    def audible(self) -> bool:
        """Whether there has been enough that is not near-silence to learn a machine from."""
        return self._progress.audible_s >= MIN_SOUND_S

    @property
    def done(self) -> bool:
        return self.audible and self.counted_s >= self.needed_s

    def obstacle(self, alerts: Iterable[AlertEvent]) -> AlertEvent | None:
        """An open alert whose sound must not become normal unless a user says so.

        After a repair the old model may alert all along. If it was content at first, a fault may have begun.
        """
        began_well = self._progress.unchanged_s >= MIN_SOUND_S and not self.adds
        return next((a for a in alerts if a.kind == "stopped" or (a.kind == "anomaly" and began_well)), None)

    @property
    def earlier(self) -> list[str]:
        return self._progress.earlier

    def follow(self, alerts: Collection[str], normal: Collection[str]) -> None:
        """Note which windows belong to the open `alerts`. `normal` are those that a user called so."""
        spells, heard = self._progress.spells, self.baseline.heard
        raised = [id for id in alerts if id not in spells]
        ended = {id: spell for id, spell in spells.items() if spell.end is None and id not in alerts}
        self._progress.earlier += raised if not heard else ()
        spells |= {id: Spell(start=max(self._calm_until, heard - KEPT_WINDOWS)) for id in raised}
        for id, spell in ended.items():
            passed = [s for other, s in spells.items() if s.end and other not in normal]
            spell.end, window_s = heard, self.baseline.recipe.window_s
            if id not in normal:
                lost = sum(not any(at in each for each in passed) for at in range(spell.start, heard))
                self._progress.counted_s = max(0.0, self.counted_s - lost * window_s)
        if raised or ended:
            self.save()

    def learn_from(self, window: Window, unchanged: bool = False, calm: bool = True) -> None:
        """The model in use found the machine running and `unchanged`, or at least found it `calm`."""
        window_s = self.baseline.recipe.window_s
        # Windows that overlap would leak between calibration's folds, and set the threshold too low.
        if window.fault or 0 < window.offset_s - self._last_offset_s < 0.999 * window_s:
            return
        self._last_offset_s = window.offset_s
        progress = self._progress
        self._quiet = window.level_dbfs <= self._silence_dbfs or plain_hiss(window.samples, RATE_HZ)
        if self._quiet and not progress.audible_s:
            return  # a microphone that does not work yet would be learned as a long pause of the machine
        self.baseline.add_window(window)
        self._calm_s = (self._calm_s + window_s) * calm
        if self._calm_s >= min(CALM_S, self.baseline.heard * window_s):
            self._calm_until = self.baseline.heard
        progress.unchanged_s += window_s * unchanged
        progress.audible_s += window_s * (not self._quiet)
        # Silence counts only once the machine has been heard, or a day of it would leave a minute to learn.
        progress.counted_s += window_s * (self.audible or not self._quiet)
        self._unsaved_s += window_s
        self._unsorted_s += window_s
        interval_s = AT_RISK * self.baseline.heard * window_s
        if self._unsorted_s >= min(interval_s, STATES_EVERY_S):
            self._unsorted_s, self._states = 0.0, heard_modes(self.baseline.examples)
        if self._unsaved_s >= min(max(interval_s, SAVE_EVERY_S[0]), SAVE_EVERY_S[1]):
            self.save()

    def save(self) -> bool:
        examples, self._unsaved_s = self.baseline.examples, 0.0
        self._progress.heard = self.baseline.heard if examples else 0
        try:
            self._folder.mkdir(exist_ok=True)
            if examples:
                save_checkpoint(self._folder / EXAMPLES, self.baseline, self._keep_sound)
            write_atomically(self._folder / PROGRESS, self._progress.model_dump_json().encode())
            self.error = None
        except OSError as error:
            self.error = f"What has been learned cannot be saved: {error.strerror}."
        return self.error is None

    def progress(self) -> LearningProgress:
        return LearningProgress(
            heard_s=self.counted_s,
            needed_s=self.needed_s,
            share=min(1.0, self.counted_s / self.needed_s),
            too_quiet=self._quiet and not self.audible,
            states=[StateShare(level_dbfs=state.level_dbfs, share=state.share) for state in self._states],
            can_finish=self.audible,
        )


def forget(folder: Path) -> None:
    """Without its progress file the rest counts for nothing, so a crash part-way is harmless."""
    with suppress(OSError):
        (folder / PROGRESS).unlink()
    shutil.rmtree(folder, ignore_errors=True)
