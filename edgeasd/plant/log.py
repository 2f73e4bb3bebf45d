"""The run state and the speed during a recording, from a data logger's or a historian's CSV file."""

import csv
import io
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from edgeasd.errors import EdgeasdError
from edgeasd.plant.state import PlantState
from edgeasd.plant.values import OFF, RUNNING, plant_state, rpm_from, running_from
from edgeasd.wording import counted

MAX_BYTES = 32 * 1024 * 1024
HEADER_LINES = 30
COLUMNS = {
    "file": ("file", "filename", "file name", "recording"),
    "time": ("time", "offset", "seconds", "timestamp", "datetime", "date time"),
    "running": ("running", "run", "run state", "state", "status", "on"),
    "rpm": ("rpm", "speed", "speed rpm"),
}
EPOCH_S = 1e9
"""A time over this counts from 1970, and one a thousand times as large does so in milliseconds."""
LATEST_START_S = 3_600
"""A first row that is later than this holds a time of day or a spreadsheet's date, not an offset."""
DATES = ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")

Value = TypeVar("Value")
Cells = list[tuple[int, str]]
"""A column, each cell with the number of its line."""


def _column(heading: str) -> str | None:
    """Case, underscores and a unit of seconds or rpm make no difference."""
    words = " ".join(re.sub(r"[_\-()\[\]]", " ", heading).lower().split())
    name = re.sub(r" (s|sec|seconds|rpm|1/min|utc)$", "", words)
    return next((column for column, names in COLUMNS.items() if name in names), None)


def _has_values(table: dict[str, Cells], row: int) -> bool:
    cells = [table[name][row][1].lower() for name in ("running", "rpm") if name in table]
    return any(cell in RUNNING | OFF or re.search(r"\d", cell) for cell in cells)


def _without_margins(table: dict[str, Cells]) -> dict[str, Cells]:
    """Without a first row of units or a last row of totals, which have no digit where the time belongs."""
    for end in (0, -1):
        if (times := table.get("time")) and not re.search(r"\d", times[end][1]):
            label = times[end][1].lower().strip("()[]-`")
            if label in ("total", "s", "sec", "seconds") or not (label or _has_values(table, end)):
                for cells in table.values():
                    del cells[end]
    return table


