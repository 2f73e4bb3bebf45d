"""A thread that fills the plant from the broker, and carries commands to its machines."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.mqtt.broker import Broker
from edgeasd.outputs.mqtt.connection import BrokerError, Connection, Message
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.outputs.mqtt.topics import Topics, is_name
from edgeasd.outputs.notify.sender import Sender
from edgeasd.outputs.notify.settings import Target
from edgeasd.state.control import NEW_TICKET, TICKET_S, Command, Reply
from edgeasd.state.outbox import Outbox
from edgeasd.web.plant.machines import LEAVES, MAX_MACHINES, Plant
from edgeasd.web.plant.messages import MAX_CHARACTERS, MAX_MESSAGE_BYTES
from edgeasd.web.plant.silence import SilenceWatch

RETRY_S = 2.0
REPLY_S = 7.0
"""For a message to reach a machine, and its answer to return."""
CHECK_S, SAVE_S, SAVE_SCORES_S = 0.5, 5.0, 600.0

log = logging.getLogger(__name__)


class _RetainedByName:
    """RabbitMQ and AWS IoT send retained messages only to a subscription that has no wildcard."""

    def __init__(self, connection: Connection, prefix: str, known: Iterable[str]) -> None:
        self._connection, self._prefix = connection, prefix
        self._names, self._asked = set(known), set[str]()
        self._needed = True
        self._begin_s = time.monotonic() + CHECK_S

    def note(self, name: str, message: Message) -> None:
        if message.retain and not self._asked:  # it came through a wildcard
            self._needed = False
        elif is_name(name) and len(self._names) < 2 * MAX_MACHINES:
            self._names.add(name)

    def ask(self) -> None:
        """Once for each machine, if the wildcards have brought nothing."""
        if self._needed and len(self._names) > len(self._asked) and time.monotonic() > self._begin_s:
            for name in self._names - self._asked:
                self._connection.ask_retained([Topics(self._prefix, name).of(leaf) for leaf in LEAVES])
                self._asked.add(name)


class PlantSubscriber:
    def __init__(
        self, settings: MqttSettings, plant: Plant, sender: Sender | None, patience_s: float
    ) -> None:
        self.plant = plant
        self._sender = sender
        self._prefix = settings.prefix
        self._broker = Broker(settings)
        self._watch = SilenceWatch(plant, sender.send, patience_s) if sender else None
        self._outgoing: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._awaited: dict[tuple[str, str | None], queue.SimpleQueue[Reply]] = {}
        self._closing = threading.Event()
        self._checked_s = self._saved_s = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="plant", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2 * CHECK_S)
        self.plant.save()

    def problems(self) -> list[str]:
        return [*self.plant.problems.values(), *(self._sender.problems() if self._sender else ())]

    def command(self, name: str, command: Command) -> str:
        """The machine's answer. Raises `EdgeasdError` if that is a refusal, or if there is none."""
        if not self.plant.connected:
            raise EdgeasdError("the broker cannot be reached")
        # A ticket expires on the machine's own clock, before the wait for the second reply is over.
        reply = self._ask(name, command, NEW_TICKET, REPLY_S)
        if not reply:
            raise EdgeasdError(
                "the machine did not answer, so the command was not carried out; check that the broker lets "
                "this dashboard publish commands, and that the machine's edgeasd is not older than this one"
            )
        if reply.ticket and not (reply := self._ask(name, command, reply.ticket, TICKET_S + REPLY_S)):
            raise EdgeasdError(
                "the machine did not confirm the command, which has now expired; "
                "its page shows whether it was carried out"
            )
        if not reply.ok:
            raise EdgeasdError(reply.message[:MAX_CHARACTERS])
        return reply.message[:MAX_CHARACTERS]

    def _ask(self, name: str, command: Command, ticket: str, timeout_s: float) -> Reply | None:
        command = command.model_copy(update={"ref": secrets.token_hex(8), "ticket": ticket})
        replies = self._awaited[name, command.ref] = queue.SimpleQueue()
        payload = command.model_dump_json(exclude_none=True).encode()
        self._outgoing.put(Message(Topics(self._prefix, name).of("command"), payload, qos=1))
        try:
            return replies.get(timeout=timeout_s)
        except queue.Empty:
            return None
        finally:
            del self._awaited[name, command.ref]

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._serve(Connection.open(self._broker, f"edgeasd-dashboard-{secrets.token_hex(4)}"))
            except Exception as error:  # whatever it was, ending this thread would freeze the page
                self._report(str(error) if isinstance(error, BrokerError) else f"MQTT failed: {error!r}")
            self.plant.disconnect()
            self._keep_up()
            self._closing.wait(RETRY_S)

    def _report(self, cause: str) -> None:
        problem = f"No machine on the broker can be seen: {cause}."
        if self.plant.problems.get("broker") != problem:
            log.warning("%s", cause)
        self.plant.problems["broker"] = problem

    def _serve(self, connection: Connection) -> None:
        try:
            self._outgoing = queue.SimpleQueue()  # a command from before an outage must not run after it
            for leaf in (*LEAVES, "reply"):
                connection.subscribe(f"{self._prefix}/+/{leaf}", flag_as_published=False)
            self.plant.connect()
            retained = _RetainedByName(connection, self._prefix, self.plant.machines())
            self.plant.problems.pop("broker", None)
            while not self._closing.is_set():
                connection.exchange(CHECK_S / 2)
                for topic, reason in connection.refused_subscriptions.items():
                    raise BrokerError(
                        f"{self._broker.url} refuses {topic} ({reason}); check its access rules"
                    )
                received, connection.received = connection.received, []
                for message in received:
                    name, _, leaf = message.topic.removeprefix(f"{self._prefix}/").partition("/")
                    self._take(name, leaf, message)
                    retained.note(name, message)
                retained.ask()
                while not self._outgoing.empty():
                    connection.publish(self._outgoing.get())
                self._keep_up()
        finally:
            connection.close()

    def _take(self, name: str, leaf: str, message: Message) -> None:
        if leaf != "reply":
            self.plant.receive(name, leaf, message.payload, message.retain)
        elif len(message.payload) <= MAX_MESSAGE_BYTES:
            with suppress(ValueError, KeyError):
                reply = Reply.model_validate_json(message.payload)
                self._awaited[name, reply.ref].put(reply)

    def _keep_up(self) -> None:
        """Scores alone are saved seldom, to spare an SD card."""
        now_s = time.monotonic()
        if self._watch and now_s - self._checked_s >= CHECK_S:
            self._checked_s = now_s
            self._watch.check()
        if now_s - self._saved_s >= (SAVE_S if self.plant.unsaved else SAVE_SCORES_S):
            self._saved_s = now_s
            self.plant.save()


@contextmanager
def subscribed(
    settings: MqttSettings, folder: Path, targets: Sequence[Target], patience_s: float
) -> Iterator[PlantSubscriber]:
    """A running subscriber that keeps its files in `folder`, and tells `targets` of silent machines."""
    plant, sender = Plant(folder / "plant.json"), None
    with ExitStack() as stack:
        if targets:
            sender = stack.enter_context(closing(Sender(targets, Outbox(folder / "outbox.sqlite"))))
            sender.start()
        subscriber = stack.enter_context(closing(PlantSubscriber(settings, plant, sender, patience_s)))
        subscriber.start()
        yield subscriber
