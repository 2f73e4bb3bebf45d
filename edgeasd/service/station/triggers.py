"""The triggers that start tests: lines of standard input, and messages from an output."""

import logging
import os
import queue
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from edgeasd.audio.live.capture import Capture
from edgeasd.state.unit_log import MOST_SERIAL

MAX_WAITING = 256
MOST_BYTES = 4 * MOST_SERIAL + 4
"""Enough of a line to tell that its serial number is too long, in any script."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trigger:
    serial: str
    too_long: bool
    position: int
    """Of the first frame that arrived after it. Earlier sound may be that of another unit."""
    silent_s: float
    """How long no sound had arrived by then."""


class Triggers:
    """Each is tied to the sound as it arrives, so a busy loop does not shift the recording."""

    def __init__(self, capture: Capture) -> None:
        self.input_ended = False
        self._capture = capture
        self._queue: queue.Queue[Trigger] = queue.Queue(MAX_WAITING)

    @property
    def exhausted(self) -> bool:
        """Whether the input has ended, and all its lines were taken."""
        return self.input_ended and self._queue.empty()

    def put(self, line: bytes, wait: bool = False) -> None:
        """Safe from any thread. An empty line is no trigger."""
        if not (serial := line[:MOST_BYTES].decode(errors="replace").strip()):
            return
        too_long = len(serial) > MOST_SERIAL or len(line) > MOST_BYTES
        trigger = Trigger(serial[:MOST_SERIAL], too_long, self._capture.position, self._capture.silent_s)
        try:
            self._queue.put(trigger, block=wait)
        except queue.Full:
            log.warning("a trigger was dropped, because %d are waiting", MAX_WAITING)
        self._capture.ring.wake()

    def take(self) -> Iterator[Trigger]:
        for _ in range(self._queue.qsize()):
            yield self._queue.get()

    def read_lines(self, descriptor: int) -> None:
        threading.Thread(target=self._read, args=(descriptor,), name="scanner", daemon=True).start()

    def _read(self, descriptor: int) -> None:
        unfinished = b""
        with suppress(OSError):  # a scanner that is unplugged ends the input
            while data := os.read(descriptor, 4096):
                # Scanners end a code with a carriage return, a line feed or both.
                *lines, unfinished = re.split(rb"[\r\n]", unfinished[: MOST_BYTES + 1] + data)
                for line in lines:
                    self.put(line, wait=True)
            self.put(unfinished, wait=True)
        self.input_ended = True
        self._capture.ring.wake()
