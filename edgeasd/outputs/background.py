"""An output on a thread of its own."""

import queue
import threading
from contextlib import suppress

from edgeasd.monitor.events import AlertEvent, Event
from edgeasd.outputs.base import Output

MAX_WAITING = 2_000
FINISH_S = 0.3


class Background:
    """Keeps a terminal that is paused, or a pipe that nobody reads, from holding up scoring."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="output", daemon=True)
        self._thread.start()

    def emit(self, event: Event) -> None:
        if self._events.qsize() < MAX_WAITING * (2 if isinstance(event, AlertEvent) else 1):
            self._events.put(event)

    def _run(self) -> None:
        while event := self._events.get():
            with suppress(OSError, UnicodeError):  # the next event may fare better
                self._output.emit(event)

    def close(self) -> None:
        self._events.put(None)
        self._thread.join(FINISH_S)
