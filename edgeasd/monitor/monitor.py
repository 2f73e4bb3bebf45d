"""The one path from observations to events, live or replayed."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median

from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import Deafness, Observation
from edgeasd.events.alerts import AlertEvent, AlertKind
from edgeasd.events.base import Event
from edgeasd.events.health import Trend
from edgeasd.events.windows import Condition, WindowEvent
from edgeasd.model.examples import Example
from edgeasd.model.model import Model, Verdict
from edgeasd.monitor import messages
from edgeasd.monitor.anomalies import Anomalies
from edgeasd.monitor.anomaly_evidence import KEPT_WINDOWS, Step
from edgeasd.monitor.condition import LEVEL_DB, Classifier
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.memory import Memory
from edgeasd.monitor.policy import CALM, CalmSpell, Persistence
from edgeasd.monitor.settings import AlertSettings
from edgeasd.monitor.trend import TrendWatch
from edgeasd.plant.state import PlantState, RunSignal
from edgeasd.wording import duration

LEVEL_ALARM_DB = 10.0
LEVEL_STEP_DB = 6.0
"""A level that moves this far from the one reported is a further alert."""
DROWNED_S, NOISY_S = 300.0, 1_800.0
"""Surroundings that drown the machine for the first, or confuse its score for the second, raise a warning."""
LASTING: dict[AlertKind, tuple[Callable[[Model, Verdict], str], str]] = {
    "bandwidth": (messages.bandwidth, "The sound has its full bandwidth again."),
    "speed": (messages.speed, "The machine runs at a known speed again."),
}
UNKNOWN_PLANT = PlantState()


class Monitor:
    """Turns observations, `hop_s` apart, into events.

    A new model gets a new monitor, on the same incidents and memory. It changes both in place.
    """

    def __init__(
        self,
        model: Model,
        settings: AlertSettings,
        incidents: Incidents,
        hop_s: float,
        memory: Memory | None = None,
        shaft: Shaft | None = None,
    ) -> None:
        self.model = model
        self.incidents = incidents
        self.memory = memory = memory or Memory()
        self.off = False
        """Whether the last window was a normal pause."""
        if memory.mode_levels_db != model.duty_cycle.levels_db:
            memory.mode_levels_db, memory.evidence = model.duty_cycle.levels_db, {}
            for sound in memory.sounds.values():
                sound.modes = {}
        self._settings = settings
        self._hop_s = hop_s
        self._window_s = model.recipe.window_s
        self._classifier = Classifier(model, settings)
        self._anomalies = Anomalies(model, settings, incidents, hop_s, memory, shaft or Shaft())
        self._trend = TrendWatch(settings.threshold, hop_s, memory.scores)
        self._run_signal = RunSignal()
        self._noise_s = 0.0
        self._watches: dict[AlertKind, Persistence] = defaultdict(
            partial(Persistence, settings, self._window_s, hop_s)
        )
        self._calm_spells: dict[AlertKind, CalmSpell] = defaultdict(CalmSpell)
        self._recent: dict[Condition, deque[Observation]] = defaultdict(lambda: deque(maxlen=KEPT_WINDOWS))
        self._examples: dict[str, list[Example]] = {}

    @property
    def trend(self) -> Trend | None:
        """None until a minute of the running machine has been heard."""
        return self._trend.trend

    @property
    def plant_problem(self) -> str | None:
        return self._run_signal.problem

    def sound_of(self, id: str) -> list[Example]:
        """What to learn if a user calls an alert normal. It must be open, or have only just cleared."""
        return list(self._examples.get(id) or self._anomalies.examples(id))

    def step(self, seen: Observation | Deafness, plant: PlantState = UNKNOWN_PLANT) -> list[Event]:
        self._examples = {id: kept for id, kept in self._examples.items() if id in self.incidents.open}
        if isinstance(seen, Deafness):
            self.off = False
            return [*self.incidents.microphone(seen.fault)]
        step_s = min(seen.adds_s, self._hop_s)
        gain_db = next((alert.gain_db or 0.0 for alert in self.incidents.of_kind("level")), 0.0)
        phase = self._classifier.phase(seen, gain_db)
        running = self._run_signal.believed(plant.running, phase.surely_running, step_s)
        may_stop = self.model.duty_cycle.pauses or self._settings.stopping_is_normal or running is not None
        if not may_stop and not seen.verdict.changing_speed:
            phase = replace(phase, partial=False)  # for this machine, to stop is itself abnormal
        condition = self._classifier.condition(seen, phase, gain_db, running)
        self.off = condition == "off"
        window = WindowEvent(
            name=self.incidents.name,
            source=seen.example.recording,
            offset_s=seen.example.offset_s,
            duration_s=self._window_s,
            score=seen.verdict.score,
            threshold=self._settings.threshold,
            anomalous=condition == "anomaly",
            condition=condition,
            level_dbfs=seen.example.level_dbfs,
            detectors=seen.verdict.detectors,
            speed=seen.verdict.speed and round(seen.verdict.speed, 3),
            rpm=plant.rpm,
        )
        where = {key: getattr(window, key) for key in ("source", "offset_s", "score", "threshold")}
        phase = replace(phase, off=phase.off or self.off)
        step = Step(seen, phase, window.anomalous, step_s, gain_db, where, plant.rpm)
        self._recent[condition].append(replace(seen, sound=None))
        events: list[Event] = [*self.incidents.microphone(None), window]
        events += self._follow_stopped(step, condition)
        events += self._follow_durations(step, condition, running)
        events += self._follow_noise(step, condition)
        events += self._follow_lasting(step, condition)
        judged = condition != "bandwidth" or self.model.bandwidth.can_judge(seen.verdict.heard_hz)
        # These show neither that the machine is faulty nor that it is mended, and nor does most of a start.
        if judged and condition not in ("stopped", "noise") and (step.odd or not phase.partial):
            if not phase.off:
                self._trend.add(window.score)
                events += self._follow_level(step, condition)
            events += self._anomalies.step(step)
        return events

    def _raise(
        self, kind: AlertKind, message: str, examples: list[Example], **details: object
    ) -> list[AlertEvent]:
        alert = self.incidents.raise_(kind, message, **details)
        self._examples[alert.id] = examples
        self._calm_spells[kind] = CalmSpell(borne_out=True)
        return [alert]

    def _behind(self, condition: Condition) -> list[Observation]:
        """The windows that have just borne out a condition."""
        return list(self._recent[condition])[-max(1, round(self._settings.persistence_s / self._hop_s)) :]

    def _follow_stopped(self, step: Step, condition: Condition) -> list[AlertEvent]:
        odd = condition == "stopped"
        lasts = self._watches["stopped"].lasts(odd, step_s=step.step_s)
        alerts = self.incidents.of_kind("stopped")
        if alarms := [alert for alert in alerts if alert.score is not None]:
            quickly = self._settings.model_copy(update={"clear_s": self._settings.persistence_s})
            if not self._calm_spells["stopped"].over(not odd, odd, step.step_s, quickly):
                return []
            self._watches["stopped"].reset()
            message = "The machine is in a normal pause." if self.off else "The machine runs again."
            return [self.incidents.clear(alert, message, **step.where) for alert in alarms]
        if not lasts:
            return []
        examples = [seen.example for seen in self._behind("stopped")]
        severity, message = messages.stopped(step.seen.verdict, step.phase)
        follows = alerts[-1].id if alerts else None
        return self._raise("stopped", message, examples, severity=severity, follows=follows, **step.where)

    def _follow_durations(self, step: Step, condition: Condition, running: bool | None) -> list[AlertEvent]:
        """A pause or a run far longer than any in training. Such an alert is about no one window's score."""
        memory, cycle = self.memory, self.model.duty_cycle
        if step.phase.surely_running and condition != "stopped":
            memory.paused_s, memory.running_s = 0.0, memory.running_s + step.step_s
        elif step.phase.off:
            memory.paused_s, memory.running_s = (memory.paused_s + step.step_s) * (running is None), 0.0
        where = {key: step.where[key] for key in ("source", "offset_s")}
        cases: list[tuple[AlertKind, float, float, str, str]] = [
            ("stopped", memory.paused_s, cycle.pause_limit_s, messages.LONG_PAUSE, "The long pause is over."),
            ("long_run", memory.running_s, cycle.run_limit_s, messages.LONG_RUN, "The long run is over."),
        ]
        events = []
        for kind, lasted_s, limit_s, message, ending in cases:
            example = replace(step.seen.example, weight=lasted_s / self._window_s)
            if lasted_s > limit_s and not self.incidents.of_kind(kind):
                events += self._raise(
                    kind, message.format(duration(lasted_s)), [example], severity="warning", **where
                )
            for alert in self.incidents.of_kind(kind):
                if alert.score is None and lasted_s <= limit_s:
                    events.append(self.incidents.clear(alert, ending, **where))
                elif alert.score is None and not step.odd:
                    self._examples[alert.id] = [example]
        return events

    def _follow_noise(self, step: Step, condition: Condition) -> list[AlertEvent]:
        """A machine that cannot be judged for its surroundings must not look healthy for long."""
        if step.phase.off:
            return []
        noise = condition == "noise"
        worth = (1 if step.seen.verdict.drowned else DROWNED_S / NOISY_S) if noise else -1
        self._noise_s = min(max(0.0, self._noise_s + worth * step.step_s), DROWNED_S)
        if self._noise_s >= DROWNED_S - 1e-6 and not self.incidents.of_kind("noise"):
            message = "Noise from the surroundings keeps covering the machine, so a fault could be missed."
            return self._raise("noise", message, [], severity="warning", **step.where)
        if self._calm_spells["noise"].over(not noise, noise, step.step_s, self._settings):
            return self.incidents.clear_kind("noise", "The machine can be heard again.", **step.where)
        return []

    def _follow_lasting(self, step: Step, condition: Condition) -> list[AlertEvent]:
        """Conditions that only sound which is otherwise normal can show, or show to be over."""
        events: list[AlertEvent] = []
        for kind, (why, ending) in LASTING.items() if condition in (*LASTING, "normal", "level") else ():
            odd = condition == kind
            if self._watches[kind].lasts(odd, step_s=step.step_s) and not self.incidents.of_kind(kind):
                examples = [seen.example for seen in self._behind(condition) if kind == "speed"]
                events += self._raise(
                    kind, why(self.model, step.seen.verdict), examples, severity="warning", **step.where
                )
            if self._calm_spells[kind].over(not odd, odd, step.step_s, self._settings):
                events += self.incidents.clear_kind(kind, ending, **step.where)
        return events

    def _follow_level(self, step: Step, condition: Condition) -> list[AlertEvent]:
        # Only sound that is otherwise normal says anything about the gain.
        comparison, alerts = step.seen.verdict.comparison, self.incidents.of_kind("level")
        odd = condition == "level"
        calm = condition == "normal" and abs(comparison.excess_db) < CALM * LEVEL_DB
        new = odd and (not alerts or abs(comparison.gain_db - step.gain_db) >= LEVEL_STEP_DB)
        if self._watches["level"].lasts(new, step_s=step.step_s):
            self._watches["level"].reset()
            windows = [
                s for s in self._behind("level") if s.verdict.comparison.gain_db * comparison.gain_db > 0
            ]
            gain_db = round(median(seen.verdict.comparison.gain_db for seen in windows), 1)
            events = self._raise(
                "level",
                messages.level(gain_db),
                [seen.example for seen in windows],
                severity="alarm" if abs(gain_db) >= LEVEL_ALARM_DB else "warning",
                follows=alerts[-1].id if alerts else None,
                gain_db=gain_db,
                **step.where,
            )
            events += [self.incidents.clear(a, "The level has changed again.", **step.where) for a in alerts]
            return events
        if alerts and self._calm_spells["level"].over(calm, odd, step.step_s, self._settings):
            return self.incidents.clear_kind(
                "level", "The level is as it was in training again.", **step.where
            )
        return []
