"""The daemon's outputs, as a config asks for them, without a daemon to feed them."""

import hashlib
import uuid

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.health import Counters, HealthEvent, OpenAlert
from edgeasd.outputs.base import OutputContext
from edgeasd.outputs.mqtt.checks import check_broker
from edgeasd.outputs.mqtt.plant_topics import PlantTopics
from edgeasd.service.config import Config
from edgeasd.state.control import Reply
from edgeasd.state.folder import StateFolder
from edgeasd.state.outbox import Outbox
from tests.rig import until


def alert(**fields):
    usual = {"name": "pump1", "id": uuid.uuid4().hex, "status": "raised", "kind": "anomaly"}
    return AlertEvent(**usual | {"message": "The machine sounds wrong."} | fields)


def opened(event, **fields):
    return OpenAlert(**event.model_dump() | {"acknowledged": False, "withheld": False} | fields)


class Machine:
    def __init__(self, path, name="pump1", **config):
        path.mkdir(exist_ok=True)
        self.config, self.name, self.commands = Config(**config), name, []
        self.folder = StateFolder(path)
        self.outbox = Outbox(self.folder.outbox)
        self._client_id = hashlib.sha256(bytes(path)).hexdigest()[:20]
        self._about = (self.config.location, self.config.page(name))
        context = OutputContext(name, self._client_id, self.folder, self.outbox, self._submit, *self._about)
        self.plant = PlantTopics(self.config.plant)
        self.outputs = self.config.outputs(context, self.plant)
        self.report()
        for output in self.outputs:
            output.start()

    def _submit(self, payload, answer):
        self.commands.append(payload)
        answer(Reply(ok=True, message="Done."))

    def report(self, **fields):
        usual = {"name": self.name, "state": "monitoring", "ok": not fields.get("alerts"), "alerts": []}
        usual |= {
            "message": "No alert is open.",
            "counters": Counters(),
            "problems": [],
            "source": self._client_id,
        }
        usual |= dict.fromkeys(["level_dbfs", "trend", "learning", "muted_s"])
        for output in self.outputs:
            output.emit(HealthEvent(**usual | {"training": False, "uptime_s": 1, "version": "1"} | fields))

    def post(self, **fields):
        self.outbox.post([event := alert(**fields)])
        return event

    @property
    def problems(self):
        return " ".join([*self.outbox.problems(), *(p for output in self.outputs for p in output.problems())])

    def complains(self, words):
        until(lambda: words in self.problems, lambda: f"{words!r} in {self.problems!r}")

    def doctor(self):
        """What is not in order."""
        findings = check_broker(self.config.mqtt, self.name, self._client_id, *self._about)
        return " ".join(
            f"{each.result}: {each.message}; {each.remedy}" for each in findings if each.result != "ok"
        )

    def close(self):
        for output in self.outputs:
            output.close()
