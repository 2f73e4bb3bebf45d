"""What `doctor` asks of the broker. It retains nothing, and does not disturb a running daemon."""

import secrets
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.finding import Finding
from edgeasd.outputs.mqtt.broker import Broker
from edgeasd.outputs.mqtt.connection import BrokerError, Connection, Message
from edgeasd.outputs.mqtt.homeassistant import discovery
from edgeasd.outputs.mqtt.name_claim import ANSWER_S, NameClaim
from edgeasd.outputs.mqtt.presence import NO_RETAIN
from edgeasd.outputs.mqtt.session import Fate, Limits, Receipt, Session
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.outputs.mqtt.topics import Topics
from edgeasd.wording import listed

WHOLE_EVENT_BYTES = 4_096
SHORT_EVENT_BYTES = 700


class _Trials:
    """Tries messages one at a time, and connects again when the broker hangs up over one."""

    def __init__(self, broker: Broker) -> None:
        self.heard: list[Message] = []
        self._broker = broker
        self.session = self._connect()

    def _connect(self) -> Session:
        return Session(Connection.open(self._broker, f"edgeasddoctor{secrets.token_hex(5)}"), Limits())

    def send(self, message: Message, read_back: bool = False) -> Receipt:
        receipts: list[Receipt] = []
        try:
            self.session.watch(message.topic, always=read_back)
            self.session.send(replace(message, qos=1), receipts.append)
            while not receipts:
                self.heard += self.session.exchange(0.1)
        except BrokerError:
            self.session.connection.drop()
            self.session = self._connect()
            return Receipt(Fate.REFUSED, f"the broker hangs up at a message on {message.topic}")
        return receipts[0]

    def listen(self, span_s: float) -> None:
        deadline = time.monotonic() + span_s
        while (left_s := deadline - time.monotonic()) > 0:
            self.heard += self.session.exchange(left_s)


def check_broker(
    settings: MqttSettings, name: str, client_id: str, location: str | None, page: str | None
) -> Iterator[Finding]:
    """`client_id` is the daemon's, so that it is not taken for a second machine with its name."""
    try:
        topics, trials = Topics(settings.prefix, name), _Trials(Broker(settings))
        try:
            if (yield from _own_topics(trials, topics, client_id)):
                yield from _limits(trials, topics)
                if settings.commands:
                    yield _commands(trials, topics)
                if settings.discovery:
                    yield _discovery(trials, settings, discovery(topics, settings, location, page))
        finally:
            with suppress(OSError):
                trials.session.connection.close()
    except EdgeasdError as error:
        yield Finding("broker", "fail", str(error), "check the mqtt settings, and that the broker is running")


def _own_topics(trials: _Trials, topics: Topics, client_id: str) -> Generator[Finding, None, bool]:
    """Returns whether they can be written."""
    url, claim = trials.session.connection.url, NameClaim(client_id)
    trials.session.connection.subscribe(topics.of("claim"))
    receipt = trials.send(Message(topics.of("claim"), claim.claim("check").model_dump_json().encode()))
    if receipt.fate is not Fate.TAKEN:
        remedy = f"let this user read and write {topics.of('#')} in the broker's access rules"
        yield Finding("broker", "fail", f"{url} does not accept its messages", remedy)
        return False
    yield Finding("broker", "ok", f"{url} accepts {topics.of('#')}")
    trials.listen(ANSWER_S)
    for message in trials.heard:
        claim.receive(message.payload, time.monotonic())
    if claim.rivals:
        found = f"another edgeasd, on {listed(claim.rivals)}, is running under the name {topics.name}"
        yield Finding("name", "fail", found, "give each machine a name of its own in its config")
    return True


def _limits(trials: _Trials, topics: Topics) -> Iterator[Finding]:
    """Daemons pass over what is not a claim on that topic, so it serves for trials."""

    def takes(size: int, retain: bool = False) -> bool:
        return trials.send(Message(topics.of("claim"), b"." * size, retain)).fate is Fate.TAKEN

    if not (trials.session.connection.retains and takes(0, retain=True)):
        yield Finding("broker", "warn", NO_RETAIN, "turn them on in the broker (retain_available true)")
    if not takes(WHOLE_EVENT_BYTES):
        remedy = "raise the broker's limit on the size of a packet to 16 KB or more"
        if takes(SHORT_EVENT_BYTES):
            yield Finding(
                "broker", "warn", "it takes only small packets, so long events are shortened", remedy
            )
        else:
            yield Finding("broker", "fail", "it takes only packets that are too small for an alert", remedy)


def _commands(trials: _Trials, topics: Topics) -> Finding:
    topic = topics.of("command")
    receipt = trials.send(Message(topic, b""), read_back=True)
    if receipt.fate is Fate.UNCONFIRMED or topic in trials.session.connection.refused_subscriptions:
        remedy = f"let this user read and write {topic} in the broker's access rules"
        return Finding("commands", "fail", f"the broker does not pass on what is sent to {topic}", remedy)
    tested = (
        "arrive on" if receipt.fate is Fate.TAKEN else "could not be tried, as this user may not write to"
    )
    return Finding("commands", "ok", f"commands {tested} {topic}")


def _discovery(trials: _Trials, settings: MqttSettings, message: Message) -> Finding:
    status = f"{settings.discovery_prefix}/status"
    trials.session.connection.subscribe(status)
    receipt = trials.send(replace(message, retain=False))
    remedy = "if you do not use Home Assistant, set mqtt.discovery to false"
    if receipt.fate is not Fate.TAKEN:
        return Finding("discovery", "fail", receipt.reason, remedy)
    if reason := trials.session.connection.refused_subscriptions.get(status):
        return Finding(
            "discovery", "fail", f"the broker refused the subscription to {status}: {reason}", remedy
        )
    return Finding("discovery", "ok", f"the broker accepts {message.topic}")
