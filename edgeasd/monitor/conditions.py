"""What one window shows, before any question of how long it lasts."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from edgeasd.diagnosis.observation import Observation
from edgeasd.events.windows import Condition
from edgeasd.model.model import LEVEL_DB, TYPICAL, Model
from edgeasd.model.modes.duty_cycle import MISSING_DB, OFF_DB, SURELY_OFF_DB, Phase
from edgeasd.monitor.persistence import CALM
from edgeasd.monitor.settings import AlertSettings

SILENT_DB = 24.0
"""This far below a learned pause, the room is no longer being heard."""
GROWN_DB = 4.5
"""A start or a stop sounds odd anyway, so it counts only if a band peaks this far above running."""
PAUSE_TIMES = 1.5
"""The threshold in a pause, against the usual one. A room varies more from day to day than a machine does."""

Finding = Condition | Literal["drowned", "long_pause", "long_run"]
Findings = dict[Finding, bool]
"""Whether each condition holds. One that the window can neither show nor rule out is left out."""


@dataclass(frozen=True)
class Step:
    """A window as the alert policy sees it."""

    seen: Observation
    phase: Phase
    findings: Findings
    step_s: float
    lasted_s: float
    """How long the machine has been running, or pausing."""
    gain_db: float
    """The change of gain that a `level` alert has reported."""
    where: dict[str, Any]
    """The fields that place an alert at this window."""
    rpm: float | None
    """What the plant says."""
    passed_over: bool
    """The machine is heard running, but goes unjudged because the plant says that it is off."""
    expected: bool = False
    """A user has asked for this sound to be learned, so it is no evidence for an alert or against one."""

    @property
    def score(self) -> float:
        return self.seen.verdict.score

    @property
    def odd(self) -> bool:
        return self.findings.get("anomaly", False)


class Classifier:
    def __init__(self, model: Model, settings: AlertSettings) -> None:
        self._model, self._cycle = model, model.duty_cycle
        self._settings = settings
        self._was_stopped = False
        self._changing = 0
        self._was_calm = True

    def phase(self, seen: Observation, known_gain_db: float) -> Phase:
        """The machine is known by its shape or its tones, so a quiet microphone is no pause."""
        verdict, gain_db, example = seen.verdict, known_gain_db, seen.verdict.example
        # Quiet that was called normal is excused as if the machine ran, so a pause is told by the raw sound.
        if example.features is not seen.example.features and verdict.heard_hz == self._model.bandwidth.hz:
            example = seen.example if self._cycle.phase(seen.example).off else example
        faded_db = self._cycle.faded_db(example) if verdict.score > TYPICAL or verdict.undone_db else None
        if faded_db and faded_db > MISSING_DB:
            gain_db = -faded_db
        elif verdict.undone_db and (verdict.score <= self._settings.threshold or verdict.undone_db > 0):
            gain_db = verdict.match.excess_db
        phase = self._cycle.phase(example, gain_db)
        # A step of speed is as odd as a start. One that never settles, or follows odd sound, is judged.
        self._changing = (self._changing + 1) * verdict.changing_speed
        if not verdict.changing_speed:
            self._was_calm = verdict.score < CALM * self._settings.threshold
        if phase.off:
            return replace(phase, shortfall_db=phase.shortfall_db - gain_db + known_gain_db)
        return replace(phase, partial=True) if self._was_calm and 0 < self._changing <= 2 else phase

    def findings(
        self, seen: Observation, phase: Phase, known_gain_db: float, running: bool | None
    ) -> Findings:
        """`running` is what the plant says."""
        verdict, odd = seen.verdict, seen.verdict.score > self._settings.threshold
        if self._cycle.pauses and not phase.surely_running and self._is_deaf(seen, phase):
            return {"microphone": True}
        found: Findings = {"microphone": False, "stopped": False}
        if running is False or (phase.off and verdict.noise):
            return found | {"off": True, "anomaly": False}
        if verdict.noise:
            return found | {"noise": True, "drowned": verdict.drowned}
        if phase.off:
            if running:
                return found | {"stopped": True}
            odd = self._is_new_in_pause(seen, known_gain_db)
            return found | {"off": not odd, "anomaly": odd}
        found |= {"noise": False, "drowned": False}
        if phase.partial:
            self._was_stopped = False
            return found | {"anomaly": True} if odd and phase.grown_db >= GROWN_DB else found
        if self._is_stopped(seen, odd, known_gain_db):
            self._was_stopped = True
            if self._settings.stopping_is_normal and not running:
                return {"stopped": False, "off": True, "anomaly": False}
            return {"stopped": True}
        self._was_stopped &= odd
        return found | self._of_running(seen, odd)

    def _of_running(self, seen: Observation, odd: bool) -> Findings:
        verdict, bandwidth = seen.verdict, self._model.bandwidth
        found: Findings = {"bandwidth": verdict.heard_hz < bandwidth.hz}
        if not bandwidth.can_judge(verdict.heard_hz):
            return found
        found["anomaly"] = odd
        if verdict.speed or not odd:
            found["speed"] = bool(verdict.speed and self._model.speeds.is_new(verdict.speed))
        # A fault also moves the level, so an odd sound says nothing about the gain unless it kept its shape.
        excess_db = abs(verdict.match.excess_db)
        if (not odd or verdict.comparison.same_shape) and not CALM * LEVEL_DB <= excess_db < LEVEL_DB:
            found["level"] = excess_db >= LEVEL_DB
        return found

    def _is_deaf(self, seen: Observation, phase: Phase) -> bool:
        """Whether a pause holds the sound card's own noise in place of the room."""
        return (phase.off and phase.shortfall_db >= SILENT_DB) or (
            seen.hiss and not seen.verdict.comparison.same_shape
        )

    def _is_new_in_pause(self, seen: Observation, known_gain_db: float) -> bool:
        """A room that is only quieter is no fault. A new sound rises as far as other bands fall, or 10 dB."""
        comparison = seen.verdict.comparison
        change_db = comparison.change_db[np.isfinite(comparison.spread_db)] - known_gain_db
        odd = seen.verdict.score > PAUSE_TIMES * self._settings.threshold
        return bool(odd and change_db.max() >= np.clip(-change_db.min() - 1, 1, 10))

    def _is_stopped(self, seen: Observation, odd: bool, known_gain_db: float) -> bool:
        """Of a machine that was never heard to stop. Sound of another shape need not fall as far."""
        comparison = seen.verdict.comparison
        quiet_db = comparison.quiet_db + min(known_gain_db, 0.0)
        if not odd:
            return quiet_db >= SURELY_OFF_DB
        if self._cycle.faded_db(seen.verdict.example) is not None:
            return False
        nothing_grew = comparison.change_db.max() < comparison.match.gain_db / 2
        # What is left when a machine stops is the room, whose level wanders.
        return quiet_db >= (
            MISSING_DB / 2 if self._was_stopped else MISSING_DB if nothing_grew else OFF_DB - 0.5
        )
