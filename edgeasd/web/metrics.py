"""What the overview shows, as Prometheus metrics. `monitoring/` has alert rules and a Grafana dashboard."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from edgeasd.web.plant.machines import Plant
from edgeasd.web.sighting import SEVERITY_TONES, Sighting

Measure = Callable[[Sighting], float | None]
"""None leaves the sample out, so that a machine that is not reporting has no score."""

_GAUGES: dict[str, tuple[str, Measure]] = {
    "reporting": ("1 while the machine's daemon reports.", lambda s: s.health is not None),
    "ok": (
        "1 only while the machine is heard and judged, is not muted and has no open alert.",
        lambda s: bool(s.health and s.health.ok and s.window),
    ),
    "last_report_timestamp_seconds": ("When the daemon last reported.", lambda s: s.heard_s),
    "muted": ("1 during a mute.", lambda s: bool(s.muted) if s.health else None),
    "problems": (
        "The number of problems with the broker, the disk or training.",
        lambda s: len(s.health.problems) if s.health else None,
    ),
    "score": (
        "The last window's score. 0 is typical normal sound.",
        lambda s: s.window.score if s.window else None,
    ),
    "threshold": (
        "The score over which a window is anomalous.",
        lambda s: s.window.threshold if s.window else None,
    ),
    "level_dbfs": ("The last window's level.", lambda s: s.window.level_dbfs if s.window else None),
    "score_rise_per_day": (
        "How fast the score has lately been rising.",
        lambda s: s.health.trend.per_day or 0 if s.health and s.health.trend else None,
    ),
    "learning_ratio": (
        "How far learning has come, from 0 to 1.",
        lambda s: s.health.learning.share if s.health and s.health.learning else None,
    ),
}
_COUNTERS = {
    "windows": ("windows", "Windows scored."),
    "alerts_raised": ("alerts", "Alerts raised."),
    "lost_seconds": ("lost_s", "Sound that was lost."),
}


class PlantCollector(Collector):
    def __init__(self, sight: Callable[[], Sequence[Sighting]], plant: Plant | None) -> None:
        """`sight` gives the machines worst first. Of two with one name, only the worse is served."""
        self._sight, self._plant = sight, plant

    def collect(self) -> Iterator[Metric]:
        machines = {seen.name: seen for seen in reversed(self._sight())}
        for name, (meaning, measure) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"edgeasd_{name}", meaning, labels=["machine"])
            for seen in machines.values():
                if (value := measure(seen)) is not None:
                    gauge.add_metric([seen.name], value)
            yield gauge
        for name, (field, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"edgeasd_{name}", meaning, labels=["machine"])
            for seen in machines.values():
                if seen.health:
                    counter.add_metric([seen.name], getattr(seen.health.counters, field))
            yield counter

        about = InfoMetricFamily("edgeasd_machine", "Its state as the overview words it, and where it is.")
        alerts = GaugeMetricFamily(
            "edgeasd_open_alerts",
            "Open alerts. For a machine that is not reporting, those that were open when it last did.",
            labels=["machine", "kind", "severity"],
        )
        for seen in machines.values():
            labels = {
                "state": seen.headline.title,
                "location": seen.location or "",
                "page": seen.own_page or "",
            }
            about.add_metric([], {"machine": seen.name, **labels})
            counts = Counter({("anomaly", severity): 0 for severity in SEVERITY_TONES})
            counts.update((alert.kind, alert.severity) for alert in seen.alerts)
            for (kind, severity), count in counts.items():
                alerts.add_metric([seen.name, kind, severity], count)
        yield from (about, alerts)
        if self._plant:
            yield GaugeMetricFamily(
                "edgeasd_broker_connected", "1 while the dashboard reaches the broker.", self._plant.connected
            )
