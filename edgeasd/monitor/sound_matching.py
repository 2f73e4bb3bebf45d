"""Telling whether a window holds the sound of an open alert, or a different or much worse one."""

from collections.abc import Sequence

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.diagnosis.observation import Observation
from edgeasd.model.corrections.excuses import any_difference, excused
from edgeasd.model.examples import Example, Features, stacked
from edgeasd.model.model import LEVEL_DB
from edgeasd.model.modes.duty_cycle import Phase
from edgeasd.monitor.memory import AlertSound

SCORED_WINDOWS, DESCRIBED_WINDOWS = 6, 30
"""An alert's first windows settle its score and its spectrum, so a creeping change is not absorbed."""
WORSE_TIMES, WORSE_BY = 1.75, 1.0
"""A much worse sound has both."""
SAME_RATE = 0.08
NEW_DEVIATIONS = 4.0
LEAST_SPREAD_DB = 1.0
"""A different sound stands this far above the alert's in some band."""


def much_worse(sound: AlertSound, score: float) -> bool:
    return score > max(WORSE_TIMES * sound.score, sound.score + WORSE_BY)


def has_gone(sound: AlertSound, seen: Observation, before: AlertSound | None = None) -> bool:
    """Whether a window lacks an alert's sound, although a new part or the sound `before` it keeps it odd."""
    before = before if before and before.windows else None
    if seen.knock_hz or not sound.windows or not (before or seen.verdict.score < max(sound.score, 2)):
        return False
    before_db = np.array(before.mean_db if before else 0.0)
    added_db = sound.mean_db - before_db
    own_db = added_db * (np.abs(added_db) >= max(LEVEL_DB, np.abs(added_db).max() / 2))
    return bool(3 * own_db @ (seen.verdict.comparison.change_db - before_db) < own_db @ own_db)


def explains(sound: AlertSound, seen: Observation) -> bool:
    if much_worse(sound, seen.verdict.score) or has_gone(sound, seen):
        return False
    verdict = seen.verdict
    if not sound.windows:
        return True
    if (
        seen.knock_hz
        and sound.windows >= SCORED_WINDOWS
        and not _is_known(seen.knock_hz / (verdict.speed or 1), sound)
    ):
        return False
    mean_db = np.array(sound.mean_db)
    own_spread_db = np.sqrt(np.maximum(sound.mean_square_db - mean_db**2, 0))
    above_db = verdict.comparison.change_db - np.maximum(mean_db, 0)
    # When the same sound grows, no band gains more than its strongest one does.
    above_db -= max(0.0, above_db[mean_db.argmax()])
    return not stands_out(above_db, np.maximum(own_spread_db, verdict.comparison.spread_db))


def stands_out(above_db: Array, spread_db: Array) -> bool:
    """Whether some band is so far above a sound that it must hold another."""
    return bool((above_db / np.hypot(spread_db, LEAST_SPREAD_DB)).max() >= NEW_DEVIATIONS)


def _is_known(knock_hz: float, sound: AlertSound) -> bool:
    """A knock can also be found at twice or three times its rate."""
    ratios = [max(knock_hz / known_hz, known_hz / knock_hz) for known_hz in sound.knocks_hz]
    return any(abs(ratio / order - 1) < SAME_RATE for ratio in ratios for order in (1, 2, 3))


def describe_further(sound: AlertSound, seen: Observation, phase: Phase) -> None:
    """Add a window of the alert's own sound."""
    if phase.off != (sound.nature == "pause"):
        return
    sound.modes[phase.mode] = sound.modes.get(phase.mode, 0) + 1
    sound.points[seen.verdict.match.point] = sound.points.get(seen.verdict.match.point, 0) + 1
    if sound.windows >= DESCRIBED_WINDOWS:
        return
    change_db = seen.verdict.comparison.change_db.astype(float)
    if not sound.windows:
        sound.mean_db = sound.mean_square_db = [0.0] * len(change_db)
    sound.windows += 1
    sound.mean_db = (sound.mean_db + (change_db - sound.mean_db) / sound.windows).round(2).tolist()
    sound.mean_square_db = (
        (sound.mean_square_db + (change_db**2 - sound.mean_square_db) / sound.windows).round(2).tolist()
    )
    if seen.knock_hz and not _is_known(seen.knock_hz / (speed := seen.verdict.speed or 1), sound):
        sound.knocks_hz.append(seen.knock_hz / speed)
    if sound.windows <= SCORED_WINDOWS:
        sound.score = max(sound.score, (sound.score + seen.verdict.score) / 2)


def apart_from(examples: Sequence[Example], other: Sequence[Example], normal: Features) -> list[Example]:
    """`examples` without another sound that is in them: normal wherever they are as that sound left them."""
    shared = {}
    for spec, usual in normal.items():
        ours, theirs = stacked(examples, spec).mean(axis=0), stacked(other, spec).mean(axis=0)
        shared[spec] = any_difference(np.abs(ours - theirs) < np.abs(theirs - usual) / 2)
    return [excused(example, normal, [shared]) for example in examples]
