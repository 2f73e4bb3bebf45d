"""The one path from observations to events, live or replayed."""

from collections.abc import Mapping
from dataclasses import replace

from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import Deafness, Observation
from edgeasd.events.base import Event
from edgeasd.events.health import Trend
from edgeasd.events.windows import BY_URGENCY, WindowEvent
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.model.modes.duty_cycle import Phase
from edgeasd.monitor.anomalies import Anomalies
from edgeasd.monitor.conditions import Classifier, Findings, Step
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.memory import Memory
from edgeasd.monitor.news import Age
from edgeasd.monitor.rules import RULES
from edgeasd.monitor.settings import AlertSettings
from edgeasd.monitor.tracker import Tracker
from edgeasd.monitor.trend import TrendWatch
from edgeasd.plant.state import PlantState, RunSignal


class Monitor:
    """Turns observations, `hop_s` apart, into events.

    A new model gets a new monitor, on the same incidents and memory. It changes both in place.
    `names` are those that users gave to known sounds, by id.
    """

    def __init__(
        self,
        model: Model,
        settings: AlertSettings,
        incidents: Incidents,
        hop_s: float,
        memory: Memory | None = None,
        shaft: Shaft | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self._names = {} if names is None else names
        self.incidents = incidents
        self.memory = memory = memory or Memory()
        self.last: Step | None = None
        """The last window, unless it held no sound."""
        if memory.mode_levels_db != model.duty_cycle.levels_db:
            memory.mode_levels_db, memory.evidence = model.duty_cycle.levels_db, {}
            for sound in memory.sounds.values():
                sound.modes, sound.points = {}, {}
        self._settings = settings
        self._hop_s = hop_s
        self._classifier = Classifier(model, settings)
        self._trackers = [Tracker(*each, model, settings, incidents, hop_s) for each in RULES.items()]
        self._anomalies = Anomalies(model, settings, incidents, hop_s, memory, shaft or Shaft())
        self._trend = TrendWatch(settings.threshold, hop_s, memory.scores)
        self._run_signal = RunSignal()

    @property
    def trend(self) -> Trend | None:
        """None until a minute of the running machine has been heard."""
        return self._trend.trend

    @property
    def plant_problem(self) -> str | None:
        return self._run_signal.problem

    def sound_of(self, id: str) -> list[Example]:
        """What to learn if a user calls an alert normal. It must be open, or have only just cleared."""
        tracked = (tracker.examples[id] for tracker in self._trackers if id in tracker.examples)
        return [*(next(tracked, None) or self._anomalies.examples(id))]

    def step(
        self,
        seen: Observation | Deafness,
        plant: PlantState | None = None,
        age: Age = "fixed",
        expected: bool = False,
    ) -> list[Event]:
        """An `expected` window holds a sound that a user has asked to be learned."""
        if isinstance(seen, Deafness):
            self.last = None
            return [*self.incidents.microphone(seen.fault)]
        step = self._classified(seen, plant or PlantState())
        if expected and not step.phase.off:
            # A low score would still be evidence of a faint change, but a known level or speed ends an alert.
            unjudged = {
                "anomaly",
                *(each for each in ("level", "speed") if (each, True) in step.findings.items()),
            }
            kept: Findings = {each: holds for each, holds in step.findings.items() if each not in unjudged}
            step = replace(step, findings=kept, expected=True)
        self._anomalies.age = age
        self.last, brief = step, replace(step, seen=replace(seen, sound=None)) if seen.sound else step
        events: list[Event] = [*self.incidents.microphone(None), self._event(step, age == "provisional")]
        for tracker in self._trackers if age != "provisional" else ():
            events += tracker.add_window(brief)
        if step.expected or ("anomaly" in step.findings and not step.phase.off):
            self._trend.add(step.score)
        if "anomaly" in step.findings:
            events += self._anomalies.add_window(step)
        return events

    def _classified(self, seen: Observation, plant: PlantState) -> Step:
        step_s = min(seen.adds_s, self._hop_s)
        gain_db = next((alert.gain_db or 0.0 for alert in self.incidents.of_kind("level")), 0.0)
        phase = self._classifier.phase(seen, gain_db)
        running = self._run_signal.believed(plant.running, phase.surely_running, step_s)
        may_stop = self.model.duty_cycle.pauses or self._settings.stopping_is_normal or running is not None
        if phase.partial and not may_stop and not seen.verdict.changing_speed:
            phase = replace(phase, partial=False)  # for this machine, to stop is itself abnormal
        findings = self._classifier.findings(seen, phase, gain_db, running)
        passed_over = running is False and phase.surely_running
        if findings.get("off") and not phase.off:
            phase = replace(phase, off=True)
        findings |= self._durations(phase, findings, running, step_s)
        where = {
            "source": seen.example.recording,
            "offset_s": seen.example.offset_s,
            "score": seen.verdict.score,
            "threshold": self._settings.threshold,
            "sound": self._names.get(seen.verdict.sound),
        }
        lasted_s = self.memory.paused_s + self.memory.running_s
        return Step(seen, phase, findings, step_s, lasted_s, gain_db, where, plant.rpm, passed_over)

    def _durations(self, phase: Phase, findings: Findings, running: bool | None, step_s: float) -> Findings:
        """Whether a pause or a run is far longer than any in training. The plant's word excuses a pause."""
        memory, cycle = self.memory, self.model.duty_cycle
        if findings.get("microphone") or findings.get("stopped"):
            return {}
        if phase.surely_running:
            memory.paused_s, memory.running_s = 0.0, memory.running_s + step_s
        elif phase.off:
            memory.paused_s, memory.running_s = (memory.paused_s + step_s) * (running is None), 0.0
        return {
            "long_pause": memory.paused_s > cycle.pause_limit_s,
            "long_run": memory.running_s > cycle.run_limit_s,
        }

    def _event(self, step: Step, provisional: bool) -> WindowEvent:
        verdict, conditions = step.seen.verdict, [each for each in BY_URGENCY if step.findings.get(each)]
        return WindowEvent(
            name=self.incidents.name,
            duration_s=self.model.recipe.window_s,
            anomalous=step.odd,
            condition=conditions[0] if conditions else "normal",
            conditions=conditions,
            level_dbfs=step.seen.example.level_dbfs,
            detectors=verdict.detectors,
            speed=verdict.speed and round(verdict.speed, 3),
            rpm=step.rpm,
            provisional=provisional,
            **step.where,
        )
