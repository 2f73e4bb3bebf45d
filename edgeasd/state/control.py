"""Commands to a running daemon, and the client of its Unix socket: one line of JSON each way."""

import hashlib
import json
import os
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, Literal, Self

from pydantic import Field, field_validator, model_validator

from edgeasd.audio.live.listening import Listening as Listening
from edgeasd.disk import nearest_existing
from edgeasd.errors import EdgeasdError
from edgeasd.events.base import Record
from edgeasd.events.health import HealthEvent
from edgeasd.events.windows import WindowEvent
from edgeasd.model.summary import Faintest
from edgeasd.spec import Spec
from edgeasd.state.folder import StateFolder
from edgeasd.state.sounds import Sound
from edgeasd.state.versions import Version
from edgeasd.wording import listed
from edgeasd.yamlfile import validate

MAX_COMMAND_BYTES = 1024
MAX_MUTE_S = 30 * 86_400
DEFAULT_MUTE_S = 3_600.0
MAX_NOTE, MAX_NAME = 200, 60
NEW_TICKET = "new"
TICKET_S = 15.0
"""How long a ticket is good for, on the clock of the daemon that gave it."""
BEGUN = b" "
"""The daemon sends this before it acts on a line, and does not act if the client can no longer receive it."""

Action = Literal[
    "mute",
    "unmute",
    "acknowledge",
    "normal",
    "undo",
    "rollback",
    "relearn",
    "cancel-relearn",
    "finish-learning",
    "learn",
    "name",
    "forget",
]
_ID = r"^[0-9a-f]{4,32}$"
_TAKEN_BY = {
    "duration_s": ["mute", "learn"],
    "id": ["acknowledge", "normal", "undo", "name", "forget"],
    "name": ["normal", "name"],
    "note": ["acknowledge"],
    "version": ["rollback"],
}


class Command(Spec):
    """What arrives on `edgeasd/<name>/command`. The bare word of a command will do too."""

    command: Action
    duration_s: float | None = Field(
        None, gt=0, le=MAX_MUTE_S, strict=True, description="For `mute` and `learn`; an hour if left out."
    )
    id: str | None = Field(
        None,
        pattern=_ID,
        description="An alert's id, or its start. For `name` and `forget`, a sound's.",
    )
    note: str | None = Field(None, max_length=MAX_NOTE, description="For `acknowledge`: a remark to keep.")
    name: str | None = Field(
        None, max_length=MAX_NAME, description="For `normal` and `name`: what to call the sound."
    )
    version: int | None = Field(
        None, ge=1, strict=True, description="For `rollback`: the version to use, if not the one before."
    )
    revision: str | None = Field(
        None,
        max_length=64,
        description="From the health event. A change to the model is refused if that is out of date.",
    )
    confirm: bool = Field(
        False, strict=True, description="Agrees to a loss that the command would ask about."
    )
    ref: str | None = Field(None, max_length=64, description="Any text; the reply repeats it.")
    ticket: str | None = Field(
        None,
        max_length=64,
        description=f"With `{NEW_TICKET}`, nothing is done and the reply has a ticket. "
        f"A command that quotes it is carried out within {TICKET_S:g} s of that reply, or never.",
    )

    @field_validator("id", mode="before")
    @classmethod
    def _usable_id(cls, id: object) -> object:
        if isinstance(id, str) and not re.fullmatch(_ID, id := id.strip().lower()):
            raise ValueError("give an alert's id, or at least its first four characters")
        return id

    @model_validator(mode="after")
    def _arguments_belong(self) -> Self:
        for field, commands in _TAKEN_BY.items():
            if getattr(self, field) and self.command not in commands:
                raise ValueError(f"{field} is only for {listed(commands)}")
        return self


def parse_command(payload: bytes) -> Command:
    if len(payload) > MAX_COMMAND_BYTES:
        raise EdgeasdError(f"a command is at most {MAX_COMMAND_BYTES} bytes")
    try:
        text = payload.decode().strip()
        data = json.loads(text) if text.startswith("{") else {"command": text}
    except (ValueError, RecursionError):
        raise EdgeasdError("a command is one word, or a JSON object") from None
    return validate(Command, data, "not a command")


class Reply(Record):
    """What is published on `edgeasd/<name>/reply` after each command."""

    ok: bool
    message: str
    ref: str | None = None
    """The command's own."""
    ticket: str | None = None
    """For a command that asked for one."""


