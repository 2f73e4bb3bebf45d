"""The machines on the broker: what each last reported, remembered across restarts until it is removed."""

import re
import threading
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, Field

from edgeasd.disk import write_atomically
from edgeasd.events.health import HealthEvent
from edgeasd.events.windows import WindowEvent
from edgeasd.outputs.mqtt.publisher import LAST_RETRY_S
from edgeasd.outputs.mqtt.topics import is_name
from edgeasd.state.control import Status
from edgeasd.state.day_scores import STEP_S, STEPS, DayScores, ScoreStep
from edgeasd.state.history import epoch_s
from edgeasd.web.plant.messages import arrival_s, parse
from edgeasd.web.sighting import Headline, Sighting, by_urgency, headline, not_reporting
from edgeasd.wording import moment

MAX_MACHINES = 1_000
OVERDUE_S = 150.0
"""A daemon publishes its health at least once a minute."""
FIRST_REPORT_S = 75.0
"""After connecting. A broker that retains nothing has a machine's health only within a minute."""
RECONNECT_S = 2 * LAST_RETRY_S
"""By then a daemon has found its broker again."""
SHUTDOWN_S = 2.0
"""A broker that is being stopped publishes every machine's last will within this time of its end."""
LEAVES = ("availability", "health", "state", "scores")
"""In the order of subscription, so that a retained `offline` is known before the health that it spoils."""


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
    unwatched: float | None = None
    """Until when the dashboard could not watch, if the machine reported before that and not since."""
    published_s: float = Field(0.0, exclude=True)
    """When it last published anything but `offline`, readable or not."""
    left_s: float = Field(0.0, exclude=True)
    """When its `offline` was published."""

    def awaited(self, now_s: float) -> bool:
        """Whether it is too early to tell what became of it while the dashboard could not watch."""
        if not self.unwatched or self.unreadable or (self.health and self.health.state == "offline"):
            return False
        return 0 <= now_s - self.unwatched < (RECONNECT_S if self.offline else FIRST_REPORT_S)

    def silence(self, now_s: float) -> str | None:
        """Why it counts as not reporting."""
        if self.health and self.health.state == "offline":
            return "Its service was stopped."
        if self.awaited(now_s):
            return None
        if self.offline:
            return "It has left the broker: its power, its network or its service has failed."
        if self.unreadable:
            return "Its reports cannot be read. If it runs a newer edgeasd, upgrade this dashboard."
        if self.unwatched or not self.health or abs(now_s - (self.heard_s or 0)) > OVERDUE_S:
            return "Its report is overdue."
        return None

    def worth(self, now_s: float) -> tuple[bool, bool, float]:
        """A full list keeps the machines that are alive, then those with an alert, then the last heard."""
        alive = not self.silence(now_s) or (not self.offline and now_s - self.published_s < OVERDUE_S)
        return alive, bool(self.health and self.health.alerts), 0.0 if alive else self.heard_s or 0.0


