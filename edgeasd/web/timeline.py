"""The score against its threshold over time, with alerts and gaps marked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.web.charts import Axis, Chart, Reading, Span, score_axis
from edgeasd.wording import counted, duration, number

FLAG_PLACES = 200
MARGIN = 0.015
"""Left empty after the end, so that the newest scores are not lost in the edge."""
LEAST_GAP_PLACES = 0.4
"""A gap is drawn, and can be pointed at, over at least this percentage of the chart."""

Beyond = Callable[[float, bool], float | None]
"""Given an edge of the chart, and whether it is the later one, where a gap that reaches it really ends.
None means that this is not known."""


class _Titles(dict[str, str]):
    def __missing__(self, kind: str) -> str:
        return kind.replace("_", " ").capitalize()


KIND_TITLES = _Titles(
    anomaly="Abnormal sound",
    stopped="Stopped",
    level="Level changed",
    speed="New speed",
    long_run="Running too long",
    noise="Drowned by noise",
    bandwidth="High frequencies missing",
    microphone="Microphone fault",
)


@dataclass(frozen=True)
class Stretch:
    """The windows of one step of the timeline."""

    start_s: float
    end_s: float
    windows: int
    low: float
    mean: float
    high: float
    threshold: float
    missing_s: float = 0.0
    """How much of it was not scored, if that is enough to mark."""

    def joined(self, later: "Stretch") -> "Stretch":
        windows = self.windows + later.windows
        mean = (self.mean * self.windows + later.mean * later.windows) / windows
        low, high = min(self.low, later.low), max(self.high, later.high)
        return Stretch(self.start_s, later.end_s, windows, low, mean, high, later.threshold)


def timeline(
    x: Axis,
    stretches: Sequence[Stretch],
    alerts: Sequence[Span],
    when: Callable[[float], str],
    slack_s: float | None = None,
    beyond: Beyond = lambda edge_s, _later: edge_s,
) -> Chart:
    """Time that no stretch covers is a gap. An alert's style is its severity; `when` words a time.

    Stretches that are at most `slack_s` apart are joined; by default, those too close to tell apart.
    """
    threshold = stretches[-1].threshold if stretches else 1.0
    highest = max((s.high for s in stretches), default=0.0)
    lowest = min((s.low for s in stretches), default=0.0)
    heard = f"The highest score is {number(highest)} and the threshold {number(threshold)}."
    chart = Chart(
        f"Score over time. {heard if stretches else 'Nothing was scored.'} {counted(len(alerts), 'alert')}.",
        replace(x, high=x.high + MARGIN * (x.high - x.low)),
        score_axis(lowest, max([highest, *(s.threshold for s in stretches)]), threshold),
        flags=_distinct(x, alerts),
    )
    runs: list[list[Stretch]] = []
    gaps: list[Span] = []
    reached_s, slack_s = x.low, (x.high - x.low) / 2000 if slack_s is None else slack_s
    for stretch in stretches:
        if gap := stretch.start_s - reached_s > slack_s:
            gaps.append(Span(reached_s, stretch.start_s, "gap"))
        if gap or not runs:
            runs.append([])
        runs[-1].append(stretch)
        reached_s = stretch.end_s
    if x.high - reached_s > slack_s:
        gaps.append(Span(reached_s, x.high, "gap"))
    hatched = gaps + [Span(s.start_s, s.end_s, "gap") for s in stretches if s.missing_s]
    chart.columns = hatched + chart.flags
    for run in runs:
        _draw_run(chart, run)
    gaps = [replace(gap, label=_gap_reading(gap, x, beyond, when)) for gap in gaps]
    chart.readout = _readout(chart, stretches, gaps, when)
    ranged = any(s.windows > 1 for s in stretches)
    keys = [
        ("line score", "Mean score" if ranged else "Score", stretches),
        ("area range", "Lowest to highest", ranged),
        ("line threshold", "Threshold", stretches),
        ("area over", "Over the threshold", any(s.high > s.threshold for s in stretches)),
        ("flag alarm", "Alarm", any(alert.style == "alarm" for alert in alerts)),
        ("flag warning", "Warning", any(alert.style == "warning" for alert in alerts)),
        ("gap", "Not scored", hatched),
    ]
    chart.legend = [(style, meaning) for style, meaning, shown in keys if shown]
    return chart


def _distinct(x: Axis, alerts: Sequence[Span]) -> list[Span]:
    """One of those that would be drawn in the same place, and alarms last, on top of the others."""
    width_s = (x.high - x.low) / FLAG_PLACES
    places = {(a.style, a.start // width_s, a.end // width_s): a for a in alerts}
    return sorted(places.values(), key=lambda alert: alert.style == "alarm")


def _draw_run(chart: Chart, run: Sequence[Stretch]) -> None:
    """Steps rather than slopes: a value holds for its whole stretch, and a lone one is still seen."""
    times = np.ravel([(s.start_s, s.end_s) for s in run])
    low, mean, high, threshold = np.repeat([(s.low, s.mean, s.high, s.threshold) for s in run], 2, axis=0).T
    if (high > low).any():
        chart.draw("area range", [(np.r_[times, times[::-1]], np.r_[high, low[::-1]])])
    if (high > threshold).any():
        # Each excursion is a shape of its own, whose outline shows even where it is thinner than a pixel.
        parts = np.split(np.arange(len(times)), np.flatnonzero(np.diff(high > threshold)) + 1)
        overs = [part for part in parts if high[part[0]] > threshold[part[0]]]
        shapes = [
            (times[np.r_[o[0], o, o[::-1]]], np.r_[threshold[o[0]], high[o], threshold[o[::-1]]])
            for o in overs
        ]
        chart.draw("area over", shapes)
    chart.draw("line threshold", [(times, threshold)])
    chart.draw("line score", [(times, mean)])


def _readout(
    chart: Chart, stretches: Sequence[Stretch], gaps: Sequence[Span], when: Callable[[float], str]
) -> list[Reading]:
    """Every stretch and every gap from left to right, each naming the alerts that were open in it."""
    starts_s, ends_s = np.array([(flag.start, flag.end) for flag in chart.flags]).reshape(-1, 2).T

    def reading(start_s: float, end_s: float, text: str) -> tuple[float, str]:
        open_then = np.flatnonzero((starts_s < end_s) & (ends_s >= start_s))
        labels = [chart.flags[index].label for index in open_then[-3:]]
        return chart.x.place((start_s + end_s) / 2), "\n".join([text, *labels])

    readings: list[Reading] = [reading(s.start_s, s.end_s, _reading(s, when)) for s in stretches]
    for gap in gaps:
        left, right = chart.x.place(gap.start), chart.x.place(gap.end)
        readings.append((*reading(gap.start, gap.end, gap.label), left, max(right, left + LEAST_GAP_PLACES)))
    return sorted(readings, key=lambda each: each[0])


def _gap_reading(gap: Span, x: Axis, beyond: Beyond, when: Callable[[float], str]) -> str:
    start_s = beyond(x.low, False) if gap.start == x.low else gap.start
    end_s = beyond(x.high, True) if gap.end == x.high else gap.end
    length = duration((end_s or gap.end) - (start_s or gap.start))
    ends = [f"{word} {when(at_s)}" for word, at_s in (("From", start_s), ("To", end_s)) if at_s is not None]
    return "\n".join([f"Not scored for {'at least ' * (len(ends) < 2)}{length}", *ends])


def _reading(stretch: Stretch, when: Callable[[float], str]) -> str:
    scores = f"Score {number(stretch.mean)}"
    if stretch.windows > 1:
        scores = f"Mean {number(stretch.mean)}, highest {number(stretch.high)}"
    missing = f"\n{duration(stretch.missing_s)} not scored" if stretch.missing_s else ""
    return f"{when(stretch.start_s)}\n{scores}\nThreshold {number(stretch.threshold)}{missing}"
