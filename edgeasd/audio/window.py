"""The two units of sound: a block as a source delivers it, and a window as it is scored."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import soxr
from numpy.typing import NDArray

RATE_HZ = 16_000
SILENCE_DBFS = -200.0

Array = NDArray[np.float32]
Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Block:
    """Samples of shape (frames, channels), full scale 1.0. A jump in `position` is a gap."""

    samples: Array
    rate_hz: int
    position: int
    """Frames from the start of the source to the first of these."""


@dataclass(frozen=True, eq=False)
class Window:
    """Samples of shape (n,): one channel at `RATE_HZ`, without DC, contiguous and writable."""

    samples: Array
    source: str = ""
    offset_s: float = 0.0
    fault: str | None = None
    """Why this is not sound from a working microphone. Such a window is never scored or learned."""
    _: KW_ONLY
    recorded: Array | None = field(default=None, repr=False)
    """What `samples` was resampled from; read it as `channels`."""
    native_rate_hz: int = RATE_HZ
    channel: int = 0
    """The row of `channels` that `samples` holds."""
    overlap_s: float = 0.0
    """How much of its start is counted with earlier windows."""
    cache: dict[Hashable, Array] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def from_native(cls, sound: Array, rate_hz: int, *, channel: int = 0, **fields: Any) -> Self:
        """From sound without DC at any rate, as (n,) or (channels, n). It is not copied."""
        channels = np.ascontiguousarray(np.atleast_2d(sound), np.float32)
        samples = channels[channel]
        if rate_hz != RATE_HZ:
            samples = soxr.resample(samples, rate_hz, RATE_HZ)
        return cls(samples, recorded=channels, native_rate_hz=rate_hz, channel=channel, **fields)

    @property
    def channels(self) -> Array:
        """Every channel of the source, as (channels, n) at `native_rate_hz`, without DC."""
        return self.samples[None] if self.recorded is None else self.recorded

    @property
    def native(self) -> Array:
        """The same sound as `samples`, at `native_rate_hz`."""
        return np.asarray(self.channels[self.channel])

    @property
    def mono(self) -> bool:
        return len(self.channels) == 1

    @property
    def duration_s(self) -> float:
        return len(self.samples) / RATE_HZ

    @property
    def adds_s(self) -> float:
        """The time that it counts for: the hop, or less for the last window of a file."""
        return round(self.duration_s - self.overlap_s, 6)

    @cached_property
    def level_dbfs(self) -> float:
        """RMS level, where a full-scale square wave is 0."""
        power = float(self.samples @ self.samples) / len(self.samples)
        return float(10 * np.log10(power)) if power > 0 else SILENCE_DBFS
