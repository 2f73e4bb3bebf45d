"""The one search for the known sound that a window is most like, which also measures its gain.

A known sound is a training window, a blend of two operating points, or either with a sound in it that a
user called normal. They are compared by the shape of their steady spectrum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.detectors.geometry import Indices, cover, nearest_others, squared_distances
from edgeasd.features.base import Feature
from edgeasd.features.common import ENERGY, PEAKS, RHYTHM, SPECTRUM
from edgeasd.features.wideband import TOPS_HZ, WIDEBAND
from edgeasd.model.corrections.accepted import AcceptedSound
from edgeasd.model.examples import Example, Features, stacked
from edgeasd.model.modes.clustering import without_starts_and_stops
from edgeasd.model.modes.duty_cycle import DutyCycle
from edgeasd.model.modes.operating_points import operating_points

MOST_REFERENCES = 512
WHOLE_BYTES = 500_000
"""This much holds all the features of some references. Each of the others points to the nearest of those."""
ALIKE = 5
"""The training windows that a window is compared with."""
LEVEL_COST = 0.1
"""A dB of gain counts as this much of a dB in shape when those are chosen."""
SAME_SHAPE_DB = 2.0
"""A change of gain leaves the spectrum's shape within this, or within what training varied by."""
LEFT = 0.45
"""A sound that was called normal may leave this share of a misfit, or about what training leaves."""
CLOSER = 0.9
"""A blend must fit this much better than any point does, or a fault could pass for one."""


@dataclass(frozen=True)
class Match:
    """The known sound that a window is most like."""

    alike: Indices
    """Its training windows, nearest first."""
    cost_db: float
    """How badly its shape fits, at any gain."""
    gain_db: float
    """How much louder all the window's bands are."""
    excess_db: float
    """The part of `gain_db` that is beyond the range of those windows' levels, and of any called normal."""
    toward: tuple[int, float] | None = None
    """Of a blend: a training window of the further point, and the share of the way there."""
    point: int = 0
    """The nearest operating point, if the machine has distinct ones."""
    sound: str = ""
    """The id of the known sound that those windows belong to."""
    other_sound: bool = False
    """Much of the change is left with any sound that was called normal, so it holds something else."""


@dataclass(frozen=True)
class Comparison:
    """A window beside its match, in decibels that a person can be told."""

    match: Match
    same_shape: bool
    """Whether the spectrum has kept its shape, so that a change of level is one of gain."""
    quiet_db: float
    """How far its level is below the machine's quietest normal level."""
    change_db: Array
    spread_db: Array
    """These two have the bands of `Wideband`: its energy less theirs, and how much theirs varies.

    A band that was not judged has changed by the gain alone, and has an infinite spread.
    """
    ceiling_db: Array
    """(bands,): their loudest frames."""
    rhythm_db: Array
    """Their strongest envelope lines, as `Rhythm` lays them out."""


def misfits_db(spectra: Array, spectrum: Array) -> tuple[Array, Array]:
    """How unlike each of (..., bands) a spectrum is: in shape alone, and with a little weight on level."""
    change_db = spectrum - spectra
    ones = np.full(len(spectrum), 1 / len(spectrum), np.float32)
    gains_db = change_db @ ones
    change_db -= gains_db[..., None]
    shapes_db = np.abs(change_db, out=change_db) @ ones
    return shapes_db, shapes_db + LEVEL_COST * np.abs(gains_db)


def _energies(features: Features) -> Array:
    return features[WIDEBAND if WIDEBAND in features else ENERGY]


