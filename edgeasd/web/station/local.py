"""The test stations on this host, which are read from their state folders and control sockets."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgeasd.events.verdicts import UnitResult
from edgeasd.state.station import StationControl, StationStatus, find_stations
from edgeasd.state.unit_log import newest_results
from edgeasd.web.machine.local import ANSWER_S, UNREADABLE, LocalMachine, by_key

TONES = {"pass": "good", "fail": "bad", "unusable": "unknown"}


@dataclass(frozen=True)
class Sign:
    """What the station shows across the room."""

    word: str
    tone: str
    serial: str = ""
    result: UnitResult | None = None


def sign_of(result: UnitResult) -> Sign:
    if result.retest:
        return Sign("Retest", "warn", result.serial, result)
    word = "Test again" if result.verdict == "unusable" else result.verdict.capitalize()
    return Sign(word, TONES[result.verdict], result.serial, result)


@dataclass(frozen=True)
class StationSighting:
    name: str
    home: str
    status: StationStatus | None
    """None if the station does not answer."""

    @property
    def sign(self) -> Sign:
        """An earlier unit's verdict is never shown during a test, or for a station that has stopped."""
        if not (status := self.status):
            return Sign("Not running", "unknown")
        if status.state == "testing":
            return Sign("Testing", "busy", status.serial or "")
        return sign_of(status.last) if status.last else Sign("Ready", "quiet")


class LocalStation(LocalMachine):
    @property
    def home(self) -> str:
        return f"/stations/{self.key}"

    def control(self, timeout_s: float = ANSWER_S) -> StationControl:
        self._confine(self.folder.socket)
        return StationControl(self.folder, timeout_s)

    def look(self) -> StationSighting:
        name, status = self.folder.path.name, None
        with suppress(*UNREADABLE):
            self._confine(self.folder.station)
            name = self.name()
            status = self.control().station()
        return StationSighting(name, self.home, status)

    def results(self, count: int) -> list[UnitResult]:
        self._confine(self.folder.unit_log)
        return newest_results(self.folder, count)

    def clip(self, test: int) -> Path | None:
        # A kill can leave the clip of a test that was never logged, whose number is then used again.
        path = max(self.folder.evidence.glob(f"{test:09}-*"), key=os.path.getmtime, default=None)
        if path:
            self._confine(path)
        return path


def local_stations(roots: Sequence[Path]) -> dict[str, LocalStation]:
    return {key: LocalStation(key, folder) for key, folder in by_key(find_stations(*roots)).items()}
