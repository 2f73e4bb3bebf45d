"""A machine's topics, and publishing from the bench."""

import re
import secrets

from edgeasd.errors import EdgeasdError
from edgeasd.monitor.events import AlertEvent, Event, WindowEvent
from edgeasd.outputs.broker import Broker, Message, MqttSettings
from edgeasd.outputs.link import Link
from edgeasd.outputs.outbox import Outbox

FINISH_S = 30.0
NAME_RULE = "a name has 1 to 64 printable characters, and no '/', '+' or '#'"


def is_name(name: str) -> bool:
    """Whether it is safe as one level of a topic, and as a folder's name."""
    return bool(re.fullmatch(r"[^/+#]{1,64}", name)) and name.isprintable() and bool(name.strip(". "))


def topic(name: str, leaf: str) -> str:
    if not is_name(name):
        raise EdgeasdError(f"{name!r} cannot name a machine: {NAME_RULE}")
    return f"edgeasd/{name}/{leaf}"


def alert_message(alert: AlertEvent) -> Message:
    return Message(topic(alert.name, "alert"), alert.model_dump_json().encode(), qos=1)


class BenchMqtt:
    """For `replay` and `demo`: its own client id, no last will and nothing retained.

    So a bench test cannot disturb a live machine. Raises at once if the broker cannot be used.
    """

    def __init__(self, settings: MqttSettings, name: str) -> None:
        self._state_topic = topic(name, "state")
        self._outbox = Outbox()
        self._link = Link(Broker(settings), f"edgeasdbench{secrets.token_hex(5)}", self._outbox)
        self._link.start(connect_first=True)

    def emit(self, event: Event) -> None:
        if isinstance(event, AlertEvent):
            self._outbox.add([alert_message(event)])
            self._link.wake()
        elif isinstance(event, WindowEvent):
            self._link.send(Message(self._state_topic, event.model_dump_json().encode()))

    def close(self) -> None:
        """Returns once the broker has acknowledged every alert, and raises if it will not."""
        self._link.close(FINISH_S)
        if undelivered := len(self._outbox) + self._outbox.dropped:
            cause = self._link.error or "the broker is too slow"
            raise EdgeasdError(f"{undelivered} alert(s) were not delivered: {cause}")
