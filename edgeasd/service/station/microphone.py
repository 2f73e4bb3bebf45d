"""The station's source of sound, and the faults of it that one recording cannot show by itself."""

import threading
import time
from collections import deque

import numpy as np

from edgeasd.audio.checks import live_channel, loop
from edgeasd.audio.framing import HISTORY_S
from edgeasd.audio.live.capture import START_S, Capture
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Block
from edgeasd.service.station.take import Take
from edgeasd.service.station.triggers import Trigger
from edgeasd.wording import sentence

STALL_S = 1.0
"""A card that stalls may then deliver old sound, which could be that of the unit before."""
REOPEN_TESTS = 3


class Microphone:
    """A card must deliver sound all the time. A command may wait until there is a unit to hear."""

    def __init__(self, settings: AudioSettings) -> None:
        self.capture = Capture(settings, prompt=True)
        self._card = not settings.command
        self._patience_s = STALL_S if self._card else settings.timeout_s
        self._newest: deque[Block] = deque()
        self._deaf_tests = 0

    def open(self, stopping: threading.Event) -> None:
        """Waits for a card's first sound, so that a unit that is scanned at once is heard."""
        self.capture.start()
        deadline = time.monotonic() + START_S
        while self._card and not (self.capture.problem or stopping.is_set()) and time.monotonic() < deadline:
            if self.next_block(0.1):
                return

    def next_block(self, wait_s: float) -> Block | None:
        if (block := self.capture.ring.get(wait_s)) and self._card:
            newest = self._newest
            if newest and newest[-1].position + len(newest[-1].samples) != block.position:
                newest.clear()
            newest.append(block)
            while block.position - newest[0].position > HISTORY_S * block.rate_hz:
                newest.popleft()
        return block

    def _silence(self) -> str:
        return self.capture.problem or f"no sound arrives from '{self.capture.source}'"

    def begin(self, take: Take, trigger: Trigger) -> None:
        if self._card and (trigger.silent_s > STALL_S or not trigger.position):
            take.deafen(self._silence())

    def record(self, take: Take, block: Block | None) -> bool:
        """Add the block, if one came. Returns whether the take has ended, for good or ill."""
        if block:
            take.add(block)
        if not take.ended:
            if time.monotonic() - take.heard_at > self._patience_s and not len(self.capture.ring):
                take.deafen(self._silence())
        elif self._card and not take.spoiled and (fault := self.capture.rate.fault or self._loop()):
            take.deafen(fault)
        return take.ended

    def _loop(self) -> str | None:
        """A driver's buffer may be longer than half of a test, and then repeats only across tests."""
        last = self._newest[-1]
        channel = live_channel(last.samples.T, last.rate_hz) or 0
        return loop(np.concatenate([block.samples[:, channel] for block in self._newest]), last.rate_hz)

    def note(self, deaf: bool) -> None:
        """Opening a card again mends some stuck drivers."""
        self._deaf_tests = (self._deaf_tests + 1) * deaf
        if deaf and self._card and self._deaf_tests % REOPEN_TESTS == 0 and not self.capture.problem:
            self.capture.reopen()

    def problem(self) -> str | None:
        cause = self.capture.why_silent()
        return sentence(f"the microphone cannot be heard: {cause}") if cause else None
