"""The steady speeds and loads at which a machine was learned, and the pairs that it may run between."""

from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.geometry import Indices, squared_distances
from edgeasd.features.common import SPECTRUM
from edgeasd.model.examples import Example, stacked
from edgeasd.model.modes.clustering import LEAST_WINDOWS, SAME_STRUCTURE, fine_structure, mode_labels

APART_DB = 1.5
DISTINCT = 3.0
"""Points are this many times further apart than their own windows scatter. A restless machine has none."""


def operating_points(running: Sequence[Example]) -> tuple[Array, Indices]:
    """The mean spectrum of each point, as (points, bands), and the neighbouring ones, as (pairs, 2)."""
    labels = mode_labels(running, APART_DB)
    groups = [list(compress(running, labels == label)) for label in np.unique(labels)]
    groups = [group for group in groups if len(group) >= 2 * LEAST_WINDOWS] or [list(running)]
    spectra = [stacked(group, SPECTRUM) for group in groups]
    centres = np.stack([each.mean(axis=0) for each in spectra])
    scatter = [np.median(np.linalg.norm(each - each.mean(axis=0), axis=1)) for each in spectra]
    apart = np.sqrt(squared_distances(centres, centres))
    pairs = [
        (a, b)
        for a, b in combinations(range(len(centres)), 2)
        if apart[a, b] >= DISTINCT * max(scatter[a], scatter[b])
        and fine_structure(centres[a]) @ fine_structure(centres[b]) > SAME_STRUCTURE
        # A point that lies between two others makes a pair with each, and they make none together.
        and (apart[a] ** 2 + apart[b] ** 2).min() > 0.99 * apart[a, b] ** 2
    ]
    return centres, np.array(pairs, np.intp).reshape(-1, 2)
