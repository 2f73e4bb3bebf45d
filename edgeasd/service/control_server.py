"""The control socket, and the queue by which commands from it and from MQTT reach the scoring loop."""

import json
import logging
import os
import pwd
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from edgeasd.audio.live.taps import Taps
from edgeasd.state.control import MAX_COMMAND_BYTES, Reply, peer_uid, socket_address, spare_address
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


class Requests:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.refused = 0
        self._wake = wake
        self._queue: queue.Queue[Request] = queue.Queue(MAX_WAITING)

    def put(self, request: Request) -> None:
        try:
            self._queue.put_nowait(request)
        except queue.Full:
            self.refused += 1
            request.answer(Reply(ok=False, message="too many commands at once"), None)
        self._wake()

    def submit(self, payload: bytes, reply: Callable[[Reply], None]) -> None:
        """A command that came through an output."""

        def answer(result: Reply, _: Any) -> None:
            try:
                reply(result)
            except Exception as error:  # no output may stop the loop
                log.error("a reply could not be sent: %s", type(error).__name__)

        self.put(Request(payload, answer, local=False))

    def take(self) -> list[Request]:
        return [self._queue.get() for _ in range(self._queue.qsize())]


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
            self._requests.put(
                Request(line, lambda reply, data: answers.put(reply.model_dump() | {"data": data}), True)
            )
            link.sendall(json.dumps(answers.get(timeout=PATIENCE_S)).encode() + b"\n")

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
