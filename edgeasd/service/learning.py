"""Learning on site: a baseline that grows with the sound heard, and carries on after a restart.

Each kept window is written once, in a numbered file. `progress.json` lists those still kept.
"""

import io
import logging
import shutil
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from edgeasd.model.disk import write_atomically
from edgeasd.model.examples import Baseline, Example
from edgeasd.model.recipe import Recipe
from edgeasd.model.store import read_examples, write_examples
from edgeasd.model.training import MIN_SOUND_S
from edgeasd.monitor.health import HeardState, LearningProgress
from edgeasd.service.config import LearningSettings

PROGRESS = "progress.json"
CHECKPOINT_S = 300.0

log = logging.getLogger(__name__)


class Progress(BaseModel):
    recipe: Recipe
    heard: int = 0
    """Windows."""
    counted_s: float = 0.0
    audible_s: float = 0.0
    kept: dict[int, list[int]] = {}
    """By file, the rows that the baseline holds."""
    files: int = 0


def restore(folder: Path) -> tuple[Progress, dict[Example, tuple[int, int]]]:
    """What was saved, with the file and row of each example."""
    progress = Progress.model_validate_json((folder / PROGRESS).read_bytes())
    places = {}
    for number, rows in progress.kept.items():
        examples = read_examples(folder / f"{number}.npz", progress.recipe.specs())
        # Copies, since a row would keep its whole file in memory.
        places |= {_detached(examples[row]): (number, row) for row in rows}
    return progress, places


def _detached(example: Example) -> Example:
    return replace(example, features={spec: value.copy() for spec, value in example.features.items()})


class Learner:
    def __init__(self, folder: Path, recipe: Recipe, settings: LearningSettings) -> None:
        """Carries on from what is in the folder, if that was learned with the same recipe."""
        self.error: str | None = None
        self.needed_s = max(settings.hours * 3600, MIN_SOUND_S)
        self._folder = folder
        self._silence_dbfs = settings.silence_dbfs
        self._progress = Progress(recipe=recipe)
        self._places: dict[Example, tuple[int, int]] = {}
        self._unsaved_s = 0.0
        self._quiet = False
        if (folder / PROGRESS).exists():
            try:
                progress, places = restore(folder)
            except (OSError, ValueError, zipfile.BadZipFile, EOFError) as error:
                log.error("%s cannot be read (%s); learning starts afresh", folder, type(error).__name__)
            else:
                if (progress.recipe.specs(), progress.recipe.window_s) == (recipe.specs(), recipe.window_s):
                    self._progress, self._places = progress.model_copy(update={"recipe": recipe}), places
                else:
                    log.warning("the recipe's features have changed; learning starts afresh")
        self.baseline = Baseline(recipe, self._places)
        self.baseline.heard = self._progress.heard
        self._states = self._find_states()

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

    def hear(self, example: Example, hop_s: float) -> None:
        progress, loud = self._progress, example.level_dbfs > self._silence_dbfs
        self.baseline.add(example)
        self._quiet = not loud
        progress.audible_s += hop_s * loud
        # Silence counts only once the machine has been heard, or a day of it would leave a minute to learn.
        progress.counted_s += hop_s * (loud or self.audible)
        self._unsaved_s += hop_s
        if self._unsaved_s >= min(CHECKPOINT_S, self.needed_s / 10):
            self.save()

    def save(self) -> bool:
        progress, examples = self._progress, self.baseline.examples
        self._unsaved_s, self._states = 0.0, self._find_states()
        places = {example: self._places[example] for example in examples if example in self._places}
        self._places = places
        try:
            self._folder.mkdir(exist_ok=True)
            if fresh := [example for example in examples if example not in places]:
                write_examples(data := io.BytesIO(), fresh, progress.recipe.specs())
                write_atomically(self._folder / f"{progress.files}.npz", data.getvalue())
                places |= {example: (progress.files, row) for row, example in enumerate(fresh)}
                progress.files += 1
            progress.heard, progress.kept = self.baseline.heard, {}
            for number, row in places.values():
                progress.kept.setdefault(number, []).append(row)
            write_atomically(self._folder / PROGRESS, progress.model_dump_json().encode())
            for path in self._folder.glob("[0-9]*.npz"):
                if int(path.stem) not in progress.kept:
                    path.unlink()
            self.error = None
        except OSError as error:
            self.error = f"What has been learned cannot be saved: {error.strerror}."
        return self.error is None

    def _find_states(self) -> list[HeardState]:
        levels = Counter(6 * round(example.level_dbfs / 6) for example in self.baseline.examples)
        return [HeardState(level_dbfs=level, share=n / levels.total()) for level, n in levels.most_common()]

    def progress(self) -> LearningProgress:
        return LearningProgress(
            heard_s=self.counted_s,
            needed_s=self.needed_s,
            share=min(1.0, self.counted_s / self.needed_s),
            too_quiet=not self.audible and self._quiet,
            states=self._states,
        )


def forget(folder: Path) -> None:
    """Without its progress file the rest counts for nothing, so a crash part-way is harmless."""
    (folder / PROGRESS).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
