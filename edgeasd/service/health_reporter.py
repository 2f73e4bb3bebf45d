"""The daemon's account of itself: the health event."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from edgeasd import __version__
from edgeasd.events.health import Counters, HealthEvent, HealthState, LearningProgress
from edgeasd.outputs.base import OutputContext
from edgeasd.service.announcer import Announcer
from edgeasd.service.learning.manager import ModelManager
from edgeasd.service.live_audio import LiveAudio
from edgeasd.service.live_monitor import LiveMonitor
from edgeasd.wording import duration


@dataclass
class HealthReporter:
    context: OutputContext
    commands: bool
    audio: LiveAudio
    monitor: LiveMonitor
    models: ModelManager
    announcer: Announcer
    problems: Callable[[], list[str]]
    counters: Callable[[], dict[str, int]]
    """These two are those of the parts that it is not given."""
    offline: bool = False
    started_at: float = field(default_factory=time.monotonic)

    def digest(self) -> tuple[object, ...]:
        """Cheap, and different whenever the health event is worth publishing at once."""
        progress = self.models.learner and self.models.learner.progress()
        return (
            self._state(),
            self._problems(),
            self.announcer.open_alerts(),
            progress and (int(progress.share * 100), progress.too_quiet, progress.can_finish),
            self.models.revision,
            self.models.training,
            bool((trend := self.monitor.trend) and trend.rising),
            self._running(),
            self.monitor.well,
            self.audio.faltering,
            self.audio.gaps,
        )

    def event(self) -> HealthEvent:
        audio, models, alerts = self.audio, self.models, self.announcer.open_alerts()
        state, progress = self._state(), models.learner.progress() if models.learner else None
        judging = state in ("monitoring", "relearning") and not audio.faltering
        return HealthEvent(
            name=self.context.name,
            state=state,
            ok=judging and self.monitor.well and not alerts and not self._learning_failed(),
            message=self._message(state, progress),
            alerts=alerts,
            counters=Counters(
                **self.monitor.counts,
                **self.counters(),
                gaps=audio.gaps,
                lost_s=round(audio.lost_s, 3),
                overruns=audio.capture.overruns,
                capture_restarts=audio.capture.restarts,
            ),
            problems=self._problems(),
            source=audio.capture.source,
            running=self._running(),
            level_dbfs=None if self.offline else self.monitor.level_dbfs,
            trend=self.monitor.trend,
            learning=progress,
            training=models.training,
            muted_s=self.announcer.muted_s,
            model_version=models.version and models.version.number,
            revision=models.revision,
            location=self.context.location,
            page=self.context.page,
            commands=self.commands,
            uptime_s=round(time.monotonic() - self.started_at, 1),
            version=__version__,
        )

    def _problems(self) -> list[str]:
        return [*self.problems(), *self.monitor.problems(), *self.models.problems()]

    def _running(self) -> bool | None:
        verdict = None if self.offline else self.monitor.verdict
        if not verdict or verdict.condition == "microphone":
            return None
        return verdict.condition not in ("off", "stopped")

    def _learning_failed(self) -> str | None:
        return self.models.learner.refusal if self.models.learner else None

    def _state(self) -> HealthState:
        if self.offline:
            return "offline"
        if self.announcer.incidents.of_kind("microphone"):
            return "microphone_fault"
        if not self.audio.started:
            return "starting"
        if not self.models.model:
            return "learning" if self.models.learner else "training"
        if self.announcer.muted_s is not None:
            return "muted"
        if self.models.adding:
            return "learning"
        return "relearning" if self.models.learner else "monitoring"

    def _message(self, state: HealthState, progress: LearningProgress | None) -> str:
        incidents = self.announcer.incidents
        if state == "offline":
            return "The service has been stopped."
        if state == "microphone_fault":
            return incidents.of_kind("microphone")[0].message
        if state == "starting" or self.audio.faltering:
            return "Waiting for sound."
        if state == "training":
            return "Training the first model."
        parts = []
        if alerts := sorted(incidents.open.values(), key=lambda alert: alert.severity == "alarm"):
            parts = [alerts[-1].message] + [f"{len(alerts)} alerts are open."] * (len(alerts) > 1)
        elif self.models.model:
            parts = ["No alert is open." if self.monitor.verdict else "Listening to the first window."]
            if self.monitor.verdict and not self.monitor.well:
                parts.append("The last window was abnormal, which raises an alert if it lasts.")
            if (trend := self.monitor.trend) and trend.rising:
                parts.append(trend.message)
        if self._running() is False and not incidents.of_kind("stopped"):
            parts.insert(0, "Not running.")
        if (muted_s := self.announcer.muted_s) is not None:
            parts.append(f"Muted for another {duration(muted_s)}.")
        if progress:
            parts += filter(None, [self._learning_failed(), self._learning(progress)])
            parts += ["Its scores are provisional."] * bool(self.models.preview)
        return " ".join(parts)

    def _learning(self, progress: LearningProgress) -> str:
        if progress.too_quiet:
            return "Only near-silence or hiss has been heard. Check the machine, the microphone and its gain."
        learner, alerts = self.models.learner, self.announcer.incidents.open.values()
        if learner and learner.done and learner.obstacle(alerts):
            return "Relearning waits for the alert to clear. If the machine is well, use finish-learning."
        return f"Learning: {duration(progress.heard_s)} of {duration(progress.needed_s)} heard."
