"""Sounds that a user called normal: how strong one is in a window, and what that excuses.

The detectors are not retrained on such a sound. A window without it therefore scores as before, and in a
window with it, all that the sound does not account for is still heard.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.detectors.geometry import Indices
from edgeasd.features.base import Feature
from edgeasd.features.common import ENERGY, PEAKS, RHYTHM, SPECTRUM
from edgeasd.features.wideband import TOPS_HZ
from edgeasd.model.corrections.excuses import Excuse
from edgeasd.model.examples import Example, Features, stacked

FAINTEST, LOUDEST = 0.004, 8.0
"""The sound's power, against what it was when the user heard it. A much louder sound is a new one."""
MARGIN = 1.5
"""The power that is excused, against the power that is measured."""
BROAD_DB = 1.25
"""A sound that changes the shape of half of the bands by this much would hide many faults."""
WANDER = 1.02
"""Load and temperature move a tone by up to this ratio."""
_NEPERS = np.float32(np.log(10) / 10)


class AcceptedSound:
    def __init__(self, fitted: Fitted, specs: Sequence[Feature]) -> None:
        self._arrays = arrays = fitted.arrays
        self._bounds = {spec: (arrays[f"low{i}"], arrays[f"high{i}"]) for i, spec in enumerate(specs)}
        self.id = str(arrays["id"])
        self.broad = np.median(np.abs(arrays["steady_db"] - np.median(arrays["steady_db"]))) > BROAD_DB
        self.rhythm_db: Array = arrays["rhythm_db"]
        self.ceiling_db: Array = arrays["ceiling_db"]
        """These two are the sound's own knocks and peaks, which an alert must not name as new."""

    def mixed_with(self, spectra: Array) -> Array:
        """Shape (strengths, spectra, bands): each spectrum with this sound in it, at strengths 3 dB apart."""
        strengths = np.geomspace(1 / LOUDEST, LOUDEST, 7, dtype=np.float32)[:, None, None]
        change_db, powers = self._arrays["steady_db"], strengths * self._prominence(spectra, "spectrum")
        return spectra + _at_power(change_db.clip(0), powers) - _at_power((-change_db).clip(0), strengths)

    def excuse(self, example: Example, reference: Features, slowed_by: float) -> Excuse:
        """Empty if the window does not hold the sound. Undoing a speed moves a tone that did not move."""
        reach = round(max(WANDER, slowed_by, 1 / slowed_by), 2)
        prominence = self._prominence(reference[ENERGY], "energy")
        change_db = example.features[ENERGY] - reference[ENERGY]
        if (strength := self._strength(change_db, prominence, reach)) < FAINTEST:
            return {}
        # Texture and modulation hear a sound long after it has stopped adding to the energy.
        powers = np.float32(MARGIN * min(max(strength, strength**0.7), LOUDEST)) * prominence
        excuse = {}
        for spec, (low, high) in self._bounds.items():
            if (tops_hz := spec.tops_hz()) is None:
                excuse[spec] = -_at_power(-low, np.median(powers)), _at_power(high, np.median(powers))
            else:
                power, near = np.interp(tops_hz, TOPS_HZ[: len(powers)], powers), _nearby(spec, reach)
                excuse[spec] = (
                    -_at_power(-low, power)[near].max(axis=1),
                    _at_power(high, power)[near].max(axis=1),
                )
        return excuse

    def _prominence(self, levels_db: Array, name: str) -> Array:
        """How many times more the sound stands out from these levels than from those that it was heard in."""
        return np.asarray(np.exp(_NEPERS * np.maximum(self._arrays[name] - levels_db, 0)))

    def _strength(self, change_db: Array, prominence: Array, reach: float) -> float:
        """The sound's power in a window: 1 as it was, and 0 if only a few of its bands have moved."""
        own_db, near = self._arrays["clear_db"], _nearby(ENERGY, reach)
        if not len(bands := np.flatnonzero(own_db)):
            return 1.0
        rises = own_db[bands] > 0
        heard_db, then_db = (
            np.where(rises, db[near[bands]].max(axis=1), db[bands]) for db in (change_db, own_db)
        )
        ratios = (
            np.expm1(_NEPERS * heard_db) / np.expm1(_NEPERS * then_db) / np.where(rises, prominence[bands], 1)
        )
        order = np.argsort(ratios)
        weights = np.abs(own_db[bands])[order].cumsum()
        # A fault raises some of the sound's bands too, so those that have risen least decide.
        return float(ratios[order[np.searchsorted(weights, weights[-1] / 10)]])