def _table(text: str) -> dict[str, Cells]:
    """The known columns, under the first line that names them. That line also shows the delimiter."""
    lines = io.StringIO(text, newline="").readlines()
    for start, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in ",;\t|":
            names = [
                _column(cell)
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if not ({"time", "file"} & {*names} and {"running", "rpm"} & {*names}):
                continue
            if twice := next((name for name in names if name and names.count(name) > 1), None):
                raise ValueError(f"line {start + 1}: two columns could be '{twice}'; rename one")
            table: dict[str, Cells] = {name: [] for name in names if name}
            reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
            for row in reader:
                number = start + 1 + reader.line_num
                if not "".join(row).strip() or row[0].startswith("#") or [*map(_column, row)] == names:
                    continue
                if "".join(row[len(names) :]).strip():
                    raise ValueError(
                        f"line {number}: more cells than headings; put a number with a comma in quotes"
                    )
                for name, cell in zip(names, row + [""] * len(names), strict=False):
                    if name:
                        table[name].append((number, cell.strip()))
            return _without_margins(table)
    raise ValueError(
        "expected a line of headings with 'time' or 'file', and 'running' or 'rpm', in a UTF-8 CSV file"
    )


def _plain_numbers(cells: Cells) -> Cells:
    """With a decimal point and no thousands marks. The whole column shows which mark is which."""
    cells = [
        (line, re.sub(r"(?<=\d)[\s'](?=\d{3})", "", cell).replace("\N{MINUS SIGN}", "-"))
        for line, cell in cells
    ]
    numbers = [(line, cell) for line, cell in cells if re.fullmatch(r"[-+]?[\d.,]+", cell)]
    unclear = [entry for entry in numbers if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", entry[1])]
    clear = {cell for _, cell in numbers} - {cell for _, cell in unclear}
    marks = {
        match[1] for cell in clear if (match := re.search(r"([.,])\d*$", cell)) and cell.count(match[1]) == 1
    }
    if unclear and not marks:
        line, cell = unclear[0]
        raise ValueError(
            f"line {line}: in {cell}, the mark could be for decimals or thousands; write it without"
        )
    swap = str.maketrans({",": ".", ".": None} if marks == {","} else {",": None} if marks == {"."} else {})
    return [(line, cell.translate(swap)) for line, cell in cells]


def _seconds(cells: Cells) -> list[float]:
    """From the start of the recording, which for a date is the time of the first row."""
    first = cells[0][1]
    readers: list[Callable[[str], float]] = []
    if re.fullmatch(r"\d+(:\d\d){1,2}([.,]\d+)?", first):
        readers = [_clock]
    elif ":" in first:
        forms = [f"{date} {clock}" for date in DATES for clock in CLOCKS]
        readers = [_iso, *(partial(_dated, form) for form in forms)]
    else:
        cells, readers = _plain_numbers(cells), [float]
    readings, bad = [], cells[0]
    for read in readers:
        times: list[float] = []
        with suppress(ValueError):
            times.extend(takewhile(math.isfinite, (read(cell) for _, cell in cells)))
        if len(times) == len(cells):
            readings.append(times)
        bad = max(bad, cells[min(len(times), len(cells) - 1)])
    if not readings:
        raise ValueError(
            f"line {bad[0]}: {bad[1][:30]!r} is not a time; use seconds from the start of the recording"
        )
    times = min(
        readings, key=lambda each: max(each) - min(each)
    )  # 1/2 is followed by 2/2 a day later, not a month
    origin = min(times)
    if LATEST_START_S < origin < EPOCH_S:
        raise ValueError(
            f"line {cells[0][0]}: {first} would be over an hour into the recording; "
            "use seconds from its start, or full dates such as 2026-03-01 14:30:00"
        )
    if origin < EPOCH_S:
        return times
    return [(time - origin) / (1000 if origin > 1000 * EPOCH_S else 1) for time in times]


def _clock(cell: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(cell.replace(",", ".").split(":")[::-1]))


def _iso(cell: str) -> float:
    when = datetime.fromisoformat(cell)
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()


def _dated(form: str, cell: str) -> float:
    return datetime.strptime(cell, form).replace(tzinfo=UTC).timestamp()


class PlantLog:
    """Each row holds until the next. An empty cell keeps the value above it; a bad one is not known."""

    def __init__(self, path: Path) -> None:
        self.problems: list[str] = []
        """Sentences about values that were not believed."""
        self._path = path
        self._rows: dict[str, list[tuple[float, PlantState]]] = defaultdict(list)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                raise ValueError(f"larger than the limit of {MAX_BYTES // 2**20} MB")
            self._read(_table(data.decode("utf-8-sig", errors="replace")))
        except OSError as error:
            raise EdgeasdError(f"{path}: {error.strerror}") from error
        except (ValueError, csv.Error) as error:
            raise EdgeasdError(f"{path}: {error}") from None

    def _read(self, table: dict[str, Cells]) -> None:
        if not (count := len(next(iter(table.values())))):
            raise ValueError("there are no rows under the headings")
        files = (
            [PureWindowsPath(cell).as_posix() for _, cell in table["file"]]
            if "file" in table
            else [""] * count
        )
        runs = self._values(table.get("running"), running_from)
        speeds = self._values(table.get("rpm"), rpm_from)
        by_file = defaultdict(list)
        for row, file in enumerate(files):
            by_file[file].append(row)
        for file, rows in by_file.items():
            times = _seconds([table["time"][row] for row in rows]) if "time" in table else [0.0] * len(rows)
            running = rpm = None
            for time_s, row in sorted(zip(times, rows, strict=True)):
                running = runs.get(row, running)
                rpm = speeds.get(row, rpm)
                self._rows[file].append((time_s, plant_state(running, rpm, by_speed="running" not in table)))

    def _values(self, cells: Cells | None, parse: Callable[[str], Value]) -> dict[int, Value | None]:
        """By row, without the empty cells."""
        values: dict[int, Value | None] = {}
        faults = []
        for row, (line, cell) in enumerate(_plain_numbers(cells or [])):
            try:
                if cell:
                    values[row] = parse(cell)
            except ValueError as error:
                values[row] = None
                faults.append(f"line {line}: {error}")
        if faults and len(faults) == len(values):
            raise ValueError(faults[0])
        if faults:
            count = counted(len(faults), "value")
            self.problems.append(
                f"{self._path}: the sound decides in place of {count}, the first in {faults[0]}."
            )
        return values

    def check(self, sources: Sequence[str]) -> None:
        """Raises unless it is clear which rows belong to each of these recordings."""
        if "" in self._rows and len(sources) > 1:
            raise EdgeasdError(f"{self._path}: for several recordings, add a column 'file' that names them")
        if not (found := sum(bool(self._of(source)) for source in sources)):
            raise EdgeasdError(f"{self._path}: its column 'file' names none of the recordings")
        if found < len(sources):
            self.problems.append(
                f"{self._path}: it has no rows for {counted(len(sources) - found, 'recording')}."
            )

    def _of(self, source: str) -> list[tuple[float, PlantState]]:
        """The rows under the longest end of its path that is named."""
        parts = Path(source).absolute().parts
        names = [Path(*parts[start:]).as_posix() for start in range(len(parts))]
        return next((self._rows[name] for name in (*names, Path(source).stem, "") if name in self._rows), [])

    def at(self, source: str, offset_s: float) -> PlantState:
        """What the plant said at this place in a recording. Nothing is known before the first row."""
        rows = self._of(source)
        index = bisect_right(rows, offset_s, key=lambda row: row[0])
        return rows[index - 1][1] if index else PlantState(running=None, rpm=None)
