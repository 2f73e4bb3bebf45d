"""A job for the trainer: its files in the state folder, and the child process that works on it."""

import io
import logging
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from edgeasd.audio import child
from edgeasd.disk import write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.features.base import Feature
from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.state.folder import StateFolder

JOB, EXAMPLES, OUTCOME, CANDIDATE = "job.json", "pinned.npz", "outcome.json", "candidate"
"""In the folder `training/`: what to do, the sound that it is about, and what comes of it."""
OUT_OF_MEMORY = 3
ATTEMPTS = 4
LIMIT_S = 12 * 3600

log = logging.getLogger(__name__)


class Job(BaseModel):
    kind: Literal["learn", "add", "normal", "undo", "forget", "preview", "settle", "grow"]
    """A user asks for the first five. The daemon starts the others, which give way to those."""
    alerts: list[str] = []
    """The sounds to learn or forget, or the alerts on whose sound a relearned model must still alarm."""
    normal: list[str] = []
    """The alerts whose sound a relearned model may learn although it has passed."""
    relearning: bool = False
    even_if_deafer: bool = False

    @property
    def from_learner(self) -> bool:
        return self.kind in ("learn", "add")

    @property
    def automatic(self) -> bool:
        return self.kind in ("preview", "settle", "grow")


class Outcome(BaseModel):
    """What a step of growth has found."""

    days: list[int] = []
    """Those that were learned, or never will be."""
    worn: bool = False


class JobRunner:
    """One job at a time. It stays on disk until `end`, so the next start takes up one that was cut short."""

    def __init__(self, folder: StateFolder, model: Path) -> None:
        self.job: Job | None = None
        self.candidate = folder.training / CANDIDATE
        self._folder = folder
        self._model = model
        self._process: subprocess.Popen[bytes] | None = None
        self._attempt = 0
        self._deadline = 0.0
        with suppress(OSError, ValueError):
            self.job = Job.model_validate_json((folder.training / JOB).read_bytes())

    def begin(self, job: Job, examples: Sequence[Example] = (), specs: Sequence[Feature] = ()) -> None:
        self.end()
        training = self._folder.training
        try:
            if training.exists():
                shutil.rmtree(training)
            training.mkdir()
            if examples:
                store.write_examples(data := io.BytesIO(), examples, specs)
                write_atomically(training / EXAMPLES, data.getvalue())
            write_atomically(training / JOB, job.model_dump_json().encode())
        except OSError as error:
            raise EdgeasdError(f"{training} cannot be written: {error.strerror}") from error
        self.job, self._attempt = job, 0

    def poll(self) -> str | None:
        """The trainer's notes, once the candidate is ready. Raises if the job has failed."""
        if not self._process:
            self._spawn()
            return None
        if time.monotonic() > self._deadline:
            self._process.terminate()
        if (status := self._process.poll()) is None:
            return None
        said = self._process.communicate()[0].decode(errors="replace").strip().rpartition("\n")[2]
        self._process = None
        if status in (-signal.SIGKILL, OUT_OF_MEMORY):
            said = "the trainer was killed, probably for lack of memory"
            if self._attempt < ATTEMPTS:
                log.warning("%s; trying again", said)
                return None
        if status:
            raise EdgeasdError(said or "the trainer crashed")
        return said

    def outcome(self) -> Outcome:
        return Outcome.model_validate_json((self._folder.training / OUTCOME).read_bytes())

    def _spawn(self) -> None:
        # A first attempt that was killed may have been unlucky; later ones each use half as much sound.
        thinning = 2 ** max(0, self._attempt - 1)
        command = child.module_command(f"{__package__}.trainer", self._folder.path, self._model, thinning)
        self._attempt += 1
        self._deadline = time.monotonic() + LIMIT_S
        try:
            self._process = child.spawn(command, stderr=None)
        except OSError as error:
            raise EdgeasdError(f"the trainer cannot be started: {error.strerror}") from error

    def end(self) -> None:
        self.interrupt()
        self.job = self._process = None
        with suppress(OSError):
            (self._folder.training / JOB).unlink()
        shutil.rmtree(self._folder.training, ignore_errors=True)

    def interrupt(self) -> None:
        if self._process:
            child.kill(self._process)
