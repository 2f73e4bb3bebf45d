"""The machines on the broker: what each last reported, remembered across restarts until it is removed.

Whoever may publish there can send anything, so each message is bounded before it is kept.
"""

import json
import re
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from edgeasd.disk import write_atomically
from edgeasd.events.health import HealthEvent
from edgeasd.events.windows import WindowEvent
from edgeasd.outputs.mqtt.topics import is_name
from edgeasd.outputs.terminal import printable
from edgeasd.state.control import Status
from edgeasd.state.day_scores import STEP_S, STEPS, DayScores, ScoreStep
from edgeasd.state.history import epoch_s
from edgeasd.web.sighting import Headline, Sighting, by_urgency, headline, not_reporting

MAX_MACHINES = 1_000
MAX_MESSAGE_BYTES = 32_768
MAX_ITEMS, MAX_CHARACTERS, MAX_DEPTH, MAX_NUMBER = 100, 600, 6, 1e11
OVERDUE_S = 150.0
"""A daemon publishes its health at least once a minute."""
LEAVES = ("availability", "health", "state", "scores")

Message = TypeVar("Message", bound=BaseModel)


class RemoteMachine(BaseModel):
    """Times are on this host's clock, in seconds since 1970."""

    health: HealthEvent | None = None
    heard_s: float | None = None
    window: WindowEvent | None = None
    window_s: float = 0.0
    steps: tuple[ScoreStep, ...] = ()
    offline: bool = False
    unreadable: bool = False
    """Its last health event could not be read."""
    notified: bool = False
    """Its silence has been notified."""

    def silence(self, now_s: float) -> str | None:
        """Why its state is not known."""
        if self.health and self.health.state == "offline":
            return "Its service was stopped."
        if self.offline:
            return "It has left the broker: its power, its network or its service has failed."
        if self.unreadable:
            return "Its reports cannot be read. If it runs a newer edgeasd, upgrade this dashboard."
        if not self.health or abs(now_s - (self.heard_s or 0)) > OVERDUE_S:
            return "Its report is overdue."
        return None


class _Saved(BaseModel):
    machines: dict[str, RemoteMachine] = {}
    removed: list[str] = []
    """The broker goes on holding `offline` for these, which must not list them again."""


