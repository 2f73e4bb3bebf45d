"""What a machine normally sounds like, in decibels that a person can be told."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.detectors.geometry import cover, nearest_others
from edgeasd.features.common import ENERGY, PEAKS, RHYTHM, SPECTRUM
from edgeasd.model.examples import Example, stacked
from edgeasd.model.modes.clustering import without_starts_and_stops

MOST_REFERENCES = 512
ALIKE = 5
"""The normal windows that a window is compared with."""
ENOUGH_STEADY = 20
LEAST_MISFIT_DB, MISFIT_MARGIN = 2.0, 1.25
"""A change of gain leaves the spectrum's shape within the first, or this margin over that of training."""
LEVEL_COST = 0.1
"""A dB of gain counts as this much of a dB in shape when those are chosen."""


@dataclass(frozen=True)
class Comparison:
    """A window beside the normal windows whose spectrum has most nearly its shape."""

    gain_db: float
    """How much louder all its bands are."""
    excess_db: float
    """The part of `gain_db` that is beyond the range of those windows' levels, and of any called normal."""
    quiet_db: float
    """How far its level is below the machine's quietest normal level."""
    change_db: Array
    """(bands,): its energy less theirs."""
    spread_db: Array
    """(bands,): how much their energy varies."""
    ceiling_db: Array
    """(bands,): their loudest frames."""
    rhythm_db: Array
    """Their strongest envelope lines, as `Rhythm` lays them out."""

    @property
    def misfit_db(self) -> float:
        """How far its spectrum has another shape than theirs."""
        return float(np.abs(self.change_db - self.gain_db).mean())


def fit_profile(examples: Sequence[Example]) -> Fitted:
    """From one machine's normal examples."""
    levels_dbfs = np.sort([example.level_dbfs for example in examples])
    # A start or a stop has the shape of one mode at the level of none, and would spoil the measure of gain.
    steady = without_starts_and_stops(examples)
    usual = steady if len(steady) >= max(ENOUGH_STEADY, len(examples) / 2) else examples
    kept = [usual[i] for i in cover(stacked(usual, SPECTRUM), MOST_REFERENCES)]
    spectra, energies = stacked(kept, SPECTRUM), stacked(kept, ENERGY)
    changes_db = energies - energies[
        nearest_others(spectra - spectra.mean(axis=1, keepdims=True), ALIKE)[0]
    ].mean(axis=1)
    misfits_db = np.abs(changes_db - np.median(changes_db, axis=1, keepdims=True)).mean(axis=1)
    return Fitted(
        {
            "spectra": spectra,
            "energies": energies,
            "most_misfit_db": np.array(max(LEAST_MISFIT_DB, MISFIT_MARGIN * np.quantile(misfits_db, 0.9))),
            "ceilings": stacked(kept, PEAKS).max(axis=1),
            "rhythms": stacked(kept, RHYTHM),
            # The second quietest, so that one drop-out does not make stopping normal.
            "quietest_dbfs": np.array(levels_dbfs[min(1, len(examples) - 1)]),
        }
    )


class Profile:
    def __init__(self, state: Fitted) -> None:
        self._arrays = state.arrays
        self._spectra: Array = state.arrays["spectra"]
        self._allowances = state.arrays.get("allowances", np.empty(0))
        """In a model of format 1: one for each of the last references, which a user called normal."""
        self._accepted_db = np.append(0.0, state.arrays.get("accepted_gains_db", []))
        self.most_misfit_db = float(state.arrays.get("most_misfit_db", np.inf))
        """Past this, a window's change of level is part of a new sound, and not one of gain."""
        self._means = self._spectra.mean(axis=1)
        self._shapes = self._spectra - self._means[:, None]

    def compare(self, example: Example) -> Comparison:
        spectrum = example.features[SPECTRUM]
        shape_db = np.abs(self._shapes - (spectrum - spectrum.mean())).mean(axis=1)
        costs = shape_db + LEVEL_COST * np.abs(self._means - spectrum.mean())
        alike = np.argsort(costs)[:ALIKE]
        if pinned := len(self._allowances):
            # A level that a user called normal must count, though it was heard for only a few windows.
            alike = np.union1d(alike, len(costs) - pinned + costs[-pinned:].argmin())
        # A state that was heard only once or twice is not made up to five with another.
        alike = alike[costs[alike] <= 2 * costs.min() + 0.5]
        # The median band ignores a fault that sits in a few of them.
        gains_db = np.sort(spectrum - self._spectra[alike], axis=1)[:, len(spectrum) // 2]
        energies = self._arrays["energies"][alike]
        excesses_db = np.clip(0, gains_db.min() - self._accepted_db, gains_db.max() - self._accepted_db)
        return Comparison(
            gain_db=float(np.sort(gains_db)[len(alike) // 2]),
            excess_db=float(excesses_db[np.abs(excesses_db).argmin()]),
            quiet_db=float(self._arrays["quietest_dbfs"] + self._accepted_db.min()) - example.level_dbfs,
            change_db=example.features[ENERGY] - energies.mean(axis=0),
            spread_db=energies.std(axis=0),
            ceiling_db=self._arrays["ceilings"][alike].max(axis=0),
            rhythm_db=self._arrays["rhythms"][alike].max(axis=0),
        )

    def allowance(self, example: Example) -> float:
        """What a model of format 1 takes off the score of a window like one that a user called normal."""
        allowances = self._allowances
        if not allowances.any():
            return 0.0
        distances = np.linalg.norm(self._spectra - example.features[SPECTRUM], axis=1)
        plain, pinned = np.split(distances, [-len(allowances)])
        near = pinned <= max(plain.min() / 2, min(plain.min(), 2 * float(self._arrays["spacing"])))
        return float(allowances[near].max(initial=0))
