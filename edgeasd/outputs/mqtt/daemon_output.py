"""The daemon's events and commands over MQTT."""

import logging
import threading
import time
from collections.abc import Callable

from edgeasd.errors import EdgeasdError
from edgeasd.events.base import Event
from edgeasd.events.health import HealthEvent
from edgeasd.events.windows import WindowEvent
from edgeasd.outputs.base import DaemonOutput, OutputContext
from edgeasd.outputs.mqtt.broker import Broker
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.homeassistant import discovery
from edgeasd.outputs.mqtt.plant_topics import PlantTopics
from edgeasd.outputs.mqtt.presence import Presence
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.outputs.mqtt.topics import Topics
from edgeasd.state.control import Reply
from edgeasd.state.day_scores import day_scores
from edgeasd.state.history import History

FINISH_S = 1.2
STALE_S = 300
"""A retained verdict or health event expires after this, so none outlives a daemon that was killed."""
SCORES_S = 600.0

log = logging.getLogger(__name__)


class DaemonMqtt(DaemonOutput):
    """Alerts reach the broker through the outbox, so `emit` has only the other events to publish."""

    title = "MQTT"

    def __init__(self, settings: MqttSettings, context: OutputContext, plant: PlantTopics) -> None:
        self._plant = plant
        self._context = context
        self._topics = topics = Topics(settings.prefix, context.name)
        self._withdrawn = False
        self._closed = threading.Event()
        handlers: dict[str, Callable[[Message], None]] = dict.fromkeys(plant.topics, self._on_plant)
        if settings.commands:
            handlers[topics.of("command")] = self._on_command
        if settings.discovery:
            handlers[f"{settings.discovery_prefix}/status"] = self._on_home_assistant
        device = discovery(topics, settings, context.location, context.page)
        self._presence = Presence(
            Broker(settings), context.client_id, context.outbox, topics, handlers, device
        )

    def start(self) -> None:
        self._presence.start()
        threading.Thread(target=self._publish_scores, name="scores", daemon=True).start()

    def _publish_scores(self) -> None:
        """On a thread of its own, because reading the history waits for the disk and the scoring loop."""
        while not self._closed.is_set():
            try:
                scores = day_scores(History(self._context.folder), time.time())
                self._presence.retain(
                    Message(self._topics.of("scores"), scores.model_dump_json().encode(), True)
                )
            except (EdgeasdError, OSError) as error:
                log.warning("the last day's scores cannot be read: %s", error)
            self._closed.wait(SCORES_S)

    def _on_command(self, message: Message) -> None:
        # An empty one is how a retained command is deleted. And commands are for the holder of the name.
        if not message.payload or self._presence.claim.outranked:
            return
        if message.retain:
            self._reply(Reply(ok=False, message="a retained command would run again at every start"))
        else:
            self._context.submit(message.payload, self._reply)

    def _reply(self, reply: Reply) -> None:
        self._presence.send(Message(self._topics.of("reply"), reply.model_dump_json().encode()))

    def _on_plant(self, message: Message) -> None:
        self._plant.receive(message, self._presence.connections)

    def _on_home_assistant(self, message: Message) -> None:
        if message.payload == b"online":
            self._presence.announce()

    def emit(self, event: Event) -> None:
        if isinstance(event, WindowEvent):
            self._withdrawn = False
            self._retain("state", event)
        elif isinstance(event, HealthEvent):
            if event.state in ("starting", "microphone_fault", "learning") and not self._withdrawn:
                self._withdrawn = True
                self._presence.retain(Message(self._topics.of("state"), b"", True))
            if self._presence.claim.rivals:  # one machine's good health then says nothing of the other
                event = event.model_copy(update={"ok": False})
            self._retain("health", event)

    def _retain(self, leaf: str, event: Event) -> None:
        self._presence.retain(
            Message(self._topics.of(leaf), event.model_dump_json().encode(), True, 0, STALE_S)
        )

    def problems(self) -> list[str]:
        return self._presence.problems() + self._plant.problems()

    def counters(self) -> dict[str, int]:
        return {"broker_connections": self._presence.connections}

    def close(self) -> None:
        self._closed.set()
        self._presence.finish(FINISH_S)
