"""A station's model and its versions: approving a batch, and rolling back."""

import logging
import shutil
import subprocess
import time
from pathlib import Path

from edgeasd.audio import child
from edgeasd.errors import EdgeasdError
from edgeasd.model.model import Model
from edgeasd.model.store import has_model, load_model
from edgeasd.service.learning.model_in_use import ModelInUse
from edgeasd.service.station import approval as trainer
from edgeasd.service.station.recent import MOST_TESTS, features_file
from edgeasd.service.station.records import can_be_good
from edgeasd.state.folder import StateFolder
from edgeasd.state.station import LEAST_BATCH, Approval
from edgeasd.state.unit_log import newest_results
from edgeasd.wording import counted, sentence

LOOK_S = 1.0

log = logging.getLogger(__name__)


class StationModels:
    def __init__(self, state: StateFolder, folder: Path) -> None:
        if not has_model(folder):
            load_model(folder)  # raises, and says how to make one
        self.in_use = ModelInUse(state, folder, first_is_due=False)
        self.approved: bool | None = None
        self.notice: str | None = None
        self._state, self._folder = state, folder
        self._trainer: subprocess.Popen[bytes] | None = None
        self._looked_at = time.monotonic()

    @property
    def model(self) -> Model:
        assert self.in_use.model
        return self.in_use.model

    @property
    def training(self) -> bool:
        return self._trainer is not None

    def approve(self, approval: Approval) -> str:
        self._check_idle()
        batch = self._batch(approval)
        shutil.rmtree(self._state.training, ignore_errors=True)
        self._state.training.mkdir()
        (self._state.training / trainer.JOB).write_text(batch.model_dump_json(), "utf-8")
        command = child.module_command(trainer.__name__, self._state.path, self._folder)
        self._trainer, self.approved, self.notice = child.spawn(command, stderr=None), None, None
        return f"Training with {counted(len(batch.serials), 'unit')}. Tests go on with the present model."

    def _batch(self, approval: Approval) -> trainer.Batch:
        newest: dict[str, int] = {}
        for result in reversed(newest_results(self._state, MOST_TESTS)):
            seen = result.test <= (approval.through or result.test)
            if seen and can_be_good(result) and len(newest) < approval.last:
                newest.setdefault(result.serial, result.test)
        kept = {
            s: test for s, test in newest.items() if features_file(self._state, test, self.model).exists()
        }
        if len(kept) < approval.last:
            raise EdgeasdError(f"only the last {counted(len(kept), 'unit')} can be approved; test more first")
        if strangers := [serial for serial in approval.leave_out if serial not in kept]:
            raise EdgeasdError(
                f"{strangers[0]} is not among the last {approval.last} units; check its serial"
            )
        serials = {
            test: serial for serial, test in reversed(kept.items()) if serial not in approval.leave_out
        }
        if len(serials) < LEAST_BATCH:
            raise EdgeasdError(f"a batch needs {LEAST_BATCH} units, and only {len(serials)} are left")
        return trainer.Batch(serials=serials)

    def rollback(self, number: int | None) -> str:
        self._check_idle()
        versions = self.in_use.versions
        if not (version := versions.numbered(number) if number else next(iter(versions.behind()), None)):
            raise EdgeasdError(f"there is no version {number}" if number else "there is no earlier version")
        self.in_use.switch(version)
        self.approved = self.notice = None
        return f"Version {version.number} is in use. {version.reason}"

    def _check_idle(self) -> None:
        if self.training:
            raise EdgeasdError("a batch is being learned; wait until that is done")

    def poll(self) -> None:
        """Between tests: take up a model that is ready, or one that a user has put into the folder."""
        if self._trainer and self._trainer.poll() is not None:
            self._finish(self._trainer)
        elif not self._trainer and time.monotonic() - self._looked_at > LOOK_S:
            self._looked_at = time.monotonic()
            if self.in_use.reload():
                log.info("a new model in %s has taken over", self._folder)

    def _finish(self, process: "subprocess.Popen[bytes]") -> None:
        said = process.communicate()[0].decode(errors="replace").strip()
        try:
            if process.returncode:
                raise EdgeasdError(said or f"training ended with the status {process.returncode}")
            self.in_use.install(self._state.training / trainer.CANDIDATE, said, None, ())
            self.approved, self.notice = True, said
        except (EdgeasdError, OSError) as error:
            self.approved, self.notice = False, sentence(f"the batch was not approved: {error}")
        log.info("%s", self.notice)
        shutil.rmtree(self._state.training, ignore_errors=True)
        self._trainer = None

    def stop(self) -> None:
        if process := self._trainer:
            child.kill(process)
