"""Finding a machine's modes and pauses in its training sound, and how long they last."""

from collections.abc import Sequence
from itertools import compress, groupby, pairwise

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.common import PEAKS, SPECTRUM
from edgeasd.features.prominence import PROMINENCE
from edgeasd.model.examples import Example, stacked
from edgeasd.model.modes.clustering import (
    LEAST_WINDOWS,
    SAME_STRUCTURE,
    fine_structure,
    mode_labels,
    without_starts_and_stops,
)
from edgeasd.model.modes.drift import UNKNOWN, drift_limit
from edgeasd.model.modes.duty_cycle import (
    FAR_LONGER,
    IDLING,
    MISSING_DB,
    OFF_DB,
    SURELY_OFF_DB,
    UNMEASURED_S,
    DutyCycle,
    is_mixed,
)
from edgeasd.model.modes.steadiness import normal_spans

OWN_TONES, OWN_TONES_DB = 20, 10.0
"""A quiet mode with this many narrow bands that stand this far out is no room, but the machine idling."""
FLAT_DB = 1.5
"""The spread over the bands of white hiss, which no machine makes at any level."""


def _modes(plain: Sequence[Example], accepted: Sequence[Example] = ()) -> Fitted:
    """Without durations or drift. Quiet sound that a user called normal is a pause."""

    steady = without_starts_and_stops(plain)
    labels = mode_labels(steady)
    groups = [list(compress(steady, labels == label)) for label in np.unique(labels)]
    weights = _band_weights(groups)

    def level_db(examples: Sequence[Example]) -> float:
        return float((stacked(examples, PEAKS) @ weights).mean())

    groups.sort(key=level_db)
    gaps_db = np.append(0, np.diff(list(map(level_db, groups))))
    quiet = _pauses(groups, int(gaps_db.argmax()), steady) if gaps_db.max() >= MISSING_DB else 0
    slices_db = stacked(plain, PEAKS) @ weights
    tones = np.stack([fine_structure(stacked(group, SPECTRUM).mean(axis=0)) for group in groups])
    running_db = level_db(groups[quiet])
    stops = [
        e for e in accepted if level_db([e]) < running_db - MISSING_DB and not _is_gain(e, tones[quiet:])
    ]
    groups, quiet = ([stops, *groups], quiet + 1) if stops else (groups, quiet)
    boundary_db = (running_db + max(map(level_db, groups[:quiet]), default=running_db - 2 * OFF_DB)) / 2
    loud = [example for example, db in zip(plain, slices_db, strict=True) if db.max() >= boundary_db]

    def mixed(examples: Sequence[Example]) -> float:
        found = [is_mixed(e.features[PEAKS] @ weights, e.edge_db, boundary_db) for e in examples]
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
    for group in reversed(range(quiet)):
        idles = _has_tones(groups[group]) or (tones[group + 1 :] @ tones[group]).max() > IDLING
        # The machine only adds to the room, so the room alone is louder in no band.
        if not idles and (spectra[group] - spectra[group + 1 :].max(axis=0)).max() <= MISSING_DB:
            return group + 1
    return 0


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
    dead = [example.hiss or example.features[SPECTRUM].std() < FLAT_DB for example in plain]
    alive = [not phase.off and not hiss for phase, hiss in zip(modes, dead, strict=True)]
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
