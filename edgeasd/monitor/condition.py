"""What one window means, before any question of how long it lasts."""

from dataclasses import replace

import numpy as np

from edgeasd.diagnosis.explanation import average
from edgeasd.diagnosis.observation import Observation
from edgeasd.events.windows import Condition
from edgeasd.features.common import ENERGY
from edgeasd.model.model import TYPICAL, Model, Verdict
from edgeasd.model.modes.duty_cycle import MISSING_DB, Phase
from edgeasd.monitor.settings import AlertSettings

LEVEL_DB = 3.0
"""The least change of gain that is reported."""
STOPPED_DB = 15.0
"""This far below the quietest normal sound, the machine has stopped, whatever is left."""
CHANGED_DB = 7.5
"""This far below, it has stopped if the sound has another shape."""
FADED_DB = 4.0
"""This far below, it has stopped if the sound has another shape and no band has grown."""
SILENT_DB = 24.0
"""This far below a learned pause, the room is no longer being heard."""
GROWN_DB = 4.5
"""A start or a stop sounds odd anyway, so it counts only if a band peaks this far above running."""
MOST_CHANGING = 2
PAUSE_TIMES = 1.5
"""On the threshold. A room varies more from day to day than a machine does."""
CHANCE_DB, NEW_SOUND_DB = 1.0, 10.0
"""In a pause, a new sound rises at least the first, and as far as other bands fall, up to the second."""


class Classifier:
    def __init__(self, model: Model, settings: AlertSettings) -> None:
        self._model = model
        self._settings = settings
        self._was_stopped = False
        self._changing = 0

    def phase(self, seen: Observation, known_gain_db: float) -> Phase:
        """The machine is known by its shape or its tones, so a quiet microphone is no pause."""
        verdict, gain_db = seen.verdict, known_gain_db
        faded_db = (
            self._model.duty_cycle.faded_db(seen.example)
            if verdict.score > TYPICAL or verdict.undone_db
            else None
        )
        if faded_db and faded_db > MISSING_DB:
            gain_db = -faded_db
        elif verdict.undone_db and verdict.score <= self._settings.threshold:
            gain_db = verdict.comparison.excess_db
        phase = self._model.duty_cycle.phase(seen.example, gain_db)
        # A step of speed is as odd as a start, but a speed that never settles must be judged all the same.
        self._changing = (self._changing + 1) * verdict.changing_speed
        if 0 < self._changing <= MOST_CHANGING and not phase.off:
            return replace(phase, partial=True)
        return (
            replace(phase, shortfall_db=phase.shortfall_db - gain_db + known_gain_db) if phase.off else phase
        )

    def condition(
        self, seen: Observation, phase: Phase, known_gain_db: float, running: bool | None
    ) -> Condition:
        """`running` is what the plant says."""
        if running is False:
            return "off"
        comparison, odd = seen.verdict.comparison, seen.verdict.score > self._settings.threshold
        if seen.verdict.noise:
            return "off" if phase.off else "noise"
        if phase.off:
            if running or phase.shortfall_db >= SILENT_DB:
                return "stopped"
            # A room that is quieter than it was is no fault.
            usual = self._model.duty_cycle.typical(phase.mode, self._model.recipe.specs())[ENERGY]
            change_db = seen.example.features[ENERGY] - usual - known_gain_db
            treble_db = average([seen], known_gain_db)[0][len(usual) :]
            rise_db, fall_db = max(change_db.max(), treble_db.max()), -change_db.min()
            odd = seen.verdict.score > PAUSE_TIMES * self._settings.threshold
            return (
                "anomaly"
                if odd and rise_db >= np.clip(fall_db - CHANCE_DB, CHANCE_DB, NEW_SOUND_DB)
                else "off"
            )
        if phase.partial:
            self._was_stopped = False
            return "anomaly" if odd and phase.grown_db >= GROWN_DB else "normal"
        if self._stopped(seen, odd, known_gain_db):
            self._was_stopped = True
            return "off" if self._settings.stopping_is_normal and not running else "stopped"
        narrow = self._is_narrow(seen.verdict)
        if odd and (not narrow or self._model.bandwidth.can_judge(seen.verdict.heard_hz)):
            return "anomaly"
        self._was_stopped = False
        if narrow:
            return "bandwidth"
        if self._model.speeds.is_new(seen.verdict.speed) and seen.verdict.undone_speed != 1:
            return "speed"
        return "level" if abs(comparison.excess_db) >= LEVEL_DB else "normal"

    def _is_narrow(self, verdict: Verdict) -> bool:
        bandwidth, comparison = self._model.bandwidth, verdict.comparison
        # A model that has not recorded its bandwidth may have learned from sound as narrow as this.
        lost = (
            bandwidth.can_judge(verdict.heard_hz)
            or comparison.gain_db - comparison.change_db[-1] > STOPPED_DB
        )
        return verdict.heard_hz < bandwidth.hz and bool(lost)

    def _stopped(self, seen: Observation, odd: bool, known_gain_db: float) -> bool:
        comparison = seen.verdict.comparison
        quiet_db = comparison.quiet_db + min(known_gain_db, 0.0)
        if not odd:
            return quiet_db >= STOPPED_DB
        if self._model.duty_cycle.faded_db(seen.example) is not None:
            return False
        nothing_grew = comparison.change_db.max() < comparison.gain_db / 2
        # What is left when a machine stops is the room, whose level wanders.
        return quiet_db >= (FADED_DB / 2 if self._was_stopped else FADED_DB if nothing_grew else CHANGED_DB)
