"""All of the daemon's outputs as one, in which a failure stays with the output that had it."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.outputs.base import DaemonOutput

SHOWN_S = 600.0
"""How long a failure stays among the problems."""

log = logging.getLogger(__name__)


class OutputGroup:
    def __init__(self, outputs: Sequence[DaemonOutput]) -> None:
        """Each output has been given a batch of events before the next sees any, so list slow ones last."""
        self._outputs = outputs
        self._failures: dict[DaemonOutput, tuple[float, str]] = {}

    @contextmanager
    def _guarding(self, output: DaemonOutput, lasting: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Only the kind of error: its text could hold an address with a password, and this is published.
            problem = f"{output.title} failed: {type(error).__name__}."
            until_s, earlier = self._failures.get(output, (0.0, ""))
            if problem != earlier or until_s < time.monotonic():
                log.error("%s", problem)
            until_s = float("inf") if lasting else max(until_s, time.monotonic() + SHOWN_S)
            self._failures[output] = (until_s, problem)

    def start(self) -> None:
        for output in self._outputs:
            with self._guarding(output, lasting=True):
                output.start()

    def emit(self, events: Sequence[Event], withheld: Sequence[AlertEvent] = ()) -> None:
        """`withheld` are those among the events that a mute holds back."""
        for output in self._outputs:
            self._emit(output, [event for event in events if not (output.obeys_mute and event in withheld)])

    def release(self, alerts: Sequence[AlertEvent]) -> None:
        """Emit alerts that were withheld, to the outputs that have yet to see them."""
        for output in self._outputs:
            self._emit(output, alerts if output.obeys_mute else ())

    def _emit(self, output: DaemonOutput, events: Sequence[Event]) -> None:
        for event in events:
            with self._guarding(output):
                output.emit(event)

    def problems(self) -> list[str]:
        found: list[str] = []
        for output in self._outputs:
            with self._guarding(output):
                found += output.problems()
        return found + [problem for until_s, problem in self._failures.values() if time.monotonic() < until_s]

    def counters(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for output in self._outputs:
            with self._guarding(output):
                found.update(output.counters())
        return found

    def close(self) -> None:
        for output in self._outputs:
            with self._guarding(output):
                output.close()
