"""From captured blocks to windows, and the judgement that the machine cannot be heard."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from edgeasd.audio.checks import DROPS_OUT, broken_signal
from edgeasd.audio.framing import Framer, Framing, Gap
from edgeasd.audio.live.capture import Capture
from edgeasd.audio.live.listening import Listening, measure
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.recovery import RELAPSE_S, Recovery
from edgeasd.audio.window import Block, Window
from edgeasd.errors import EdgeasdError

REOPEN_S = 60.0
LISTEN_S = 3.0


class LiveAudio:
    def __init__(self, settings: AudioSettings) -> None:
        self.capture = Capture(settings)
        self.gaps = 0
        self.lost_s = 0.0
        self.started = False
        """Whether any live sound has arrived yet."""
        self.layout = settings.layout
        """Says what each channel is for, in `spectrum`."""
        self.check: Callable[[Window], str | None] = lambda _: None
        """Finds a microphone fault that only a model can know of."""
        self._settings = settings
        self._framer = Framer(Framing(LISTEN_S))
        self._recovery: Recovery[Window] = Recovery(lambda window: bool(window.fault), settings.recover_s)
        self._block_at = self._live_at = self._window_at = self._reopened_at = time.monotonic()
        self._dead: str | None = None
        """What is wrong with the last block."""
        self._dead_s = self._faulty_s = 0.0
        self._drop_out_at_s = -math.inf
        self._revived_at_s = -math.inf
        """Where in the source a signal that had long been dead came back."""

    def set_window(
        self, window_s: float, learned_channel: int | None = None, extra_channels: tuple[int, ...] = ()
    ) -> float:
        """Returns the hop. The window that is being filled survives unless its length or channels change."""
        old, named = self._framer.framing, self._settings.channel
        if learned_channel is None and not extra_channels:
            learned_channel = self._framer.channel  # the microphone that it has been hearing
        new = Framing(window_s, self._settings.hop_s, named, learned_channel, extra_channels)
        if new not in (old, replace(old, learned_channel=self._framer.channel)):
            self._framer, self._window_at = Framer(new), time.monotonic()
            self._recovery.release()
        self.capture.need_channels(new.needed_channels)
        return new.step_s

    def listen(self, timeout_s: float) -> Iterator[Window]:
        """Wait for one block, and yield the windows that it completes or shows to be sound."""
        if (block := self.capture.ring.get(timeout_s)) is None:
            return
        self._framer.source = self.capture.source
        try:
            items = list(self._framer.push(block))
        except EdgeasdError as error:
            items, self._dead = [], str(error)
        else:
            self._dead = self._broken(block)
        self._note(block)
        self._block_at = time.monotonic()
        for item in items:
            if isinstance(item, Gap):
                self.gaps += 1
                self.lost_s += item.lost_s
            elif item.fault or self._dead_s < self._settings.timeout_s:
                self._window_at = time.monotonic()
                yield from self._admit(item)
        self._block_at = time.monotonic()

    def _admit(self, window: Window) -> list[Window]:
        fault = self.capture.rate.fault or window.fault or self.check(window)
        if fault and fault.endswith(DROPS_OUT) and self._first_drop_out(window):
            self.lost_s += window.adds_s
            return []
        adds_s = window.adds_s
        if fault:
            window, self._faulty_s = replace(window, fault=fault), self._faulty_s + adds_s
        else:
            # The window in which the signal came back was faulty, but its end counts as clean.
            before_s, self._revived_at_s, self._faulty_s = window.offset_s - self._revived_at_s, -math.inf, 0
            adds_s += before_s if 0 < before_s < window.duration_s else 0
        self._recovery.most_held = 1 + self._settings.recover_s // window.duration_s
        return self._recovery.add(window, adds_s)

    def _first_drop_out(self, window: Window) -> bool:
        """A single drop-out counts as a gap, as an overrun does, and raises no alert."""
        if window.offset_s - self._drop_out_at_s > RELAPSE_S:
            self._drop_out_at_s = window.offset_s
            self.gaps += 1
        return not self._recovery.failing and window.offset_s < self._drop_out_at_s + window.duration_s - 1e-6

    def _broken(self, block: Block) -> str | None:
        """A dead signal is named without waiting for a window, which may be a minute long."""
        sound, framer = block.samples.T, self._framer
        for channel in dict.fromkeys((framer.channel_of(sound) or 0, *framer.framing.extra_channels)):
            if fault := broken_signal(np.ascontiguousarray(sound[channel]), block.rate_hz):
                return framer.on_channel(channel, fault)
        return None

    def _note(self, block: Block) -> None:
        now = time.monotonic()
        if self._dead:
            self._dead_s += len(block.samples) / block.rate_hz
        else:
            if self._dead_s >= self._settings.timeout_s / 2:
                self._revived_at_s = block.position / block.rate_hz
            self._dead_s, self._live_at, self.started = 0.0, now, True
        if min(max(self._dead_s, self._faulty_s), now - self._reopened_at) > REOPEN_S:
            self._reopened_at, self._faulty_s = now, 0.0
            self.capture.reopen()  # which mends some stuck drivers

    @property
    def faltering(self) -> bool:
        """Sound has stopped, though not yet for long enough to raise an alert."""
        return time.monotonic() - self._live_at > self._settings.timeout_s / 3

    def fault(self) -> str | None:
        """Why the machine cannot be heard. A fault lasts until `listen` yields a window that has none."""
        dead = self._dead if self._dead_s >= self._settings.timeout_s else None
        if fault := dead or self.capture.rate.fault or self._silence():
            self._recovery.fail(in_signal=bool(dead))
        return fault

    def _silence(self) -> str | None:
        now, limit_s = time.monotonic(), self._settings.timeout_s
        if len(self.capture.ring):  # it is this loop that is late
            return None
        if now - self._block_at > limit_s:
            return self.capture.problem or f"no sound arrives from '{self.capture.source}'"
        if now - self._window_at > 2 * self._framer.framing.window_s + limit_s:
            return self._dead or "the sound keeps breaking off before a window is full"
        return None

    def why_unheard(self) -> str:
        return self._dead or self.capture.problem or f"no sound arrives from '{self.capture.source}'"

    def spectrum(self) -> Listening:
        framer = self._framer
        sound = framer.newest(LISTEN_S)
        if not sound.size or time.monotonic() - self._block_at > self._settings.timeout_s / 3:
            raise EdgeasdError(self.why_unheard())
        return measure(sound, framer.rate_hz, framer.channel_of(sound) or 0, self.layout)
