"""An output on a thread of its own."""

import queue
import threading
from collections.abc import Iterable
from contextlib import suppress

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.outputs.base import DaemonOutput, Output

MAX_WAITING = 2_000
FINISH_S = 0.3


class Background(DaemonOutput):
    """Keeps a terminal that is paused, or a pipe that nobody reads, from holding up scoring."""

    def __init__(self, output: Output, title: str) -> None:
        self.title = title
        self._output = output
        self._problem: str | None = None
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="output", daemon=True)
        self._thread.start()

    def emit(self, event: Event) -> None:
        if self._events.qsize() < MAX_WAITING * (2 if isinstance(event, AlertEvent) else 1):
            self._events.put(event)

    def problems(self) -> Iterable[str]:
        return filter(None, [self._problem])

    def _run(self) -> None:
        while event := self._events.get():
            try:
                self._output.emit(event)
                self._problem = None
            except Exception as error:  # the next event may fare better
                self._problem = f"{self.title} failed: {type(error).__name__}."
        with suppress(Exception):
            self._output.close()

    def close(self) -> None:
        self._events.put(None)
        self._thread.join(FINISH_S)
