"""The score of a whole unit, and the limit that good units set for it.

A unit's score joins its highest window score with how far its spectrum lies from those of the good units.
If bad units are known, it also rises as the spectrum moves their way. No window's score depends on this.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.bands import Steady
from edgeasd.features.base import Feature
from edgeasd.features.common import BANDS
from edgeasd.model.model import Model, Verdict, part_key
from edgeasd.model.recipe import Recipe

PART = "unit-limit"
SPREADS = 4.0
"""A score of 1 is this many spreads above the typical good unit, which is much like a window's scale."""
NEIGHBOURS = 2
LEAST_SHARE = 0.8
"""A clip with this share of a window is still judged."""
QUIET = Steady(of=BANDS, share=0.3)
"""A unit's spectrum is that of its quietest frames, in which the factory's noise covers least."""


@dataclass(frozen=True)
class Measure:
    """What the limit needs to know of one unit."""

    highest: float
    """Of the scores of its whole windows."""
    last: float
    """The score of the last, overlapping window. Either is minus infinity if there is no such window."""
    shape_db: Array
    """Its mean spectrum, less its level."""
    gain_db: float
    """How much louder it is than the training sound that it is most like."""
    length_s: float


def unit_specs(recipe: Recipe) -> list[Feature]:
    """What is kept of each window of a unit, so that a limit can be set again."""
    return list(dict.fromkeys([*recipe.specs(), QUIET]))


def piece_lengths(windows: int, unit_windows: int) -> list[int]:
    """How many whole windows each unit of a recording takes. The last also takes what is left over."""
    count = max(1, windows // unit_windows)
    return [unit_windows] * (count - 1) + [windows - unit_windows * (count - 1)]


class Meter:
    """Measures a recording as one unit, or a long one as a row of units."""

    def __init__(self, unit_windows: int) -> None:
        self._unit_windows = unit_windows
        self._rows: list[tuple[float, bool, float, float, Array]] = []

    def add(self, verdict: Verdict, quiet_db: Array, adds_s: float, whole: bool) -> list[Measure]:
        """Take a judged window. Returns the unit before it, once that is known not to be the last."""
        self._rows.append((verdict.score, whole, adds_s, verdict.match.gain_db, quiet_db))
        first, *others = piece_lengths(len(self._rows) - (not whole), self._unit_windows)
        return [self._take(first)] if others else []

    def finish(self) -> list[Measure]:
        return [self._take(len(self._rows))] if self._rows else []

    def _take(self, count: int) -> Measure:
        rows, self._rows = self._rows[:count], self._rows[count:]
        scores, whole, weights, gains_db, spectra = map(np.array, zip(*rows, strict=True))
        spectrum = np.average(spectra, axis=0, weights=weights)
        return Measure(
            float(scores[whole].max(initial=-math.inf)),
            float(scores[~whole].max(initial=-math.inf)),
            (spectrum - spectrum.mean()).astype(np.float32),
            float(np.average(gains_db, weights=weights)),
            float(weights.sum()),
        )


@dataclass(frozen=True)
class Signs:
    """How a unit's spectrum compares with those of the known units."""

    distance: float
    """The logarithm of its squared distance from the nearest good units."""
    along: float
    """How far it has moved in the direction that the bad units share."""
    likeness: float
    """How much better the nearest bad unit explains it than the good ones do, in spreads."""


@dataclass(frozen=True)
class Spectra:
    """Those of the known units, whitened so that the good ones vary alike in every direction."""

    centre_db: Array
    whitening: Array
    good: Array
    bad: Array

    def place(self, shapes_db: Array) -> Array:
        return np.asarray((shapes_db - self.centre_db) @ self.whitening)

    def signs(self, measure: Measure) -> Signs:
        point = self.place(measure.shape_db)
        nearest = np.sort(np.square(self.good - point).sum(axis=1))[:NEIGHBOURS]
        distance = math.log(float(nearest.mean()) + 1.0)
        if not len(self.bad):
            return Signs(distance, 0.0, -math.inf)
        lengths = np.linalg.norm(self.bad, axis=1) + 1e-6
        towards = self.bad / lengths[:, None]
        shared = towards.mean(axis=0)
        along = point @ shared / (np.linalg.norm(shared) + 1e-6)
        gain = float(min(point @ point, nearest[0]) - np.square(self.bad - point).sum(axis=1).min())
        return Signs(distance, float(along), math.sqrt(gain) if gain > 0 else -math.inf)


@dataclass(frozen=True)
class Scales:
    """Each field but the first three is a centre and a spread, from good units that were held out."""

    last_excess: float
    """Taken off the score of the last, overlapping window. Training never hears a clip's end."""
    usual_s: float
    """The length of the good units."""
    directed: bool
    """Whether the bad units share a direction that is worth following."""
    windows: Sequence[float] = (0.0, 1.0)
    distance: Sequence[float] = (0.0, 1.0)
    oddness: Sequence[float] = (0.0, 1.0)
    along: Sequence[float] = (0.0, 1.0)
    joined: Sequence[float] = (0.0, 1.0)

    def of_windows(self, measure: Measure, _: Signs) -> float:
        return _standard(max(measure.highest, measure.last - self.last_excess), self.windows)

    def of_distance(self, measure: Measure, signs: Signs) -> float:
        # The spectrum of a shorter clip is noisier, which is no fault of the unit.
        share = min(max(measure.length_s / self.usual_s, LEAST_SHARE), 1.0)
        return _standard(signs.distance + math.log(share), self.distance)

    def of_oddness(self, measure: Measure, signs: Signs) -> float:
        return _standard(self.of_windows(measure, signs) + self.of_distance(measure, signs), self.oddness)

    def of_along(self, _: Measure, signs: Signs) -> float:
        return _standard(signs.along, self.along)

    def of_joined(self, measure: Measure, signs: Signs) -> float:
        along = self.of_along(measure, signs) if self.directed else -math.inf
        return _standard(float(np.logaddexp(self.of_oddness(measure, signs), along)), self.joined)

    def score(self, measure: Measure, signs: Signs) -> float:
        return max(self.of_joined(measure, signs), signs.likeness) / SPREADS


def _standard(value: float, scale: Sequence[float]) -> float:
    return (value - scale[0]) / scale[1]


@dataclass(frozen=True)
class Rating:
    score: float
    like_bad: bool
    """Whether the known bad units account for more of the score than the good ones do."""


@dataclass(frozen=True)
class UnitLimit:
    spectra: Spectra
    scales: Scales

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """None unless the model has a limit. `model.summary.limit` holds its figures."""
        if not (part := model.states.get(part_key(PART, model.calibration, model.machine))):
            return None
        arrays: Mapping[str, Any] = part.arrays
        return cls(
            Spectra(**{field.name: arrays[f"spectra.{field.name}"] for field in fields(Spectra)}),
            Scales(**{field.name: arrays[f"scales.{field.name}"].tolist() for field in fields(Scales)}),
        )

    def fitted(self) -> Fitted:
        parts = vars(self).items()
        return Fitted({f"{name}.{k}": np.asarray(v) for name, part in parts for k, v in vars(part).items()})

    def rate(self, measure: Measure) -> Rating:
        scales, signs = self.scales, self.spectra.signs(measure)
        along = scales.of_along(measure, signs) if scales.directed else -math.inf
        return Rating(
            scales.score(measure, signs), max(along, signs.likeness) > scales.of_oddness(measure, signs)
        )
