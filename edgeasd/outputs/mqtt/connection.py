"""One connection to an MQTT broker, with failures that name their cause.

A connection is never reused. paho would send what it had queued after what is published on
reconnecting, and so put stale retained state over fresh.
"""

import select
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.mqtt.broker import Broker

CONNECT_S = 10.0
KEEPALIVE_S = 30
MAX_PACKET_BYTES = 256 * 1024


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    retain: bool = False
    qos: int = 0
    expires_s: int | None = None
    """When the broker is to forget it, so that it cannot outlive a dead publisher."""


class BrokerError(EdgeasdError):
    """The connection could not be made, or is over."""


class _NotUnderstoodError(BrokerError):
    """The broker may accept an older version of MQTT."""


class _HungUpError(_NotUnderstoodError):
    """Before MQTT 5, this is how a broker refuses a retained last will."""


class _NoRetainError(BrokerError):
    pass


class Connection:
    """For one thread, which keeps it alive by calling `exchange`."""

    def __init__(self, broker: Broker, client_id: str, will: Message | None, v5: bool, retains: bool) -> None:
        self.url = broker.url
        self.v5 = v5
        self.retains = retains
        """While this is false, messages are published without their retain flag."""
        self.max_packet_bytes = MAX_PACKET_BYTES
        self.answers: dict[int, ReasonCode] = {}
        """The broker's answer to each awaited message, by the number that `publish` gave."""
        self.received: list[Message] = []
        self.refused_subscriptions: dict[str, str] = {}
        """The broker's reason, by topic."""
        self._broker = broker
        self._verdict: ReasonCode | None = None
        self._cause = self._goodbye = ""
        self._awaited: set[int] = set()
        self._subscribing: dict[int, str] = {}
        self._subscribed: set[str] = set()
        protocol = paho.MQTTv5 if v5 else paho.MQTTv311
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        client.connect_timeout = CONNECT_S
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        client.on_subscribe = self._on_subscribe
        client.on_message = lambda _c, _u, m: self.received.append(
            Message(m.topic, bytes(m.payload), m.retain)
        )
        client.on_log = self._on_log
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if will:
            client.will_set(will.topic, will.payload, will.qos, will.retain and retains)
        try:
            self._connect()
        except BrokerError:
            self.drop()
            raise

    @classmethod
    def open(cls, broker: Broker, client_id: str, will: Message | None = None) -> Self:
        """MQTT 5 comes first: only there does a broker state its limits, and say what it has refused."""
        try:
            return cls(broker, client_id, will, v5=True, retains=True)
        except _NoRetainError:
            return cls(broker, client_id, will, v5=True, retains=False)
        except _NotUnderstoodError:
            pass
        try:
            return cls(broker, client_id, will, v5=False, retains=True)
        except _HungUpError:
            if not will:
                raise
            return cls(broker, client_id, will, v5=False, retains=False)

    def _connect(self) -> None:
        properties = _properties(PacketTypes.CONNECT, MaximumPacketSize=MAX_PACKET_BYTES)
        try:
            self._client.connect(
                self._broker.host, self._broker.port, KEEPALIVE_S, properties=properties if self.v5 else None
            )
        except ssl.SSLCertVerificationError as error:
            raise BrokerError(
                f"{self.url}: the broker's certificate is not trusted ({error.verify_message}); "
                "check mqtt.ca_file, the host name in the URL and this computer's clock"
            ) from error
        except (ssl.SSLError, ConnectionResetError) as error:
            raise BrokerError(self._hung_up(str(error))) from error
        except OSError as error:
            raise BrokerError(
                f"{self.url}: the broker cannot be reached: {error.strerror or error}"
            ) from error
        if isinstance(sock := self._client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            self.wait(lambda: self._verdict is not None, CONNECT_S / 2 if self.v5 else CONNECT_S)
        except BrokerError:
            if self._verdict is None:
                raise _HungUpError(self._hung_up(self._cause)) from None
        if self._verdict is None:
            raise _NotUnderstoodError(
                f"{self.url}: no answer in {CONNECT_S:g} s; is this an MQTT broker's port?"
            )
        if self._verdict.is_failure:
            reason = str(self._verdict).lower()
            refusal = f"{self.url}: the broker refused the connection: {reason}"
            if "authorized" in reason or "password" in reason:
                raise BrokerError(f"{refusal}; check mqtt.username and the password")
            if "retain" in reason:
                raise _NoRetainError(refusal)
            raise (_NotUnderstoodError if "protocol" in reason or "malformed" in reason else BrokerError)(
                refusal
            )

    def _hung_up(self, cause: str) -> str:
        if not self._broker.tls:
            return f"{self.url}: the broker hung up; if this port needs TLS, start the URL with mqtts://"
        return (
            f"{self.url}: TLS failed ({cause or 'the broker hung up'}); check that this is the broker's TLS "
            "port, and that it accepts the client certificate in mqtt.cert_file"
        )

    def _on_log(self, _client: object, _data: object, level: int, text: str) -> None:
        if level == paho.MQTT_LOG_ERR:  # paho reports a socket's error nowhere else
            self._cause = text.removeprefix("failed to receive on socket: ")

    def _on_connect(self, _c: object, _d: object, _f: object, reason: ReasonCode, limits: object) -> None:
        self._verdict = reason
        self.retains &= bool(getattr(limits, "RetainAvailable", True))
        self.max_packet_bytes = getattr(limits, "MaximumPacketSize", MAX_PACKET_BYTES)

    def _on_disconnect(
        self, _c: object, _d: object, flags: paho.DisconnectFlags, reason: ReasonCode, _p: object
    ) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self._goodbye = f" ({str(reason).lower()})"

    def _on_publish(self, _c: object, _d: object, number: int, reason: ReasonCode, _p: object) -> None:
        if number in self._awaited:
            self._awaited.remove(number)
            self.answers[number] = reason

    def _on_subscribe(
        self, _c: object, _d: object, number: int, reasons: list[ReasonCode], _p: object
    ) -> None:
        topic = self._subscribing.pop(number, None)
        if topic and reasons[0].is_failure:
            self.refused_subscriptions[topic] = str(reasons[0]).lower()
        elif topic:
            self.refused_subscriptions.pop(topic, None)

    def publish(self, message: Message, awaited: bool = False) -> int:
        properties = None
        if self.v5 and message.expires_s:
            properties = _properties(PacketTypes.PUBLISH, MessageExpiryInterval=message.expires_s)
        number = self._client.publish(
            message.topic, message.payload, message.qos, message.retain and self.retains, properties
        ).mid
        if awaited:
            self._awaited.add(number)
        return number

    def subscribe(self, topic: str, flag_as_published: bool = True) -> None:
        """Once, unless it was refused: the broker answers each subscription with what it has retained.

        Without `flag_as_published`, or before MQTT 5, only those earlier messages have the retain flag.
        """
        if topic in self._subscribed and topic not in self.refused_subscriptions:
            return
        self._subscribed.add(topic)
        if self.v5 and flag_as_published:
            _, number = self._client.subscribe(topic, options=SubscribeOptions(retainAsPublished=True))
        else:
            _, number = self._client.subscribe(topic)
        if number:
            self._subscribing[number] = topic

    def ask_retained(self, topics: Sequence[str]) -> None:
        """Have the broker send what it has retained on these topics, without staying subscribed."""
        self._client.subscribe([(topic, 0) for topic in topics])
        self._client.unsubscribe(list(topics))

    @property
    def congested(self) -> bool:
        return self._client.want_write()

    def exchange(self, timeout_s: float, wake: socket.socket | None = None) -> None:
        """Wait for the broker, or for `wake` to be readable, and then read and write what can be."""
        client = self._client
        sock: Any = client.socket()
        if sock is not None:
            buffered = isinstance(sock, ssl.SSLSocket) and sock.pending()
            readers = [sock, wake] if wake else [sock]
            select.select(readers, [sock] * self.congested, [], 0 if buffered else timeout_s)
        if sock is None or client.loop_read() or client.loop_write() or client.loop_misc():
            raise BrokerError(f"{self.url}: the connection was lost{self._goodbye}")

    def wait(self, done: Callable[[], bool], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not done() and (left_s := deadline - time.monotonic()) > 0:
            self.exchange(left_s)
        return done()

    def close(self) -> None:
        """Say goodbye, after which the broker sends no last will."""
        self._client.disconnect()
        self.drop()

    def drop(self) -> None:
        if sock := self._client.socket():
            sock.close()


def _properties(packet: int, **values: int) -> Properties:
    properties: Properties = cast(Any, Properties)(packet)  # paho leaves it untyped
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
