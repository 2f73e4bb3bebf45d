"""Sounds that a user called normal, and taking them out of a window before it is scored.

The detectors are never retrained on such a sound. A window without it therefore scores exactly as before,
and in a window with it, all that the sound does not account for is still heard.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.base import Feature
from edgeasd.features.common import ENERGY, RHYTHM
from edgeasd.model.examples import Example, stacked, typical_example

SIMILAR = 40
"""The normal windows that a sound is held against."""
FAINTEST, LOUDEST = 0.004, 8.0
"""The sound's power, against what it was when the user heard it. Much louder is a new matter."""
MARGIN = 1.5
"""On that power."""
SPREADS = 2.0
QUIET_SCORE = 0.5
_NEPERS = np.float32(np.log(10) / 10)


@dataclass(frozen=True)
class AcceptedSound:
    """For each feature, `lows` and `highs` bound how far the sound moves it from `anchor`."""

    anchor: dict[Feature, Array]
    """A normal window without the sound."""
    lows: dict[Feature, Array]
    highs: dict[Feature, Array]
    change_db: Array
    """(bands,): the sound's mean effect on the energy, where it has one."""
    rhythm_db: Array
    """Its own knocks, which an alert must not name as new."""

    def strength(self, example: Example) -> float:
        """The sound's power in a window: 1 as it was, and 0 if only a few of its bands have moved."""
        bands = np.flatnonzero(self.change_db)
        if not len(bands):
            return 1.0
        change_db = (example.features[ENERGY] - self.anchor[ENERGY])[bands]
        ratios = np.expm1(_NEPERS * change_db) / np.expm1(_NEPERS * self.change_db[bands])
        order = np.argsort(ratios)
        weights = np.abs(self.change_db[bands])[order].cumsum()
        return float(ratios[order[np.searchsorted(weights, weights[-1] / 3)]])

    def removed_from(self, example: Example) -> Example | None:
        """None if the window does not hold the sound."""
        if (strength := self.strength(example)) < FAINTEST:
            return None
        # Texture and modulation hear a sound long after it has stopped adding to the energy.
        power = np.float32(MARGIN * min(max(strength, strength**0.7), LOUDEST))
        features = dict(example.features)
        for spec, anchor in self.anchor.items():
            low, high = -_at_power(-self.lows[spec], power), _at_power(self.highs[spec], power)
            features[spec] = features[spec] - np.clip(features[spec] - anchor, low, high)
        return replace(example, features=features)


def _at_power(change: Array, power: np.float32) -> Array:
    """A rise in dB, with its cause at another power. Small values, as of linear features, grow in step."""
    return np.asarray(change + np.log1p((1 - power) * np.expm1(-_NEPERS * change)) / _NEPERS, np.float32)


def fit_sound(
    sound: Sequence[Example], normal: Sequence[Example], score: Callable[[Example], float]
) -> Fitted:
    """`normal` is the mode in which it was heard. It takes as few dimensions as bring `score` down."""
    energies = stacked(normal, ENERGY)
    distances = np.abs(energies - np.median(stacked(sound, ENERGY), axis=0)).mean(axis=1)
    similar = [normal[i] for i in np.argsort(distances)[: max(SIMILAR, len(normal) // 2)]]
    anchor = typical_example(similar)
    specs = list(anchor.features)
    for deviations in (2.0, 1.0, 0.0):
        arrays: dict[str, Array] = {}
        for index, spec in enumerate(specs):
            ours, theirs = stacked(sound, spec), stacked(similar, spec)
            moved = _moved(ours, theirs, deviations)
            changes = (ours - anchor.features[spec]).reshape(-1, len(moved))
            spread = SPREADS * np.maximum(changes.std(axis=0), theirs.reshape(-1, len(moved)).std(axis=0))
            # Where the sound is masked, it keeps only its mean effect, which grows when it is louder.
            mean = changes.mean(axis=0)
            low = mean + moved * np.minimum(-spread, changes.min(axis=0) - mean)
            high = mean + moved * np.maximum(spread, changes.max(axis=0) - mean)
            arrays[f"anchor{index}"] = anchor.features[spec]
            arrays |= {f"low{index}": np.minimum(0, moved * low), f"high{index}": np.maximum(0, high)}
        change_db = stacked(sound, ENERGY).mean(axis=0) - anchor.features[ENERGY]
        clearest = np.abs(change_db) / (stacked(similar, ENERGY).std(axis=0) + 0.1)
        arrays["rhythm_db"] = stacked(sound, RHYTHM).max(axis=0)
        fitted = Fitted(arrays | {"change_db": change_db * (clearest >= clearest.max() / 3)})
        learned = load_sound(fitted, specs)
        if np.quantile([score(learned.removed_from(e) or e) for e in sound], 0.8) < QUIET_SCORE:
            break
    return fitted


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


def load_sound(fitted: Fitted, specs: Sequence[Feature]) -> AcceptedSound:
    anchor, lows, highs = (
        {spec: fitted.arrays[f"{name}{index}"] for index, spec in enumerate(specs)}
        for name in ("anchor", "low", "high")
    )
    return AcceptedSound(anchor, lows, highs, fitted.arrays["change_db"], fitted.arrays["rhythm_db"])
