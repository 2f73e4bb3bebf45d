"""What the plant publishes about the machine: whether it runs, and how fast."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.settings import PlantSettings, PlantTopic
from edgeasd.plant.state import PlantState
from edgeasd.plant.values import plant_state, rpm_from, running_from
from edgeasd.wording import duration

FIRST_MESSAGE_S = 60.0

Value = TypeVar("Value", bool, float)


def _pick(payload: bytes, key: str | None) -> object:
    """The payload's value. A key may be a path such as `motor.speed` or `values.0.v`."""
    text = payload.decode("utf-8-sig", errors="replace").strip("\0 \t\r\n")
    if key is None and not text.startswith("{"):
        return text.strip('"')
    if key is None:
        raise ValueError("it is a JSON object, and the config names no key")
    try:
        data: Any = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError(f"it is not JSON, so it has no key '{key}'") from None
    try:
        for part in [key] if isinstance(data, dict) and key in data else key.split("."):
            data = data[int(part)] if isinstance(data, list) else data[part]
    except (LookupError, TypeError, ValueError):
        raise KeyError(key) from None
    return data


@dataclass(frozen=True)
class _Reading(Generic[Value]):
    value: Value | None
    fault: str
    at_s: float
    since_s: float
    """When it last changed between zero (or off) and anything else."""


class _Signal(Generic[Value]):
    """One topic. Its reading is replaced whole, because another thread reads it."""

    def __init__(
        self, what: str, source: PlantTopic, parse: Callable[[object], Value], limits: PlantSettings
    ) -> None:
        self.topic = source.topic
        self._what = what
        self._key = source.key
        self._parse: Callable[[object], Value] = parse
        self._limits = limits
        self._began_s = time.monotonic()
        self._reading: _Reading[Value] | None = None
        self._last: tuple[int, bytes] | None = None
        self._lacks_key = False

    def receive(self, message: Message, connection: int) -> None:
        last, self._last = self._last, (connection, message.payload)
        if message.retain and last and last[0] != connection and last[1] == message.payload:
            return  # the broker's old copy, which every new connection is given
        now, old = time.monotonic(), self._reading
        try:
            value = self._parse(_pick(message.payload, self._key))
        except KeyError:  # devices send other messages on the same topic
            self._lacks_key = True
        except ValueError as error:
            # The first complaint stands, so that a stream of nonsense is one problem.
            fault = old.fault if old and old.fault else str(error)
            self._reading = _Reading(None, fault, now, old.since_s if old else now)
        else:
            self._lacks_key = False
            self._reading = _Reading(
                value, "", now, old.since_s if old and not value and not old.value else now
            )

    def judge(self) -> tuple[Value | None, str | None]:
        """The value if it can be believed, and otherwise perhaps a sentence."""
        now, reading, limits = time.monotonic(), self._reading, self._limits
        missing = f"no message has the key '{self._key}'" if self._lacks_key else "nothing has arrived"
        if reading is None:
            reason = missing if now - self._began_s > min(FIRST_MESSAGE_S, limits.stale_s) else ""
        elif now - reading.at_s > limits.stale_s:
            reason = f"{missing} for over {duration(limits.stale_s)}"
        elif reading.value is None:
            reason = reading.fault
        elif not reading.value and now - reading.since_s > limits.longest_off_h * 3600:
            reason = f"it has said that the machine is off for over {duration(limits.longest_off_h * 3600)}"
        else:
            return reading.value, None
        problem = f"The {self._what} on {self.topic} is not used, so the sound decides: {reason}."
        return None, problem if reason else None


class PlantTopics:
    """A value that is stale, absurd or stuck at off is not believed, so it cannot silence alerts for good."""

    def __init__(self, settings: PlantSettings) -> None:
        run, speed = settings.running, settings.speed
        self._running = run and _Signal("run state", run, partial(running_from, above=run.above), settings)
        self._rpm = speed and _Signal("speed", speed, partial(rpm_from, scale=speed.scale), settings)
        self._signals: list[_Signal[Any]] = [signal for signal in (self._running, self._rpm) if signal]
        self.topics = {signal.topic for signal in self._signals}

    def receive(self, message: Message, connection: int) -> None:
        """`connection` changes with each new connection to the broker."""
        for signal in self._signals:
            if signal.topic == message.topic:
                signal.receive(message, connection)

    def state(self) -> PlantState:
        running = self._running.judge()[0] if self._running else None
        return plant_state(running, self._rpm.judge()[0] if self._rpm else None, by_speed=not self._running)

    def problems(self) -> list[str]:
        return [problem for signal in self._signals if (problem := signal.judge()[1])]
