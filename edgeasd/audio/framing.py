"""Cutting blocks of any size, rate and channel count into windows.

A window is cut at the source's own rate and then resampled whole. It therefore depends on its own
samples alone: block sizes and earlier sound cannot change a score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from edgeasd.audio.checks import live_channel, signal_fault
from edgeasd.audio.window import RATE_HZ, Array, Block, Window
from edgeasd.errors import EdgeasdError

MIN_RATE_HZ = 1_000
MAX_SAMPLES_PER_S = 64 * 48_000
MIN_HOP_S = 0.1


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
    """Counted from 0. None is the first channel that is not dead."""

    def __post_init__(self) -> None:
        if self.hop_s is not None and not MIN_HOP_S <= self.hop_s <= self.window_s:
            raise EdgeasdError(
                f"a hop of {self.hop_s:g} s is out of range: "
                f"it must be from {MIN_HOP_S:g} s to the window's length, {self.window_s:g} s"
            )

    @property
    def step_s(self) -> float:
        return self.hop_s or self.window_s


class Framer:
    """Holds the one partly filled window of a source."""

    def __init__(self, framing: Framing, source: str = "") -> None:
        self._framing = framing
        self._source = source
        self._buffer: Array = np.empty((0, 0), np.float32)
        self._rate_hz = 0
        self._filled = 0
        self._position: int | None = None

    def push(self, block: Block) -> Iterator[Window | Gap]:
        """The windows that this block completes, after a `Gap` if it does not follow on from the last."""
        frames, channels = block.samples.shape
        same_format = (block.rate_hz, channels) == (self._rate_hz, len(self._buffer))
        if self._position is not None and (block.position != self._position or not same_format):
            self._filled = 0
            yield Gap(max(0, block.position - self._position) / block.rate_hz if same_format else 0.0)
        if not same_format:
            self._allocate(block.rate_hz, channels)
        self._position = block.position + frames
        length = self._buffer.shape[1]
        overlap = length - round(self._framing.step_s * self._rate_hz)
        used = 0
        while used < frames:
            take = min(frames - used, length - self._filled)
            self._buffer[:, self._filled : self._filled + take] = block.samples[used : used + take].T
            self._filled += take
            used += take
            if self._filled == length:
                yield self._window((block.position + used - length) / self._rate_hz)
                self._buffer[:, :overlap] = self._buffer[:, length - overlap :]
                self._filled = overlap

    def _allocate(self, rate_hz: int, channels: int) -> None:
        if rate_hz < MIN_RATE_HZ or rate_hz * channels > MAX_SAMPLES_PER_S:
            raise EdgeasdError(
                f"{self._source}: {channels} channels at {rate_hz} Hz is outside the limits "
                f"(at least {MIN_RATE_HZ} Hz, at most {MAX_SAMPLES_PER_S:,} samples a second in all)"
            )
        if (self._framing.channel or 0) >= channels:
            raise EdgeasdError(
                f"{self._source}: has no channel {self._framing.channel}; it has {channels}, counted from 0"
            )
        self._rate_hz = rate_hz
        self._buffer = np.empty((channels, round(self._framing.window_s * rate_hz)), np.float32)

    def _window(self, offset_s: float) -> Window:
        channel = self._framing.channel
        native = self._buffer[live_channel(self._buffer, self._rate_hz) if channel is None else channel]
        length = round(self._framing.window_s * RATE_HZ)
        if fault := signal_fault(native, self._rate_hz):
            return Window(np.zeros(length, np.float32), self._source, offset_s, fault)
        samples = native - native.mean()
        if self._rate_hz != RATE_HZ:
            samples = soxr.resample(samples, self._rate_hz, RATE_HZ)
        if (
            len(samples) != length
        ):  # by rounding, when the window is not a whole number of the source's frames
            samples = np.pad(samples[:length], (0, max(0, length - len(samples))))
        return Window(samples, self._source, offset_s)


def windows(blocks: Iterable[Block], framing: Framing, source: str = "") -> Iterator[Window]:
    """Every whole window of a source that has no gaps."""
    framer = Framer(framing, source)
    for block in blocks:
        yield from (item for item in framer.push(block) if isinstance(item, Window))
