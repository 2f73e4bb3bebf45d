"""Scores and alerts over time, in files that are only ever appended to.

So a reader needs no lock and no right to write, whether the daemon is alive or was killed, and a
write costs an SD card one page. `DAY.windows` has a row for each window, `MONTH.rollup` one for
each five minutes, and `MONTH.alerts` a line of JSON for each alert and each mark that a user set.
The state folder's format version covers them.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import now
from edgeasd.events.windows import WindowEvent
from edgeasd.state.control import Control
from edgeasd.state.folder import StateFolder

ROLLUP_S = 300
WRITE_S = 60
"""Windows are held back for this long to spare an SD card, so a kill or a power cut loses no more."""
DAY, MONTH = "%Y-%m-%d", "%Y-%m"
_DAMAGE = (ValueError, KeyError, TypeError, RecursionError)
_MEANS = ("score", "threshold", "level_dbfs")
ROW = np.dtype(
    [("time", "<f8"), ("count", "<u4"), ("over", "<u4")]
    + [(name, "<f4") for name in ("heard_s", "low", "high", *_MEANS)]
)
"""One window or several. `time` is in seconds since 1970, `over` counts those over the threshold,
`heard_s` is the time that they cover, `low` and `high` bound the score, and the rest are means."""

Rows = NDArray[Any]
Mark = Literal["acknowledged", "normal", "undone"]
"""`undone` takes `normal` back."""


def epoch_s(label: str) -> float:
    """An event's `time` as a number."""
    return datetime.fromisoformat(label).timestamp()


def _stamp(form: str, time_s: float) -> str:
    return time.strftime(form, time.gmtime(min(max(time_s, 0), 2**37)))


def _merge(rows: Rows, buckets: NDArray[np.intp], count: int) -> Rows:
    """(count,) rows, each the sum of those in its bucket. An empty one has count 0, and NaN scores."""
    merged = np.zeros(count, ROW)
    for name in ("count", "over", "heard_s"):
        merged[name] = np.bincount(buckets, rows[name], count)
    counts = np.where(merged["count"], merged["count"], np.nan)
    for name in _MEANS:
        merged[name] = np.bincount(buckets, rows[name] * rows["count"], count) / counts
    for name, pick in (("low", np.minimum), ("high", np.maximum)):
        extreme = merged["score"].copy()
        pick.at(extreme, buckets, rows[name].copy())
        merged[name] = extreme
    return merged


class HistoryWriter:
    """Writing raises `OSError`."""

    def __init__(self, folder: StateFolder) -> None:
        self.unsaved: list[tuple[float, ...]] = []
        self.unrolled: list[tuple[float, ...]] = []
        """The windows that no roll-up holds yet, including those that a killed daemon left."""
        self._folder = folder.history
        with suppress(OSError):
            self.unrolled = _unrolled(self._folder).tolist()

    def due(self, window: WindowEvent, hop_s: float) -> bool:
        """Whether adding this window will flush those before it."""
        if not self.unrolled:
            return False
        later = self.unrolled[0][0] // ROLLUP_S != epoch_s(window.time) // ROLLUP_S
        return later or len(self.unrolled) * hop_s >= ROLLUP_S

    def add_window(self, window: WindowEvent, hop_s: float) -> None:
        if self.due(window, hop_s):
            self.flush()
        scores = (window.score, window.score, window.score, window.threshold)
        row = (epoch_s(window.time), 1, int(window.anomalous), hop_s, *scores, window.level_dbfs)
        self.unsaved.append(row)
        self.unrolled.append(row)
        if len(self.unsaved) * hop_s >= WRITE_S:
            with suppress(OSError):  # the next flush tries again, and raises the error
                self._write_windows(self.unsaved)
                self.unsaved = []

    def flush(self) -> None:
        unsaved, rows = self.unsaved, np.array(self.unrolled, ROW)
        self.unsaved, self.unrolled = [], []
        if unsaved:
            self._write_windows(unsaved)
        if len(rows):
            rollup = _merge(rows, np.zeros(len(rows), np.intp), 1)
            rollup["time"] = at_s = rows["time"].mean()
            self._append(f"{_stamp(MONTH, at_s)}.rollup", rollup.tobytes(), ROW.itemsize)

    def _write_windows(self, rows: list[tuple[float, ...]]) -> None:
        self._append(f"{_stamp(DAY, rows[0][0])}.windows", np.array(rows, ROW).tobytes(), ROW.itemsize)

    def add_alert(self, alert: AlertEvent) -> None:
        # A line starts with its newline, so that one cut short by a power failure spoils no other.
        self._append(f"{_stamp(MONTH, epoch_s(alert.time))}.alerts", f"\n{alert.model_dump_json()}".encode())

    def mark(self, id: str, mark: Mark, note: str | None = None) -> None:
        line = json.dumps({"id": id, "status": mark, "note": note, "time": now()})
        self._append(f"{_stamp(MONTH, time.time())}.alerts", f"\n{line}".encode())

    def _append(self, name: str, data: bytes, row_bytes: int = 1) -> None:
        self._folder.mkdir(exist_ok=True)
        with (self._folder / name).open("ab") as file:
            if torn := file.tell() % row_bytes:
                file.truncate(file.tell() - torn)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


