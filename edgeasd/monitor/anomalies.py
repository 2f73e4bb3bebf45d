"""Raising and clearing `anomaly` alerts. Each is about one sound, and has evidence of its own."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from statistics import median

from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.explanation import describe, explain
from edgeasd.diagnosis.shaft_clues import ShaftClues
from edgeasd.events.alerts import AlertEvent
from edgeasd.model.corrections.speed import BEYOND
from edgeasd.model.examples import Example, Features
from edgeasd.model.model import Model
from edgeasd.monitor.anomaly_evidence import FastEvidence, NewSound, SlowEvidence
from edgeasd.monitor.conditions import Step
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.memory import SMALL, AlertSound, Memory, Nature
from edgeasd.monitor.news import Age, news
from edgeasd.monitor.persistence import CALM, CalmSpell, SlowTest
from edgeasd.monitor.settings import AlertSettings
from edgeasd.monitor.sound_matching import apart_from, describe_further, explains, has_gone

HEARD_SHARE = 0.2
"""An alert was heard in a mode that had this share of its windows."""
OPENINGS: dict[Nature, str] = {
    "steady": "The machine sounds wrong",
    "faint": "A faint but lasting change was heard, in the machine or its surroundings",
    "irregular": "An irregular sound was heard, which may come from the surroundings",
    "outside": "A broad sound was added, which may come from the surroundings",
    "slight": "The sound has changed a little, as with wear, the weather or a change in the room",
    "pause": "A new sound was heard while the machine was not running, perhaps from its surroundings",
}
_NAMED_WINDOWS, _TAUGHT_WINDOWS = 5, 12


@dataclass
class _OpenAnomaly:
    """What is kept of an open alert only until a restart."""

    calm_spell: CalmSpell
    examples: list[Example] = field(default_factory=list)
    """The windows that raised it, and the next few that hold no other sound."""
    usual: Features = field(default_factory=dict)
    """The normal sound that they were most like."""
    relief: float = 0.0
    """The slow test's evidence that a faint change is over."""


