"""The machine's speed, from how far its tones have moved, and undoing a change of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.detectors.base import Fitted
from edgeasd.features.prominence import NARROW_BANDS, PROMINENCE
from edgeasd.kernels.correlation import Correlator
from edgeasd.kernels.stretch import stretched
from edgeasd.model.examples import Example
from edgeasd.model.modes.clustering import LEAST_WINDOWS, MOST_STATES

STEP = 0.003
"""Of the logarithmic frequency axis, on which a change of speed is a shift."""
MOST_SHIFT = 200
"""In steps: from 55% to 180% of a learned speed."""
TONE_DB = 2.0
LIKENESS = 0.65
"""The least, from 0 to 1, at which a window is taken to hold the machine's tones."""
COPY = 0.85
"""The least at which two learned sets of tones are one machine at two speeds."""
SAME_SPEED = 0.004
BEYOND = 1.04
"""A speed within this ratio of the learned range is not new."""
_GRID_HZ = np.exp(np.arange(np.log(60), np.log(6_500), STEP))
_CENTRES_HZ = NARROW_BANDS.centres_hz
_WEIGHTS = np.sqrt(_GRID_HZ / (_GRID_HZ + NARROW_BANDS.knee_hz))
"""The axis is far finer than the bands at its low end, which would otherwise outweigh the rest."""
_SHIFT_COSTS = STEP * np.abs(np.arange(1 - MOST_SHIFT, MOST_SHIFT, dtype=np.float32))


@dataclass(frozen=True)
class Shift:
    """How a window's tones lie against those of the learned speed that they fit best."""

    speed: float
    """As a share of the usual one."""
    ratio: float
    """To that learned speed."""
    sure: bool
    """The tones fit no learned speed as they are."""


def _tones(prominence: Array) -> Array:
    over_db = np.interp(_GRID_HZ, _CENTRES_HZ, np.maximum(prominence - TONE_DB, 0))
    return np.asarray(_WEIGHTS * over_db, np.float32)


def _ripple(prominence: Array) -> Array:
    """All peaks and dips, however faint, with a mean of 0 and a norm of 1."""
    ripple = _WEIGHTS * np.interp(_GRID_HZ, _CENTRES_HZ, prominence)
    ripple -= ripple.mean()
    return np.asarray(ripple / (np.linalg.norm(ripple) + 1e-9), np.float32)


class _Patterns:
    """Sets of tones, as (patterns, axis), to be slid along a window's."""

    def __init__(self, tones: Array) -> None:
        beside = tones > tones.max(axis=1, keepdims=True) / 20
        self._shared, self._heard = Correlator(tones, MOST_SHIFT), Correlator(beside, MOST_SHIFT)
        self._powers = np.square(tones).sum(axis=1, keepdims=True) + 1e-9

    def likeness(self, tones: Array) -> Array:
        """Shape (patterns, shifts), from 0 to 1. The middle column is no shift.

        A fault's own tones must not lower it, so only those beside the pattern's count.
        """
        return np.asarray(2 * self._shared(tones) / (self._powers + self._heard(tones * tones)))

    def shift(self, tones: Array) -> tuple[int, float, bool] | None:
        """The pattern that fits best, the ratio of the tones to it, and whether none fits unshifted."""
        likeness = self.likeness(tones)
        # Among patterns that fit alike, the one that needs the least shift is the likeliest.
        ranked = likeness[:, 1:-1] - _SHIFT_COSTS
        pattern, column = divmod(int(ranked.argmax()), ranked.shape[1])
        below, top, above = likeness[pattern, column : column + 3].tolist()
        if top < LIKENESS:
            return None
        steps = (
            column
            + 1
            - MOST_SHIFT
            + min(max((above - below) / (2 * (2 * top - below - above) + 1e-9), -1), 1)
        )
        return pattern, float(np.exp(STEP * steps)), bool(likeness[:, MOST_SHIFT].max() < LIKENESS * top)


def _ratio(tones: Array, other: Array) -> float:
    """By which `other` is a shifted copy, or else 1. A neighbour's harmonics can fit in one direction."""
    there, back = _Patterns(tones[None]), _Patterns(other[None])
    copy = np.minimum(there.likeness(other), back.likeness(tones)[:, ::-1]).max() >= COPY
    return found[1] if copy and (found := there.shift(other)) else 1.0


