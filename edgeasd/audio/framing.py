"""Cutting blocks of any size, rate and channel count into windows.

A window is cut at the source's own rate and then resampled whole. Its samples therefore depend on
nothing else: block sizes and earlier sound cannot change a score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.audio.checks import MAX_LOOP_S, live_channel, loop, lost_channel, signal_fault
from edgeasd.audio.hiss import only_hiss
from edgeasd.audio.window import RATE_HZ, Array, Block, Window
from edgeasd.errors import EdgeasdError

MIN_RATE_HZ = 1_000
MAX_SAMPLES_PER_S = 64 * 48_000
MIN_HOP_S = 0.1
HISTORY_S = 2 * MAX_LOOP_S
"""A loop that is longer than a window shows only in this much sound."""
TAIL_S = 1.0
"""The least sound at the end of a file that is worth a window of its own."""


@dataclass(frozen=True)
class Gap:
    """Sound was lost, and with it the window that was being filled."""

    lost_s: float


@dataclass(frozen=True)
class Framing:
    window_s: float
    hop_s: float | None = None
    """From the start of one window to the start of the next. None is the window's length."""
    channel: int | None = None
    """As a user named it, counted from 0. None is `learned_channel`, or else the first live one."""
    learned_channel: int | None = None
    """The one that a model learned from. A mono source will do as well."""
    extra_channels: tuple[int, ...] = ()
    """Those of an array or a reference microphone, which must be present and alive too."""
    tail_s: float | None = None
    """This much sound after the last whole window gets a last, overlapping one. Never set it to learn."""
    least_share: float = 1.0
    """A source that ends with this share of its first window gives that much as a shorter window."""

    def __post_init__(self) -> None:
        if self.hop_s is not None and not MIN_HOP_S <= self.hop_s <= self.window_s:
            raise EdgeasdError(
                f"a hop of {self.hop_s:g} s is out of range: "
                f"it must be from {MIN_HOP_S:g} s to the window's length, {self.window_s:g} s"
            )

    @property
    def step_s(self) -> float:
        return self.hop_s or self.window_s

    @property
    def needed_channels(self) -> int:
        """How many a microphone must be opened with."""
        chosen = self.learned_channel if self.channel is None else self.channel
        return max((chosen or 0, *self.extra_channels)) + 1


