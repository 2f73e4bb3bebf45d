"""What a feature is."""

from abc import abstractmethod
from typing import ClassVar, Literal

from edgeasd.audio.window import Array, Window
from edgeasd.spec import Family

Shape = Literal["frames", "vector"]
"""`frames` is (time, dimensions) and `vector` is (dimensions,)."""


class Feature(Family):
    """A frozen, hashable recipe for an array. A released spec never changes its meaning."""

    package: ClassVar[str] = "edgeasd.features"
    gives: ClassVar[Shape]

    @abstractmethod
    def compute(self, window: Window) -> Array:
        """The feature: finite, C-contiguous float32. It may call other specs on the window."""

    def __call__(self, window: Window) -> Array:
        """`compute`, once for each window, so that detectors share work. Do not write to the result."""
        if self not in window.cache:
            window.cache[self] = self.compute(window)
        return window.cache[self]
