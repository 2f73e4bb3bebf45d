"""Telling which operating mode a window is in, and whether the machine runs, pauses, starts or stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import median

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.common import PEAKS, SPECTRUM
from edgeasd.model.examples import Example
from edgeasd.model.modes.clustering import (
    STEP_DB,
    fine_structure,
)
from edgeasd.model.modes.drift import DriftLimit

OFF_DB = 8.0
"""A machine that was never heard to pause has stopped once it is this much quieter."""
SURELY_OFF_DB = 15.0
"""A mode this much quieter in level is a pause, whatever it holds."""
IDLING = 0.8
"""Otherwise, one whose fine structure is this like a loud mode's is the machine idling."""
MISSING_DB = 4.0
"""Sound that falls this far short of a mode does not hold that mode. A pause is at least this far down."""
MOST_FADED_DB = 25.0
"""Tones that are fainter still come from another machine of the same kind."""
FAR_LONGER, LEAST_EXTRA_S = 3.0, 300.0
"""A pause or a run is too long at this many times the longest learned, and this much more."""
UNMEASURED_S = 86_400.0
"""The limit for a pause that is known to be normal, but whose length was never heard."""


@dataclass(frozen=True)
class Phase:
    mode: int
    off: bool = False
    partial: bool = False
    """The machine runs for only part of the window."""
    shortfall_db: float = 0.0
    """How far the sound falls short of the mode's, in the quarter of the bands where it stands lowest."""
    grown_db: float = 0.0
    """Of a partial window: how far its loudest moments rise above those of the mode."""

    @property
    def surely_running(self) -> bool:
        """The machine's usual sound is in the window, whatever else is."""
        return not self.off and self.shortfall_db <= MISSING_DB


class DutyCycle:
    def __init__(self, fitted: Fitted) -> None:
        self._arrays = arrays = fitted.arrays
        self._off: NDArray[np.bool_] = arrays["off"]
        self.structures = np.stack([fine_structure(spectrum) for spectrum in arrays["spectra"]])
        self.pauses = bool(self._off.any())
        self.pause_spectra: Array = arrays["spectra"][self._off]
        self.longest_pause_s, self.longest_run_s = arrays["longest_s"].tolist()
        """Infinite where it is not known."""
        self.slow_test = [DriftLimit(*row) for row in arrays["drift_limits"].tolist()]
        """By mode."""
        self.levels_db: list[float] = arrays["spectra"].mean(axis=1).astype(float).round(1).tolist()

    @property
    def pause_limit_s(self) -> float:
        return UNMEASURED_S if np.isinf(self.longest_pause_s) else _limit_s(self.longest_pause_s)

    @property
    def run_limit_s(self) -> float:
        return _limit_s(self.longest_run_s)

    @property
    def spans(self) -> Array:
        """Stretches of the running machine, as `steadiness` needs them."""
        return self._arrays["spans"]

    def running(self, examples: Sequence[Example]) -> list[Example]:
        """Those in which the machine runs throughout, or failing that, at all."""
        phases = [self.phase(example) for example in examples]
        whole = [not phase.off and not (phase.partial and self.pauses) for phase in phases]
        return list(compress(examples, whole if any(whole) else [not phase.off for phase in phases]))

    def faded_db(self, example: Example) -> float | None:
        """How far a window lies below the running mode whose tones it holds; None if it holds none."""
        likeness = self.structures @ fine_structure(example.features[SPECTRUM])
        if likeness[mode := int(likeness.argmax())] <= IDLING or (likeness[self._off] > IDLING).any():
            return None
        peaks = example.features[PEAKS]
        faded_db = float(_shortfall(peaks[peaks.mean(axis=1).argmax()], self._arrays["loudest"][[mode]])[0])
        return faded_db if faded_db < MOST_FADED_DB else None

    def phase(self, example: Example, gain_db: float = 0.0) -> Phase:
        """`gain_db` is a change of gain that is known to be in the example."""
        arrays, off = self._arrays, self._off
        peaks = example.features[PEAKS] - np.float32(gain_db)
        slices_db, boundary_db = peaks @ arrays["weights"], float(arrays["boundary_db"])
        spectrum = example.features[SPECTRUM] - np.float32(gain_db)
        shortfalls = _shortfall(spectrum, arrays["spectra"])
        # Modes can be alike in the bands where only the room is heard, and then the other bands decide.
        misfits = np.abs(shortfalls) + np.abs(spectrum - arrays["spectra"]) @ arrays["weights"] / 4
        pause = None
        if self.pauses:
            mode = int(np.where(off, misfits, np.inf).argmin())
            # A dead microphone's hiss can fill the room's faint bands, but not its loudest.
            shortfall_db = max(shortfalls[mode], arrays["spectra"][mode].max() - spectrum.max())
            pause = Phase(mode, True, shortfall_db=float(shortfall_db))
            if slices_db.max() < boundary_db:
                return pause
        if not is_mixed(slices_db, example.edge_db, boundary_db) or arrays["intermittent"]:
            mode = int(misfits.argmin())
            return Phase(mode, bool(off[mode]), shortfall_db=float(shortfalls[mode]))
        loudest = peaks[slices_db.argmax()]
        shortfalls = np.where(off, np.inf, _shortfall(loudest, arrays["loudest"]))
        mode = int(np.abs(shortfalls).argmin())
        if pause:
            # A noise in a pause does not follow the machine's spectrum through even half of the bands.
            low_db, middle_db = np.quantile(loudest - arrays["loudest"][mode], [0.1, 0.5])
            if max(abs(low_db), middle_db - low_db) > MISSING_DB:
                return pause
        grown_db = np.sort(peaks.max(axis=0) - arrays["ceilings"][mode])[-2:].mean()
        return Phase(mode, partial=True, shortfall_db=float(shortfalls[mode]), grown_db=float(grown_db))


def _limit_s(longest_s: float) -> float:
    return max(FAR_LONGER * longest_s, longest_s + LEAST_EXTRA_S)


def _shortfall(bands_db: Array, modes_db: Array) -> Array:
    """(modes,). A fault adds to some bands, so the quarter that stand lowest tell the mode beneath it."""
    return np.asarray(-np.sort(bands_db - modes_db, axis=1)[:, len(bands_db) // 4])


def is_mixed(slices_db: Array, edge_db: float, boundary_db: float) -> bool:
    """Whether a window is loud for only a part of its length."""
    levels_db = slices_db.tolist()
    dips = edge_db < -STEP_DB and median(levels_db) + edge_db < boundary_db
    return bool(max(levels_db) >= boundary_db and (dips or min(levels_db) < boundary_db))
