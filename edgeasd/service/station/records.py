"""What a station keeps of each test: its line in the log, a failed unit's clip, and its features."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edgeasd.audio.window import Window
from edgeasd.events.verdicts import FileVerdict, UnitResult
from edgeasd.model.model import Model
from edgeasd.service.config import StorageSettings
from edgeasd.service.station.clip import Clip, file_stem
from edgeasd.service.station.recent import RecentUnits
from edgeasd.service.station.unit_test import unusable
from edgeasd.state import quota
from edgeasd.state.folder import StateFolder
from edgeasd.state.unit_log import append_result, newest_results
from edgeasd.state.versions import Version

RECENT_SHARE = 0.2
"""Of the quota, for the features of the newest units."""
SLACK_SHARE = 0.05
"""The quota is enforced this far below its size, so that the folder need not be measured for every unit."""
SHOWN_S = 600.0

log = logging.getLogger(__name__)


class Records:
    def __init__(self, folder: StateFolder, name: str, settings: StorageSettings) -> None:
        self._folder, self._name = folder, name
        self._quota_bytes = settings.quota_mb * 1e6
        self._recent = RecentUnits(folder, RECENT_SHARE * self._quota_bytes)
        self._tests = max((result.test for result in newest_results(folder, 1)), default=0)
        self._added_bytes = self._quota_bytes
        self._failures: dict[str, tuple[float, str]] = {}

    def problems(self) -> list[str]:
        return [problem for until_s, problem in self._failures.values() if time.monotonic() < until_s]

    @contextmanager
    def _writing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"{what} cannot be written in {self._folder.path}: {error.strerror}."
            if what not in self._failures:
                log.error("%s", problem)
            self._failures[what] = time.monotonic() + SHOWN_S, problem
        else:
            self._failures.pop(what, None)

    def log(self, verdict: FileVerdict, version: Version | None, clip: Clip | None = None) -> UnitResult:
        """The answer to give. If it cannot be logged, the answer is that the unit must be tested again."""
        self._tests += 1
        fields = {"name": self._name, "serial": verdict.file, "test": self._tests}
        fields |= {"model_version": version and version.number, "model_id": version and version.model_id[:12]}
        result = UnitResult.model_validate(dict(verdict) | fields)
        if clip and (verdict.verdict != "pass" or verdict.retest):
            result = result.model_copy(update={"clip": self._keep(clip, verdict.file)})
        with self._writing("The log"):
            append_result(self._folder, result)
            return result
        reason = f"It has no verdict, because none could be logged. {self._failures['The log'][1]}"
        return UnitResult.model_validate(dict(unusable(verdict.file, "log", reason)) | fields)

    def _keep(self, clip: Clip, serial: str) -> str | None:
        path = self._folder.evidence / f"{self._tests:09}-{file_stem(serial)}.{clip.suffix}"
        with self._writing("A clip"):
            path.parent.mkdir(exist_ok=True)
            try:
                self._added_bytes += path.write_bytes(clip.finish()) + quota.BLOCK_BYTES
            except OSError:
                path.unlink(missing_ok=True)  # the log needs what room there is
                raise
            return str(path.relative_to(self._folder.path))
        return None

    def tidy(self, result: UnitResult, model: Model, windows: Sequence[Window]) -> None:
        """The work that can wait until the answer is out."""
        if windows and can_be_good(result):
            with self._writing("The features of the newest units"):
                self._recent.add(result.test, model, windows)
        if self._added_bytes > SLACK_SHARE * self._quota_bytes:
            self._added_bytes = 0
            with self._writing("The folder of clips"):
                quota.enforce(self._folder, (1 - RECENT_SHARE - SLACK_SHARE) * self._quota_bytes)


def can_be_good(result: UnitResult) -> bool:
    """Whether the unit was heard running from start to end."""
    return result.verdict != "unusable" and not {"stopped", "microphone", "bandwidth"} & {*result.conditions}