class _Saved(BaseModel):
    machines: dict[str, RemoteMachine] = {}
    removed: list[str] = []
    """The broker goes on holding `offline` for these, which must not list them again."""
    watched_s: float | None = None
    """Until when the broker was watched."""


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
        self._machines, self._removed, self._watched_s = saved.machines, saved.removed, saved.watched_s
        self._connections = 0
        self._offline: set[str] = set()
        """The names that are `offline` on this connection, whether or not they are listed."""

    def connect(self) -> None:
        with self._lock:
            now_s = time.time()
            for machine in self._machines.values():
                watched_s = self._watched_s or machine.heard_s or now_s
                if not machine.silence(watched_s):
                    machine.unwatched = now_s
            self._offline.clear()
            self._connections += 1
            self.connected = True

    def disconnect(self) -> None:
        with self._lock:
            if self.connected:
                self.connected, self._watched_s = False, time.time()
                for machine in self._machines.values():
                    machine.offline &= self._watched_s - machine.left_s > SHUTDOWN_S

    def receive(self, name: str, leaf: str, payload: bytes, stored: bool = False) -> None:
        """`stored` says that the broker kept the message from earlier, so it is no sign of life."""
        if not is_name(name):
            return
        with self._lock:
            machine = self._machines.get(name) or RemoteMachine()
            listed = False
            try:
                if leaf == "health" and payload:
                    self._hear_health(name, machine, payload, stored)
                    listed = True
                elif leaf == "availability" and payload in (b"online", b"offline"):
                    self._hear_availability(name, machine, payload == b"offline", stored)
                    listed = True
                elif leaf == "state":
                    _hear_window(machine, payload, stored)
                elif leaf == "scores":
                    machine.steps = tuple(sorted(parse(DayScores, payload).steps))
                    listed = not stored  # a machine that is connecting may send these before its health
            except ValueError:
                if leaf == "health":
                    machine.unreadable = True
                elif leaf == "state":  # also when it is withdrawn, by an empty message
                    machine.window = None
            if not stored and payload != b"offline":
                machine.published_s = time.time()
            if listed and name not in self._machines and name not in self._removed:
                self._add(name, machine)

    def _hear_availability(self, name: str, machine: RemoteMachine, offline: bool, stored: bool) -> None:
        if offline:
            if len(self._offline) < 100 * MAX_MACHINES:
                self._offline.add(name)
            if not stored and not machine.offline:
                machine.left_s = time.time()
        elif stored:  # a broker that has restarted can hold `online` for a machine that is dead
            return
        else:
            self._offline.discard(name)
        self.unsaved |= machine.offline != offline
        machine.offline = offline

    def _hear_health(self, name: str, machine: RemoteMachine, payload: bytes, stored: bool) -> None:
        health, known = parse(HealthEvent, payload), machine.health
        heard_s = arrival_s(health.time, stored)
        for alert in health.alerts:
            arrival_s(alert.time, stored)
        machine.unreadable = False
        if not stored and health.state != "offline":
            self._offline.discard(name)
            if name in self._removed:
                self._removed.remove(name)
        if news := not (stored and known and epoch_s(health.time) <= epoch_s(known.time)):
            self.unsaved |= bool(known and known.alerts != health.alerts)
            machine.health = health
            machine.heard_s = max(heard_s, machine.heard_s or 0) if stored else heard_s
            machine.offline = name in self._offline
        # If only the dashboard was restarted, the broker holds the last will of any machine that died.
        vouched = news or (health == known and self._connections == 1)
        if vouched and not machine.offline and time.time() - (machine.heard_s or 0) <= OVERDUE_S:
            machine.unwatched = None

    def _add(self, name: str, machine: RemoteMachine) -> None:
        if len(self._machines) >= MAX_MACHINES:
            self.problems["full"] = (
                f"The broker has more than {MAX_MACHINES:,} machines. Those that report or have an alert "
                "come first. The rest are not shown."
            )
            now_s = time.time()
            least, other = min((each.worth(now_s), key) for key, each in self._machines.items())
            if machine.worth(now_s) <= least:
                return
            del self._machines[other]
        self._machines[name], self.unsaved = machine, True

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
        silent = not_reporting(cause or "", machine.heard_s)
        unwatched = ""
        if machine.unwatched and health and health.state != "offline":
            last, again = moment(machine.heard_s or 0), moment(machine.unwatched)
            unwatched = f"Its last known report is of {last}. This dashboard was not watching until {again}."
            unknown = "The machine may have run on for a time, and may have raised an alert."
            silent = not_reporting(f"{cause} {unwatched} {unknown}", None)
        seen = Sighting(name, f"/plant/{quote(name, safe='')}", silent)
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
        if machine.awaited(now_s):
            waiting = f"{unwatched} The machine's next report is awaited.".strip()
            return replace(seen, headline=Headline("unknown", "Reconnecting", waiting))
        if cause or not health:
            return seen
        status = Status(health=health, window=machine.window, window_age_s=now_s - machine.window_s)
        return replace(seen, headline=headline(status), status=status)

    def save(self) -> None:
        with self._lock:
            self.unsaved = False
            watched_s = time.time() if self.connected else self._watched_s
            saved = _Saved.model_construct(
                machines=self._machines, removed=self._removed, watched_s=watched_s
            )
            try:
                write_atomically(self._path, saved.model_dump_json().encode())
                self.problems.pop("save", None)
            except OSError as error:
                self.problems["save"] = (
                    f"The list of machines cannot be saved in {self._path}: {error.strerror}."
                )


def _hear_window(machine: RemoteMachine, payload: bytes, stored: bool) -> None:
    """It also joins the day's scores, which the machine itself sends only now and then."""
    window = parse(WindowEvent, payload)
    machine.window_s, machine.window = arrival_s(window.time, stored), window
    start_s, score, steps = int(machine.window_s // STEP_S * STEP_S), window.score, machine.steps
    step = ScoreStep(start_s, 1, score, score, score, window.threshold)
    if steps and (last := steps[-1]).start_s == start_s:
        mean = (last.mean * last.windows + score) / (last.windows + 1)
        windows = min(last.windows + 1, STEP_S)
        step = step._replace(windows=windows, low=min(last.low, score), mean=mean, high=max(last.high, score))
    if not steps or steps[-1].start_s <= start_s or not stored:
        machine.steps = (*[each for each in steps[1 - STEPS :] if each.start_s < start_s], step)
