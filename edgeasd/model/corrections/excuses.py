"""Differences from the reference window that are no fault, and the one step that takes them out.

An excuse says how far each value of each feature may lie below and above the reference's. Excuses add up.
They move a value toward the reference and never past it, so all that is beyond them is still heard.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.features.base import Feature
from edgeasd.features.common import ENERGY
from edgeasd.features.wideband import TOPS_HZ
from edgeasd.model.examples import Example, Features
from edgeasd.model.modes.duty_cycle import MISSING_DB

Excuse = Mapping[Feature, tuple[Array, Array]]
"""By feature: the lowest and the highest difference. The first is at most 0, and the second at least 0."""


def excused(example: Example, reference: Features, excuses: Iterable[Excuse]) -> Example:
    """The example as if it did not hold what the excuses allow for."""
    features = dict(example.features)
    for excuse in excuses:
        for spec, (low, high) in excuse.items():
            features[spec] = features[spec] - np.clip(features[spec] - reference[spec], low, high)
    return replace(example, features=features)


def any_difference(where: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Bounds that give the reference's own values in these dimensions, and leave the others alone."""
    reach = np.where(where, np.float32(np.inf), np.float32(0))
    return -reach, reach


def missing_bands(reference: Features, heard_hz: float) -> Excuse:
    """Bands that the sound or the model lacks are no evidence of anything."""
    return {
        spec: any_difference(tops_hz > heard_hz)
        for spec in reference
        if (tops_hz := spec.tops_hz()) is not None
    }


def quieter_room(example: Example, reference: Features) -> Excuse:
    """In a pause, a band that has become quieter only shows that something else in the room has stopped."""
    fallen = np.convolve(example.features[ENERGY] < reference[ENERGY] - MISSING_DB, np.ones(3), "same") > 0
    return {
        spec: any_difference(np.append(fallen, False)[np.searchsorted(TOPS_HZ[: len(fallen)], tops_hz)])
        for spec in reference
        if (tops_hz := spec.tops_hz()) is not None
    }


def between(reference: Features, other: Features, share: float) -> Excuse:
    """For a machine that runs this share of the way from one operating point to another.

    Real sound does not just stretch with speed: resonances stay where they are, and levels change. So it
    may differ from the blend of the two points by as much as they differ, in that band or beside it.
    """
    excuse = {}
    for spec, value in reference.items():
        difference = other[spec] - value
        sizes = np.abs(np.atleast_2d(difference)).max(axis=0)
        allowed = sliding_window_view(np.pad(sizes, 2, "edge"), 5).max(axis=1) + np.median(sizes)
        excuse[spec] = np.float32(share) * difference - allowed, np.float32(share) * difference + allowed
    return excuse
