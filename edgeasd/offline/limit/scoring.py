"""Fitting the score of a unit, and giving each known unit the score that it gets when it is left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgeasd.detectors.geometry import whitening
from edgeasd.model.calibration import robust_spread
from edgeasd.model.unit_limit import Measure, Scales, Signs, Spectra, UnitLimit
from edgeasd.offline.limit.held_out import Trial

SHRINKAGE_UNITS = 4
"""Correlations are shrunk by this many units' worth. Faults show best where good units vary least."""
TOLERANCE_DB, TOP_TOLERANCES_DB = 0.1, (0.5, 2.0)
"""Differences that are no evidence. The top bands differ between resamplers."""
LEAST_SPREAD = 0.02
LEAST_LAST_WINDOWS = 10
DIRECTED_SPREADS = 1.0
"""A shared direction is followed if the typical bad unit, when left out, lies this far along it."""

Heard = tuple[Measure, Signs]


def fit_score(trials: Sequence[Trial]) -> tuple[UnitLimit, dict[Trial, float]]:
    """The score, and what it gives each trial that has a measure."""
    measures = {trial: trial.measure for trial in trials if trial.measure}
    shapes_db = {trial: measure.shape_db for trial, measure in measures.items()}
    good, bad = ([trial for trial in measures if trial.unit.bad == label] for label in (False, True))

    def spectra_of(goods: Sequence[Trial]) -> Spectra:
        rows_db = np.stack([shapes_db[trial] for trial in goods])
        centre_db = rows_db.mean(axis=0)
        tolerances_db = np.r_[[TOLERANCE_DB] * (len(centre_db) - len(TOP_TOLERANCES_DB)), TOP_TOLERANCES_DB]
        whiten = whitening(rows_db - centre_db, min(0.5, SHRINKAGE_UNITS / len(goods)), tolerances_db)
        bad_db = np.reshape([shapes_db[trial] for trial in bad], (-1, len(centre_db)))
        return Spectra(centre_db, whiten, (rows_db - centre_db) @ whiten, (bad_db - centre_db) @ whiten)

    heard: dict[Trial, Heard] = {}
    for fold in {trial.fold for trial in measures}:
        spectra = spectra_of([trial for trial in good if trial.fold != fold] or good)
        for trial in (each for each in measures if each.fold == fold):
            # A bad unit is scored without its own recording, or it would only be recognised.
            others = spectra.bad[[each.unit.name != trial.unit.name for each in bad]] if bad else spectra.bad
            heard[trial] = measures[trial], replace(spectra, bad=others).signs(measures[trial])
    scales = _scales([heard[trial] for trial in good], [heard[trial] for trial in bad])
    return UnitLimit(spectra_of(good), scales), {trial: scales.score(*heard[trial]) for trial in measures}


def _scales(good: Sequence[Heard], bad: Sequence[Heard]) -> Scales:
    pairs = np.array([(measure.highest, measure.last) for measure, _ in good])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    excess = 0.0
    if len(pairs) >= LEAST_LAST_WINDOWS:
        # The last window mostly repeats the one before it, so it should decide only when it stands out.
        excess = np.quantile(pairs[:, 1], 0.9) - np.median(pairs[:, 0])
    usual_s = float(np.median([measure.length_s for measure, _ in good]))
    scales = Scales(max(0.0, float(excess)), usual_s, directed=False)

    def standardised(name: str) -> Scales:
        values = np.array([getattr(scales, f"of_{name}")(*each) for each in good])
        scale: Any = float(np.median(values)), max(float(robust_spread(values)), LEAST_SPREAD)
        return replace(scales, **{name: scale})

    # Each of these is made of those before it.
    for name in ("windows", "distance", "oddness", "along"):
        scales = standardised(name)
    if len({signs.along for _, signs in bad}) > 1:
        typical = np.median([scales.of_along(*each) for each in bad])
        scales = replace(scales, directed=bool(typical >= DIRECTED_SPREADS))
    return standardised("joined")
