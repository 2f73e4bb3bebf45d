"""The geometry of a chart. `templates/drawing.html` draws it as SVG, in the dashboard and the reports alike.

Every position is a percentage of the plot, so one drawing fits any width and its text keeps its size.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from edgeasd.audio.window import Doubles

Warp = Callable[[Doubles], Doubles]
Reading = tuple[float, str] | tuple[float, str, float, float]
"""A place along `x` and its text. The pointer shows the nearest, unless it is between the two further
places that one may have."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    title: str = ""
    warp: Warp = np.asarray

    def places(self, values: ArrayLike) -> Doubles:
        """From 0 at `low` to 100 at `high`. What lies beyond is drawn at the edge."""
        low, high = self.warp(np.array([self.low, self.high]))
        shares = (self.warp(np.asarray(values, float)) - low) / (high - low)
        return np.asarray(np.round(100 * np.clip(shares, 0, 1), 2))

    def place(self, value: float) -> float:
        return float(self.places(value))


@dataclass(frozen=True)
class Span:
    """A marked stretch of one axis."""

    start: float
    end: float
    style: str
    label: str = ""
    link: str = ""


@dataclass
class Chart:
    description: str
    """What a screen reader says in place of the drawing."""
    x: Axis
    y: Axis
    image: str = ""
    paths: list[tuple[str, str]] = field(default_factory=list)
    """The style and the SVG outline of each."""
    columns: list[Span] = field(default_factory=list)
    flags: list[Span] = field(default_factory=list)
    """Stretches of `x` that are marked above the plot."""
    rows: list[Span] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    """The style and the meaning of each key."""
    readout: list[Reading] = field(default_factory=list)
    """What the pointer or the arrow keys show at each place along `x`."""

    def draw(self, style: str, lines: Iterable[tuple[ArrayLike, ArrayLike]]) -> None:
        """Add lines, each a pair of x and y values. The style says whether they are filled."""
        outline = "".join(
            "M"
            + " ".join(
                f"{x:g},{100 - y:.4g}" for x, y in zip(self.x.places(xs), self.y.places(ys), strict=True)
            )
            for xs, ys in lines
        )
        if outline:
            self.paths.append((style, outline))


def even_ticks(
    low: float, high: float, label: Callable[[float], str] = "{:zg}".format, steps: Sequence[float] = ()
) -> list[tuple[float, str]]:
    """At most seven round values. `steps` replaces the usual 1, 2, 5 and their powers of ten."""
    least = (high - low) / 6
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(s for s in [*steps, *(decade * m for m in (1, 2, 5, 10))] if s >= least)
    return [(i * step, label(i * step)) for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def score_axis(lowest: float, highest: float, threshold: float) -> Axis:
    """Holds zero and the threshold. Scores far above it are squeezed, or one fault would flatten the rest."""
    unit = max(abs(threshold) or 1.0, 1e-6)
    low, high = (
        min(lowest - unit / 20 if lowest < 0 else 0.0, threshold),
        max(highest * 1.08, threshold + unit / 4),
    )
    if high - low <= 5 * unit:
        return Axis(low, high, even_ticks(low, high), "Score")

    def warp(values: Doubles) -> Doubles:
        return np.arcsinh(2 * values / unit)

    axis = Axis(low, high * 1.1, warp=warp)
    decades = range(math.floor(math.log10(unit)), math.ceil(math.log10(max(high, -low))) + 1)
    ticks = [0.0]
    for value in (sign * m * 10.0**d for m in (1, 5, 2) for d in decades for sign in (1, -1)):
        if low <= value <= axis.high and np.abs(axis.places(ticks) - axis.place(value)).min() > 11:
            ticks.append(value)
    labels = [(t, f"{t / 1000:g}k" if 1e3 <= abs(t) < 1e6 else f"{t:g}") for t in sorted(ticks)]
    return Axis(low, axis.high, labels, "Score", warp)
