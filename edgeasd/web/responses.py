"""What the dashboard's views share: a page, and the answer to a button."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flask import g, request

from edgeasd.errors import EdgeasdError
from edgeasd.state.control import DEFAULT_MUTE_S, Command
from edgeasd.web.page import render
from edgeasd.web.sighting import muted_until
from edgeasd.wording import sentence
from edgeasd.yamlfile import validate

MAX_WAITING, MAX_WAITING_A_MACHINE = 8, 2
"""Commands that may wait for their answers. Each holds one of the server's threads."""
ARRIVAL_S = 8.0
"""A button's command must arrive within this, so that it is over before `live.js` stops waiting for it."""

Answer = tuple[dict[str, str], int]

_waiting: list[str] = []
_lock = threading.Lock()


def page(template: str, **values: object) -> str:
    signed_in = g.get("signed_in", False)
    return render(template, host=socket.gethostname(), signed_in=signed_in, now_s=time.time(), **values)


@contextmanager
def turn(machine: str) -> Iterator[None]:
    """Raises if the request's command has come too late, or too many are waiting."""
    now_s = time.monotonic()
    if abs(now_s - request.headers.get("Pressed-At", now_s, float)) > ARRIVAL_S:
        raise EdgeasdError("the command took too long to reach the dashboard, so it was not sent")
    with _lock:
        if len(_waiting) >= MAX_WAITING or _waiting.count(machine) >= MAX_WAITING_A_MACHINE:
            raise EdgeasdError("earlier commands are still waiting for an answer, so this one was not sent")
        _waiting.append(machine)
    try:
        yield
    finally:
        with _lock:
            _waiting.remove(machine)


def clock() -> str:
    """A page reads this as a button is pressed, and quotes it in the header `Pressed-At`."""
    return str(time.monotonic())


def answer(machine: str, send: Callable[[Command], str], reword: Callable[[str], str] = str) -> Answer:
    """Send the command that the request's form holds, and word the result."""
    fields: dict[str, object] = {name: text for name, text in request.form.items() if text.strip()}
    try:
        if "duration_s" in fields:
            fields["duration_s"] = float(request.form["duration_s"])
        if "version" in fields:
            fields["version"] = int(request.form["version"])
        if "confirm" in fields:
            fields["confirm"] = True
        command = validate(Command, fields, "not a command")
        with turn(machine):
            reply = send(command)
    except (EdgeasdError, ValueError) as error:
        return {"message": reword(sentence(str(error)))}, 409
    if command.command == "mute":
        until = muted_until(time.time() + (command.duration_s or DEFAULT_MUTE_S))
        reply = f"{until}. A microphone fault is still announced."
    return {"message": reword(sentence(reply))}, 200
