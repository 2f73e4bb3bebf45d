"""Why the sound is anomalous, in fields and in one sentence."""

from collections.abc import Sequence
from statistics import fmean, median_low

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.diagnosis.observation import Observation
from edgeasd.events.explanation import BandChange, Explanation
from edgeasd.features.common import BANDS
from edgeasd.features.wideband import TREBLE_EDGES_HZ
from edgeasd.model.model import LEVEL_DB, Verdict
from edgeasd.wording import listed

MOST_BANDS = 3
LEAST_SPREAD_DB = 0.4
MOST_AVERAGED = 16
"""More windows make an average no surer, since the normal sound beside it is only a sample too."""
LEAST_DEVIATIONS = 2.5
NAMED_SHARE = 0.2
"""A detector with less is left out of the sentence."""
THROUGHOUT = 0.8
_EDGES_HZ = np.append((BANDS.corners_hz[:-2] + BANDS.corners_hz[1:-1]) / 2, TREBLE_EDGES_HZ).astype(
    np.float32
)


def _excused_db(verdict: Verdict) -> float:
    """A gain that was undone and is surely no part of a fault: a fall, or one that a user called normal."""
    accepted = abs(verdict.match.excess_db) < LEVEL_DB <= abs(verdict.undone_db)
    return verdict.undone_db if accepted or verdict.undone_db <= -LEVEL_DB else 0.0


def average(windows: Sequence[Observation], gain_db: float) -> tuple[Array, Array]:
    """Each band's change from normal sound, and how much that band normally varies."""
    change_db = np.median(
        [seen.verdict.comparison.change_db - (_excused_db(seen.verdict) or gain_db) for seen in windows],
        axis=0,
    )
    spread_db = np.mean([seen.verdict.comparison.spread_db for seen in windows], axis=0)
    return np.where(np.isfinite(spread_db), change_db, 0), np.hypot(spread_db, LEAST_SPREAD_DB)


def explain(windows: Sequence[Observation], window_s: float, gain_db: float) -> Explanation:
    """From the average of the windows behind an alert, in which a faint change stands out from the noise.

    `gain_db` is a change of gain that has been reported already, and is no part of the fault.
    """
    verdicts = [seen.verdict for seen in windows]
    scores = {name: fmean(v.detectors.get(name, 0.0) for v in verdicts) for name in verdicts[-1].detectors}
    parts = {name: max(score, 0.0) ** 2 for name, score in scores.items()}
    total = sum(parts.values())
    start_s, end_s = windows[-1].stretch or (0.0, window_s)
    change_db, spread_db = average(windows, gain_db)
    knocks_hz = [seen.knock_hz for seen in windows if seen.knock_hz]
    return Explanation(
        detectors={
            n: parts[n] / total if total else 1 / len(parts) for n in sorted(parts, key=lambda n: -scores[n])
        },
        bands=_bands(
            change_db,
            spread_db / np.sqrt(min(len(windows), MOST_AVERAGED)),
            _EDGES_HZ * median_low(v.undone_speed for v in verdicts),
        ),
        knock_hz=round(median_low(knocks_hz), 2) if 3 * len(knocks_hz) >= len(windows) else None,
        start_s=round(start_s, 1),
        end_s=round(end_s, 1),
    )


def _bands(change_db: Array, spread_db: Array, edges_hz: Array) -> list[BandChange]:
    """The most unusual changes, each as the bands around a peak that have moved at least half as far."""
    deviations = np.abs(change_db) / spread_db
    # Sure and large both count: alone, the first picks trifles in steady bands.
    claims = np.where(deviations >= LEAST_DEVIATIONS, np.sqrt(deviations) * np.abs(change_db), 0)
    least = claims.max() / 4
    free = np.ones(len(change_db), bool)
    found: list[BandChange] = []
    while len(found) < MOST_BANDS and (claims * free).max() > least:
        peak = int((claims * free).argmax())
        outside = np.flatnonzero(~free | (change_db / change_db[peak] < 0.5))
        low, high = (
            outside[outside < peak].max(initial=-1) + 1,
            outside[outside > peak].min(initial=len(free)),
        )
        moved_db = change_db[low:high]
        found.append(
            BandChange(
                low_hz=round(edges_hz[low]),
                high_hz=round(edges_hz[high]),
                change_db=round(float(moved_db[np.abs(moved_db).argmax()]), 1),
            )
        )
        free[max(0, low - 2) : high + 2] = False
    return found


def describe(why: Explanation, window_s: float, fault: str | None) -> str:
    """The change, as the end of a sentence. `fault` is the likely known fault, `unknown`, or None."""
    changes = [_band_in_words(band) for band in why.bands]
    if why.knock_hz:
        changes.append(f"a new knock {why.knock_hz:.1f} times a second")
    if why.tone_hz and why.tone_order:
        changes.append(f"a new tone at {why.tone_hz:.0f} Hz, {why.tone_order:.1f} times the shaft rate")
    when = f"from {why.start_s:g} to {why.end_s:g} s into the window"
    if why.end_s - why.start_s >= THROUGHOUT * window_s:
        when = "throughout the window"
    names = [name for i, (name, share) in enumerate(why.detectors.items()) if not i or share >= NAMED_SHARE]
    known = {None: "", "unknown": "; it matches no known fault"}.get(
        fault, f"; it sounds like the known fault '{fault}'"
    )
    part = f"; it points to {why.bearing.phrase}" if why.bearing else ""
    what = listed(changes) or "its character has changed, though no band stands out"
    return f"{what}, {when} (heard by {listed(names)}){part}{known}"


def _band_in_words(band: BandChange) -> str:
    size = f"{abs(band.change_db):.{1 if abs(band.change_db) < 2 else 0}f} dB"
    where = f"{band.low_hz:g}-{band.high_hz:g} Hz"
    if band.low_hz >= 1000:
        where = f"{band.low_hz / 1000:.1f}-{band.high_hz / 1000:.1f} kHz"
    return f"{size} {'louder' if band.change_db > 0 else 'quieter'} at {where}"
