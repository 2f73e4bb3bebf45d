"""A test station over MQTT: triggers come in on `test`, and answers go out on `result`."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from edgeasd.events.base import Event
from edgeasd.events.verdicts import UnitResult
from edgeasd.outputs.base import DaemonOutput, OutputContext
from edgeasd.outputs.mqtt.broker import Broker
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.publisher import Publisher
from edgeasd.outputs.mqtt.session import Fate, Receipt, Session
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.outputs.mqtt.topics import Topics

FINISH_S = 1.2
MOST_UNSENT = 1_000

log = logging.getLogger(__name__)


class _Conversation(Publisher):
    def __init__(
        self, settings: MqttSettings, context: OutputContext, trigger: Callable[[bytes], None]
    ) -> None:
        topics = Topics(settings.prefix, context.name)
        offline = Message(topics.of("station"), b"offline", True, 1)
        super().__init__(Broker(settings), context.client_id, context.outbox, topics, offline)
        self.refusal: str | None = None
        self._trigger = trigger
        self._state = replace(offline, payload=b"ready")
        self._unsent: deque[Message] = deque(maxlen=MOST_UNSENT)
        self._lock = threading.Lock()

    def show(self, state: str) -> None:
        with self._lock:
            self._state = replace(self._state, payload=state.encode())
            self.send(self._state)

    def answer(self, result: UnitResult) -> None:
        with self._lock:
            self._unsent.append(Message(self.topics.of("result"), result.model_dump_json().encode(), qos=1))
            self.send(self._unsent[-1])

    def on_connect(self, session: Session) -> None:
        log.info("connected to %s; publish a serial number on %s", self.url, self.topics.of("test"))
        session.connection.subscribe(self.topics.of("test"))
        with self._lock:
            self._waiting.clear()
            for message in (*self._unsent, self._state):
                self.send(message)

    def on_message(self, message: Message) -> None:
        if message.topic != self.topics.of("test"):
            return
        if message.retain:
            log.warning("a retained trigger was ignored, because it would run again at every start")
        else:
            self._trigger(message.payload)

    def on_receipt(self, message: Message, receipt: Receipt) -> None:
        with self._lock:
            if message in self._unsent:
                self._unsent.remove(message)
                self.refusal = None if receipt.fate is Fate.TAKEN else f"{self.url}: {receipt.reason}"

    def problems(self) -> list[str]:
        found = [f"Results may not arrive: {cause}." for cause in (self.error, self.refusal) if cause]
        if (session := self._session) and self.topics.of("test") in session.connection.refused_subscriptions:
            found.append(f"The broker refused the subscription to {self.topics.of('test')}.")
        return found


class StationMqtt(DaemonOutput):
    """Results that the broker has not taken are sent again when it is back. Alerts go through the outbox."""

    title = "MQTT"

    def __init__(
        self, settings: MqttSettings, context: OutputContext, trigger: Callable[[bytes], None]
    ) -> None:
        self._conversation = _Conversation(settings, context, trigger)

    def start(self) -> None:
        self._conversation.start()

    def show(self, state: Literal["ready", "testing"]) -> None:
        self._conversation.show(state)

    def emit(self, event: Event) -> None:
        if isinstance(event, UnitResult):
            self._conversation.answer(event)

    def problems(self) -> list[str]:
        return self._conversation.problems()

    def close(self) -> None:
        self._conversation.finish(FINISH_S)
