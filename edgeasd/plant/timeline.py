"""One quantity from a plant's log, in the order of time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeasd.plant.series import Series
from edgeasd.plant.times import DAY_S, Seconds, Times

MIXED = "the rows of two tags or machines may be mixed; keep one, or name them in a column 'tag'"


@dataclass(frozen=True)
class Timeline:
    seconds: Seconds
    values: NDArray[np.float64]

    def at(self, time_s: float) -> float | None:
        index = np.searchsorted(self.seconds, time_s, side="right")
        return None if not index or np.isnan(value := self.values[index - 1]) else float(value)


def in_order(series: Series, times: Times, lines: Sequence[int], warn: Callable[[str], None]) -> Timeline:
    """The rows may come newest first. Raises if their order shows that they would be misread."""
    rows, values = series.rows, series.values
    steps_s = np.diff(times.seconds[rows])
    at_midnight = (np.abs(steps_s) > DAY_S / 2) & (times.kind == "clock")
    if np.sign(steps_s[~at_midnight]).sum() < 0:
        rows, values = rows[::-1], values[::-1]
    seconds = times.seconds[rows]
    if times.kind == "clock":
        seconds[1:] += DAY_S * np.cumsum(np.diff(seconds) < -DAY_S / 2)
    if times.later_s is not None:
        _undo_repeated_hour(seconds, times.later_s[rows], lambda at: lines[rows[at]], warn)
    if len(back := np.flatnonzero(np.diff(seconds) < 0)):
        order = np.argsort(seconds, kind="stable")
        if _changes(values[order]) > _changes(values):
            raise ValueError(f"line {lines[rows[back[0] + 1]]}: the time goes back, so {MIXED}")
        rows, seconds, values = rows[order], seconds[order], values[order]
    clashes = np.flatnonzero((np.diff(seconds) == 0) & (np.abs(np.diff(np.sign(values))) == 1)) + 1
    if len(clashes):
        clash = f"line {lines[rows[clashes[0]]]}: it says both running and off for one time"
        if len(clashes) > len(np.unique(seconds)) / 4:
            raise ValueError(f"{clash}, so {MIXED}")
        warn(f"{clash}, so the sound decides there")
        values = np.where(np.isin(seconds, seconds[clashes]), np.nan, values)
    return Timeline(seconds, values)


def _changes(values: NDArray[np.float64]) -> int:
    return int(np.count_nonzero(np.diff(values > 0)))


def _undo_repeated_hour(
    seconds: Seconds, later_s: Seconds, line: Callable[[int], int], warn: Callable[[str], None]
) -> None:
    """Within the hour that the autumn repeats, the rows after the step back belong to its second pass."""
    for hour in np.split(twice := np.flatnonzero(later_s), np.flatnonzero(np.diff(twice) > 1) + 1):
        if len(back := np.flatnonzero(np.diff(seconds[hour]) <= -1)):
            seconds[hour[back[0] + 1 :]] += later_s[hour[back[0] + 1 :]]
        elif len(hour):
            warn(f"line {line(hour[0])}: the clocks went through this hour twice, and the first is assumed")
    steps_s = np.diff(seconds)
    if len(back := np.flatnonzero(steps_s <= -60)) == 1 and steps_s[back[0]] >= -3_600:
        raise ValueError(
            f"line {line(back[0] + 1)}: the time goes back; if the clocks were changed, export it in UTC, "
            "or name the plant's time zone before the command, as in TZ=Europe/Berlin"
        )
