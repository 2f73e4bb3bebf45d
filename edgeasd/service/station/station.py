"""The loop of `edgeasd station`. One thread makes every decision, and each trigger gets one answer."""

import json
import logging
import threading
from contextlib import ExitStack

from pydantic import ValidationError

from edgeasd.diagnosis.bearings import Shaft
from edgeasd.disk import write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.events.verdicts import FileVerdict, UnitResult
from edgeasd.offline.replay import Replay, unit_framing
from edgeasd.outputs.base import DaemonOutput, OutputContext
from edgeasd.outputs.group import OutputGroup
from edgeasd.outputs.mqtt.station_output import StationMqtt
from edgeasd.outputs.notify.daemon_output import Notifications
from edgeasd.service.announcer import Announcer
from edgeasd.service.config import Config
from edgeasd.service.control_server import ControlServer, Request, Requests
from edgeasd.service.instance import Instance
from edgeasd.service.station.microphone import Microphone
from edgeasd.service.station.models import StationModels
from edgeasd.service.station.records import Records
from edgeasd.service.station.triggers import Trigger, Triggers
from edgeasd.service.station.unit_test import UnitTest, unusable, warm_up
from edgeasd.service.systemd import SystemdNotifier
from edgeasd.state.control import Reply, parse_command
from edgeasd.state.folder import FORMAT
from edgeasd.state.outbox import Outbox
from edgeasd.state.station import Approval, StationStatus
from edgeasd.state.unit_log import MOST_SERIAL

TICK_S = 0.25
OTHER_LENGTH = 0.25
"""A recording that differs by this share from the good units' length is worth a warning."""

log = logging.getLogger(__name__)