def fit_references(examples: Sequence[Example], cycle: DutyCycle, specs: Sequence[Feature]) -> Fitted:
    """From one machine's normal examples."""
    # A start or a stop has the shape of one mode at the level of none, and would spoil the measure of gain.
    steady = without_starts_and_stops(examples)
    usual = steady if len(steady) >= max(4 * ALIKE, len(examples) / 2) else examples
    kept = [usual[i] for i in cover(stacked(usual, SPECTRUM), MOST_REFERENCES)]
    spectra, energies = stacked(kept, SPECTRUM), stacked(kept, ENERGY)
    others = nearest_others(spectra - spectra.mean(axis=1, keepdims=True), ALIKE)[0]
    changes_db = energies - energies[others].mean(axis=1)
    errors_db = np.abs(changes_db - np.median(changes_db, axis=1, keepdims=True)).mean(axis=1)
    whole = cover(spectra, max(4 * ALIKE, WHOLE_BYTES // sum(kept[0].features[s].nbytes for s in specs)))
    points, pairs = operating_points(cycle.running(examples))
    return Fitted(
        {f"feature{index}": stacked([kept[i] for i in whole], spec) for index, spec in enumerate(specs)}
        | {
            "whole": squared_distances(spectra, spectra[whole]).argmin(axis=1),
            "spectra": spectra,
            "sounds": np.array([example.sound for example in kept]),
            "energies": np.stack([_energies(example.features) for example in kept]),
            "ceilings": stacked(kept, PEAKS).max(axis=1),
            "rhythms": stacked(kept, RHYTHM),
            "points": np.vstack([points, cycle.pause_spectra]),
            "pairs": pairs,
            "usual_error_db": np.array(1.25 * np.quantile(errors_db, 0.9)),
            # The second quietest, so that one drop-out does not make stopping normal.
            "quietest_dbfs": np.sort([example.level_dbfs for example in examples])[:2].max(),
        }
    )


class References:
    def __init__(
        self,
        fitted: Fitted,
        specs: Sequence[Feature],
        sounds: Sequence[AcceptedSound],
        gains_db: Sequence[float],
    ) -> None:
        """`sounds` and `gains_db` are what a user called normal."""
        self._arrays = arrays = fitted.arrays
        self._whole = {spec: arrays[f"feature{index}"] for index, spec in enumerate(specs)}
        self._spectra: Array = arrays["spectra"]
        self._sounds: list[str] = arrays["sounds"].tolist()
        self._usual_db = float(arrays["usual_error_db"])
        self._gains_db = [0.0, *gains_db]
        points, pairs = arrays["points"], arrays["pairs"].tolist()
        self.points: Array = points
        self.blends = bool(pairs)
        self._of_points = np.argsort(squared_distances(points, self._spectra))[:, :ALIKE]
        self._points = squared_distances(self._spectra, points).argmin(axis=1) * self.blends
        self._bases = [(point, point, 0.0) for point in range(len(points))]
        """The points and their blends, each as the nearer point, the further one and the share of the way."""
        self._bases += [
            (*ends, share) for a, b in pairs for ends in ((a, b), (b, a)) for share in (0.2, 0.33, 0.45)
        ]
        plain = np.stack([points[a] + share * (points[b] - points[a]) for a, b, share in self._bases])
        self._mixtures = np.vstack([plain[None], *(sound.mixed_with(plain) for sound in sounds)])
        """(mixtures, bases, bands). The first has no sound added."""

    def match(self, example: Example, heard_hz: float) -> Match:
        """Only the bands up to `heard_hz` count."""
        bands = max(ALIKE, int(np.searchsorted(TOPS_HZ, heard_hz, "right")))
        spectrum = example.features[SPECTRUM][:bands]
        shapes, costs = misfits_db(self._spectra[:, :bands], spectrum)
        alike = np.argsort(costs)[:ALIKE]
        # A state that was heard only once or twice is not made up to five with another.
        alike = alike[costs[alike] <= 2 * costs[alike[0]] + 0.5]
        cost_db = float(shapes[alike[0]])
        match = self._mixture(spectrum, cost_db) or self._measured(spectrum, alike, cost_db)
        if len(self._mixtures) > 1 and match.cost_db > max(LEFT * cost_db, 1.3 * self._usual_db):
            return replace(match, other_sound=True)
        return match

    def _mixture(self, spectrum: Array, to_beat_db: float) -> Match | None:
        """The blend or the mixture that fits better than a training window does, if there is one."""
        points, bands = len(self._of_points), len(spectrum)
        if self._mixtures[..., 0].size == points:
            return None
        mixtures = self._mixtures[..., :bands]
        shapes, costs = misfits_db(mixtures, spectrum)
        poor = shapes[:, points:] > min(CLOSER * shapes[:, :points].min(), SAME_SHAPE_DB / CLOSER)
        costs[:, points:][poor] = costs[0, :points] = np.inf
        mixture, base = np.unravel_index(costs.argmin(), costs.shape)
        if np.isinf(costs[mixture, base]) or (cost_db := float(shapes[mixture, base])) >= to_beat_db:
            return None
        (near, far, share), plain = self._bases[base], mixtures[0, base]
        spectrum = spectrum - (mixtures[mixture, base] - plain)
        # Any level between those of a blend's two points is normal. An added sound may hide the point.
        both = self._measured(
            spectrum, self._of_points[slice(None) if mixture else [near, far]].ravel(), cost_db
        )
        toward = (int(self._of_points[far, 0]), share) if share else None
        return Match(
            self._of_points[near],
            cost_db,
            float(np.median(spectrum - plain)),
            both.excess_db,
            toward,
            near * self.blends,
            self._sounds[self._of_points[near, 0]],
        )

    def _measured(self, spectrum: Array, alike: Indices, cost_db: float) -> Match:
        # The median band ignores a fault that sits in a few of them.
        changes_db = np.sort(spectrum - self._spectra[alike, : len(spectrum)], axis=1)
        gains_db = sorted(changes_db[:, len(spectrum) // 2].tolist())
        excesses_db = (min(max(0.0, gains_db[0] - db), gains_db[-1] - db) for db in self._gains_db)
        gain_db, point = gains_db[len(gains_db) // 2], int(self._points[alike[0]])
        return Match(
            alike, cost_db, gain_db, min(excesses_db, key=abs), point=point, sound=self._sounds[alike[0]]
        )

    def features(self, reference: int) -> Features:
        """Of a training window, or of the nearest one whose features are all kept."""
        return {spec: rows[self._arrays["whole"][reference]] for spec, rows in self._whole.items()}

    def compare(
        self, example: Example, match: Match, heard_hz: float, sounds: Sequence[AcceptedSound] = ()
    ) -> Comparison:
        """`sounds` are those that a user called normal and that have been taken out of the example."""
        arrays, alike = self._arrays, match.alike
        judged = min(int(np.searchsorted(TOPS_HZ, heard_hz, "right")), arrays["energies"].shape[1])
        energies = arrays["energies"][alike, :judged]
        usual_db = energies.sum(axis=0) / len(alike)
        change_db, spread_db = np.full((2, len(TOPS_HZ)), [[match.gain_db], [np.inf]], np.float32)
        change_db[:judged] = _energies(example.features)[:judged] - usual_db
        spread_db[:judged] = np.sqrt(np.square(energies - usual_db).sum(axis=0) / len(alike))
        errors_db = np.abs(change_db[: min(judged, self._spectra.shape[1])] - match.gain_db)
        ceiling_db, rhythm_db = arrays["ceilings"][alike].max(axis=0), arrays["rhythms"][alike].max(axis=0)
        for sound in sounds:
            ceiling_db, rhythm_db = (
                np.maximum(ceiling_db, sound.ceiling_db),
                np.maximum(rhythm_db, sound.rhythm_db),
            )
        return Comparison(
            match,
            same_shape=bool(errors_db.sum() <= max(SAME_SHAPE_DB, self._usual_db) * len(errors_db)),
            quiet_db=float(arrays["quietest_dbfs"]) + min(self._gains_db) - example.level_dbfs,
            change_db=change_db,
            spread_db=spread_db,
            ceiling_db=ceiling_db,
            rhythm_db=rhythm_db,
        )
