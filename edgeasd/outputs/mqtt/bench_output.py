"""Publishing from the bench."""

import secrets

from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.events.windows import WindowEvent
from edgeasd.outputs.mqtt.broker import Broker
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.publisher import Publisher
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.outputs.mqtt.topics import Topics
from edgeasd.state.outbox import Outbox

FINISH_S = 30.0


class BenchMqtt:
    """For `replay` and `demo`: its own client id, no last will and nothing retained.

    So a bench test cannot disturb a live machine. Raises at once if the broker cannot be used.
    """

    def __init__(self, settings: MqttSettings, name: str) -> None:
        self._outbox = Outbox()
        client_id = f"edgeasdbench{secrets.token_hex(5)}"
        self._publisher = Publisher(Broker(settings), client_id, self._outbox, Topics(settings.prefix, name))
        self._publisher.connect()
        self._publisher.start()

    def emit(self, event: Event) -> None:
        if isinstance(event, AlertEvent):
            self._outbox.post([event])
        elif isinstance(event, WindowEvent):
            self._publisher.send(
                Message(self._publisher.topics.of("state"), event.model_dump_json().encode())
            )

    def close(self) -> None:
        """Returns once the broker has taken every alert, and raises if it will not."""
        self._publisher.finish(FINISH_S)
        if undelivered := len(self._outbox) + self._outbox.dropped:
            cause = self._publisher.error or "the broker is too slow"
            raise EdgeasdError(f"{undelivered} alert(s) were not delivered: {cause}")
