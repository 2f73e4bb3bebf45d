"""A machine's history over the last hour, day, week, month or year: as a chart and as CSV."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from edgeasd.outputs.spreadsheet import as_text, csv_header, csv_lines
from edgeasd.state.history import ROLLUP_S, History, Incident, Rows, epoch_s
from edgeasd.web.charts import Axis, Chart, Span
from edgeasd.web.timeline import KIND_TITLES, Stretch, timeline
from edgeasd.wording import moment

HOUR_S, DAY_S = 3_600, 86_400
MISSING_SHARE = 0.05
"""A break that is longer than this share of a step is shown."""
ROLLED_S = 2 * ROLLUP_S
"""The shortest step that the history can give without reading every window."""


@dataclass(frozen=True)
class Period:
    name: str
    length_s: int
    step_s: int
    tick_every: timedelta
    """Ticks are sought at this spacing from midnight, and kept where `is_tick` says."""
    is_tick: Callable[[datetime], bool]
    tick_format: str

    def axis(self, now_s: float) -> Axis:
        """Up to now, from a whole step, so that the steps hold still from one drawing to the next."""
        start_s = math.ceil(now_s / self.step_s) * self.step_s - self.length_s
        when, ticks = datetime.fromtimestamp(start_s).replace(hour=0, minute=0, second=0), []
        while (at_s := when.timestamp()) <= now_s:
            if at_s >= start_s and self.is_tick(when):
                ticks.append((at_s, when.strftime(self.tick_format)))
            when += self.tick_every
        return Axis(start_s, now_s, ticks)


_DAY = timedelta(days=1)
PERIODS = {
    period.name: period
    for period in (
        Period("hour", HOUR_S, 30, timedelta(minutes=10), lambda _: True, "%H:%M"),
        Period("day", DAY_S, 300, timedelta(hours=3), lambda _: True, "%H:%M"),
        Period("week", 7 * DAY_S, 1_800, _DAY, lambda _: True, "%a %-d"),
        Period("month", 30 * DAY_S, 2 * HOUR_S, _DAY, lambda day: day.weekday() == 0, "%-d %b"),
        Period("year", 365 * DAY_S, DAY_S, _DAY, lambda day: day.day == 1, "%b"),
    )
}


def stretches(rows: Rows, row_s: float, step_s: float, now_s: float) -> list[Stretch]:
    """Rows of `row_s` joined into steps. A step is cut at a gap, so that the gap has its true ends."""
    first_s, rows = float(rows["time"][0]), rows[rows["count"] > 0]
    if not len(rows):
        return []
    heard_s, counts = rows["heard_s"].astype(float), rows["count"].astype(int)
    hops_s = heard_s / counts
    starts_s, ends_s = rows["time"].copy(), np.minimum(rows["time"] + row_s, now_s)
    # A window is stamped as it ends, so empty rows that one hop explains are no gap.
    gaps = np.r_[starts_s, now_s] - np.r_[first_s, ends_s] > np.r_[hops_s, hops_s[-1]]
    before, after = gaps[:-1], gaps[1:]
    # What a row beside a gap lacks belongs to that gap.
    lacking_s = np.maximum(ends_s - starts_s - heard_s, 0) / np.where(before & after, 2, 1)
    starts_s, ends_s = starts_s + before * lacking_s, ends_s - after * lacking_s
    reached_s = np.r_[first_s, ends_s[:-1]]
    before &= starts_s - reached_s > MISSING_SHARE * step_s
    starts_s = np.where(before, starts_s, reached_s)
    ends_s[-1] = ends_s[-1] if after[-1] else now_s  # the next window is still being heard

    firsts = np.flatnonzero(before | (np.diff((rows["time"] - first_s) // step_s, prepend=-1) > 0))
    lasts = np.r_[firsts[1:], len(rows)] - 1
    windows = np.add.reduceat(counts, firsts)
    missing_s = ends_s[lasts] - starts_s[firsts] - np.add.reduceat(heard_s, firsts)
    columns = (
        starts_s[firsts],
        ends_s[lasts],
        windows,
        np.minimum.reduceat(rows["low"], firsts),
        np.add.reduceat(rows["score"] * counts, firsts) / windows,
        np.maximum.reduceat(rows["high"], firsts),
        rows["threshold"][lasts],
        missing_s * (missing_s > np.maximum(2 * hops_s[firsts], MISSING_SHARE * step_s)),
    )
    return [Stretch(*values) for values in zip(*(column.tolist() for column in columns), strict=True)]


def history_chart(
    history: History, period: Period, now_s: float, incidents: Sequence[Incident], link: Callable[[str], str]
) -> Chart:
    """`link` gives the address of an alert's page from its id."""
    x = period.axis(now_s)
    row_s = min(period.step_s, ROLLED_S)
    rows = history.series(x.low, x.low + period.length_s, period.length_s // row_s)
    alerts = []
    for incident in incidents:
        raised, start_s = incident.raised, epoch_s(incident.raised.time)
        end_s = min(epoch_s(incident.cleared.time), now_s) if incident.cleared else now_s
        label = f"{KIND_TITLES[raised.kind]} ({raised.severity}), raised {moment(start_s)}"
        alerts.append(Span(start_s, end_s, raised.severity, label, link(raised.id)))
    return timeline(x, stretches(rows, row_s, period.step_s, now_s), alerts, moment, 1, history.nearest_s)


def scores_csv(history: History, name: str, period: Period, now_s: float) -> Iterator[str]:
    """A row a window up to a week. Beyond it a row is ten minutes, or a spreadsheet could not hold a year."""
    start_s = period.axis(now_s).low
    parts: Iterable[Rows]
    if period.length_s <= 7 * DAY_S:
        parts = _finest_rows(history, start_s, now_s)
    else:
        parts = np.array_split(
            history.series(start_s, start_s + period.length_s, period.length_s // ROLLED_S), 12
        )
    titles = "time machine windows over_threshold score score_low score_high threshold level_dbfs"
    yield csv_header(titles)
    machine = as_text(name)
    for part in parts:
        rows = part[part["count"] > 0]
        times = np.datetime_as_string((rows["time"] * 1000).round().astype("datetime64[ms]"), timezone="UTC")
        numbers = (
            rows[c].astype(str) for c in ("count", "over", "score", "low", "high", "threshold", "level_dbfs")
        )
        yield csv_lines(zip(times, [machine] * len(rows), *numbers, strict=True))


def _finest_rows(history: History, start_s: float, end_s: float) -> Iterator[Rows]:
    """Each day's windows. Where the quota has removed them, the five-minute rows that the chart draws."""
    for day_s in range(int(start_s // DAY_S) * DAY_S, math.ceil(end_s), DAY_S):
        rows = np.concatenate([*history.windows(day_s, day_s + DAY_S)])
        if not len(rows):
            rows = history.series(day_s, day_s + DAY_S, DAY_S // ROLLUP_S)
        yield rows[(rows["time"] >= start_s) & (rows["time"] < end_s)]


def alerts_csv(incidents: Sequence[Incident], name: str) -> str:
    titles = "raised cleared machine id kind message score threshold acknowledged marked_normal"
    return csv_header(f"{titles} severity follows note undone") + csv_lines(
        (
            *map(as_text, (i.raised.time, i.cleared.time if i.cleared else "", name, i.raised.id)),
            *(i.raised.kind, as_text(i.raised.message), i.raised.score, i.raised.threshold),
            *(int(i.acknowledged), int(i.normal), i.raised.severity, as_text(i.raised.follows or "")),
            *(as_text(i.note or ""), int(i.undone)),
        )
        for i in reversed(incidents)
    )