class Status(Record):
    health: HealthEvent
    window: WindowEvent | None
    """The last verdict; null while learning or deaf."""
    window_age_s: float | None
    offers: dict[Action, str] = Field(default_factory=dict)
    """The commands about the whole model that would work now, each with what it would do."""
    versions: list[Version] = Field(default_factory=list)
    """Oldest first. `health.model_version` is the one in use."""
    sounds: list[Sound] = Field(default_factory=list)
    """Those that the model in use takes for normal, the longest heard first."""
    faintest: dict[str, Faintest] = Field(default_factory=dict)
    """The faintest synthetic faults that the model would catch; empty if they were not measured."""


class NotRunningError(EdgeasdError):
    """No daemon answers for this state folder."""


class _CutOffError(NotRunningError):
    """The daemon had begun, so a command may have been carried out."""


class UnconfirmedError(EdgeasdError):
    """The command would lose something, so it must be sent again with `confirm`."""


@contextmanager
def socket_address(folder: StateFolder) -> Iterator[str]:
    """A short name for the socket: an address holds only 107 bytes, and a folder's path may be longer."""
    descriptor = os.open(folder.path, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{folder.socket.name}"
    finally:
        os.close(descriptor)


def spare_address(folder: StateFolder) -> str:
    """Where a daemon listens if its disk is read-only: an abstract socket, which needs no file."""
    return f"\0edgeasd/{hashlib.sha256(os.fsencode(os.path.realpath(folder.path))).hexdigest()}"


def peer_uid(link: socket.socket) -> int:
    """An abstract socket has no permissions, so each end checks who is at the other."""
    return int(struct.unpack("3I", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


class Control:
    """Every call raises `NotRunningError` if there is no answer, and `EdgeasdError` if it is a refusal."""

    def __init__(self, folder: StateFolder, timeout_s: float = 10.0) -> None:
        self._folder = folder
        self._timeout_s = timeout_s

    def status(self) -> Status:
        return Status.model_validate(self.query("status"))

    def listen(self) -> Listening:
        return Listening.model_validate(self.query("listen"))

    def offers(self, id: str) -> dict[Action, str]:
        """The commands about one alert that would work now, each with what it would do."""
        return dict(self.query(f"offers {id}"))

    def do(self, command: Action, **fields: object) -> str:
        """Carry out a command, with any fields of `Command`. The result is a sentence for the user."""
        checked = validate(Command, {"command": command} | fields, command)
        try:
            return str(self._ask(checked.model_dump_json(exclude_defaults=True))["message"])
        except _CutOffError as error:
            raise NotRunningError(f"{error}, but it had begun the command; check its status") from error
        except NotRunningError as error:
            raise NotRunningError(f"{error}; the command was not carried out") from error

    def query(self, what: str) -> Any:
        return self._ask(what)["data"]

    @contextmanager
    def open(self, line: str) -> Iterator[BinaryIO]:
        """Send a line, and give all that the daemon answers."""
        with self._send(line) as link, link.makefile("rb") as answer:
            yield answer

    @contextmanager
    def _send(self, line: str) -> Iterator[socket.socket]:
        with ExitStack() as stack:
            with self._reaching():
                link = stack.enter_context(socket.socket(socket.AF_UNIX))
                link.settimeout(self._timeout_s)
                self._connect(link)
                link.sendall(f"{line}\n".encode())
            yield link

    def _connect(self, link: socket.socket) -> None:
        try:
            with socket_address(self._folder) as address:
                link.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            link.connect(spare_address(self._folder))
            if peer_uid(link) not in (0, os.geteuid(), nearest_existing(self._folder.path).stat().st_uid):
                raise

    def _ask(self, line: str) -> Any:
        with self._send(line) as link:
            with self._reaching():
                try:
                    link.recv(1, socket.MSG_PEEK)
                except TimeoutError:
                    # After this the daemon cannot send BEGUN, so it either has begun or never will.
                    link.shutdown(socket.SHUT_RD)
                    if not link.recv(1, socket.MSG_PEEK):
                        raise
            answer = b""
            try:
                with self._reaching(), link.makefile("rb") as lines:
                    answer = lines.peek(1)
                    reply = json.loads(lines.readline())
            except NotRunningError as error:
                if not answer:
                    raise
                raise _CutOffError(f"{self._folder.path}: the daemon does not answer") from error
        if not reply["ok"]:
            raise (UnconfirmedError if reply.get("data") == "unconfirmed" else EdgeasdError)(reply["message"])
        return reply

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        path = self._folder.path
        try:
            yield
        except PermissionError as error:
            raise NotRunningError(
                f"{path}: permission denied; use sudo, or join the service's group "
                "(sudo adduser $USER edgeasd) and log in again"
            ) from error
        except (TimeoutError, BlockingIOError) as error:
            raise NotRunningError(f"{path}: the daemon does not answer") from error
        except (OSError, ValueError) as error:
            raise NotRunningError(f"{path}: the daemon is not running") from error
