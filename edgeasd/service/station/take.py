"""The recording that follows a trigger, and whatever keeps it from being trusted."""

import time

from edgeasd.audio.window import Array, Block
from edgeasd.errors import EdgeasdError
from edgeasd.service.station.clip import Clip
from edgeasd.service.station.triggers import Trigger


class Take:
    def __init__(self, trigger: Trigger, seconds: float, keep_clip: bool) -> None:
        self.serial = trigger.serial
        self.clip: Clip | None = None
        self.ended = False
        self.spoiled: tuple[str, str] | None = None
        """The condition and the reason, if it cannot be used."""
        self.heard_at = time.monotonic()
        """When sound last arrived for it, or else when it began."""
        self.frames = self.rate_hz = 0
        self._seconds, self._keep_clip = seconds, keep_clip
        self._position, self._channels = trigger.position, 0

    def hear(self, samples: Array) -> None:
        """A subclass takes each part of the recording here. It may raise `EdgeasdError`."""

    def add(self, block: Block) -> None:
        if self.ended or block.position < self._position:
            return
        self.heard_at, form = time.monotonic(), (block.position, block.rate_hz, block.samples.shape[1])
        if not self.frames:
            self._position, self.rate_hz, self._channels = form
        if form != (self._position, self.rate_hz, self._channels):
            self.deafen("a part of the recording was lost")
            return
        self._position += len(block.samples)
        missing = round(self._seconds * self.rate_hz) - self.frames
        try:
            self.hear(samples := block.samples[:missing])
        except EdgeasdError as error:
            self.deafen(f"the source {str(error).removeprefix(f'{self.serial}: ')}")
            return
        if self._keep_clip:
            self.clip = self.clip or Clip(self.rate_hz, self._channels)
            self.clip.add(samples)
        self.frames += len(samples)
        self.ended |= len(samples) == missing

    def interrupt(self, trigger: Trigger) -> str:
        """Nothing tells which unit was at the microphone, so both are refused. Returns the trigger's reason.

        The recording goes on to its end, so that a burst of triggers cannot start another.
        """
        own = f"{trigger.serial} was scanned during its test, so the recording may be of that unit."
        other = f"It was scanned while {self.serial} was being tested."
        if trigger.serial == self.serial:
            own = other = "It was scanned twice."
        self.spoiled = self.spoiled or ("busy", f"{own} Scan it again.")
        return f"{other} Scan it again when that test has ended."

    def end(self, condition: str, reason: str) -> None:
        self.spoiled, self.ended = (condition, reason), True

    def deafen(self, fault: str) -> None:
        self.end("microphone", f"It could not be recorded: {fault}.")
