"""The machine's speed, from how far its tones have moved, and undoing a change of it."""

from collections.abc import Sequence

import numpy as np
import soxr

from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.detectors.base import Fitted
from edgeasd.features.prominence import NARROW_BANDS, PROMINENCE
from edgeasd.model.examples import Example, typical_example
from edgeasd.model.modes.clustering import LEAST_WINDOWS

STEP = 0.003
"""Of the logarithmic frequency axis, on which a change of speed is a shift."""
MOST_SHIFT = 200
"""In steps: from 55% to 180% of the usual speed."""
TONE_DB = 2.0
LIKENESS = 0.7
"""The least correlation at which a window is taken to hold the machine's tones."""
SAME_SPEED = 0.004
BEYOND = 1.04
"""A speed within this ratio of the learned range is not new."""
TRIED = 3
_SAMPLED = 200
_GRID_HZ = np.exp(np.arange(np.log(60), np.log(6_500), STEP))
# The axis is far finer than the bands at its low end, which would otherwise outweigh the rest.
_WEIGHTS = np.sqrt(_GRID_HZ / (_GRID_HZ + NARROW_BANDS.knee_hz))
_CENTRES_HZ = NARROW_BANDS.centres_hz


def _tones(prominence: Array) -> Array:
    over_db = np.interp(_GRID_HZ, _CENTRES_HZ, np.maximum(prominence - TONE_DB, 0))
    return np.asarray(_WEIGHTS * over_db, np.float32)


def _speed(tones: Array, usual: Array) -> float | None:
    padded = np.pad(tones, MOST_SHIFT)
    matches = np.correlate(padded, usual)
    best = 1 + int(matches[1:-1].argmax())
    # A fault's own tones must not lower the likeness, so only those beside the machine's count.
    beside = padded[best : best + len(usual)][usual > usual.max() / 20]
    if matches[best] <= LIKENESS * np.linalg.norm(usual) * np.linalg.norm(beside):
        return None
    below, top, above = matches[best - 1 : best + 2]
    return float(
        np.exp(STEP * (best - MOST_SHIFT + (above - below) / (2 * (2 * top - below - above) + 1e-9)))
    )


def fit_speeds(running: Sequence[Example], accepted: Sequence[Example]) -> Fitted:
    """Empty if the recipe has no `prominence` feature, or the machine no tones that tell its speed."""
    if PROMINENCE not in running[0].features:
        return Fitted()
    sample = running[:: len(running) // _SAMPLED + 1]
    tones, usual = (
        [_tones(example.features[PROMINENCE]) for example in sample],
        _tones(typical_example(sample).features[PROMINENCE]),
    )
    for _ in range(2):
        speeds = np.array([_speed(each, usual) or np.nan for each in tones])
        if np.isnan(speeds).mean() > 1 / 3:
            return Fitted()
        middle = np.nanquantile(speeds, 0.5, method="nearest")
        usual = np.mean(
            [each for each, s in zip(tones, speeds, strict=True) if abs(s / middle - 1) < SAME_SPEED], axis=0
        )
    speeds = np.sort(speeds[np.isfinite(speeds)] / middle)
    near = np.abs(speeds[:, None] / speeds - 1) < SAME_SPEED
    learned: list[float] = []
    for index in np.argsort(-near.sum(axis=1), kind="stable"):  # the commonest first
        apart = all(abs(speeds[index] / other - 1) > 2 * SAME_SPEED for other in learned)
        if not learned or (apart and near[index].sum() >= LEAST_WINDOWS):
            learned.append(float(np.median(speeds[near[index]])))
    known = [*learned, *(example.speed for example in accepted if example.speed)]
    return Fitted({"tones": usual, "learned": np.array(learned), "range": np.array([min(known), max(known)])})


class Speeds:
    """Speeds are shares of the middle one in training."""

    def __init__(self, fitted: Fitted | None) -> None:
        self._arrays = fitted.arrays if fitted else {}
        self.lowest, self.highest = map(float, self._arrays.get("range", (1, 1)))

    def of(self, example: Example) -> float | None:
        return _speed(_tones(example.features[PROMINENCE]), self._arrays["tones"]) if self._arrays else None

    def changes_in(self, window: Window) -> bool:
        """Whether a machine that was learned at several speeds changes speed within a window."""
        if self.highest / self.lowest < BEYOND:
            return False
        length = max(len(window.samples) // 8, RATE_HZ // 2)
        ends = (Window(window.samples[:length]), Window(window.samples[-length:]))
        first, last = (_speed(_tones(PROMINENCE(end)), self._arrays["tones"]) for end in ends)
        return bool(first and last and abs(first / last - 1) > 4 * SAME_SPEED)

    def was_learned(self, speed: float) -> bool:
        return bool(np.abs(np.log(speed / self._arrays["learned"])).min() < np.log(BEYOND))

    def is_new(self, speed: float | None) -> bool:
        return speed is not None and not self.lowest / BEYOND <= speed <= self.highest * BEYOND

    def changes(self, speed: float) -> list[float]:
        """Its ratios to the nearest learned speeds, since the very nearest may be of another mode."""
        ratios = sorted((speed / self._arrays["learned"]).tolist(), key=lambda ratio: abs(np.log(ratio)))
        return [ratio for ratio in ratios[:TRIED] if abs(ratio - 1) > SAME_SPEED]


def slowed(window: Window, ratio: float) -> Window:
    """The window as if the machine had run `ratio` times slower, cut to its length if it is then longer."""
    native = soxr.resample(window.native, 1.0, ratio)[: len(window.native)]
    return Window.from_native(native, window.native_rate_hz)
