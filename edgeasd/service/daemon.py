"""The scoring loop of `edgeasd run`. One thread makes every decision; the others only move bytes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.model.examples import extract
from edgeasd.outputs.base import DaemonOutput, OutputContext
from edgeasd.outputs.group import OutputGroup
from edgeasd.outputs.mqtt.plant_topics import PlantTopics
from edgeasd.service.announcer import Announcer
from edgeasd.service.commands import Commands
from edgeasd.service.config import Config
from edgeasd.service.control_server import ControlServer, Request, Requests
from edgeasd.service.health_reporter import HealthReporter
from edgeasd.service.instance import Instance
from edgeasd.service.learning.manager import ModelManager
from edgeasd.service.live_audio import LiveAudio
from edgeasd.service.live_monitor import LiveMonitor
from edgeasd.service.recorder import Recorder
from edgeasd.service.sound_memory import SoundMemory
from edgeasd.service.systemd import SystemdNotifier
from edgeasd.state.control import Reply, Status, UnconfirmedError, parse_command
from edgeasd.state.history import History
from edgeasd.state.outbox import Outbox
from edgeasd.state.versions import Version

HEARTBEAT_S = 60.0
TICK_S = 1.0

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Config, *outputs: DaemonOutput, config_file: Path | None = None) -> None:
        """Everything that can refuse to start does so here, before anything is published."""
        self._stopping = threading.Event()
        self._systemd = SystemdNotifier()
        self._health_at = 0.0
        self._digest: object = None
        self._held = ExitStack()

        self.instance = instance = Instance.of(config)
        folder, unclaimed = instance.folder, instance.claim(self._held)
        self._outbox = Outbox(folder.outbox)
        self._announcer = Announcer(instance.name, self._outbox)
        incidents = self._announcer.incidents
        self._recorder = Recorder(folder, config.storage, config.alerts.persistence_s, incidents)
        self._models = ModelManager(folder, instance.model, config, incidents, self._recorder.sound_of)
        self._sounds = SoundMemory(folder, config.storage.recordings)
        self._monitor = LiveMonitor(
            folder.monitor, config, incidents, self._recorder, self._models, self._sounds
        )
        self._commands = Commands(
            self._announcer, self._models, self._recorder, History(folder), self._sounds
        )
        self.audio = LiveAudio(config.audio)
        self.audio.check = self._faded_microphone
        self.requests = Requests(self.audio.capture.ring.wake)
        if not config.storage.recordings:
            self.audio.capture.taps.refusal = (
                "the daemon gives out no sound, since storage.recordings is false"
            )
        self._server = ControlServer(folder, self.requests, self.audio.capture.taps)
        self._plant = PlantTopics(config.plant)
        context = OutputContext(
            instance.name,
            instance.client_id,
            folder,
            self._outbox,
            self.requests.submit,
            config.location,
            config.page(instance.name),
        )
        # The recorder is last, so that alerts are on their way before time is spent on evidence.
        self._outputs = OutputGroup([*config.outputs(context, self._plant), *outputs, self._recorder])
        self._health = HealthReporter(
            context,
            bool(config.mqtt.url and config.mqtt.commands),
            self.audio,
            self._monitor,
            self._models,
            self._announcer,
            self._problems,
            self._counters,
        )
        self._chores: list[Callable[[], str | None]] = [lambda: unclaimed]
        if unclaimed:
            self._server.start_spare()
        else:
            self._chores = [lambda: instance.sign(config_file), self._server.start]
        self._undone_chores: list[str] = []
        if not self._models.model:  # loading the kernels now keeps the first window from waiting for them
            recipe = self._models.recipe
            noise = np.random.default_rng(0).normal(0, 0.1, round(recipe.window_s * RATE_HZ))
            extract(Window(noise.astype(np.float32)), recipe.specs())
        self._outbox.save()

    def run(self) -> None:
        doing = "monitoring" if self._models.model else f"no model in {self.instance.model}, so learning"
        log.info("%s: %s; state in %s", self.instance.name, doing, self.instance.folder.path)
        self.audio.capture.start()
        self.start()
        while not self._stopping.is_set():
            self.turn(min(TICK_S, self._systemd.interval_s / 10))
        self.save()

    def start(self) -> None:
        self._follow_model()
        self._report()
        self._outputs.start()
        self._systemd.send("READY=1")

    def turn(self, wait_s: float) -> None:
        """Take one block of sound, if it comes in time, and do all else that is due."""
        self._systemd.alive()
        for window in self.audio.listen(wait_s):
            self._publish(self._monitor.judge(window, self._plant.state()))
            self._learn_from(window)
        if fault := self.audio.fault():
            self._publish(self._monitor.deaf(fault))
        job = self._models.poll()
        self._follow_model(relearned=bool(job and job.kind == "learn"))
        self._end_mute()
        for request in self.requests.take():
            self._answer(request)
        if not self._stopping.is_set():
            self._report()

    def _learn_from(self, window: Window) -> None:
        model, learner, monitor = self._models.model, self._models.learner, self._monitor
        if learner:
            window, heard = model.listen(window) if model and learner.adds else window, learner.baseline.heard
            learner.learn_from(window, bool(model) and monitor.unchanged, monitor.calm)
            if learner.baseline.heard > heard:
                self._sounds.add_unknown(window, window.duration_s)

    def _follow_model(self, relearned: bool = False) -> None:
        model, version = self._models.model, self._models.version
        hop_s, learner = self._set_window(), self._models.learner
        if not model and (model := self._models.preview) and learner:
            version = Version(number=0, time="", reason="", model_id="", origin="", normal=learner.normal[:])
        if model and version and (model is not self._monitor.model or version != self._monitor.version):
            self._publish(self._monitor.use(model, version, hop_s, relearned))
        elif self._monitor.model and not model:
            self._publish(self._monitor.drop())

    def _set_window(self) -> float:
        """Listen to the model's microphones, and to those that learning needs. Returns the hop."""
        model, learner = self._models.model, self._models.learner
        layouts = [
            model.layout if model else self._models.layout,
            learner.baseline.layout if learner else None,
        ]
        channels = dict.fromkeys(channel for layout in layouts if layout for channel in layout.channels)
        learned = model.channel if model else learner.baseline.channel if learner else None
        self.audio.layout = layouts[0] or layouts[1]
        return self.audio.set_window(self._models.recipe.window_s, learned, tuple(channels))

    def _faded_microphone(self, window: Window) -> str | None:
        model, learner = self._models.model, self._models.learner
        if learner and not learner.adds:
            return learner.baseline.fault(window)
        return model.beamformer.fault(window) if model and model.layout else None

    def _end_mute(self) -> None:
        if self._announcer.muted_s == 0:
            self._outputs.release(self._announcer.unmute())

    def _publish(self, events: Sequence[Event]) -> None:
        """Alerts are safe in the outbox before any output sees them."""
        alerts = [event for event in events if isinstance(event, AlertEvent)]
        announced = self._announcer.announce(alerts) if alerts else []
        self._monitor.counts["alerts"] += sum(alert.status == "raised" for alert in alerts)
        self._outputs.emit(events, withheld=[alert for alert in alerts if alert not in announced])
        if alerts:
            self._monitor.save()

    def _problems(self) -> list[str]:
        return [*self._undone_chores, *self._outbox.problems(), *self._outputs.problems()]

    def _counters(self) -> dict[str, int]:
        own = {"outbox": len(self._outbox), "outbox_dropped": self._outbox.dropped}
        counters = self._outputs.counters()
        counters.update(own, refused_commands=self.requests.refused)
        return counters

    def _report(self) -> None:
        now = time.monotonic()
        if self._health.digest() == self._digest and now - self._health_at < HEARTBEAT_S:
            return
        self._do_chores()
        self._digest, self._health_at = self._health.digest(), now
        self._outputs.emit([event := self._health.event()])
        self._systemd.send(f"STATUS={' '.join(event.message.split())}")

    def _do_chores(self) -> None:
        """Those that a full or read-only disk has prevented are tried again with each health event."""
        failed = {chore: problem for chore in self._chores if (problem := chore())}
        for problem in set(failed.values()) - set(self._undone_chores):
            log.error("%s", problem)
        self._chores, self._undone_chores = list(failed), list(failed.values())
        if self._outbox.error:
            self._outbox.save()

    def status(self) -> Status:
        return Status(
            health=self._health.event(),
            window=self._monitor.verdict,
            window_age_s=self._monitor.verdict_age_s,
            offers=self._commands.offers(),
            versions=self._models.versions.kept,
            sounds=self._sounds.listing(),
            faintest=model.summary.faintest if (model := self._models.model) else {},
        )

    def _answer(self, request: Request) -> None:
        data: Any
        try:
            match request.payload.split() if request.local else None:
                case [b"status"]:
                    data = self.status().model_dump(mode="json")
                case [b"offers", id]:
                    data = self._commands.offers(id.decode(errors="replace"))
                case [b"listen"]:
                    data = self.audio.spectrum().model_dump()
                case [b"save"]:
                    self.save()
                    data = None
                case [b"unsaved"]:
                    data = list(self._recorder.history.unsaved)
                case _:
                    self._obey(request)
                    return
        except EdgeasdError as error:
            request.answer(Reply(ok=False, message=str(error)), None)
        else:
            request.answer(Reply(ok=True, message=""), data)

    def _obey(self, request: Request) -> None:
        ref = None
        try:
            ref = (command := parse_command(request.payload)).ref
            message = self._commands.obey(command)
        except (EdgeasdError, OSError) as error:
            self.requests.refused += 1
            why = "unconfirmed" if isinstance(error, UnconfirmedError) else None
            how = ' Nothing was changed; send it with "confirm": true.' if why and not request.local else ""
            request.answer(Reply(ok=False, message=f"{error}{how}", ref=ref), why)
            return
        what = " ".join(filter(None, [command.command, command.id]))
        log.info("%s, by %s: %s", what, "socket" if request.local else "MQTT", message)
        self._follow_model()
        self._end_mute()
        self._digest = None
        request.answer(Reply(ok=True, message=message, ref=ref), None)

    def save(self) -> None:
        """Write all that is held back to spare the disk."""
        if self._models.learner:
            self._models.learner.save()
        self._models.growth.save()
        self._recorder.save()
        self._monitor.save()

    def stop(self) -> None:
        """Ask `run` to return. Safe from another thread."""
        self._systemd.send("STOPPING=1")
        self._stopping.set()
        self.audio.capture.ring.wake()

    def close(self) -> None:
        """Safe from another thread, even if the loop is stuck."""
        self._stopping.set()
        self.audio.capture.stop()
        self._models.stop()
        self._server.close()
        self._health.offline = True
        self._outputs.emit([self._health.event()])
        self._outputs.close()
        self._held.close()