class Anomalies:
    def __init__(
        self,
        model: Model,
        settings: AlertSettings,
        incidents: Incidents,
        hop_s: float,
        memory: Memory,
        shaft: Shaft,
    ) -> None:
        self._model = model
        self._settings = settings
        self._incidents = incidents
        self._window_s = model.recipe.window_s
        self._sounds = memory.sounds
        inherited = partial(CalmSpell, min(settings.clear_s, settings.persistence_s), settings.clear_s)
        self._cases: dict[str, _OpenAnomaly] = defaultdict(lambda: _OpenAnomaly(inherited()))
        self._test = SlowTest(settings, model.duty_cycle.slow_test, memory.evidence)
        self._fast = FastEvidence(model, settings, hop_s)
        self._slow = SlowEvidence(self._test, settings, self._window_s, hop_s)
        self._clues = ShaftClues(shaft)
        self._last_pause: Step | None = None
        self.age: Age = "fixed"

    def examples(self, id: str) -> list[Example]:
        """The windows of an alert's own sound, without that of the alerts before it."""
        found = self._cases[id].examples if id in self._cases else []
        for earlier in takewhile(id.__ne__, self._cases):
            sound, theirs = self._sounds[earlier], self._cases[earlier].examples
            if found and theirs and sound.nature != "faint":
                found = apart_from(found, theirs, self._cases[earlier].usual)
        return list(found)

    def add_window(self, step: Step) -> list[AlertEvent]:
        if not step.phase.off and self._test.excess(step.score, step.phase.mode, step.step_s) > 0:
            self._clues.keep(step.seen.sound, step.rpm)
        if step.seen.sound:
            step = replace(step, seen=replace(step.seen, sound=None))
        self._last_pause = step if step.phase.off else self._last_pause
        alerts = self._open()
        holding = [alert for alert in alerts if step.odd and self._holds(alert, step)]
        # An alarm says all that there is to say about its sound. What a warning is about may yet be an alarm.
        owner = next((alert for alert in holding if alert.severity == "alarm" or step.phase.off), None)
        if holding:
            self._describe(owner or holding[0], step)
        absent = alerts[alerts.index(owner) + 1 :] if owner else []
        over = [alert for alert in alerts if self._is_over(alert, step, alert in absent)]
        # A small change that grew into an alarm ends with it. What is left after a repair is another sound.
        if (alarms := [a for a in alerts if a.severity == "alarm"]) and all(a in over for a in alarms):
            over += [a for a in alerts if a not in over and self._sounds[a.id].nature in SMALL]
        events = [self._clear(alert, step) for alert in over]
        told = [self._sounds[alert.id] for alert in self._incidents.of_kind("anomaly")]
        reported, threshold = [sound.nature for sound in told], self._settings.threshold
        found = self._fast.add(step, step.odd and not owner, reported) or self._slow.add(step, reported)
        if found and (nature := news(self._model, self.age, threshold, found, told, self._last_pause)):
            events.append(self._raise(replace(found, nature=nature)))
        return events

    def _describe(self, alert: AlertEvent, step: Step) -> None:
        """With a further window of its sound."""
        describe_further(self._sounds[alert.id], step.seen, step.phase)
        if 0 < len(examples := self._cases[alert.id].examples) < _TAUGHT_WINDOWS and not step.phase.off:
            examples.append(step.seen.verdict.example)

    def _open(self) -> list[AlertEvent]:
        """Also forgets those that have ended, a step late so that their sound can still be asked for."""
        for kept in (self._sounds, self._cases):
            for id in kept.keys() - self._incidents.open.keys():
                del kept[id]
        alerts = self._incidents.of_kind("anomaly")
        for alert in alerts:
            if alert.id not in self._sounds:
                nature: Nature = "steady" if alert.severity == "alarm" else "faint"
                self._sounds[alert.id] = AlertSound(score=alert.score or 1.0, nature=nature)
        return alerts

    def _holds(self, alert: AlertEvent, step: Step) -> bool:
        """Whether an odd window holds no more than an alert's sound."""
        sound = self._sounds[alert.id]
        if step.phase.off:
            return sound.nature in ("pause", "steady")
        return sound.nature not in ("faint", "pause") and explains(sound, step.seen)

    def _raise(self, found: NewSound) -> AlertEvent:
        nature, last, windows = found.nature, found.steps[-1], [step.seen for step in found.steps]
        score, earlier = median(step.score for step in found.steps), self._incidents.of_kind("anomaly")
        alarms = any(alert.severity == "alarm" for alert in earlier)
        why = explain(windows, self._window_s, last.gain_db)
        if nature == "faint":
            why = why.model_copy(update={"start_s": 0.0, "end_s": self._window_s})
        if nature != "pause":
            why = self._clues.added_to(why, len(windows))
        fault = self._model.faults.name([seen.example for seen in windows[-_NAMED_WINDOWS:]])
        opening = "The sound has changed again" if alarms and nature == "steady" else OPENINGS[nature]
        alert = self._incidents.raise_(
            "anomaly",
            f"{opening}: {describe(why, self._window_s, fault)}.",
            severity="alarm" if nature == "steady" and self.age != "provisional" else "warning",
            follows=earlier[-1].id if earlier else None,
            explanation=why,
            fault=fault,
            **last.where,
        )
        self._sounds[alert.id] = AlertSound(score=score, nature=nature, speed=last.seen.verdict.speed)
        self._cases[alert.id] = _OpenAnomaly(
            CalmSpell(self._settings.clear_s, self._settings.clear_s),
            [seen.verdict.example for seen in windows],
            self._model.references.features(last.seen.verdict.match.alike[0]),
        )
        for step in found.steps:
            describe_further(self._sounds[alert.id], step.seen, step.phase)
        return alert

    def _is_over(self, alert: AlertEvent, step: Step, absent: bool) -> bool:
        """A sound is `absent` if an earlier alert accounts for the window.

        Only the modes, loads and speeds at which it was heard can show that it has gone.
        """
        sound, case, phase = self._sounds[alert.id], self._cases[alert.id], step.phase
        same_state = (sound.nature == "pause") == phase.off
        verdict = step.seen.verdict
        heard_here = all(
            counts.get(here, 0) >= HEARD_SHARE * sum(counts.values())
            for counts, here in ((sound.modes, phase.mode), (sound.points, verdict.match.point))
        )
        if sound.speed and verdict.speed and (self._model.speeds.several or step.findings.get("speed")):
            # A fault may shift the tones, so the learned speed nearest to its own counts too.
            speeds = (sound.speed, self._model.speeds.nearest(sound.speed))
            heard_here &= any(1 / BEYOND < verdict.speed / speed < BEYOND for speed in speeds)
        counts = same_state and (heard_here or phase.off) and not phase.partial
        if sound.nature == "faint":
            excess = self._test.excess(step.score, phase.mode, step.step_s, of_limit=0.5)
            case.relief = max(0.0, case.relief - counts * excess)
            return case.relief > 1
        before = self._sounds.get(alert.follows or "")
        absent |= not phase.off and has_gone(sound, step.seen, before)
        calm = absent or (not step.odd if phase.off else step.score < CALM * self._settings.threshold)
        return case.calm_spell.add_window(
            calm and counts, step.odd and same_state and not absent, step.step_s
        )

    def _clear(self, alert: AlertEvent, step: Step) -> AlertEvent:
        well = (
            len(self._incidents.open) == 1
            and not (step.phase.off or step.odd)
            and self._test.sum(step.phase.mode) < 0.5
        )
        message = "The machine sounds normal again." if well else "This sound is no longer heard."
        return self._incidents.clear(alert, message, **step.where)
