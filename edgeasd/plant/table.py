"""The columns of a plant's CSV file, as text."""

import csv
import io
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _csv import Reader

HEADER_LINES = 30
COLUMNS = {
    "file": "file|file ?name|recording",
    "date": "date|day",
    "time": "time|offset|elapsed( time)?|seconds|time ?stamp|date ?time|last changed|last updated",
    "tag": "(tag|entity|item|point|signal|sensor|variable|node|machine|asset|device|equipment)( ?(name|id))?"
    "|name|id|topic",
    "value": "value",
    "running": "running|run|run state|on",
    "state": "state",
    "status": "status( ?code)?",
    "quality": "quality|q",
    "rpm": "rpm|speed",
}
UNITS = r"s|sec|seconds|ms|us|µs|μs|ns|min|minutes|h|hours|h?h:mm(:ss)?|m?m:ss|rpm|1/min|utc|local"
WHEN, WHAT = {"time", "date", "file"}, {"running", "rpm", "state", "status", "value"}


class Column:
    """Its cells are kept as one run of bytes, since a string for each would take ten times the memory."""

    def __init__(self, heading: str, unit: str = "") -> None:
        self.heading = heading
        self.unit = unit
        self._data = bytearray()

    def append(self, cell: str) -> None:
        self._data += " ".join(unicodedata.normalize("NFKC", cell).split()).encode() + b"\n"

    def __iter__(self) -> Iterator[str]:
        return (line[:-1].decode() for line in io.BytesIO(self._data))


@dataclass
class Table:
    columns: dict[str, Column]
    """By the names in `COLUMNS`."""
    lines: "array[int]"
    """The number of each row's line."""
    has_other_columns: bool


def _heading(text: str) -> tuple[str | None, str]:
    """A column's name and its unit. Case, underscores and brackets make no difference."""
    words = " ".join(re.sub(r"[_\-()\[\]]|/(?=[Tt]ime)", " ", text).lower().split())
    for name, pattern in COLUMNS.items():
        if found := re.fullmatch(rf"(?:{pattern})(?: (?:in )?(?P<unit>{UNITS}))?", words):
            return name, found["unit"] or ""
    return None, ""


def read_table(file: Iterable[str]) -> Table:
    """The known columns, under the first line that names them. That line also shows the delimiter."""
    lines = iter(file)
    for number, line in enumerate(islice(lines, HEADER_LINES), 1):
        for delimiter in ",;\t|":
            headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = {_heading(cell)[0] for cell in headings}
            if names & WHEN and names & WHAT:
                return _rows(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), headings, number)
    raise ValueError(
        "expected a line of headings with 'time' or 'file', and 'running' or 'rpm', in a UTF-8 CSV file"
    )


def _rows(reader: "Reader", headings: list[str], start: int) -> Table:
    places: dict[str, int] = {}
    for place, heading in enumerate(headings):
        if (name := _heading(heading)[0]) and places.setdefault(name, place) != place and name != "tag":
            raise ValueError(f"line {start}: two columns could be '{name}'; rename one")
    tags = [place for place, heading in enumerate(headings) if _heading(heading)[0] == "tag"]
    columns = {name: Column(headings[place], _heading(headings[place])[1]) for name, place in places.items()}
    table = Table(columns, array("I"), sum(map(bool, headings)) > len(places))
    when = [places[name] for name in ("time", "date") if name in places]
    for row in reader:
        if not "".join(row).strip() or row[0].startswith("#") or row == headings:
            continue
        line = start + reader.line_num
        if "".join(row[len(headings) :]).strip():
            raise ValueError(f"line {line}: more cells than headings; put a number with a comma in quotes")
        row += [""] * (len(headings) - len(row))
        if when and _is_margin(row, when):
            continue
        table.lines.append(line)
        for name, place in places.items():
            columns[name].append(" ".join(row[each] for each in tags) if name == "tag" else row[place])
    if not table.lines:
        raise ValueError("there are no rows under the headings")
    return table


def _is_margin(row: list[str], when: list[int]) -> bool:
    """Whether it is a row of units or of totals, which have no digit where the time belongs."""
    if re.search(r"\d", label := "".join(row[place] for place in when)):
        return False
    words = [cell.lower().strip("()[]-` ") for cell in row]
    return "total" in words or (
        any(re.fullmatch(UNITS, word) for word in words) if label.strip("-") else _only_units(words)
    )


def _only_units(words: list[str]) -> bool:
    return all(re.fullmatch(f"({UNITS})?", word) for word in words)


def plain_numbers(cells: Iterable[tuple[int, str]]) -> Callable[[str], str]:
    """What rewrites these numbers with a decimal point and no thousands marks.

    The cells come with their lines. All of them together show which mark is which.
    """
    marks: set[str] = set()
    unclear = None
    for line, cell in cells:
        if ("." in cell or "," in cell) and re.fullmatch(r"[-+]?[\d.,]+", cell := _ungrouped(cell)):
            if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell):
                unclear = unclear or f"line {line}: in {cell}"
            elif cell.count(mark := max(".,", key=cell.rfind)) == 1:
                marks.add(mark)
    if unclear and not marks:
        raise ValueError(f"{unclear}, the mark could be for decimals or thousands; write it without")
    swap = str.maketrans({",": ".", ".": None} if marks == {","} else {",": None} if marks == {"."} else {})
    return lambda cell: _ungrouped(cell).translate(swap)


def _ungrouped(cell: str) -> str:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return re.sub(r"(?<=\d)[ '](?=\d{3})", "", cell) if " " in cell or "'" in cell else cell
