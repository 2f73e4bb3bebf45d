"""Whether sound from elsewhere accounts for all that is odd in a window.

A beamformer measures two things in each band: its own output, and what is left when the machine is
blocked. If the second has grown, the first may have grown by a limited multiple of that. A window is
the surroundings' doing if, with that allowed for, it is like a window of normal sound.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.detectors.geometry import cover, squared_distances
from edgeasd.microphones.beamformer import FAINTEST_LEAK_DB, Beamformer

MOST_REFERENCES = 256
LIKELY = 6
"""Of those, the nearest with and without the allowance, which get a closer look."""
LEAST_SPREAD_DB = 0.2
NEIGHBOURS_IN_TIME = 2
"""On each side. They are more alike than a later window will be."""
USUAL_TIMES = 2.2
"""A window is like normal sound up to this many times the median distance among normal windows."""
REFERENCE_SPILL, ARRAY_SPILL = 1.5, 0.7
"""The most that outside sound adds to the output, for each unit that it adds with the machine blocked."""
BASS_SPILL = 0.15
"""An array blocks low notes from any side, so there the limit is this share of the machine's own ratio."""
UNEVEN, AROUND = 6.0, 8
"""A noise spills at most this many times as much in a band as in the median of those on either side."""
OTHER_PART, MOST_LEAK = 4.0, 0.25
"""A fault may sit in another part of the machine, which is blocked less well by this factor, up to that."""
MARGIN = 1.5
"""Of what the blocked sound would be without any noise."""
EXPLAINED = 0.8
"""The surroundings are the cause only if allowing for them brings the distance down to this share."""
DROWNED_DB = 3.0
"""Overall, or in a third of the bands: what is left of the noise is then as loud as the machine there."""


@dataclass(frozen=True)
class Blame:
    noise: bool = False
    drowned: bool = False


def fit_surroundings(normal: Sequence[Array], accepted: Sequence[Array]) -> Fitted:
    """From the `directions` of normal windows in the order heard, and of those that a user called normal."""
    heard = np.array([*normal, *accepted])
    heard = heard[..., : np.isfinite(heard).all(axis=(0, 1)).sum()]
    own_db = heard[: len(normal), 0]
    kept = cover(own_db, MOST_REFERENCES)
    reach = min(NEIGHBOURS_IN_TIME, len(normal) // 8)
    beside = np.abs(kept[:, None] - kept) <= reach
    references = own_db[kept]
    nearest = np.where(beside, np.inf, squared_distances(references, references)).argmin(axis=1)
    spread_db = np.sqrt(np.square(references - references[nearest]).mean(axis=0)) + LEAST_SPREAD_DB
    scaled = np.divide(references, spread_db, dtype=np.float32)
    distances = np.sqrt(
        np.where(beside, np.inf, squared_distances(scaled, scaled)).min(axis=1) / len(spread_db)
    )
    limit = max(USUAL_TIMES * np.median(distances), np.quantile(distances, 0.9))
    extra = len(normal) + cover(heard[len(normal) :, 0], MOST_REFERENCES) if accepted else kept[:0]
    return Fitted({"normal_db": heard[[*kept, *extra]], "spread_db": spread_db, "limit": np.array(limit)})


class Surroundings:
    def __init__(self, state: Fitted, beamformer: Beamformer) -> None:
        self._own, self._blocked = np.moveaxis(_power(state.arrays["normal_db"]), 1, 0)
        self._spread_db, self._limit = state.arrays["spread_db"], float(state.arrays["limit"])
        ratios = self._blocked / self._own
        if beamformer.layout.reference is None:
            self._spill = np.maximum(ARRAY_SPILL, BASS_SPILL / ratios)
            # Where the machine is faint, the learned ratio is that of the room.
            ratios = np.minimum(ratios, 10 ** (beamformer.leak_db / 10))
        else:
            self._spill = np.full_like(ratios, REFERENCE_SPILL)
            ratios = np.full_like(ratios, 10 ** (max(beamformer.leak_db, FAINTEST_LEAK_DB) / 10))
        self._leak = np.maximum(ratios, np.minimum(OTHER_PART * ratios, MOST_LEAK))
        """What the machine adds to the blocked sound, at most, for each unit of its own."""

    def blame(self, directions: Array) -> Blame:
        bands = slice(min(len(self._spread_db), int(np.isfinite(directions[0]).sum())))
        own, blocked = _power(directions[:, bands])
        normal = self._own[:, bands]
        expected = self._blocked[:, bands] + self._leak[:, bands] * np.maximum(own - normal, 0)
        allowed = self._spill[:, bands] * np.maximum(blocked - MARGIN * expected, 0)
        change_db, allowed = 10 * np.log10(own / normal), allowed / normal
        plain, loose = self._distance(change_db, 0 * allowed), self._distance(change_db, allowed)
        likely = np.union1d(plain.argsort()[:LIKELY], loose.argsort()[:LIKELY])
        left = self._distance(change_db[likely], _evened(allowed[likely], own / normal[likely] - 1))
        if left.min() > min(self._limit, EXPLAINED * float(plain.min())):
            return Blame()
        best = likely[left.argmin()]
        overall_db = 10 * np.log10(own.sum() / normal[best].sum())
        return Blame(
            noise=True, drowned=bool(max(overall_db, np.quantile(change_db[best], 2 / 3)) >= DROWNED_DB)
        )

    def _distance(self, change_db: Array, allowed: Array) -> Array:
        """From normal windows, if each band may have grown by the share `allowed`. Noise never takes away."""
        left_db = change_db - np.clip(change_db, 0, 10 * np.log10(1 + allowed))
        return np.asarray(np.square(left_db / self._spread_db[: left_db.shape[-1]]).mean(axis=-1) ** 0.5)


def _evened(allowed: Array, grown: Array) -> Array:
    """Less where a band has grown far more than those around it and the blocked sound has not: a new tone."""
    used = np.divide(grown.clip(0), allowed, out=np.full_like(grown, np.inf), where=allowed > 1)
    around = sliding_window_view(np.pad(used, ((0, 0), (AROUND, AROUND)), "reflect"), 2 * AROUND + 1, axis=1)
    return np.asarray(allowed * np.minimum(1, UNEVEN * np.sort(around)[..., AROUND]))


def _power(decibels: Array) -> Array:
    return np.asarray(10 ** (decibels.astype(float) / 10))
