"""The range of frequencies that a model has learned, and how sound with another range is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.detectors.geometry import Indices, cover
from edgeasd.features.common import BANDS, ENERGY
from edgeasd.features.wideband import (
    EMPTY_DB,
    LOWEST_BAND,
    TOPS_HZ,
    TREBLE,
    TREBLE_EDGES_HZ,
    Wideband,
    bandwidth_hz,
    is_empty,
    usual_bandwidth_hz,
)
from edgeasd.model.examples import Example, stacked
from edgeasd.model.recipe import Recipe

WIDEBAND = Wideband()
STAND_INS = 64
"""Normal windows that are kept to supply the bands that a sound lacks."""
ALIKE = 5
NARROWER = 0.9
"""Bandwidths within this ratio count as the same."""
DULLED_DB, LOST_DB, FILTERED_DB = 4.0, 8.0, 25.0
"""Against training: a band where a filter sets in, one above a cliff or at dither, and any other lost one."""
BORDER_BANDS = 4


@dataclass(frozen=True)
class Treble:
    """A window's bands above 7.2 kHz beside normal ones: only those that it and the model both hold."""

    edges_hz: Array
    """(bands + 1,)."""
    change_db: Array
    spread_db: Array
    """(bands,): how much the normal windows vary."""


def fit_bandwidth(recipe: Recipe, examples: Sequence[Example]) -> Fitted:
    """For one machine. It is empty if the recipe has no `wideband` feature."""
    if WIDEBAND not in recipe.specs():
        return Fitted()
    top_hz = usual_bandwidth_hz([example.features[WIDEBAND] for example in examples])
    whole = [example for example in examples if bandwidth_hz(example.features[WIDEBAND]) >= top_hz]
    kept = [whole[i] for i in cover(stacked(whole, ENERGY), STAND_INS)]
    specs = {f"feature{i}": spec for i, spec in enumerate(recipe.specs()) if spec.tops_hz() is not None}
    return Fitted({"hz": np.array(top_hz)} | {name: stacked(kept, spec) for name, spec in specs.items()})


class Bandwidth:
    """`fitted` is None for a model that was saved before bandwidths were recorded."""

    def __init__(self, recipe: Recipe, fitted: Fitted | None) -> None:
        arrays = fitted.arrays if fitted else {}
        self.hz = float(arrays.get("hz", BANDS.high_hz))
        """The highest frequency that the model judges."""
        self._window_s = recipe.window_s
        self._normal = {
            s: arrays[f"feature{i}"] for i, s in enumerate(recipe.specs()) if f"feature{i}" in arrays
        }

    def heard_hz(self, example: Example) -> float:
        """How much of the model's range a window holds: `hz`, unless it is clearly narrower."""
        if not self._normal:
            heard_hz = bandwidth_hz(example.features[ENERGY])
            return heard_hz if heard_hz < NARROWER * self.hz else self.hz
        # The lower bands come first, as a poor resampler leaves images of them in the treble.
        for top_hz in sorted({min(self.hz, BANDS.high_hz), self.hz}):
            if (heard_hz := self._heard_up_to(example, top_hz)) < top_hz:
                return heard_hz
        return self.hz

    def _heard_up_to(self, example: Example, top_hz: float) -> float:
        energies, top = example.features[WIDEBAND], np.count_nonzero(top_hz >= TOPS_HZ) - 1
        energies = energies[: max(TREBLE.start, top + 1)]
        # The lower bands must all be there. Any other limit was itself found by a cliff, or does no harm.
        least_hz = top_hz if top_hz == BANDS.high_hz else NARROWER * top_hz
        has_cliff = (cliff_hz := bandwidth_hz(energies)) < least_hz
        if not has_cliff and not is_empty(energies)[top]:
            return top_hz
        normal = self._normal[WIDEBAND][self._alike(example, TOPS_HZ[LOWEST_BAND])[0]]
        lost_db = normal[: top + 1] - energies[: top + 1]
        lost_db -= max(0, np.median(lost_db[:LOWEST_BAND]))
        # A loud hiss also ends in a cliff, but leaves the bands above it as they were.
        least_db = LOST_DB if has_cliff or energies[top] <= EMPTY_DB else FILTERED_DB
        if lost_db[-BORDER_BANDS:].max() < least_db:
            return top_hz
        kept = np.flatnonzero(lost_db[:-BORDER_BANDS] < DULLED_DB).max(initial=0) - 2
        if has_cliff:
            # A gentle filter sets in well below its cliff.
            edge = np.count_nonzero(cliff_hz >= TOPS_HZ) - 1
            return cliff_hz if cliff_hz >= BANDS.high_hz else float(TOPS_HZ[np.clip(kept, edge - 4, edge)])
        return float(TOPS_HZ[kept]) if kept >= LOWEST_BAND else top_hz

    def can_judge(self, heard_hz: float) -> bool:
        """False if a score would mistake the missing bands for a fault: without a `wideband` feature."""
        return bool(self._normal) or heard_hz >= self.hz

    def fill(self, example: Example, heard_hz: float) -> Example:
        """The example, with normal values in the bands under 7.2 kHz that it or the model lacks.

        Those come from the most alike normal window, so they are no evidence of anything.
        """
        if heard_hz >= BANDS.high_hz or not self._normal:
            return example
        energies, nearest = example.features[WIDEBAND], self._alike(example, heard_hz)[0]
        gain_db = 0.0
        if heard_hz < self.hz:
            # A step at the border would be heard as a change.
            change_db = (energies - self._normal[WIDEBAND][nearest])[heard_hz >= TOPS_HZ]
            gain_db = float(change_db[-BORDER_BANDS:].mean())
        elif bandwidth_hz(energies) * NARROWER <= self.hz:
            return example
        features = dict(example.features)
        for spec, normal in self._normal.items():
            stand_in = spec.at_gain(normal[nearest], gain_db, self._window_s)
            features[spec] = np.where(np.asarray(spec.tops_hz()) > heard_hz, stand_in, features[spec])
        return replace(example, features=features)

    def treble(self, example: Example, heard_hz: float) -> Treble:
        """For an explanation. It has no bands if `heard_hz` is 7.2 kHz or less."""
        count = np.count_nonzero(TOPS_HZ[TREBLE] <= heard_hz)
        edges_hz = TREBLE_EDGES_HZ[: count + 1].astype(np.float32)
        if not count:
            return Treble(edges_hz, edges_hz[:0], edges_hz[:0])
        normal = self._normal[WIDEBAND][self._alike(example, BANDS.high_hz), TREBLE][:, :count]
        change_db = example.features[WIDEBAND][TREBLE][:count] - normal.mean(axis=0)
        return Treble(edges_hz, change_db, normal.std(axis=0))

    def _alike(self, example: Example, top_hz: float) -> Indices:
        """The stand-ins whose bands up to `top_hz` are most like the example's, nearest first."""
        bands = top_hz >= TOPS_HZ
        change_db = example.features[WIDEBAND][bands] - self._normal[WIDEBAND][:, bands]
        costs = change_db.std(axis=1) + 0.1 * np.abs(change_db.mean(axis=1))
        alike = np.argsort(costs)[:ALIKE]
        return np.asarray(alike[costs[alike] <= 2 * costs.min() + 0.5])
