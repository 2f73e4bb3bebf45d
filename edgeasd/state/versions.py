"""A machine's models. `versions/NUMBER/` holds a copy of each, and a record of why it was made."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from edgeasd.disk import write_atomically
from edgeasd.events.base import Record, now
from edgeasd.state.folder import StateFolder

MOST_VERSIONS, MOST_AUTOMATIC = 10, 4
"""Those that the daemon made by itself have room of their own, so they push out none of a user's."""
RECORD, CURRENT = "version.json", "current"


class Version(Record):
    number: int
    time: str = Field(default_factory=now)
    reason: str
    """A sentence."""
    model_id: str
    origin: str
    """The id of the learned or trained model that it stems from. Feedback does not change it."""
    normal: list[str] = Field(default_factory=list)
    """The alerts whose sound it was taught as normal, oldest first."""
    earlier: list[int] = Field(default_factory=list)
    """The versions that rollbacks step through, nearest first."""
    automatic: bool = False
    """The daemon made it by itself, as the model grew."""


class Versions:
    """Anyone may read; only the daemon writes, which raises `OSError`."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder.versions
        found = []
        for path in self._folder.glob(f"*/{RECORD}"):
            with suppress(OSError, ValueError):
                found.append(Version.model_validate_json(path.read_bytes()))
        self.kept = sorted(found, key=lambda version: version.number)
        self.current: Version | None = None
        self.begun = False
        """False in a new state folder, and in one of release 0.1.0."""
        with suppress(OSError, ValueError):
            self.current, self.begun = self.numbered(int((self._folder / CURRENT).read_text())), True

    def path(self, version: Version) -> Path:
        """The folder of its model."""
        return self._folder / str(version.number)

    def numbered(self, number: int) -> Version | None:
        return next((version for version in self.kept if version.number == number), None)

    def of_model(self, model_id: str | None) -> Version | None:
        return next((version for version in self.kept if version.model_id == model_id), None)

    def behind(self) -> list[Version]:
        """Those that rollbacks would step through, nearest first."""
        return list(filter(None, map(self.numbered, self.current.earlier if self.current else ())))

    def following(
        self, model_id: str, reason: str, origin: str | None, normal: Collection[str], kind: str = ""
    ) -> Version:
        """The record of a model that is to replace the current one.

        No rollback from it leads to a sound that was undone, so stepping back never repeats a mistake.
        A step of growth or of `learn` can be left by itself; what `normal` went on to learn is left with it.
        """
        line = [self.current, *self.behind()] if self.current else []
        if kind not in ("grow", "add", "forget"):
            line = [each for each in line if each.origin != origin or set(each.normal) < set(normal)]
        return Version(
            number=max((version.number for version in self.kept), default=0) + 1,
            reason=reason,
            model_id=model_id,
            origin=origin or model_id,
            normal=list(normal),
            earlier=[each.number for each in line],
            automatic=kind in ("grow", "settle"),
        )

    def add(self, version: Version) -> None:
        """Call once its model is in `path`."""
        write_atomically(self.path(version) / RECORD, version.model_dump_json().encode())
        self.kept.append(version)

    def use(self, version: Version | None) -> None:
        """Make it the current one, and remove those that no longer fit."""
        self.current = version
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / CURRENT, str(version.number if version else 0).encode())
        self.begun = True
        behind = self.behind()
        # However much feedback follows, the model as it was learned stays.
        learned = next((each for each in behind if not each.normal and not each.automatic), None)
        for automatic, room in ((False, MOST_VERSIONS), (True, MOST_AUTOMATIC)):
            kept = [each for each in self.kept if each.automatic == automatic]
            spare = [each for each in kept if each not in (version, learned, self.kept[-1])]
            for old in sorted(spare, key=behind.__contains__)[: max(0, len(kept) - room)]:
                (self.path(old) / RECORD).unlink(missing_ok=True)
                shutil.rmtree(self.path(old), ignore_errors=True)
                self.kept.remove(old)
