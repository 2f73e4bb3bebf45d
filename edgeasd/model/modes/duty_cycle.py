"""Telling which operating mode a window is in, and whether the machine runs, pauses, starts or stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, groupby, pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.common import PEAKS, SPECTRUM
from edgeasd.features.prominence import PROMINENCE
from edgeasd.model.examples import Example, stacked
from edgeasd.model.modes.clustering import (
    LEAST_WINDOWS,
    SAME_STRUCTURE,
    STEP_DB,
    fine_structure,
    mode_labels,
    without_starts_and_stops,
)
from edgeasd.model.modes.drift import UNKNOWN, DriftLimit, drift_limit
from edgeasd.model.modes.steadiness import normal_spans

OFF_DB = 8.0
"""A machine that was never heard to pause has stopped once it is this much quieter."""
SURELY_OFF_DB = 15.0
"""A mode this much quieter in level is a pause, whatever it holds."""
IDLING = 0.8
"""Otherwise, one whose fine structure is this like a loud mode's is the machine idling."""
OWN_TONES, OWN_TONES_DB = 20, 10.0
"""So is one with this many narrow bands that stand this far out, which a room seldom has."""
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
        if not _mixed(slices_db, example.edge_db, boundary_db) or arrays["intermittent"]:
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


def _mixed(slices_db: Array, edge_db: float, boundary_db: float) -> bool:
    levels_db = slices_db.tolist()
    dips = edge_db < -STEP_DB and median(levels_db) + edge_db < boundary_db
    return bool(max(levels_db) >= boundary_db and (dips or min(levels_db) < boundary_db))


def _modes(plain: Sequence[Example], accepted: Sequence[Example] = ()) -> Fitted:
    """Without durations or drift. Quiet sound that a user called normal is a pause."""

    steady = without_starts_and_stops(plain)
    labels = mode_labels(steady)
    groups = [list(compress(steady, labels == label)) for label in np.unique(labels)]
    weights = _band_weights(groups)

    def level_db(examples: Sequence[Example]) -> float:
        return float((stacked(examples, PEAKS) @ weights).mean())

    groups.sort(key=level_db)
    slices_db = stacked(plain, PEAKS) @ weights
    gaps_db = np.diff([level_db(group) for group in groups], prepend=level_db(groups[0]))
    quiet = _pauses(groups, int(gaps_db.argmax()), steady) if gaps_db.max() >= MISSING_DB else 0
    tones = np.stack([fine_structure(stacked(group, SPECTRUM).mean(axis=0)) for group in groups])
    running_db = level_db(groups[quiet])
    stops = [
        e for e in accepted if level_db([e]) < running_db - MISSING_DB and not _is_gain(e, tones[quiet:])
    ]
    groups, quiet = ([stops, *groups], quiet + 1) if stops else (groups, quiet)
    boundary_db = (running_db + max(map(level_db, groups[:quiet]), default=running_db - 2 * OFF_DB)) / 2
    loud = [example for example, db in zip(plain, slices_db, strict=True) if db.max() >= boundary_db]

    def mixed(examples: Sequence[Example]) -> float:
        found = [_mixed(e.features[PEAKS] @ weights, e.edge_db, boundary_db) for e in examples]
        return float(np.average(found, weights=[example.weight for example in examples]))

    peaks = [stacked(group, PEAKS) for group in groups]
    return Fitted(
        {
            "spectra": np.stack([stacked(group, SPECTRUM).mean(axis=0) for group in groups]),
            "loudest": np.stack(
                [p[np.arange(len(p)), p.mean(axis=2).argmax(axis=1)].mean(axis=0) for p in peaks]
            ),
            "ceilings": np.stack([np.quantile(p.max(axis=1), 0.9, axis=0) for p in peaks]),
            "weights": weights,
            "off": np.arange(len(groups)) < quiet,
            "boundary_db": np.array(boundary_db),
            # A valve falls silent between its strokes, and a restless room can be as loud as a faint machine.
            # The moments of a window then do not tell a start or a stop.
            "intermittent": np.array(mixed(loud) > 0.75 or (quiet > 0 and mixed(groups[quiet]) > 0.2)),
            "longest_s": np.full(2, np.inf),
            "drift_limits": np.zeros((len(groups), 2)),
        }
    )


