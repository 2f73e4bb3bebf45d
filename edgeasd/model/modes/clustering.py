"""The plainly different ways in which a machine sounds: off, idle, loaded."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.geometry import Indices, cells, squared_distances
from edgeasd.features.common import PEAKS, SPECTRUM
from edgeasd.model.examples import Example, stacked
from edgeasd.model.summary import Mode

APART_DB = 5.0
"""RMS over the bands, between the mean spectra of two states."""
LEAST_WINDOWS = 3
MOST_STATES = 12
STEP_DB = 6.0
"""A window whose level moves this far may hold a start or a stop."""
FAINT_STRUCTURE_DB = 1.0
SAME_STRUCTURE = 0.6
"""Two sounds whose `fine_structure` correlates this well come from the same running machine."""
TONE_BANDS = 44
"""The narrow ones, up to 2.6 kHz."""


def fine_structure(spectrum: Array) -> Array:
    """What stands out from the neighbouring bands, with a norm of 1, or less if hardly anything does."""
    detail = spectrum[2 : TONE_BANDS - 2] - np.convolve(spectrum[:TONE_BANDS], np.full(5, 0.2), "valid")
    return np.asarray(detail / max(float(np.linalg.norm(detail)), FAINT_STRUCTURE_DB * len(detail) ** 0.5))


def without_starts_and_stops(examples: Sequence[Example]) -> Sequence[Example]:
    """Those would make modes of their own, and fill the gap between running and off."""
    ends_db = stacked(examples, PEAKS)[:, [0, -1]].mean(axis=2)
    level = (np.ptp(ends_db, axis=1) < STEP_DB) & (np.array([e.edge_db for e in examples]) > -STEP_DB)
    return list(compress(examples, level)) if level.sum() >= LEAST_WINDOWS else examples


def mode_labels(examples: Sequence[Example], apart_db: float = APART_DB) -> Indices:
    """Each example's state, counted from 0."""
    points = stacked(examples, SPECTRUM)
    apart = apart_db * np.sqrt(points.shape[1])
    labels = cells(points, 2 * MOST_STATES, apart)
    while True:
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(sizes) == 1:
            return labels
        centres = np.stack([points[labels == label].mean(axis=0) for label in range(len(sizes))])
        gaps = np.sqrt(squared_distances(centres, centres))
        np.fill_diagonal(gaps, np.inf)
        if gaps.min() < apart:
            merged = gaps.min(axis=1).argmin()
        elif sizes.min() < LEAST_WINDOWS or len(sizes) > MOST_STATES:
            merged = sizes.argmin()
        else:
            return labels
        labels[labels == merged] = gaps[merged].argmin()


def heard_modes(examples: Sequence[Example]) -> list[Mode]:
    """The states among normal examples, commonest first. It takes milliseconds."""
    if not (normal := [example for example in examples if not example.label]):
        return []
    normal = list(without_starts_and_stops(normal))
    labels = mode_labels(normal)
    levels_dbfs, weights = np.array([(e.level_dbfs, e.weight) for e in normal]).T
    states = [
        Mode(
            level_dbfs=float(np.median(levels_dbfs[labels == label])),
            share=float(weights[labels == label].sum() / weights.sum()),
        )
        for label in np.unique(labels)
    ]
    return sorted(states, key=lambda state: -state.share)
