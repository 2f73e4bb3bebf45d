"""Picking the run state and the speed out of a plant's table, whether they are in columns or in tags."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from edgeasd.plant.table import Column, Table, plain_numbers
from edgeasd.plant.values import OFF, RUNNING, check_quality, rpm_from, running_from
from edgeasd.spec import suggest
from edgeasd.wording import counted, listed

PARSERS: dict[str, Callable[[str], float]] = {"running": running_from, "rpm": rpm_from}
RENAME = "if it is the run state, head it 'running'"
SPEED_WORDS, RUN_WORDS = "rpm|speed", "running|run|state|status|on"


@dataclass(frozen=True)
class Series:
    """The cells of one quantity that are not empty."""

    rows: NDArray[np.uint32]
    values: NDArray[np.float64]
    """NaN is a value that was not believed."""


def read_series(table: Table, tags: Sequence[str], warn: Callable[[str], None]) -> dict[str, Series]:
    """Under 'running' and 'rpm', as far as the table has them. `tags` are those that the user has named."""
    columns = dict(table.columns)
    if "status" in columns and _status_is_run_state(table):
        columns["running"] = columns.pop("status")
    # A status of 0 and 1 could be the run state or a quality, with either as the good one.
    is_flag = "status" in columns and "1" in columns["status"]
    quality = columns.get("quality") or (None if is_flag else columns.get("status"))
    chosen = _tags(columns.get("tag"), tags) if tags or _tags_matter(columns) else [None]
    if not columns.keys() & PARSERS.keys() and columns.keys() & {"value", "state"}:
        column = columns.get("value") or columns["state"]
        sources = {"rpm" if _is_speed(tag) else "running": (column, tag) for tag in chosen}
    else:
        columns = {"running": columns["state"]} | columns if "state" in columns else columns
        sources = {name: (columns[name], chosen[0]) for name in PARSERS if name in columns}
    if not sources:
        raise ValueError(f"'{columns['status'].heading}' could hold quality codes; {RENAME}")
    if len({tag for _, tag in sources.values()}) < len(chosen):
        raise ValueError(_choose(chosen))
    if is_flag and "running" not in sources:
        warn(f"'{columns['status'].heading}' is not used; {RENAME}")
    return {name: _series(table, *source, quality, PARSERS[name], warn) for name, source in sources.items()}


def _status_is_run_state(table: Table) -> bool:
    """Historians put a quality code under that heading, in which 0 means good."""
    if table.columns.keys() & {"running", "state", "value"}:
        return False
    if any(cell.lower() in RUNNING | OFF for cell in table.columns["status"]):
        return True
    alone = "rpm" not in table.columns and not table.has_other_columns
    return alone and "1" in table.columns["status"] and {*table.columns["status"]} <= {"0", "1", ""}


def _words(tag: str) -> list[str]:
    """Without Home Assistant's domain, which differs between a switch and a sensor of one device."""
    name = re.sub(r"^(binary_sensor|sensor|switch|number|input_boolean|input_number)\.", "", tag)
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _is_speed(tag: str | None) -> bool:
    return any(re.fullmatch(SPEED_WORDS, word) for word in _words(tag or ""))


def _choose(tags: Sequence[str | None]) -> str:
    names = [repr(tag) for tag in tags[:5]] + ["others"] * (len(tags) > 5)
    return (
        f"it has rows for {listed(names)}; name the machine's run state, its speed or each with --plant-tag "
        "(a speed has 'speed' or 'rpm' in its name)"
    )


def _tags(column: Column | None, named: Sequence[str]) -> list[str | None]:
    """One tag, or the run state and the speed of one machine. None stands for all rows."""
    if column is None and named:
        raise ValueError("--plant-tag needs a column such as 'tag' or 'entity_id'")
    found = [tag for tag in dict.fromkeys(column or ()) if tag]
    for tag in named:
        if tag not in found:
            raise ValueError(f"it has no tag '{tag}'; {suggest(tag, found[:100])}")
    if named:
        return [*dict.fromkeys(named)]
    owners = {
        tuple(w for w in _words(tag) if not re.fullmatch(f"{SPEED_WORDS}|{RUN_WORDS}", w)) for tag in found
    }
    if len(owners) > 1:
        raise ValueError(_choose(found))
    return [*found] or [None]


def _tags_matter(columns: dict[str, Column]) -> bool:
    """They do not if an 'id' only numbers the rows, or if each recording has rows for just one machine."""
    if "tag" not in columns:
        return False
    numbers = (int(cell) if cell.isdecimal() else 0 for cell in columns["tag"])
    rising = [a < b for a, b in pairwise(numbers)]
    if len(rising) > 1 and all(rising):
        return False
    if "file" in columns and columns.keys() & PARSERS.keys():
        return len({*zip(columns["file"], columns["tag"], strict=True)}) > len({*columns["file"]})
    return True


def _series(
    table: Table,
    column: Column,
    tag: str | None,
    quality: Column | None,
    parse: Callable[[str], float],
    warn: Callable[[str], None],
) -> Series:
    def cells() -> Iterator[tuple[int, str, str]]:
        rows = zip(count(), column, quality or repeat(""), table.columns.get("tag") or repeat(""))
        return (
            (row, cell, grade) for row, cell, grade, own in rows if cell and (not own or tag in (None, own))
        )

    plain = plain_numbers((table.lines[row], cell) for row, cell, _ in cells())
    # In OPC UA a status of 0 is good. In OPC DA, whose good quality is 192, it is bad.
    zero_is_good = (
        quality is not None and quality is not table.columns.get("quality") and "192" not in quality
    )

    @lru_cache(maxsize=4_096)
    def read(cell: str, grade: str) -> float:
        if grade and not (grade == "0" and zero_is_good):
            check_quality(grade)
        return parse(plain(cell))

    rows, values, first_fault = array("I"), array("d"), None
    for row, cell, grade in cells():
        rows.append(row)
        try:
            values.append(read(cell, grade))
        except ValueError as error:
            values.append(np.nan)
            first_fault = first_fault or f"line {table.lines[row]}: {error}"
    series = Series(np.asarray(rows), np.asarray(values))
    if first_fault and (faults := int(np.isnan(series.values).sum())) < len(values):
        warn(f"the sound decides in place of {counted(faults, 'value')}, the first in {first_fault}")
    elif first_fault:
        raise ValueError(first_fault)
    return series
