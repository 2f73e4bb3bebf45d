"""What the alert policy makes of labelled sound: faults caught, how soon, and false alerts."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from edgeasd.diagnosis.observation import Observation
from edgeasd.events.alerts import AlertEvent, Severity
from edgeasd.monitor.monitor import Monitor

STRETCH_S = 300.0


@dataclass(frozen=True)
class FaultyStretch:
    """Faulty sound that was given to a fresh monitor."""

    length_s: float
    alert_s: float | None = None
    """From its start to its first `anomaly` alert, of either severity."""
    alarm: bool = False


@dataclass(frozen=True)
class AlertFigures:
    """Of one machine."""

    stretches: Sequence[FaultyStretch] = ()
    healthy_s: float = 0.0
    false: Sequence[Severity] = ()
    """The severity of each alert, of any kind, that the healthy sound raised."""

    def __add__(self, other: "AlertFigures") -> "AlertFigures":
        stretches, false = [*self.stretches, *other.stretches], [*self.false, *other.false]
        return AlertFigures(stretches, self.healthy_s + other.healthy_s, false)

    @property
    def delays_s(self) -> list[float]:
        """One for each stretch that was caught."""
        return [each.alert_s for each in self.stretches if each.alert_s is not None]

    @property
    def caught(self) -> float | None:
        return len(self.delays_s) / len(self.stretches) if self.stretches else None


def alert_summary(machines: Sequence[AlertFigures]) -> dict[str, Any]:
    """As JSON. Shares are means over the machines, and counts and hours are sums."""
    whole, faulty = sum(machines, AlertFigures()), [each for each in machines if each.stretches]
    shares = [(each.caught, fmean(stretch.alarm for stretch in each.stretches)) for each in faulty]
    caught, alarmed = map(fmean, zip(*shares, strict=True)) if shares else (None, None)
    return {
        "caught": caught,
        "caught_by_alarm": alarmed,
        "stretches": len(whole.stretches),
        "stretches_caught": len(whole.delays_s),
        "stretch_s": min((each.length_s for each in whole.stretches), default=None),
        "time_to_alert_s": median(whole.delays_s) if whole.delays_s else None,
        "false_alerts": len(whole.false),
        "false_alarms": whole.false.count("alarm"),
        "healthy_hours": whole.healthy_s / 3600,
    }


class AlertTrial:
    """Takes one model's test windows in order, and keeps none of them.

    The healthy ones are one stream. The faulty ones are cut into stretches, each for a fresh monitor.
    """

    def __init__(self, new_monitor: Callable[[], Monitor], hop_s: float) -> None:
        self._new_monitor, self._hop_s = new_monitor, hop_s
        self._healthy, self._faulty = new_monitor(), new_monitor()
        self._healthy_s = 0.0
        self._false: list[Severity] = []
        self._done: list[FaultyStretch] = []
        self._stretch = FaultyStretch(0.0)

    def add_window(self, seen: Observation, faulty: bool) -> None:
        events = (self._faulty if faulty else self._healthy).step(seen)
        raised = [event for event in events if isinstance(event, AlertEvent) and event.status == "raised"]
        step_s = min(seen.adds_s, self._hop_s)
        if not faulty:
            self._healthy_s += step_s
            self._false += [alert.severity for alert in raised]
            return
        so_far, severities = self._stretch, [alert.severity for alert in raised if alert.kind == "anomaly"]
        length_s = so_far.length_s + step_s
        alert_s = so_far.alert_s or (length_s if severities else None)
        self._stretch = FaultyStretch(length_s, alert_s, so_far.alarm or "alarm" in severities)
        if length_s > STRETCH_S or math.isclose(length_s, STRETCH_S):
            self._done.append(self._stretch)
            self._stretch, self._faulty = FaultyStretch(0.0), self._new_monitor()

    @property
    def figures(self) -> AlertFigures:
        """Faulty sound that fills no stretch counts only if there is no whole one."""
        rest = [self._stretch] if self._stretch.length_s else []
        return AlertFigures(self._done or rest, self._healthy_s, self._false)


def measure_alerts(
    new_monitor: Callable[[], Monitor],
    healthy: Iterable[Observation],
    faulty: Iterable[Observation],
    hop_s: float,
) -> AlertFigures:
    trial = AlertTrial(new_monitor, hop_s)
    for is_faulty, observations in ((False, healthy), (True, faulty)):
        for seen in observations:
            trial.add_window(seen, is_faulty)
    return trial.figures
