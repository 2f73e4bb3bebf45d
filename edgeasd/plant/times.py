"""The times in a plant's log, in seconds. A date without a time zone is in this computer's."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from edgeasd.plant.table import Table, plain_numbers

Seconds = NDArray[np.float64]
DAY_S = 86_400
EPOCH_S = (1e9, 4e9)
"""From 2001 to 2096. A number in this range counts from 1970, as it does in ms, µs or ns."""
SHEET_DAYS, SHEET_DAY_ZERO = (36_526, 73_050), datetime(1899, 12, 30)
"""A spreadsheet counts the years from 2000 to 2099 in these days."""
UNIT_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "min": 60, "minutes": 60}
UNIT_S |= {"h": 3_600, "hours": 3_600}
CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?([.,]\d+)?(?: ?([ap])\.?m\.?)?", re.IGNORECASE)
PAST_THE_HOUR = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?!\d)")


@dataclass(frozen=True)
class Times:
    kind: Literal["offset", "clock", "date"]
    """A clock, such as 0:30:00, may be an offset or a time of day. A date counts from 1970."""
    seconds: Seconds
    later_s: Seconds | None = None
    """For dates without a zone: how much later each could be, in the hour that the autumn repeats."""


def read_times(table: Table, starts_s: Sequence[float]) -> Times:
    """The recordings' starts, if they are known, help to tell the day from the month."""
    if not (columns := [table.columns[name] for name in ("date", "time") if name in table.columns]):
        return Times("offset", np.zeros(len(table.lines)))

    def cells() -> Iterator[tuple[int, str]]:
        # Where 'time' holds the date as well, 'date' adds nothing.
        rows = zip(*(columns[-1:] if is_whole else columns), strict=True)
        return zip(table.lines, map(" ".join, rows), strict=True)

    unit, first = columns[-1].unit, next(iter(columns[-1]))
    is_whole = len(columns) == 1 or not CLOCK.match(first)
    if is_whole and CLOCK.fullmatch(first):
        return Times("clock", _each(cells(), lambda cell: _clock(cell, unit)))
    if re.search(r":|\d[-/.]\w+[-/.]\d\d\b|\d[-/.]\w+[-/.]\d{4}", first):
        return _dates(cells(), unit == "utc", starts_s)
    plain = plain_numbers(cells())
    numbers = _each(cells(), lambda cell: float(plain(cell)))
    for scale in (1, 1e3, 1e6, 1e9):
        if EPOCH_S[0] <= numbers.min() / scale <= EPOCH_S[1]:
            return Times("date", numbers / scale)
    if starts_s and SHEET_DAYS[0] <= numbers.min() <= numbers.max() <= SHEET_DAYS[1]:
        dates = (str(SHEET_DAY_ZERO + timedelta(seconds=round(days * DAY_S))) for days in numbers)
        return _dates(zip(table.lines, dates, strict=True), unit == "utc", starts_s)
    return Times("offset", numbers * UNIT_S.get(unit, 1))


class _UnclearError(ValueError):
    """Its message says why a cell could be read in two ways."""


def _not_a_time(line: int, cell: str) -> ValueError:
    return ValueError(
        f"line {line}: {cell[:40]!r} is not a time like the first row's; "
        "use seconds from the start of the recording, or dates such as 2026-03-01 14:30:00"
    )


def _each(cells: Iterable[tuple[int, str]], read: Callable[[str], float]) -> Seconds:
    found = array("d")
    for line, cell in cells:
        try:
            found.append(read(cell))
        except _UnclearError as error:
            raise ValueError(f"line {line}: {error}") from None
        except (ValueError, OverflowError):
            raise _not_a_time(line, cell) from None
        if not abs(found[-1]) < 1e19:
            raise _not_a_time(line, cell)
    return np.asarray(found)


def _clock(cell: str, unit: str) -> float:
    if not (found := CLOCK.fullmatch(cell)):
        raise ValueError(cell)
    first, second, third, fraction, half = found.groups()
    part_s = float((fraction or "0").replace(",", "."))
    if not third and not half and not unit.endswith("h:mm"):
        if not fraction and not unit.endswith("m:ss"):
            raise _UnclearError(
                f"{cell} could be hours and minutes, or minutes and seconds; "
                "head the column 'time (hh:mm)' or 'time (mm:ss)'"
            )
        return int(first) * 60 + int(second) + part_s
    hours = int(first) % 12 + 12 * (half.lower() == "p") if half else int(first)
    return hours * 3_600 + int(second) * 60 + int(third or 0) + part_s


def _dates(cells: Iterable[tuple[int, str]], utc: bool, starts_s: Sequence[float]) -> Times:
    """dateutil is slow, so it reads each hour once, and the minutes and seconds are added to that."""
    hours: dict[str, int] = {}
    first_rows: list[tuple[int, str]] = []
    which, past_s = array("I"), array("d")
    for line, cell in cells:
        if not (found := PAST_THE_HOUR.search(cell)):
            # A spreadsheet leaves out the time at midnight.
            hour, seconds = cell, 0.0
        else:
            hour = f"{cell[: found.start()]}:00:00{cell[found.end() :]}"
            seconds = int(found[1]) * 60 + float((found[2] or "0").replace(",", "."))
        if hour not in hours:
            hours[hour] = len(hours)
            first_rows.append((line, cell))
        which.append(hours[hour])
        past_s.append(seconds)
    readings, furthest = [], 0
    for dayfirst, yearfirst in ((False, False), (True, False), (False, True)):
        reading: list[tuple[float, float, bool]] = []
        with suppress(ValueError, OverflowError, OSError):
            reading.extend(_hour(hour, dayfirst, yearfirst, utc) for hour in hours)
            readings.append(np.array(reading))
        furthest = max(furthest, len(reading))
    if not readings:
        raise _not_a_time(*first_rows[furthest])
    # 1/2 is followed by 2/2 a day later, not a month, and lies near the recordings.
    hour_s, later_s, local = min(readings, key=lambda each: np.ptp([*each[:, 0], *starts_s])).T
    return Times("date", hour_s[which] + past_s, later_s[which] if local.any() else None)


def _hour(text: str, dayfirst: bool, yearfirst: bool, utc: bool) -> tuple[float, float, bool]:
    """Its time, how much later it could be, and whether it has no zone."""
    # dateutil would read 2026-03-01 as 3 January with `dayfirst`, and UTC+1 as an hour behind UTC.
    when = parser.parse(
        re.sub(r"(UTC|GMT)(?=[-+])", "", text),
        default=datetime.min,
        dayfirst=dayfirst and not re.match(r"\d{4}", text),
        yearfirst=yearfirst,
        tzinfos=lambda _name, offset_s: offset_s,
    )
    if when.year < 1970:
        raise ValueError(text)
    when = when.replace(tzinfo=when.tzinfo or (UTC if utc else None))
    return when.timestamp(), max(0, when.replace(fold=1).timestamp() - when.timestamp()), not when.tzinfo
