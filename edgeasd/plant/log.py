"""The run state and the speed during recordings, from a data logger's or a historian's CSV file."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path, PureWindowsPath

import numpy as np

from edgeasd.errors import EdgeasdError
from edgeasd.plant.series import Series, read_series
from edgeasd.plant.state import PlantState
from edgeasd.plant.table import Table, read_table
from edgeasd.plant.timeline import Timeline, in_order
from edgeasd.plant.times import DAY_S, Times, read_times
from edgeasd.plant.values import plant_state
from edgeasd.wording import clock, counted, duration

MAX_BYTES = 128 * 1024 * 1024
LATEST_START_S = 3_600
"""A first row that is later than this holds a time of day or a spreadsheet's date, not an offset."""
SLACK_S = 10.0
"""A logger that is started with the recorder may be stopped this much later."""
GIVE_START = "give the recording's start with --start, as in --start '2026-03-01 14:30:00'"


@dataclass(frozen=True)
class _Recording:
    timelines: dict[str, Timeline]
    start_s: float
    """On the timelines' own scale."""


class PlantLog:
    """Each row holds until the next. An empty cell keeps the value above it; a bad one is not known."""

    def __init__(
        self, path: Path, lengths_s: Mapping[str, float], start: str | None = None, tags: Sequence[str] = ()
    ) -> None:
        """`lengths_s` is by recording. `start` is a date and time, or the form of the files' names."""
        self.problems: list[str] = []
        """Sentences about what was assumed, and about values that were not believed."""
        self._path = path
        self._recordings: dict[str, _Recording] = {}
        starts = _starts(start, [*lengths_s]) if start else {}
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"larger than the limit of {MAX_BYTES // 2**20} MB")
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                self._read(read_table(file), lengths_s, starts, tags)
        except OSError as error:
            raise EdgeasdError(f"{path}: {error.strerror}") from error
        except (ValueError, csv.Error) as error:
            raise EdgeasdError(f"{path}: {error}") from None

    def _warn(self, problem: str) -> None:
        if (sentence := f"{self._path}: {problem}.") not in self.problems:
            self.problems.append(sentence)

    def _read(
        self,
        table: Table,
        lengths_s: Mapping[str, float],
        starts: Mapping[str, datetime],
        tags: Sequence[str],
    ) -> None:
        series = read_series(table, tags, self._warn)
        times = read_times(table, [start.timestamp() for start in starts.values()])
        files: dict[str, int] = {}
        file_of_row = np.fromiter(
            (files.setdefault(cell, len(files)) for cell in table.columns.get("file") or ()), np.uint32
        )
        files = {PureWindowsPath(name).as_posix(): index for name, index in files.items()}
        if not files and len(lengths_s) > 1 and not (starts and times.kind != "offset"):
            raise ValueError(
                "for several recordings, add a column 'file' that names them, "
                "or read their starts from their names, as in --start %Y%m%d_%H%M%S"
            )

        @cache
        def timelines(file: int | None) -> dict[str, Timeline]:
            found = {}
            for name, each in series.items():
                own = slice(None) if file is None else file_of_row[each.rows] == file
                if len((part := Series(each.rows[own], each.values[own])).rows):
                    found[name] = in_order(part, times, table.lines, self._warn)
            return found

        for source, length_s in lengths_s.items():
            file = _named(source, files)
            if (file is not None or not files) and (found := timelines(file)):
                start_s = self._start_s(found, times, starts.get(source), length_s)
                if self._covers(recording := _Recording(found, start_s), length_s):
                    self._recordings[source] = recording
        self._by_speed = "running" not in series
        if not self._recordings and files and all(_named(source, files) is None for source in lengths_s):
            raise ValueError("its column 'file' names none of the recordings")
        if not self._recordings:
            raise ValueError("its rows lie outside the recording; check its start, and the time zone")
        if missing := len(lengths_s) - len(self._recordings):
            self._warn(f"it has no rows for {counted(missing, 'recording')}")

    def _start_s(
        self, timelines: dict[str, Timeline], times: Times, start: datetime | None, length_s: float
    ) -> float:
        first_s, last_s = _span_s(timelines)
        if start and times.kind == "date":
            return start.timestamp()
        if start and times.kind == "clock":
            of_day_s = (start - start.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds()
            return of_day_s + DAY_S * round(((first_s + last_s) / 2 - of_day_s) / DAY_S)
        if start:
            raise ValueError("its times count from the start of the recording, so leave out --start")
        if times.kind == "date":
            if last_s - first_s > length_s + SLACK_S:
                raise ValueError(
                    f"it covers {duration(last_s - first_s)}, more than the recording; {GIVE_START}"
                )
            self._warn("the recording is taken to start at the first row; if it does not, give --start")
            return first_s
        if first_s > LATEST_START_S:
            raise ValueError(
                f"its first row, at {clock(first_s)}, would be over an hour into the recording; "
                f"if it holds a time of day or a date, {GIVE_START}"
            )
        if last_s > 10 * length_s + LATEST_START_S:
            self._warn("it goes far beyond the recording; head times that are not seconds as in 'time (ms)'")
        return 0.0

    @staticmethod
    def _covers(recording: _Recording, length_s: float) -> bool:
        """A log that ends with "off" before the recording begins would excuse all of it, on no evidence."""
        first_s, last_s = _span_s(recording.timelines)
        deciding = recording.timelines.get("running") or recording.timelines["rpm"]
        ended_off = last_s < recording.start_s and deciding.values[-1] == 0
        return not ended_off and not (length_s and first_s > recording.start_s + length_s)

    def at(self, source: str, offset_s: float) -> PlantState:
        """What the plant said at this place in a recording. Nothing is known before the first row."""
        if not (recording := self._recordings.get(source)):
            return PlantState()
        said = {name: each.at(recording.start_s + offset_s) for name, each in recording.timelines.items()}
        running = said.get("running")
        return plant_state(None if running is None else bool(running), said.get("rpm"), self._by_speed)


def _span_s(timelines: dict[str, Timeline]) -> tuple[float, float]:
    ends = [float(end) for each in timelines.values() for end in each.seconds[[0, -1]]]
    return min(ends), max(ends)


def _named(source: str, files: Mapping[str, int]) -> int | None:
    """The longest end of its path that the column 'file' holds."""
    parts = Path(source).absolute().parts
    names = [Path(*parts[start:]).as_posix() for start in range(len(parts))]
    return next((files[name] for name in (*names, Path(source).stem) if name in files), None)


def _starts(start: str, sources: Sequence[str]) -> dict[str, datetime]:
    if "%" not in start and len(sources) > 1:
        raise EdgeasdError(
            "--start: for several recordings, give the form of their names, as in %Y%m%d_%H%M%S"
        )
    starts = {}
    for source in sources:
        try:
            starts[source] = (
                datetime.strptime(Path(source).stem, start) if "%" in start else datetime.fromisoformat(start)
            )
        except ValueError:
            raise EdgeasdError(
                f"--start: the name of {source} does not have the form {start}"
                if "%" in start
                else "--start: expected a date and time, as in '2026-03-01 14:30:00' or 2026-03-01T13:30:00Z"
            ) from None
    return starts
