"""The one path from a window to events, live or replayed."""

from dataclasses import dataclass

from edgeasd.audio.window import Window
from edgeasd.model.examples import Example
from edgeasd.model.model import Model, Verdict
from edgeasd.monitor.events import Event, WindowEvent
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.settings import AlertSettings


@dataclass(frozen=True)
class Observation:
    example: Example
    verdict: Verdict


@dataclass(frozen=True)
class Deafness:
    """A window that held no sound from a working microphone."""

    fault: str
    source: str
    offset_s: float


def observe(model: Model, window: Window) -> Observation | Deafness:
    """All the heavy work. It is pure, so windows can be observed in parallel."""
    if window.fault:
        return Deafness(window.fault, window.source, window.offset_s)
    example = model.extract(window)
    return Observation(example, model.judge(example))


class Monitor:
    """Turns observations, `hop_s` apart, into events. A new model gets a new monitor on the same incidents."""

    def __init__(self, model: Model, settings: AlertSettings, incidents: Incidents, hop_s: float) -> None:
        self.model = model
        self.incidents = incidents
        self._settings = settings
        self._hop_s = hop_s
        self._over_s = self._under_s = 0.0

    def step(self, seen: Observation | Deafness) -> list[Event]:
        if isinstance(seen, Deafness):
            return [*self.incidents.microphone(seen.fault)]
        example, verdict = seen.example, seen.verdict
        threshold = 1 / self._settings.sensitivity
        over = verdict.score > threshold
        self._over_s, self._under_s = (
            (self._over_s + self._hop_s, 0) if over else (0, self._under_s + self._hop_s)
        )
        window = WindowEvent(
            name=self.incidents.name,
            source=example.recording,
            offset_s=example.offset_s,
            duration_s=self.model.recipe.window_s,
            score=verdict.score,
            threshold=threshold,
            anomalous=over,
            level_dbfs=example.level_dbfs,
            detectors=verdict.detectors,
        )
        events: list[Event] = [*self.incidents.microphone(None), window]
        details = window.model_dump(include={"source", "offset_s", "score", "threshold"})
        if over and self._over_s >= self._settings.persistence_s:
            events += self.incidents.raise_("anomaly", "The machine sounds wrong.", **details)
        elif not over and self._under_s >= self._settings.clear_s:
            events += self.incidents.clear("anomaly", "The machine sounds normal again.", **details)
        return events
