"""Copies of the captured sound for `edgeasd record`, and their form on the control socket.

Each message is a line of JSON. One with a `shape` is followed by that many 32-bit floats.
"""

import json
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from edgeasd.audio.live.ring import Ring
from edgeasd.audio.window import Block
from edgeasd.errors import EdgeasdError

MAX_TAPS = 2
BUFFER_S = 300.0
"""The ring's limit in bytes comes first for all but the thinnest sound."""


class Taps:
    """A reader that falls behind loses sound; it never holds up the capture."""

    def __init__(self, problem: Callable[[], str | None]) -> None:
        self._problem = problem
        self._rings: set[Ring] = set()
        self._free = threading.Semaphore(MAX_TAPS)
        self.refusal: str | None = None
        """Why nobody may have the sound."""

    def put(self, block: Block) -> None:
        for ring in tuple(self._rings):
            ring.put(block)

    def stream(self, write: Callable[[bytes], object]) -> None:
        """Send sound until `write` raises, as it does once the reader has gone."""

        def say(**message: object) -> None:
            write(json.dumps(message).encode() + b"\n")

        if self.refusal or not self._free.acquire(blocking=False):
            say(ok=False, message=self.refusal or f"{MAX_TAPS} recordings are being made already")
            return
        self._rings.add(ring := Ring(BUFFER_S))
        try:
            while True:
                if block := ring.get(1.0):
                    say(ok=True, shape=block.samples.shape, rate_hz=block.rate_hz, position=block.position)
                    write(block.samples.tobytes())
                else:
                    say(ok=not (problem := self._problem()), message=problem)
        finally:
            self._rings.remove(ring)
            self._free.release()


def tapped(link: BinaryIO) -> Iterator[Block | None]:
    """The other end of `Taps.stream`. None is a second in which no sound came."""
    try:
        yield from _messages(link)
    except (OSError, ValueError) as error:
        raise EdgeasdError("the daemon no longer answers") from error
    raise EdgeasdError("the daemon has stopped")


def _messages(link: BinaryIO) -> Iterator[Block | None]:
    for line in link:
        message = json.loads(line)
        if not message["ok"]:
            raise EdgeasdError(message["message"])
        if "shape" not in message:
            yield None
            continue
        frames, channels = message["shape"]
        if len(data := link.read(4 * frames * channels)) < 4 * frames * channels:
            break
        samples = np.frombuffer(data, np.float32).reshape(frames, channels)
        yield Block(samples, message["rate_hz"], message["position"])
