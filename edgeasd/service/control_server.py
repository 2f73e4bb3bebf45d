"""The control socket, and the queue by which commands from it and from MQTT reach the scoring loop."""

import json
import logging
import os
import pwd
import queue
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from edgeasd.audio.live.taps import Taps
from edgeasd.errors import EdgeasdError
from edgeasd.state.control import (
    BEGUN,
    MAX_COMMAND_BYTES,
    NEW_TICKET,
    TICKET_S,
    Reply,
    parse_command,
    peer_uid,
    socket_address,
    spare_address,
)
from edgeasd.state.folder import StateFolder

MAX_WAITING = 32
PATIENCE_S = 30.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    payload: bytes
    answer: Callable[[Reply, Any], None]
    """Also takes a query's data."""
    local: bool
    """From the socket. Only there may sound and status be asked for."""
    begin: Callable[[], bool] = lambda: True
    """Called just before it is carried out. False means that it has expired, and must be dropped."""


class Requests:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.refused = 0
        self._wake = wake
        self._queue: queue.Queue[Request] = queue.Queue(MAX_WAITING)
        self._run = secrets.token_hex(4)
        """Starts each ticket, because the monotonic clock of an earlier boot says nothing about this one."""

    def put(self, request: Request) -> None:
        try:
            self._queue.put_nowait(request)
        except queue.Full:
            self.refused += 1
            request.answer(Reply(ok=False, message="too many commands at once"), None)
        self._wake()

    def submit(self, payload: bytes, reply: Callable[[Reply], None]) -> None:
        """A command that came through an output. It expires with its ticket, or else after `PATIENCE_S`."""
        ref = ticket = None
        with suppress(EdgeasdError):  # the loop refuses it, and says why
            command = parse_command(payload)
            ref, ticket = command.ref, command.ticket
        end_s = time.monotonic() + PATIENCE_S if ticket is None else self._end_of(ticket)

        def answer(result: Reply, _: Any = None) -> None:
            try:
                reply(result.model_copy(update={"ref": ref}))
            except Exception as error:  # no output may stop the loop
                log.error("a reply could not be sent: %s", type(error).__name__)

        def begin() -> bool:
            if time.monotonic() < end_s:
                return True
            self.refused += 1
            answer(Reply(ok=False, message="the command expired before it could be carried out"))
            return False

        if ticket == NEW_TICKET:
            issued = f"{self._run}-{int(time.monotonic() * 1000)}"
            answer(Reply(ok=True, message="A ticket was issued for the command.", ticket=issued))
        else:
            self.put(Request(payload, answer, local=False, begin=begin))

    def _end_of(self, ticket: str) -> float:
        run, _, issued_ms = ticket.partition("-")
        return int(issued_ms) / 1000 + TICKET_S if run == self._run and issued_ms.isdecimal() else 0.0

    def take(self) -> Iterator[Request]:
        """Each is checked only when its turn comes, since those before it can take long."""
        for _ in range(self._queue.qsize()):
            if (request := self._queue.get()).begin():
                yield request


class ControlServer:
    def __init__(self, folder: StateFolder, requests: Requests, taps: Taps) -> None:
        self._taps = taps
        self._folder = folder
        self._requests = requests
        self._listeners: list[socket.socket] = []

    def start(self) -> str | None:
        """Answer on the folder's socket from now on. Returns why that cannot be done, if so."""
        try:
            self._folder.socket.unlink(missing_ok=True)
            with socket_address(self._folder) as address:
                self._listen(address)
            self._folder.socket.chmod(0o660)
        except OSError as error:
            self.start_spare()
            return f"The control socket cannot be made: {error.strerror}."
        return None

    def start_spare(self) -> None:
        with suppress(OSError):  # it listens there already
            self._listen(spare_address(self._folder), spare=True)

    def _listen(self, address: str, spare: bool = False) -> None:
        with ExitStack() as failing:
            listener = failing.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen(MAX_WAITING)
            failing.pop_all()
        self._listeners.append(listener)
        threading.Thread(target=self._accept, args=(listener, spare), name="control", daemon=True).start()

    def _accept(self, listener: socket.socket, spare: bool) -> None:
        while listener in self._listeners:
            try:
                link = listener.accept()[0]
                if spare and not _is_ours(peer_uid(link)):
                    link.close()
                else:
                    threading.Thread(target=self._serve, args=(link,), daemon=True).start()
            except (OSError, RuntimeError):  # closed, or out of descriptors or threads for now
                time.sleep(0.1)
        listener.close()

    def _serve(self, link: socket.socket) -> None:
        answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        link.settimeout(PATIENCE_S)
        with suppress(OSError, queue.Empty), link, link.makefile("rb") as lines:
            line = lines.readline(MAX_COMMAND_BYTES + 1)
            if line.strip() == b"record":
                self._taps.stream(link.sendall)
                return
            # Whoever takes this lock first decides: the loop begins the command, or this thread gives up.
            waiting = threading.Lock()

            def answer(reply: Reply, data: Any) -> None:
                answers.put(reply.model_dump() | {"data": data})

            def begin() -> bool:
                with suppress(OSError):
                    return waiting.acquire(blocking=False) and bool(link.send(BEGUN))
                answer(Reply(ok=False, message="the client has given up"), None)
                return False

            self._requests.put(Request(line, answer, local=True, begin=begin))
            try:
                result = answers.get(timeout=PATIENCE_S)
            except queue.Empty:
                if waiting.acquire(blocking=False):
                    answer(Reply(ok=False, message="the daemon was too busy, so nothing was done"), None)
                result = answers.get(timeout=PATIENCE_S)
            link.sendall(json.dumps(result).encode() + b"\n")

    def close(self) -> None:
        while self._listeners:
            with suppress(OSError):
                self._listeners.pop().shutdown(socket.SHUT_RDWR)


def _is_ours(uid: int) -> bool:
    """Whether this user could open the socket in the state folder: root, the service, or one of its group."""
    with suppress(KeyError):
        user = pwd.getpwuid(uid)
        if os.getegid() in os.getgrouplist(user.pw_name, user.pw_gid):
            return True
    return uid in (0, os.geteuid())
