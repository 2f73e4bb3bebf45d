"""The range of frequencies that a model has learned, and how much of it a window holds."""

from collections.abc import Sequence

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.common import BANDS, ENERGY
from edgeasd.features.wideband import (
    EMPTY_DB,
    LOWEST_BAND,
    TOPS_HZ,
    TREBLE,
    WIDEBAND,
    bandwidth_hz,
    is_empty,
    usual_bandwidth_hz,
)
from edgeasd.model.corrections.references import References
from edgeasd.model.examples import Example

NARROWER = 0.9
"""Bandwidths within this ratio count as the same."""
DULLED_DB, LOST_DB, FILTERED_DB = 4.0, 8.0, 25.0
"""A band has fallen by the first where a filter sets in. It is lost at the second if it lies above a cliff or
holds only dither, and otherwise at the third."""
BORDER_BANDS = 4


def fit_bandwidth(examples: Sequence[Example]) -> Fitted:
    spec = WIDEBAND if WIDEBAND in examples[0].features else ENERGY
    return Fitted({"hz": np.array(usual_bandwidth_hz([example.features[spec] for example in examples]))})


class Bandwidth:
    def __init__(self, fitted: Fitted, references: References) -> None:
        self.hz = float(fitted.arrays["hz"])
        """The highest frequency that the model judges."""
        self._references = references
        self._wideband = WIDEBAND in references.features(0)

    def heard_hz(self, example: Example) -> float:
        """How much of the model's range a window holds: `hz`, unless it is clearly narrower."""
        if not self._wideband:
            heard_hz = bandwidth_hz(example.features[ENERGY])
            return heard_hz if heard_hz < NARROWER * self.hz else self.hz
        # The lower bands come first, as a poor resampler leaves images of them in the treble.
        for top_hz in sorted({min(self.hz, BANDS.high_hz), self.hz}):
            if (heard_hz := self._heard_up_to(example, top_hz)) < top_hz:
                return heard_hz
        return self.hz

    def _heard_up_to(self, example: Example, top_hz: float) -> float:
        top = int(np.searchsorted(TOPS_HZ, top_hz, "right")) - 1
        energies = example.features[WIDEBAND][: max(TREBLE.start, top + 1)]
        # The lower bands must all be there. Any other limit was itself found by a cliff, or does no harm.
        least_hz = top_hz if top_hz == BANDS.high_hz else NARROWER * top_hz
        if not is_empty(energies)[top] and top == len(energies) - 1:
            return top_hz
        has_cliff = (cliff_hz := bandwidth_hz(energies)) < least_hz
        if not has_cliff and not is_empty(energies)[top]:
            return top_hz
        lost_db = self._lost_db(example)[: top + 1]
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

    def _lost_db(self, example: Example) -> Array:
        """How far each band has fallen from the known sound with the same low bands, beyond their gain."""
        match = self._references.match(example, TOPS_HZ[LOWEST_BAND])
        usual = self._references.features(match.alike[0])[WIDEBAND]
        return usual + np.float32(min(0.0, match.gain_db)) - example.features[WIDEBAND]

    def can_judge(self, heard_hz: float) -> bool:
        """Only a recipe with a `wideband` feature can leave missing bands out of its score."""
        return self._wideband or heard_hz >= self.hz

    def must_fill(self, example: Example, heard_hz: float) -> bool:
        """Whether the detectors would be given a band that only one of the sound and the model holds."""
        if not self._wideband or heard_hz >= BANDS.high_hz:
            return False
        return heard_hz < self.hz or NARROWER * bandwidth_hz(example.features[WIDEBAND]) > self.hz
