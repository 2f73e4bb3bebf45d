"""The monitor of the model in use, and what becomes of open alerts when the model changes."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from edgeasd.audio.window import Window
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import Deafness, observe
from edgeasd.disk import write_atomically
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.events.health import Trend
from edgeasd.events.windows import WindowEvent
from edgeasd.model.model import TYPICAL, Model
from edgeasd.monitor.conditions import Step
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.memory import SMALL, Memory, Scores
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.news import Age
from edgeasd.plant.state import PlantState
from edgeasd.service.config import Config
from edgeasd.service.learning.manager import ModelManager
from edgeasd.service.recorder import Recorder
from edgeasd.service.sound_memory import SoundMemory
from edgeasd.state.versions import Version

SAVE_EVERY_S = 900.0
"""A few megabytes a day, which no SD card minds."""


class SavedMonitor(BaseModel):
    version: Version | None = None
    """The last one that it used."""
    memory: Memory = Memory()


class LiveMonitor:
    """Without a model it only reports on the microphone."""

    def __init__(
        self,
        path: Path,
        config: Config,
        incidents: Incidents,
        recorder: Recorder,
        models: ModelManager,
        sounds: SoundMemory,
    ) -> None:
        self._models, self._sounds = models, sounds
        self.counts: Counter[str] = Counter()
        self.verdict: WindowEvent | None = None
        """The last one, while it stands."""
        self.level_dbfs: float | None = None
        self.version: Version | None = None
        self._path = path
        self._settings = config.alerts
        self._shaft = Shaft(rpm=config.rpm, bearings=config.bearings)
        self._incidents = incidents
        self._recorder = recorder
        self._monitor: Monitor | None = None
        self._verdict_at = self._unsaved_s = 0.0
        self._saved = SavedMonitor()
        with suppress(OSError, ValueError):
            self._saved = SavedMonitor.model_validate_json(path.read_bytes())

    @property
    def model(self) -> Model | None:
        return self._monitor.model if self._monitor else None

    @property
    def verdict_age_s(self) -> float | None:
        return time.monotonic() - self._verdict_at if self.verdict else None

    @property
    def trend(self) -> Trend | None:
        return self._monitor.trend if self._monitor and self.verdict else None

    @property
    def well(self) -> bool:
        """The last window was judged, and shows nothing that would be an alarm if it lasted."""
        return bool(self.verdict and self.verdict.condition not in ("microphone", "stopped", "anomaly"))

    @property
    def calm(self) -> bool:
        """The last window is no evidence for any alert."""
        last = self.verdict
        return not last or last.condition == "off" or (not last.conditions and last.score < TYPICAL)

    @property
    def unchanged(self) -> bool:
        """The last window was of the running machine, and neither it nor an open alert says otherwise."""
        return bool(self.verdict and self.verdict.condition == "normal") and not self._incidents.open

    @property
    def _alerted(self) -> bool:
        return any(alert.score is not None for alert in self._incidents.open.values())

    def problems(self) -> list[str]:
        return list(filter(None, [self._monitor.plant_problem if self._monitor else None]))

    def use(self, model: Model, version: Version, hop_s: float, relearned: bool) -> list[AlertEvent]:
        """Judge with this model from now on. Returns the ends of the alerts that it answers."""
        old, self._saved.version = self._saved.version or version, version
        memory = self._saved.memory
        if version.origin != old.origin:  # its scores cannot be compared with the old model's
            memory.scores, memory.evidence = Scores(), {}
        elif version.normal != old.normal:  # the last minutes hold the sound that is now judged otherwise
            memory.scores = Scores(hours=memory.scores.hours)
        self.version = version
        self._monitor = Monitor(
            model, self._settings, self._incidents, hop_s, memory, self._shaft, self._sounds.names
        )
        if version.number:
            self._sounds.set_model(model, adopt=not self._models.learner)
        self._recorder.set_monitor(self._monitor, version, hop_s)
        self._recorder.mark([id for id in version.normal if id not in old.normal], "normal")
        self._recorder.mark(undone := [id for id in old.normal if id not in version.normal], "undone")
        if undone:
            self.verdict = None
        cleared = []
        # A warning of a small change was about the same sound as the alert that it grew into.
        grew = {alert.follows for alert in self._incidents.open.values() if alert.id in version.normal}
        small = {id for id, sound in memory.sounds.items() if sound.nature in SMALL}
        for alert in list(self._incidents.open.values()):
            if alert.id in version.normal or alert.id in grew & small:
                cleared.append(self._incidents.clear(alert, "A user said that this sound is normal."))
            elif relearned and alert.kind not in ("microphone", "stopped"):  # those end only on evidence
                cleared.append(self._incidents.clear(alert, "The machine has been learned afresh."))
        self.save()
        return cleared

    def drop(self) -> list[AlertEvent]:
        """Judge no more, because the learning that gave a provisional model has begun again."""
        self._monitor = self.verdict = None
        return [
            self._incidents.clear(alert, "Learning has begun again.")
            for alert in self._incidents.of_kind("anomaly")
        ]

    def judge(self, window: Window, plant: PlantState) -> list[Event]:
        if window.fault:
            return self.deaf(window.fault)
        self.level_dbfs = window.level_dbfs
        self.counts["windows"] += 1
        if not self._monitor:
            return [*self._incidents.microphone(None)]
        window = self._monitor.model.listen(window)  # so that the evidence holds the sound that was scored
        seen = observe(self._monitor.model, window, keep_sound=bool(self._shaft.rpm or plant.rpm))
        if isinstance(seen, Deafness):
            return self.deaf(seen.fault)
        models = self._models
        settling = not self._incidents.of_kind("anomaly") and models.growth.expects(seen)
        age: Age = models.growth.age if models.model else "provisional"
        events = self._monitor.step(seen, plant, age, settling or (models.adding and not seen.knock_hz))
        if self._monitor.last and models.model and not models.adding:
            self._remember(window, self._monitor.last)
        self.verdict = next((event for event in events if isinstance(event, WindowEvent)), None)
        self._verdict_at = time.monotonic()
        self.counts["anomalous"] += bool(self.verdict and self.verdict.anomalous)
        self._recorder.keep_sound(window)
        self._unsaved_s += window.adds_s
        if self._unsaved_s >= SAVE_EVERY_S:
            self.save()
        return events

    def _remember(self, window: Window, step: Step) -> None:
        models, findings = self._models, step.findings
        if not models.learner:
            models.growth.add_window(window, step, self._alerted, models.training)
        if not (step.odd or self._alerted or findings.get("stopped") or findings.get("microphone")):
            typical = step.score <= TYPICAL and not step.phase.partial
            self._sounds.add_window(step.seen.verdict.sound, window, step.step_s, typical)

    def deaf(self, fault: str) -> list[Event]:
        self.verdict = self.level_dbfs = None
        return self._monitor.step(Deafness(fault)) if self._monitor else [*self._incidents.microphone(fault)]

    def save(self) -> None:
        self._unsaved_s = 0.0
        self._sounds.save()
        with suppress(OSError):  # the history's own failure reports the disk
            write_atomically(self._path, self._saved.model_dump_json().encode())
