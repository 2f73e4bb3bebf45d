"""The machines on this host, which are read from their state folders and control sockets."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import soundfile
from pydantic import ValidationError

from edgeasd.errors import EdgeasdError
from edgeasd.events.health import OpenAlert
from edgeasd.state.control import Control
from edgeasd.state.evidence import Evidence, evidence_folder, read_evidence
from edgeasd.state.folder import StateFolder, find_state_folders
from edgeasd.state.history import History, epoch_s
from edgeasd.state.sounds import clip_path
from edgeasd.web.sighting import Sighting, by_urgency, headline, not_reporting
from edgeasd.wording import moment, sentence

ANSWER_S = 2.0
UNREADABLE = (EdgeasdError, OSError, ValidationError, soundfile.LibsndfileError)

_answered_s: dict[Path, float] = {}
"""When each state folder's daemon last answered this process."""


@dataclass(frozen=True)
class LocalMachine:
    """All reading goes through here, and stops at a link that leads out of the state folder."""

    key: str
    """Its part of an address. It is only ever looked up, never made into a path."""
    folder: StateFolder

    @property
    def home(self) -> str:
        return f"/machines/{self.key}"

    def name(self) -> str:
        self._confine(self.folder.identity)
        return self.folder.name()

    def control(self, timeout_s: float = ANSWER_S) -> Control:
        self._confine(self.folder.socket)
        return Control(self.folder, timeout_s)

    def history(self) -> History:
        self._confine(self.folder.identity, self.folder.socket, self.folder.history)
        return History(self.folder)

    def evidence(self, id: str) -> Evidence:
        if path := evidence_folder(self.folder, id):
            self._confine(path)
        return read_evidence(self.folder, id)

    def sound_clip(self, id: str) -> Path | None:
        self._confine(self.folder.sounds)
        return path if (path := clip_path(self.folder, id)) and path.is_file() else None

    def sight(self) -> Sighting:
        name, location = self.folder.path.name, None
        try:
            name, location = self.name(), self.folder.location()
            status = self.control().status()
        except EdgeasdError as error:
            cause = sentence(str(error).removeprefix(f"{self.folder.path}: "))
        except ValidationError:
            cause = "Its daemon is of another version; restart the daemon and the dashboard."
        else:
            now_s = _answered_s[self.folder.path] = time.time()
            alerts = by_urgency(status.health.alerts)
            return Sighting(name, self.home, headline(status), status, alerts, now_s, status.health.location)
        answered_s = _answered_s.get(self.folder.path, 0.0)
        written_s, alerts = _last_written(self, (answered_s, time.time() // 60))
        heard_s = max(written_s, answered_s) or None
        return Sighting(name, self.home, not_reporting(cause, heard_s), None, alerts, heard_s, location)

    def without_ids(self, text: str) -> str:
        """The daemon names an alert by the start of its id. A page names it by its time."""

        def named(found: re.Match[str]) -> str:
            words = _alert_by_time(self, found[2])
            return words[0].upper() + words[1:] if found[1] == "Alert " else words

        return re.sub(r"\b([Aa]lert )?([0-9a-f]{8})\b", named, text)

    def _confine(self, *paths: Path) -> None:
        """Check these paths, and what is directly in those that are folders."""
        root = os.path.realpath(self.folder.path)
        for path in paths:
            self._refuse_outside(root, path)
            with suppress(OSError), os.scandir(path) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        self._refuse_outside(root, Path(entry))

    def _refuse_outside(self, root: str, path: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(root):
            raise EdgeasdError(f"the link {path.relative_to(self.folder.path)} leads out of the state folder")


@lru_cache(maxsize=64)
def _last_written(machine: LocalMachine, _until_this_changes: object) -> tuple[float, list[OpenAlert]]:
    """The time of the last score, or else of the last change to the folder, and the alerts left open."""
    try:
        history, now_s = machine.history(), time.time()
        alerts = by_urgency(
            OpenAlert(**incident.raised.model_dump(), acknowledged=incident.acknowledged, withheld=False)
            for incident in reversed(history.incidents(now_s, limit=20))
            if not incident.cleared
        )
        if scored_s := history.nearest_s(now_s, later=False):
            return scored_s, alerts
        return max(entry.lstat().st_mtime for entry in machine.folder.path.iterdir()), alerts
    except UNREADABLE:  # its own page says why
        return 0.0, []


@lru_cache(maxsize=256)
def _alert_by_time(machine: LocalMachine, start_of_id: str) -> str:
    with suppress(*UNREADABLE):
        for incident in machine.history().starting(start_of_id):
            return f"the alert of {moment(epoch_s(incident.raised.time))}"
    return "an earlier alert"


def cause_of(error: Exception) -> str:
    """One of `UNREADABLE`, as a sentence."""
    damaged = isinstance(error, ValidationError)
    return "A record in the state folder is damaged." if damaged else sentence(str(error))


def find_machines(roots: Sequence[Path]) -> dict[str, LocalMachine]:
    return {key: LocalMachine(key, folder) for key, folder in by_key(find_state_folders(*roots)).items()}


def by_key(folders: Sequence[StateFolder]) -> dict[str, StateFolder]:
    """A key is the folder's name, with a digest of its path where two names are alike."""
    names = [re.sub(r"[^A-Za-z0-9_]+", "-", folder.path.name) or "-" for folder in folders]
    uses = Counter(names)
    keys = [
        name if uses[name] == 1 else f"{name}.{hashlib.sha256(bytes(folder.path)).hexdigest()[:8]}"
        for name, folder in zip(names, folders, strict=True)
    ]
    return dict(zip(keys, folders, strict=True))