def _at_power(rise: Array, power: np.ndarray | np.floating) -> Array:
    """A rise in dB, with its cause at another power. Small values, as of linear features, grow in step."""
    return np.asarray(rise + np.log1p((1 - power) * np.expm1(-_NEPERS * rise)) / _NEPERS, np.float32)


@lru_cache(maxsize=64)
def _nearby(spec: Feature, ratio: float) -> Indices:
    """Shape (dimensions, n): for each one, itself and the same measure in the bands within this ratio."""
    edges_hz, bands = np.unique(np.asarray(spec.tops_hz()), return_inverse=True)
    lowest, highest = (
        np.searchsorted(edges_hz, edges_hz / ratio, "right") - 1,
        np.searchsorted(edges_hz, edges_hz * ratio),
    )
    measures = np.tril(bands[:, None] == bands).sum(axis=1)
    near = (bands >= lowest[bands, None]) & (bands <= highest[bands, None]) & (measures[:, None] == measures)
    return np.stack([np.resize(np.flatnonzero(row), near.sum(axis=1).max()) for row in near])


def fit_sound(
    sound: Sequence[Example],
    similar: Sequence[Example],
    points: Array,
    specs: Sequence[Feature],
    deviations: float,
) -> Fitted:
    """`similar` are normal windows of the mode in which it was heard.

    The sound's whole range is excused where it stands this many deviations from them. Elsewhere it is
    masked, and only its mean effect is kept, which grows when it is louder.
    """
    arrays: dict[str, Array] = {}
    for index, spec in enumerate(specs):
        ours, theirs = stacked(sound, spec), stacked(similar, spec)
        moved, usual = _moved(ours, theirs, deviations), np.median(theirs, axis=0)
        changes = (ours - usual).reshape(-1, len(moved))
        spread = 2 * np.maximum(changes.std(axis=0), theirs.reshape(-1, len(moved)).std(axis=0))
        mean = changes.mean(axis=0)
        low = mean + moved * np.minimum(-spread, changes.min(axis=0) - mean)
        high = mean + moved * np.maximum(spread, changes.max(axis=0) - mean)
        arrays |= {f"low{index}": np.minimum(0, moved * low), f"high{index}": np.maximum(0, high)}
    energies, steady = stacked(similar, ENERGY), np.median(stacked(sound, SPECTRUM), axis=0)
    # It was heard at the operating point that it leaves unchanged in most bands.
    point = points[np.sqrt(np.abs(steady - points)).sum(axis=1).argmin()]
    arrays |= {"energy": np.median(energies, axis=0), "spectrum": point}
    change_db = stacked(sound, ENERGY).mean(axis=0) - arrays["energy"]
    clearness = np.abs(change_db) / (energies.std(axis=0) + 0.1)
    return Fitted(
        arrays
        | {
            "id": np.array(sound[0].sound),
            "clear_db": change_db * (clearness >= clearness.max() / 3),
            "steady_db": steady - arrays["spectrum"],
            "rhythm_db": stacked(sound, RHYTHM).max(axis=0),
            "ceiling_db": stacked(sound, PEAKS).max(axis=(0, 1)),
        }
    )


def _moved(ours: Array, theirs: Array, deviations: float) -> Array:
    """(dimensions,): 1 where the sound differs from normal windows, in the mean or the peak of frames."""

    def summaries(values: Array) -> Iterator[Array]:
        frames = values.reshape(len(values), -1, values.shape[-1])
        yield from (frames.mean(axis=1), frames.max(axis=1))

    found = [
        np.sqrt(np.square(a - b.mean(axis=0)).mean(axis=0)) >= deviations * b.std(axis=0)
        for a, b in zip(summaries(ours), summaries(theirs), strict=True)
    ]
    return np.asarray(np.any(found, axis=0), np.float32)