@dataclass(frozen=True)
class Incident:
    raised: AlertEvent
    cleared: AlertEvent | None
    acknowledged: bool
    normal: bool
    """A user said that this was normal, and has not undone that."""
    note: str | None = None
    """What was written with the acknowledgement."""
    undone: bool = False
    """It was called normal, and that was taken back."""
    undone_s: float | None = None
    """When it was taken back. Older releases did not record the time."""


class History:
    """Reads a state folder. Times are in seconds since 1970, from `start_s` up to `end_s`."""

    def __init__(self, folder: StateFolder) -> None:
        folder.name()  # refuses a newer format
        self._folder = folder

    def series(self, start_s: float, end_s: float, buckets: int) -> Rows:
        """(buckets,) of `ROW`, evenly spaced; `time` is where each starts. A `count` of 0 is a gap.

        A bucket shorter than the hop, or than five minutes beyond the days that the quota has kept,
        can be empty without sound having been lost.
        """
        width_s = (end_s - start_s) / buckets
        # Roll-ups also stand in for days whose windows the quota has removed.
        days = [] if width_s >= 2 * ROLLUP_S else self._files("windows", DAY, start_s, end_s)
        parts = [_read(path) for path in days]
        have = [epoch_s(f"{path.stem}T00:00Z") // 86_400 for path in days]
        unsaved = self._unsaved()
        for path in self._files("rollup", MONTH, start_s, end_s):
            rollups = _read(path)
            parts.append(rollups[~np.isin(rollups["time"] // 86_400, have)] if have else rollups)
        if not days:
            parts.append(_unrolled(self._folder.history))
        rows = _between(np.concatenate([*parts, unsaved]), start_s, end_s)
        index = np.minimum(((rows["time"] - start_s) / width_s).astype(np.intp), buckets - 1)
        merged = _merge(rows, index, buckets)
        merged["time"] = start_s + width_s * np.arange(buckets)
        return merged

    def windows(self, start_s: float, end_s: float) -> Iterator[Rows]:
        """A `ROW` for each window that is still kept, about a day at a time."""
        for path in self._files("windows", DAY, start_s, end_s):
            yield _between(_read(path), start_s, end_s)
        yield _between(self._unsaved(), start_s, end_s)

    def nearest_s(self, at_s: float, later: bool) -> float | None:
        """When a window was last scored before this time, or with `later`, first scored after it."""
        span, sign = ((at_s, 2**37), 1) if later else ((0, at_s), -1)
        parts = [_between(self._unsaved(), *span)]
        for suffix, form in (("windows", DAY), ("rollup", MONTH)):
            found = (_between(_read(path), *span) for path in self._files(suffix, form, *span)[::sign])
            parts += islice(filter(len, found), 1)
        if not len(rows := np.concatenate(parts)):
            return None
        # A roll-up is the nearest only where the quota has removed its windows. Its time is their middle.
        row = rows[np.argmin(sign * rows["time"])]
        return float(row["time"] - sign * float(row["heard_s"]) * (1 - 1 / int(row["count"])) / 2)

    def incidents(self, start_s: float = 0, end_s: float = 2**37, limit: int = 1_000) -> list[Incident]:
        """Those that were open at some time in the span, newest first."""
        found = (_incident(lines, start_s, end_s) for lines in reversed(self._alert_lines().values()))
        return list(islice(filter(None, found), limit))

    def incident(self, id: str) -> Incident | None:
        return _incident(self._alert_lines(id).get(id, {}))

    def starting(self, prefix: str) -> list[Incident]:
        """Those whose id starts so."""
        found = (_incident(lines) for id, lines in self._alert_lines(prefix).items() if id.startswith(prefix))
        return list(filter(None, found))

    def _alert_lines(self, containing: str = "") -> dict[str, dict[str, Any]]:
        """By id, then by status."""
        by_id: dict[str, dict[str, Any]] = {}
        for path in self._files("alerts", MONTH, 0, 2**37):
            for line in _bytes(path).decode(errors="replace").split("\n"):
                if containing in line:
                    with suppress(*_DAMAGE):
                        record = json.loads(line)
                        lines = by_id.setdefault(str(record["id"]), {})
                        lines[record["status"]] = record
                        lines.pop({"normal": "undone", "undone": "normal"}.get(record["status"], ""), None)
        return by_id

    def _files(self, suffix: str, form: str, start_s: float, end_s: float) -> list[Path]:
        first, last = _stamp(form, start_s), _stamp(form, end_s)
        paths = self._folder.history.glob(f"????-??*.{suffix}")
        return sorted(path for path in paths if first <= path.stem <= last)

    def _unsaved(self) -> Rows:
        """What the daemon, if it runs, has yet to write."""
        try:
            return np.array(list(map(tuple, Control(self._folder, 1.0).query("unsaved"))), ROW)
        except EdgeasdError:
            return np.empty(0, ROW)


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:  # the quota has just removed it
        return b""


def _read(path: Path) -> Rows:
    data = _bytes(path)
    return np.frombuffer(data, ROW, len(data) // ROW.itemsize)


def _unrolled(folder: Path) -> Rows:
    """The written windows of the newest five minutes, unless a roll-up holds them already."""
    newest = max(folder.glob("????-??-??.windows"), default=None)
    if not newest or not len(rows := _between(_read(newest), 0, 2**37)):
        return np.empty(0, ROW)
    start_s = rows["time"][-1] // ROLLUP_S * ROLLUP_S
    rollups = _between(_read(folder / f"{_stamp(MONTH, start_s)}.rollup"), start_s, start_s + ROLLUP_S)
    return _between(rows, start_s, start_s + ROLLUP_S)[int(rollups["count"].sum()) :]


def _between(rows: Rows, start_s: float, end_s: float) -> Rows:
    # After a power failure a file can end in rows of zeros.
    return np.asarray(rows[(rows["time"] >= start_s) & (rows["time"] < end_s) & (rows["count"] > 0)])


def _incident(lines: dict[str, Any], start_s: float = 0, end_s: float = 2**37) -> Incident | None:
    """None if it was not open in the span, or the line that raised it is damaged."""
    cleared = undone_s = None
    with suppress(*_DAMAGE):
        if epoch_s(lines["cleared"]["time"]) < start_s:
            return None
        cleared = AlertEvent.model_validate(lines["cleared"])
    with suppress(*_DAMAGE):
        undone_s = epoch_s(lines["undone"]["time"])
    with suppress(*_DAMAGE):
        if epoch_s(lines["raised"]["time"]) < end_s:
            raised = AlertEvent.model_validate(lines["raised"])
            note = lines.get("acknowledged", {}).get("note")
            seen, normal, undone = (mark in lines for mark in ("acknowledged", "normal", "undone"))
            return Incident(raised, cleared, seen, normal, note and str(note), undone, undone_s)
    return None