def _pauses(groups: Sequence[Sequence[Example]], quiet: int, in_order: Sequence[Example]) -> int:
    """How many of the `quiet` first groups are the room alone, and not the machine under a lighter load."""
    spectra = np.stack([stacked(group, SPECTRUM).mean(axis=0) for group in groups])
    tones, levels_dbfs = np.stack(list(map(fine_structure, spectra))), list(map(_level_dbfs, groups))
    gap_db = min(levels_dbfs[quiet:]) - max(levels_dbfs[:quiet])
    if gap_db >= SURELY_OFF_DB:
        return quiet
    if max(gap_db, (spectra[quiet] - spectra[quiet - 1]).mean()) < OFF_DB:
        # A machine that is being run in also gets a little quieter, but it does not come back.
        loud = {example for group in groups[quiet:] for example in group}
        if sum(running for running, _ in groupby(in_order, loud.__contains__)) < 2:
            return 0
    while (
        quiet
        and (
            _has_tones(groups[quiet - 1])
            or (tones[quiet:] @ tones[quiet - 1]).max() > IDLING
            # The machine only adds to the room, so the room alone is louder in no band.
            or (spectra[quiet - 1] - spectra[quiet:].max(axis=0)).max() > MISSING_DB
        )
    ):
        quiet -= 1
    return quiet


def _level_dbfs(group: Sequence[Example]) -> float:
    return float(np.median([example.level_dbfs for example in group]))


def _band_weights(groups: Sequence[Sequence[Example]]) -> Array:
    """For a mean level. The bands in which the machine rises above its room count most."""
    quiet, loud = (stacked(pick(groups, key=_level_dbfs), SPECTRUM).mean(axis=0) for pick in (min, max))
    apart = np.ptp(list(map(_level_dbfs, groups))) >= MISSING_DB
    weights = 1 + apart * np.clip(loud - quiet, 0, SURELY_OFF_DB)
    return np.asarray(weights / weights.sum(), np.float32)


def _has_tones(group: Sequence[Example]) -> bool:
    if PROMINENCE not in group[0].features:
        return False
    return bool(np.sort(stacked(group, PROMINENCE).mean(axis=0))[-OWN_TONES:].mean() >= OWN_TONES_DB)


def _is_gain(example: Example, tones: Array) -> bool:
    return bool((tones @ fine_structure(example.features[SPECTRUM])).max() > SAME_STRUCTURE)


def unended_pause(plain: Sequence[Example]) -> list[Example]:
    """The quiet sound in which a recording of the running machine ends, if the machine never came back.

    A microphone that has died sounds just like that.
    """
    if len(plain) < 2 * LEAST_WINDOWS:
        return []
    cycle = DutyCycle(_modes(plain))
    modes = [cycle.phase(example) for example in plain]
    alive = [not phase.off and not example.hiss for phase, example in zip(modes, plain, strict=True)]
    end = next((i for i in range(len(plain), 0, -1) if alive[i - 1]), len(plain))
    if end == len(plain) or plain[end].recording != plain[end - 1].recording:
        return []
    end -= modes[end - 1].partial or not modes[end].off
    return [*unended_pause(plain[:end]), *plain[end:]]


def fit_duty_cycle(
    plain: Sequence[Example], accepted: Sequence[Example], held_out: Sequence[float], window_s: float
) -> Fitted:
    """For one machine. `held_out` holds the scores of the plain examples, or is empty."""
    fitted = _modes(plain, accepted)
    cycle = DutyCycle(fitted)
    phases = [cycle.phase(example) for example in plain]
    off = [phase.off for phase in phases]
    spans = [list(indices) for _, indices in groupby(range(len(plain)), off.__getitem__)]
    longest_s = {True: np.inf, False: np.inf}
    # One file of running and one of quiet say nothing about how long either lasts.
    if len(spans) > 3 or any(plain[a[-1]].recording == plain[b[0]].recording for a, b in pairwise(spans)):
        # Thinning leaves gaps, so a span reaches to the windows on either side of it.
        bounds = [-1, *(example.position for example in plain), plain[-1].position + 1]
        for paused in longest_s:
            lengths = [bounds[s[-1] + 2] - bounds[s[0]] - 1 for s in spans if off[s[0]] == paused]
            longest_s[paused] = window_s * max(lengths)
    if off[-1] is False and len(spans) < 3:  # no run has ended
        longest_s[False] = np.inf
    for example in accepted:
        # An alert for a pause or a run that was too long gives one example, which stands for all of it.
        if (paused := cycle.phase(example).off) or example.weight > 1:
            known_s = 0 if np.isinf(longest_s[paused]) else longest_s[paused]
            longest_s[paused] = max(known_s, example.weight * window_s, UNMEASURED_S / FAR_LONGER)
    modes = np.array([-1 if phase.partial and cycle.pauses else phase.mode for phase in phases])
    scores, weights = np.array(held_out), np.array([example.weight for example in plain])
    limits = [
        drift_limit(scores[modes == mode], weights[modes == mode], window_s) if len(scores) else UNKNOWN
        for mode in range(len(cycle.slow_test))
    ]
    found = {
        "longest_s": [*longest_s.values()],
        "drift_limits": limits,
        "spans": normal_spans(cycle.running(plain), window_s),
    }
    return Fitted(fitted.arrays | {name: np.array(value) for name, value in found.items()})
