"""What a feature is."""

from abc import abstractmethod
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.spec import Family

Shape = Literal["frames", "vector"]
"""`frames` is (time, dimensions) and `vector` is (dimensions,)."""

Gain = float | NDArray[np.floating]
"""In dB: one for all dimensions, or one for each."""

_KNOWN: list[tuple[type, dict[str, object]]] = []
"""The settings of each feature that this process has met. A feature's number is its place here."""


class Feature(Family):
    """A frozen, hashable recipe for an array. A released spec never changes its meaning."""

    package: ClassVar[str] = "edgeasd.features"
    gives: ClassVar[Shape]

    @abstractmethod
    def compute(self, window: Window) -> Array:
        """The feature: finite, C-contiguous float32. It may call other specs on the window."""

    # A window looks features up a hundred times, so equal features share a number that is quick to compare.
    __slots__ = ("_number",)

    def __hash__(self) -> int:
        try:
            return self._number  # type: ignore[attr-defined, no-any-return]
        except AttributeError:
            if (settings := (type(self), dict(vars(self)))) not in _KNOWN:
                _KNOWN.append(settings)
            object.__setattr__(self, "_number", _KNOWN.index(settings))
            return hash(self)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and hash(self) == hash(other)

    def __call__(self, window: Window) -> Array:
        """`compute`, once for each window, so that detectors share work. Do not write to the result."""
        if (value := window.cache.get(self)) is None:
            value = window.cache[self] = self.compute(window)
        return value

    def tops_hz(self) -> NDArray[np.float64] | None:
        """Shape (dimensions,): the highest frequency that each depends on. None if they are not bands."""
        return None

    def at_gain(self, value: Array, gain_db: Gain, window_s: float) -> Array:
        """What `value` would be, had its sound been `gain_db` louder.

        This suits a feature of which each dimension moves in step with the gain in dB, or not at all.
        """
        return value + np.asarray(gain_db, np.float32) * _slopes(self, window_s)


@lru_cache(maxsize=256)
def _slopes(feature: Feature, window_s: float) -> Array:
    """Shape (dimensions,): the change for each dB of gain."""
    noise = np.random.default_rng(0).standard_normal(round(window_s * RATE_HZ), np.float32) / 64
    loud, quiet = (feature(Window(np.asarray(gain * noise, np.float32))) for gain in (16, 1))
    change = np.subtract(loud, quiet)
    return np.asarray(np.atleast_2d(change).mean(axis=0) / (20 * np.log10(16)), np.float32)