class Station:
    def __init__(self, config: Config, seconds: float, *outputs: DaemonOutput, scanner: int | None) -> None:
        """`scanner` is the file descriptor to read serial numbers from. All that can refuse does so here."""
        self._config, self._seconds, self._scanner = config, seconds, scanner
        self._stopping, self._systemd, self._held = threading.Event(), SystemdNotifier(), ExitStack()
        self._test: UnitTest | None = None
        self._last: UnitResult | None = None
        self.instance = instance = Instance.of(config)
        folder = instance.folder
        if folder.identity.exists():
            raise EdgeasdError(f"{folder.path}: belongs to a daemon; give the station its own --state-dir")
        if unclaimed := instance.claim(self._held):
            raise EdgeasdError(f"no result could be logged: {unclaimed}")
        self._models = StationModels(folder, instance.model)
        if seconds < (window_s := self._models.model.recipe.window_s):
            raise EdgeasdError(f"--seconds must be at least the model's window, which is {window_s:g} s")
        self.microphone = Microphone(config.audio)
        capture = self.microphone.capture
        self._player = self._warm_player()
        self.triggers, self._requests = Triggers(capture), Requests(capture.ring.wake)
        if not config.storage.recordings:
            capture.taps.refusal = "the station gives out no sound, since storage.recordings is false"
        self._server = ControlServer(folder, self._requests, capture.taps)
        self._outbox = Outbox(folder.outbox)
        self._announcer = Announcer(instance.name, self._outbox)
        context = OutputContext(
            instance.name, instance.client_id, folder, self._outbox, self._requests.submit, config.location
        )
        self._mqtt = StationMqtt(config.mqtt, context, self.triggers.put) if config.mqtt.url else None
        notifications = Notifications(config.notify, context) if config.notify else None
        self._outputs = OutputGroup([*outputs, *filter(None, [self._mqtt, notifications])])
        try:
            self._records = Records(folder, instance.name, config.storage)
            write_atomically(folder.station, json.dumps({"format": FORMAT, "name": instance.name}).encode())
        except OSError as error:
            raise EdgeasdError(f"{folder.path}: no result could be logged: {error.strerror}") from error

    def _warm_player(self) -> Replay:
        model, config = self._models.model, self._config
        framing = unit_framing(model, config.audio.channel)
        shaft = Shaft(rpm=config.rpm, bearings=config.bearings)
        warm_up(player := Replay(model, config.alerts, self.instance.name, framing, shaft=shaft))
        self.microphone.capture.need_channels(framing.needed_channels)
        return player

    def run(self) -> None:
        """Until `stop`, or until the input ends if no broker can bring further triggers."""
        for doubt in self._doubts():
            log.warning("warning: %s", doubt)
        self.microphone.open(self._stopping)
        if problem := self._server.start():
            log.error("%s", problem)
        self._outputs.start()
        if self._scanner is not None:
            self.triggers.read_lines(self._scanner)
        self._systemd.send("READY=1")
        log.info(
            "%s: ready for a serial number; results in %s", self.instance.name, self.instance.folder.path
        )
        while not self._stopping.is_set():
            if self.triggers.exhausted and not (self._mqtt or self._test):
                log.info("the input has ended")
                return
            self.turn(TICK_S)
        if self._test:
            self._test.end("interrupted", "The station was stopped during its test.")
            self._conclude(self._test)

    def turn(self, wait_s: float) -> None:
        """Take one block of sound, if it comes in time, and do all else that is due."""
        self._systemd.alive()
        block = self.microphone.next_block(wait_s)
        for trigger in self.triggers.take():
            self._begin(trigger)
        if self._test and self.microphone.record(self._test, block):
            self._conclude(self._test)
        for request in self._requests.take():
            self._answer(request)
        if not self._test:
            self._models.poll()
            self._follow_model()

    def _follow_model(self) -> None:
        if self._models.model is not self._player.model:
            self._player = self._warm_player()

    def _begin(self, trigger: Trigger) -> None:
        serial, test = trigger.serial, self._test
        if test:
            self._give(unusable(serial, "busy", test.interrupt(trigger)))
        elif trigger.too_long:
            self._give(unusable(serial, "serial", f"A serial number has at most {MOST_SERIAL} characters."))
        else:
            self._test = UnitTest(trigger, self._player, self._seconds, self._config.storage.recordings)
            self.microphone.begin(self._test, trigger)
            if self._mqtt:
                self._mqtt.show("testing")

    def _conclude(self, test: UnitTest) -> None:
        result = self._give(test.verdict(), test)
        self._test = None
        if self._mqtt:
            self._mqtt.show("ready")
        if result.condition == "microphone" or result.score is not None:
            self._report_microphone(result.reason if result.condition == "microphone" else None)
        self._records.tidy(result, self._player.model, test.windows)

    def _give(self, verdict: FileVerdict, test: UnitTest | None = None) -> UnitResult:
        """An answer is in the log before any output sees it."""
        version = self._models.in_use.versions.current
        self._last = self._records.log(verdict, version, test.clip if test else None)
        self._outputs.emit([self._last])
        return self._last

    def _report_microphone(self, reason: str | None) -> None:
        self.microphone.note(deaf=bool(reason))
        fault = reason and reason.partition(": ")[2].removesuffix(".")
        if alerts := self._announcer.incidents.microphone(fault):
            self._outputs.emit(self._announcer.announce(alerts))

    def _doubts(self) -> list[str]:
        if not (limit := self._models.model.summary.limit):
            return ["The model has no limit for single units; train it with --false-rejects."]
        if abs(self._seconds / limit.unit_s - 1) > OTHER_LENGTH:
            return [
                f"The limit was set on units of {limit.unit_s:.3g} s, but a test takes {self._seconds:g} s."
            ]
        return []

    def status(self) -> StationStatus:
        models, versions = self._models, self._models.in_use.versions
        heard = [alert.message for alert in self._announcer.incidents.open.values()]
        problems = [self.microphone.problem(), *heard, models.in_use.error, *self._records.problems()]
        return StationStatus(
            name=self.instance.name,
            state="testing" if self._test else "ready",
            serial=self._test.serial if self._test else None,
            last=self._last,
            problems=[*filter(None, problems), *self._outputs.problems(), *self._doubts()],
            limit=models.model.summary.limit,
            versions=versions.kept,
            model_version=versions.current and versions.current.number,
            rollback_to=next((version.number for version in versions.behind()), None),
            training=models.training,
            approved=models.approved,
            notice=models.notice,
        )

    def _answer(self, request: Request) -> None:
        word, _, rest = request.payload.strip().partition(b" ")
        try:
            if word == b"station":
                request.answer(Reply(ok=True, message=""), self.status().model_dump(mode="json"))
                return
            if word == b"approve":
                message = self._models.approve(Approval.model_validate_json(rest))
            elif word.startswith(b"{") and (command := parse_command(request.payload)).command == "rollback":
                if self._test:
                    raise EdgeasdError("a unit is being tested; try again when it has its verdict")
                message = self._models.rollback(command.version)
                self._follow_model()
            else:
                raise EdgeasdError(f"{self.instance.name} is a test station; see 'edgeasd units'")
        except ValidationError:
            request.answer(Reply(ok=False, message="that is too many serial numbers to leave out"), None)
        except (EdgeasdError, OSError) as error:
            request.answer(Reply(ok=False, message=str(error)), None)
        else:
            log.info("%s", message)
            request.answer(Reply(ok=True, message=message), message)

    def stop(self) -> None:
        """Ask `run` to return. Safe from another thread."""
        self._systemd.send("STOPPING=1")
        self._stopping.set()
        self.microphone.capture.ring.wake()

    def close(self) -> None:
        """Safe from another thread, even if the loop is stuck."""
        self.microphone.capture.stop()
        self._models.stop()
        self._server.close()
        self._outputs.close()
        self._held.close()
