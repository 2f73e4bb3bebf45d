"""What a running daemon keeps on the broker: its state, its availability and its discovery message."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from edgeasd.outputs.mqtt.broker import Broker
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.name_claim import Claim, NameClaim
from edgeasd.outputs.mqtt.publisher import Publisher
from edgeasd.outputs.mqtt.session import Fate, Receipt, Session
from edgeasd.outputs.mqtt.topics import Topics
from edgeasd.state.outbox import Outbox
from edgeasd.wording import listed

HUNG_S = 150.0
"""The scoring loop reports its health every minute. After this long without, the machine is offline."""
REPEAT_S = 60.0
NO_RETAIN = "the broker keeps no retained messages, so a new subscriber waits up to a minute for the state"

log = logging.getLogger(__name__)


class Presence(Publisher):
    """`online` follows a health event that the broker has taken, so it never vouches for an old one."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        outbox: Outbox,
        topics: Topics,
        handlers: Mapping[str, Callable[[Message], None]],
        discovery: Message,
    ) -> None:
        """`discovery` is empty if the machine is to be removed from Home Assistant."""
        self._offline = Message(topics.of("availability"), b"offline", True, 1)
        super().__init__(broker, client_id, outbox, topics, self._offline)
        self.claim = NameClaim(client_id)
        self._handlers = handlers
        self._health = topics.of("health")
        # An empty command does nothing. If it does not come back, neither would a real one.
        self._probe = Message(topics.of("command"), b"", qos=1)
        self._discovery: Message | None = discovery
        self._lock = threading.RLock()
        self._retained: dict[str, Message] = {}
        self._taken: set[str] = set()
        self._failures: dict[str, tuple[Message, Receipt]] = {}
        self._online = False
        self._health_at = self._repeat_at = 0.0

    def retain(self, message: Message) -> None:
        """The newest message of each topic is published now, and again on every new connection."""
        with self._lock:
            self._retained[message.topic] = message
            if message.topic == self._health:
                self._health_at = time.monotonic()
            if self.claim.holds:
                self._offer(message)

    def _offer(self, message: Message) -> None:
        # QoS 1 only until the topic is known to work: brokers queue such messages for absent subscribers.
        self.send(message if message.topic in self._taken else replace(message, qos=1))

    def announce(self) -> None:
        """Publish all that is current."""
        with self._lock:
            if self.claim.holds and not self._hung:
                self._online = False
                self._taken.discard(self._health)
                for message in sorted(self._retained.values(), key=lambda each: each.topic != self._health):
                    self._offer(message)
                if self._discovery:
                    self.send(self._discovery)

    @property
    def _hung(self) -> bool:
        return time.monotonic() - self._health_at > HUNG_S

    def _tell(self, claim: Claim | None) -> None:
        if claim:
            self._offer(self._claim_message(claim))

    def _claim_message(self, claim: Claim) -> Message:
        return Message(self.topics.of("claim"), claim.model_dump_json().encode())

    def on_connect(self, session: Session) -> None:
        log.info("connected to %s", self.url)
        with self._lock:
            self.claim.holds = self._online = False
            self._taken.clear()
        for topic in (self.topics.of("claim"), self._offline.topic, *self._handlers):
            session.connection.subscribe(topic)
        session.watch(self.topics.of("claim"))
        if self._discovery and self._discovery.payload:
            session.watch(self._discovery.topic)
        self._tell(self.claim.ask(time.monotonic()))
        if self._probe.topic in self._handlers:
            session.watch(self._probe.topic, always=True)
            self.send(self._probe)

    def on_message(self, message: Message) -> None:
        if message.topic == self.topics.of("claim"):
            rival = self.claim.receive(message.payload, time.monotonic())
            if rival and rival.purpose in ("ask", "check"):
                self._tell(self.claim.claim("tell"))
            if rival and rival.holds:  # it has been publishing over this daemon's state
                self.announce()
        elif message.topic == self._offline.topic:
            if message.payload == self._offline.payload and (self._online or self.claim.outranked):
                self._tell(self.claim.ask(time.monotonic()))  # a rival has ended, and left its last will
                self.announce()
        elif handler := self._handlers.get(message.topic):
            handler(message)

    def on_receipt(self, message: Message, receipt: Receipt) -> None:
        topic = message.topic
        if message == self._discovery and not message.payload:
            self._discovery = None  # once is enough, and a user who never had discovery may lack the right
        elif receipt.fate is Fate.TAKEN or (message == self._probe and receipt.fate is Fate.REFUSED):
            self._failures.pop(topic, None)  # access rules may well let a daemon only read its commands
            self._taken.add(topic)
            if topic == self._health and self.claim.holds and not (self._online or self._hung):
                self._online = True
                self.send(replace(self._offline, payload=b"online"))
        else:
            if topic not in self._failures:
                log.warning("%s: %s", self.url, receipt.reason)
            self._failures[topic] = (message, receipt)
            self._taken.discard(topic)

    def on_tick(self, session: Session) -> None:
        now = time.monotonic()
        with self._lock:
            held = self.claim.holds
            self._tell(self.claim.decide(now))
            if self._online and (self._hung or not self.claim.holds):
                self._online = False
                self._taken.discard(self._health)
                if self.claim.holds:
                    self.send(self._offline)
            if self.claim.holds and not held:
                self._repeat_at = now + REPEAT_S
                self.announce()
            elif self.claim.holds and now > self._repeat_at:
                self._repeat_at = now + REPEAT_S
                if self._failures or not session.connection.retains:
                    self.announce()
                if self.topics.of("claim") in self._failures:
                    self._tell(self.claim.ask(now))
                if self._probe.topic in self._failures:
                    self.send(self._probe)

    def farewell(self) -> Message:
        if self.claim.outranked:
            return replace(self._claim_message(self.claim.claim("leave")), qos=1)
        return self._offline

    def problems(self) -> list[str]:
        found = [f"Alerts are waiting for the broker: {error}."] if (error := self.error) else []
        if rivals := self.claim.rivals:
            outcome = "Only this one's state is" if self.claim.holds else "Only this one's alerts are"
            found.append(
                f"Another edgeasd, on {listed(rivals)}, is also named {self.topics.name}. {outcome} "
                "published; give each machine a name of its own in its config."
            )
        if not (session := self._session):
            return found
        reasons: dict[str, str] = {}  # one wrong access rule spoils several topics, and is named once
        for topic, (_, receipt) in self._failures.copy().items():
            if self._discovery and topic == self._discovery.topic:
                lead = "Home Assistant may not find this machine (mqtt.discovery)"
            else:
                lead = "Commands may not arrive" if topic == self._probe.topic else "Messages may not arrive"
            reasons.setdefault(lead, receipt.reason)
        found += [f"{lead}: {self.url}: {reason}." for lead, reason in reasons.items()]
        refused = session.connection.refused_subscriptions.copy()
        if topics := [topic for topic in refused if topic in self._handlers]:
            found.append(
                f"The broker refused the subscription to {listed(topics)}: {refused[topics[0]]}; "
                "let this user read there in its access rules."
            )
        return found + [f"At {self.url}, {NO_RETAIN}."] * (not session.connection.retains)
