"""Judging a machine that runs between two speeds or loads at which it was learned.

Real sound does not just stretch with speed: resonances stay where they are, and levels change. So the
sound is compared with a blend of the two, and allowed to differ from it by as much as they differ.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.base import Feature
from edgeasd.features.common import SPECTRUM
from edgeasd.model.examples import Example, stacked, typical_example
from edgeasd.model.modes.clustering import SAME_STRUCTURE, fine_structure, mode_labels

APART_DB = 1.5
DISTINCT = 3.0
"""Points are this many times further apart than their own windows scatter. A restless machine has none."""
LEAST_WINDOWS = 6
INSIDE = 0.15
"""A sound that is less than this share of the way from one point to the other is judged at that point."""
CLOSER, MOST_MISFIT_DB = 0.75, 2.5
"""And it must be near the blend, and nearer than to any point: a fault also makes a machine louder."""
_REACH = 2


def fit_points(running: Sequence[Example]) -> Fitted:
    """Empty unless the machine was heard at two or more distinct, steady points."""
    labels = mode_labels(running, APART_DB)
    groups = [
        group
        for label in np.unique(labels)
        if len(group := list(compress(running, labels == label))) >= LEAST_WINDOWS
    ]
    if len(groups) < 2:
        return Fitted()
    spectra = [stacked(group, SPECTRUM) for group in groups]
    centres = np.stack([each.mean(axis=0) for each in spectra])
    scatter = [np.median(np.linalg.norm(each - each.mean(axis=0), axis=1)) for each in spectra]
    pairs = [
        (a, b)
        for a, b in combinations(range(len(groups)), 2)
        if np.linalg.norm(centres[a] - centres[b]) >= DISTINCT * max(scatter[a], scatter[b])
        and fine_structure(centres[a]) @ fine_structure(centres[b]) > SAME_STRUCTURE
    ]
    typical = [typical_example(group) for group in groups]
    features = {f"feature{index}": stacked(typical, spec) for index, spec in enumerate(running[0].features)}
    return Fitted({"centres": centres, "pairs": np.array(pairs)} | features if pairs else {})


class OperatingPoints:
    def __init__(self, fitted: Fitted | None, specs: Sequence[Feature]) -> None:
        self._arrays = fitted.arrays if fitted else {}
        self._specs = specs

    def __bool__(self) -> bool:
        return bool(self._arrays)

    def at_nearest(self, example: Example) -> tuple[Example, float] | None:
        """A window between two points as if it were at one, and its mean distance in dB from their blend."""
        if not self._arrays:
            return None
        centres, pairs = self._arrays["centres"], self._arrays["pairs"]
        offsets = example.features[SPECTRUM] - centres
        spans = centres[pairs[:, 1]] - centres[pairs[:, 0]]
        shares = np.clip((offsets[pairs[:, 0]] * spans).sum(axis=1) / (spans * spans).sum(axis=1), 0, 1)
        misfits = np.abs(offsets[pairs[:, 0]] - shares[:, None] * spans).mean(axis=1)
        best = int(misfits.argmin())
        share = np.float32(shares[best])
        if not INSIDE < share < 1 - INSIDE or misfits[best] > min(
            MOST_MISFIT_DB, CLOSER * np.abs(offsets).mean(axis=1).min()
        ):
            return None
        features = dict(example.features)
        for index, spec in enumerate(self._specs):
            first, second = self._arrays[f"feature{index}"][pairs[best]]
            odd = features[spec] - (first + share * (second - first))
            allowed = _allowance(second - first)
            features[spec] = (first if share < 0.5 else second) + odd - np.clip(odd, -allowed, allowed)
        return replace(example, features=features), float(misfits[best])


def _allowance(difference: Array) -> Array:
    """For each dimension: the largest difference beside it, since a tone may have moved there."""
    sizes = np.abs(np.atleast_2d(difference)).max(axis=0)
    return np.asarray(
        sliding_window_view(np.pad(sizes, _REACH, "edge"), 2 * _REACH + 1).max(axis=1) + np.median(sizes)
    )