class Framer:
    """Holds the newest sound of a source, and the choice of its channel."""

    def __init__(self, framing: Framing, source: str = "", lead_s: float = 0.0) -> None:
        """The first window starts `lead_s` into the blocks."""
        self.channel: int | None = None
        """Chosen once, so that a microphone that dies is never replaced by its neighbour."""
        self.framing = framing
        self.source = source
        self._lead_s = lead_s
        self._buffer: Array = np.empty((0, 0), np.float32)
        self.rate_hz = 0
        self._heard = 0
        """Frames since the last gap. The buffer is circular, and the next frame goes here."""
        self._cut_at = 0
        """What `_heard` was at the end of the last window; 0 before the first."""
        self._position: int | None = None

    def push(self, block: Block) -> Iterator[Window | Gap]:
        """The windows that this block completes, after a `Gap` if it does not follow on from the last."""
        frames, channels = block.samples.shape
        same_format = (block.rate_hz, channels) == (self.rate_hz, len(self._buffer))
        if self._position is not None and (block.position != self._position or not same_format):
            self._heard = self._cut_at = 0
            yield Gap(max(0, block.position - self._position) / block.rate_hz if same_format else 0.0)
        if not same_format:
            self._allocate(block.rate_hz, channels)
        size, step = self._buffer.shape[1], round(self.framing.step_s * self.rate_hz)
        first = round(self._lead_s * self.rate_hz) + round(self.framing.window_s * self.rate_hz)
        self._position, used = block.position, 0
        while used < frames:
            due, at = self._cut_at + step if self._cut_at else first, self._heard % size
            take = min(frames - used, due - self._heard, size - at)
            self._buffer[:, at : at + take] = block.samples[used : used + take].T
            self._heard += take
            self._position += take
            used += take
            if self._heard == due:
                yield self._cut(self.framing.step_s)

    def finish(self) -> Iterator[Window]:
        """The last window of a source that has ended, overlapping or short, if the framing asks for one."""
        framing = self.framing
        if self._heard and not self._cut_at and not self._lead_s:
            if (heard_s := self._heard / self.rate_hz) >= round(framing.least_share * framing.window_s, 6):
                yield self._cut(heard_s, heard_s)
            return
        if self.framing.tail_s is not None and 0 < self._cut_at < self._heard:
            left_s = (self._heard - self._cut_at) / self.rate_hz
            if left_s >= self.framing.tail_s:
                yield self._cut(left_s)

    def _allocate(self, rate_hz: int, channels: int) -> None:
        if rate_hz < MIN_RATE_HZ or rate_hz * channels > MAX_SAMPLES_PER_S:
            raise EdgeasdError(
                f"{self.source}: {channels} channels at {rate_hz} Hz is outside the limits "
                f"(at least {MIN_RATE_HZ} Hz, at most {MAX_SAMPLES_PER_S:,} samples a second in all)"
            )
        framing = self.framing
        named = (framing.channel, self.channel, framing.learned_channel if channels > 1 else None)
        channel = next((each for each in (*named, *framing.extra_channels) if each is not None), None)
        if (highest := max((channel or 0, *framing.extra_channels))) >= channels:
            raise EdgeasdError(f"{self.source}: has no channel {highest}; it has {channels}, counted from 0")
        self.channel, self.rate_hz = channel, rate_hz
        self._buffer = np.empty((channels, round(max(framing.window_s, HISTORY_S) * rate_hz)), np.float32)

    def newest(self, seconds: float, rows: slice = slice(None)) -> Array:
        """Up to this much sound since the last gap, as (channels, n). The next `push` may overwrite it."""
        buffer, size = self._buffer[rows], self._buffer.shape[1]
        end = (self._heard - 1) % size + 1 if self._heard else 0
        start = end - min(round(seconds * self.rate_hz), self._heard, size)
        return np.hstack([buffer[:, start:], buffer[:, :end]]) if start < 0 else buffer[:, start:end]

    def _fault(self, sound: Array, channel: int, at_start: bool) -> str | None:
        framing, rate_hz = self.framing, self.rate_hz
        # On a card that serves several machines, one's silence says nothing about its microphone.
        ours = framing.channel is None or framing.extra_channels
        for each in dict.fromkeys((channel, *framing.extra_channels)):
            history = (
                sound[each]
                if framing.window_s >= HISTORY_S
                else self.newest(HISTORY_S, slice(each, each + 1))[0]
            )
            if fault := (
                signal_fault(sound[each], rate_hz, at_start)
                or loop(history, rate_hz)
                or (lost_channel(sound, each, rate_hz) if ours else None)
            ):
                return self.on_channel(each, fault)
        return None

    def channel_of(self, sound: Array) -> int | None:
        """The chosen channel, or until there is one the best in this sound. None if all are dead."""
        return live_channel(sound, self.rate_hz) if self.channel is None else self.channel

    def on_channel(self, channel: int, fault: str) -> str:
        return (
            f"on channel {channel}, {fault}" if len(self._buffer) > 1 and self.channel is not None else fault
        )

    def _cut(self, adds_s: float, length_s: float | None = None) -> Window:
        assert self._position is not None
        self._cut_at, rate_hz = self._heard, self.rate_hz
        length_s = length_s or self.framing.window_s
        sound, length = self.newest(length_s), round(length_s * RATE_HZ)
        offset_s, overlap_s = (self._position - sound.shape[1]) / rate_hz, length / RATE_HZ - adds_s
        channel = self.channel_of(sound)
        # While the machine is silent, an input with no microphone cannot be told from one with.
        if self.channel is None and (len(sound) == 1 or not only_hiss(sound[channel or 0], rate_hz)):
            self.channel = channel
        if fault := self._fault(sound, channel or 0, at_start=offset_s == 0):
            return Window(np.zeros(length, np.float32), self.source, offset_s, fault, overlap_s=overlap_s)
        with np.errstate(invalid="ignore", over="ignore"):  # an unused channel may hold anything
            sound = sound - sound.mean(axis=1, keepdims=True)
        window = Window.from_native(
            sound,
            rate_hz,
            channel=channel or 0,
            source=self.source,
            offset_s=offset_s,
            overlap_s=overlap_s,
        )
        if missing := length - len(window.samples):  # when it is not a whole number of the source's frames
            return replace(window, samples=np.pad(window.samples[:length], (0, max(0, missing))))
        return window


def windows(
    blocks: Iterable[Block], framing: Framing, source: str = "", lead_s: float = 0.0
) -> Iterator[Window]:
    """Every window of a source that has no gaps."""
    framer = Framer(framing, source, lead_s)
    for block in blocks:
        yield from (item for item in framer.push(block) if isinstance(item, Window))
    yield from framer.finish()
