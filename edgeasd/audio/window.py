"""The two units of sound: a block as a source delivers it, and a window as it is scored."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 16_000
SILENCE_DBFS = -200.0

Array = NDArray[np.float32]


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
    cache: dict[Hashable, Array] = field(default_factory=dict, repr=False)

    @property
    def duration_s(self) -> float:
        return len(self.samples) / RATE_HZ

    @cached_property
    def level_dbfs(self) -> float:
        """RMS level, where a full-scale square wave is 0."""
        power = float(self.samples @ self.samples) / len(self.samples)
        return float(10 * np.log10(power)) if power > 0 else SILENCE_DBFS