class Plant:
    """Safe for several threads."""

    def __init__(self, path: Path) -> None:
        self.connected = False
        self.problems: dict[str, str] = {}
        """Sentences for the overview, by what they are about."""
        self.unsaved = False
        """Something has changed that a restart should not lose."""
        self._path = path
        self._lock = threading.RLock()
        saved = _Saved()
        try:
            saved = _Saved.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError):
            self.problems["load"] = (
                f"{path} could not be read, so machines that vanished earlier may be missing."
            )
        self._machines, self._removed = saved.machines, saved.removed

    def receive(self, name: str, leaf: str, payload: bytes, stored: bool = False) -> None:
        """`stored` says that the broker kept the message from earlier, so that its own time counts."""
        with self._lock:
            machine = self._machines.get(name)
            try:
                if leaf == "health" and payload:
                    self._hear_health(name, payload, stored)
                elif leaf == "availability" and payload in (b"online", b"offline"):
                    if machine := machine or self._add(name):
                        self.unsaved |= machine.offline != (payload == b"offline")
                        machine.offline = payload == b"offline"
                elif machine and leaf == "state":
                    _hear_window(machine, payload, stored)
                elif leaf == "scores":
                    steps = _parse(DayScores, payload).steps
                    # A machine that is connecting may send these before its health.
                    if machine := machine or (None if stored else self._add(name)):
                        machine.steps = tuple(sorted(steps))
            except ValueError:
                if machine and leaf == "health":
                    machine.unreadable = True
                elif machine and leaf == "state":  # also when it is withdrawn, by an empty message
                    machine.window = None

    def _hear_health(self, name: str, payload: bytes, stored: bool) -> None:
        health = _parse(HealthEvent, payload)
        heard_s = _arrival_s(health.time, stored)
        for alert in health.alerts:
            _arrival_s(alert.time, stored)
        if name in self._removed:
            if (stored and time.time() - heard_s > OVERDUE_S) or health.state == "offline":
                return
            self._removed.remove(name)
        if machine := self._machines.get(name) or self._add(name):
            if not (stored and machine.health == health):
                self.unsaved |= bool(machine.health and machine.health.alerts != health.alerts)
                machine.health, machine.heard_s = health, heard_s
            machine.unreadable = False

    def _add(self, name: str) -> RemoteMachine | None:
        if not is_name(name) or name in self._removed:
            return None
        if len(self._machines) >= MAX_MACHINES:
            self.problems["full"] = (
                f"The broker has more than {MAX_MACHINES:,} machines. The rest are not shown."
            )
            return None
        self.unsaved = True
        return self._machines.setdefault(name, RemoteMachine())

    def remove(self, name: str) -> None:
        with self._lock:
            if self._machines.pop(name, None):
                self._removed = [*self._removed[1 - MAX_MACHINES :], name]
                self.problems.pop("full", None)
                self.save()

    def machines(self) -> dict[str, RemoteMachine]:
        with self._lock:
            return dict(self._machines)

    def sight(self, name: str, machine: RemoteMachine) -> Sighting:
        now_s, health = time.time(), machine.health
        cause = machine.silence(now_s)
        seen = Sighting(name, f"/plant/{quote(name, safe='')}", not_reporting(cause or "", machine.heard_s))
        if health:
            page = health.page if re.fullmatch(r"https?://[^\s\\]+", health.page or "") else None
            seen = replace(
                seen,
                alerts=by_urgency(health.alerts),
                heard_s=machine.heard_s,
                location=health.location,
                own_page=page,
            )
        if not self.connected:
            return replace(seen, headline=Headline("unknown", "Unknown", "The broker cannot be reached."))
        if cause or not health:
            return seen
        status = Status(health=health, window=machine.window, window_age_s=now_s - machine.window_s)
        return replace(seen, headline=headline(status), status=status)

    def save(self) -> None:
        with self._lock:
            self.unsaved = False
            saved = _Saved.model_construct(machines=self._machines, removed=self._removed)
            try:
                write_atomically(self._path, saved.model_dump_json().encode())
                self.problems.pop("save", None)
            except OSError as error:
                self.problems["save"] = (
                    f"The list of machines cannot be saved in {self._path}: {error.strerror}."
                )


def _hear_window(machine: RemoteMachine, payload: bytes, stored: bool) -> None:
    """It also joins the day's scores, which the machine itself sends only now and then."""
    window = _parse(WindowEvent, payload)
    machine.window_s, machine.window = _arrival_s(window.time, stored), window
    start_s, score, steps = int(machine.window_s // STEP_S * STEP_S), window.score, machine.steps
    step = ScoreStep(start_s, 1, score, score, score, window.threshold)
    if steps and (last := steps[-1]).start_s == start_s:
        mean = (last.mean * last.windows + score) / (last.windows + 1)
        windows = min(last.windows + 1, STEP_S)
        step = step._replace(windows=windows, low=min(last.low, score), mean=mean, high=max(last.high, score))
    if not steps or steps[-1].start_s <= start_s or not stored:
        machine.steps = (*[each for each in steps[1 - STEPS :] if each.start_s < start_s], step)


def _arrival_s(label: str, stored: bool) -> float:
    """A Pi's clock can be far off, so a message that has just been published counts as new."""
    if not 0 <= (sent_s := epoch_s(label)) < 2**37:
        raise ValueError("not a time")
    return min(sent_s, time.time()) if stored else time.time()


def _parse(kind: type[Message], payload: bytes) -> Message:
    """Long text is cut short. Raises `ValueError` for anything else that is past a limit."""

    def bounded(value: Any, depth: int) -> Any:
        if isinstance(value, list | dict) and (len(value) > MAX_ITEMS or depth > MAX_DEPTH):
            raise ValueError("too much")
        if isinstance(value, dict):
            return {bounded(key, depth): bounded(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [bounded(item, depth + 1) for item in value]
        if isinstance(value, int | float) and not -MAX_NUMBER < value < MAX_NUMBER:
            raise ValueError("not a usable number")
        return printable(value[:MAX_CHARACTERS]) if isinstance(value, str) else value

    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError("too long")
    try:
        # Strictly, or a number could pass its limit as text.
        return kind.model_validate_json(json.dumps(bounded(json.loads(payload), 0)), strict=True)
    except RecursionError:
        raise ValueError("too deep") from None
