"""What the plant publishes about the machine: whether it runs, and how fast."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.plant_payload import PayloadReader
from edgeasd.outputs.mqtt.settings import PlantSettings, PlantTopic
from edgeasd.plant.state import PlantState
from edgeasd.plant.values import plant_state, rpm_from, running_from
from edgeasd.wording import duration

FIRST_MESSAGE_S = 360.0
"""Tasmota, for one, publishes only every 300 s."""
LONGEST_INTERVAL_S = 900.0
"""A controller that repeats itself more seldom than this is taken to publish each change at once."""
REPEATS = 3
"""This many even intervals show that a controller publishes by the clock. It may then miss as many."""
LEAST_STALE_S = 300.0

Value = TypeVar("Value", bool, float)


@dataclass(frozen=True)
class _Reading(Generic[Value]):
    value: Value | None
    fault: str
    at_s: float
    since_s: float
    """When it last changed between zero (or off) and anything else."""
    intervals_s: tuple[float, ...] = ()
    """Between the last messages since then."""

    @property
    def stale_s(self) -> float:
        """What is published only on change holds until the next change."""
        intervals_s = self.intervals_s
        if len(intervals_s) < REPEATS or max(intervals_s) > 1.2 * min(intervals_s) + 1:
            return math.inf
        return max(LEAST_STALE_S, REPEATS * max(intervals_s))


class _Signal(Generic[Value]):
    """One topic. Its reading is replaced whole, because another thread reads it."""

    def __init__(
        self, what: str, source: PlantTopic, parse: Callable[[object], Value], limits: PlantSettings
    ) -> None:
        self.topic = source.topic
        self.every_s = 0.0
        """The controller's interval, as far as it has shown one."""
        self._what = what
        self._reader = PayloadReader(source)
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
            value = self._parse(self._reader.read(message.payload))
        except KeyError:  # devices send other messages on the same topic
            self._lacks_key = True
        except ValueError as error:
            # The first complaint stands, so that a stream of nonsense is one problem.
            fault = old.fault if old and old.fault else str(error)
            self._reading = _Reading(None, fault, now, old.since_s if old else now)
        else:
            self._lacks_key = False
            repeated = old and old.value is not None and bool(old.value) == bool(value)
            intervals_s: tuple[float, ...] = old.intervals_s if old and repeated else ()
            if old and repeated and last and last[0] == connection and now - old.at_s <= LONGEST_INTERVAL_S:
                intervals_s = (*intervals_s, now - old.at_s)[-REPEATS:]
                self.every_s = max(intervals_s)
            since_s = old.since_s if old and not value and not old.value else now
            self._reading = _Reading(value, "", now, since_s, intervals_s)

    def judge(self) -> tuple[Value | None, str | None]:
        """The value if it can be believed, and otherwise perhaps a sentence."""
        now, reading, limits = time.monotonic(), self._reading, self._limits
        missing = f"no message has {self._reader.wanted}" if self._lacks_key else "nothing has arrived"
        if reading is None:
            reason = missing if now - self._began_s > min(FIRST_MESSAGE_S, limits.stale_s or math.inf) else ""
        elif now - reading.at_s > (stale_s := limits.stale_s or reading.stale_s):
            reason = f"{missing} for over {duration(stale_s)}"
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
        rpm = self._rpm.judge()[0] if self._rpm else None
        every_s = self._signals[0].every_s if self._signals else 0.0
        return plant_state(running, rpm, by_speed=not self._running, every_s=every_s)

    def problems(self) -> list[str]:
        return [problem for signal in self._signals if (problem := signal.judge()[1])]