def fit_speeds(running: Sequence[Example]) -> Fitted:
    """The tones of each speed and load. Empty without a `prominence` feature."""
    if PROMINENCE not in running[0].features:
        return Fitted()
    tones = np.stack([_tones(e.features[PROMINENCE]) for e in running[:: len(running) // 200 + 1]])
    powers = np.square(tones).sum(axis=1)
    alike = 2 * tones @ tones.T > LIKENESS * (powers + powers[:, None]) + 1e-9
    patterns: list[Array] = []
    left, fitting = np.ones(len(tones), bool), np.zeros(len(tones), bool)
    while (
        len(patterns) < MOST_STATES and (counts := (alike & left).sum(axis=1) * left).max() >= LEAST_WINDOWS
    ):
        members = alike[counts.argmax()] & left
        patterns.append(tones[members].mean(axis=0))
        finder = _Patterns(patterns[-1][None])
        ratios = np.array([found[1] if (found := finder.shift(each)) else np.nan for each in tones])
        left &= ~members & ~(np.abs(ratios - 1) < 2 * SAME_SPEED)
        fitting |= np.isfinite(ratios)
    usual = {"ripple": _ripple(np.mean([example.features[PROMINENCE] for example in running], axis=0))}
    if fitting.mean() < 2 / 3:
        return Fitted(usual)
    # Tones that are no shifted copy of the commonest ones belong to another load, at no speed of its own.
    speeds = np.array([_ratio(patterns[0], each) for each in patterns])
    shares = [(np.abs(speed / speeds - 1) < BEYOND - 1).argmax() for speed in speeds]
    return Fitted(
        usual
        | {
            "tones": np.stack(patterns),
            "speeds": speeds / np.quantile(speeds[np.unique(shares)], 0.5, method="nearest"),
        }
    )


class Speeds:
    """Speeds are shares of the middle one in training."""

    def __init__(self, fitted: Fitted, accepted: Sequence[float]) -> None:
        """`accepted` are the speeds that a user called normal."""
        self._tones, self._ripple = fitted.arrays.get("tones"), fitted.arrays.get("ripple")
        self._patterns = None if self._tones is None else _Patterns(self._tones)
        self._speeds: list[float] = fitted.arrays.get("speeds", np.ones(1)).tolist()
        self._known = [*self._speeds, *accepted]
        self.lowest, self.highest = min(self._known), max(self._known)

    def measure(self, prominence: Array | None, heard_hz: float) -> Shift | None:
        """None if the tones do not tell."""
        if self._tones is None or self._patterns is None or prominence is None:
            return None
        patterns, tones = self._patterns, _tones(prominence)
        if heard_hz < _GRID_HZ[-1]:
            patterns, tones = _Patterns(self._tones * (heard_hz > _GRID_HZ)), tones * (heard_hz > _GRID_HZ)
        if not (found := patterns.shift(tones)):
            return None
        pattern, ratio, sure = found
        return Shift(ratio * self._speeds[pattern], ratio, sure)

    def measure_roughly(self, prominence: Array | None) -> Shift | None:
        """A small change from the only learned speed, even without clear tones. None unless it fits well."""
        if self._ripple is None or prominence is None or self.several:
            return None
        reach = round(np.log(BEYOND**2) / STEP)
        likeness = np.correlate(np.pad(_ripple(prominence), reach), self._ripple, "valid")
        if COPY * likeness.max() < max(likeness[reach], LIKENESS / 2):
            return None
        ratio = float(np.exp(STEP * (likeness.argmax() - reach)))
        return Shift(ratio, ratio, sure=False)

    @property
    def several(self) -> bool:
        """Whether it was learned at speeds that lie further apart than one speed wanders."""
        return self.highest / self.lowest >= BEYOND**2

    def changes_in(self, window: Window, heard_hz: float) -> bool:
        """Whether a machine that was learned at several speeds changes speed within a window."""
        if not self.several:
            return False
        length = max(len(window.samples) // 8, RATE_HZ // 2)
        ends = (Window(window.samples[:length]), Window(window.samples[-length:]))
        first, last = (self.measure(PROMINENCE(end), heard_hz) for end in ends)
        return bool(first and last and abs(first.speed / last.speed - 1) > 4 * SAME_SPEED)

    def nearest(self, speed: float) -> float:
        return min(self._known, key=lambda known: abs(known - speed))

    def is_new(self, speed: float) -> bool:
        return not self.lowest / BEYOND <= speed <= self.highest * BEYOND


def slowed(window: Window, ratio: float) -> Window:
    """All of the window, as if the machine had run `ratio` times slower. Its length changes by that ratio."""
    return Window.from_native(stretched(window.native, ratio), window.native_rate_hz)
