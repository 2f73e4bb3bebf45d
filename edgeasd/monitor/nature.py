"""What kind of sound a run of odd windows holds. Only one that surely is the machine's is an alarm."""

from collections.abc import Sequence
from statistics import median

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.diagnosis.explanation import average
from edgeasd.features.common import BANDS, ENERGY
from edgeasd.model import lasting
from edgeasd.model.model import LEVEL_DB, Model
from edgeasd.model.modes.steadiness import has_steady_band, is_irregular
from edgeasd.monitor.conditions import Step
from edgeasd.monitor.memory import Nature
from edgeasd.monitor.persistence import CALM

GROSS = 3.0
"""Of the threshold."""
SHARED = 0.25
"""Windows hold one sound if what they share scores this much of what they do."""
TONE_DB = 10.0
"""A room gives a noise peaks of less than this."""
QUIETER_SPREADS = 3.5
FAINT_SHARE = 0.4
"""A sound with under this share of the machine's power may be far away, however high it scores."""


def has_knock(steps: Sequence[Step]) -> bool:
    return 2 * sum(bool(step.seen.knock_hz) for step in steps) > len(steps)


def has_tone(model: Model, steps: Sequence[Step], change_db: Array) -> bool:
    """A tone stands out from its narrow neighbours by more than its whole band has risen."""
    tone_db = lasting.new_tone_db(model, [step.seen.verdict for step in steps])
    return tone_db >= min(TONE_DB, max(float(change_db.max()), 1) + 1)


def is_one_sound(model: Model, steps: Sequence[Step]) -> bool:
    if has_knock(steps):
        return True
    verdicts = [step.seen.verdict for step in steps]
    shared = lasting.score_of(model, lasting.shared_change(model, verdicts), verdicts[-1])
    return shared >= SHARED * median(step.score for step in steps)


def _powers(steps: Sequence[Step], change_db: Array) -> tuple[Array, Array]:
    """In each band, the power of the usual sound and of what was added to it."""
    heard = 10 ** (np.median([step.seen.verdict.example.features[ENERGY] for step in steps], axis=0) / 10)
    usual = heard / 10 ** (change_db[: BANDS.bands] / 10)
    return usual, heard - usual


def goes_on_in_pause(steps: Sequence[Step], pause: Step | None) -> bool:
    """Whether the last pause was odd too, and as loud as the new sound in the bands that it fills."""
    if not pause or not pause.odd:
        return False
    change_db, spread_db = average([step.seen for step in steps], steps[-1].gain_db)
    deviations = (change_db / spread_db)[: BANDS.bands]
    own = deviations >= np.abs(change_db / spread_db).max() / 2
    in_pause = 10 ** (pause.seen.example.features[ENERGY] / 10)
    knocks_alike = not has_knock(steps) or pause.seen.knock_hz
    return bool(own.any() and knocks_alike and (3 * in_pause >= _powers(steps, change_db)[1])[own].all())


def nature_of(model: Model, steps: Sequence[Step], threshold: float, earlier: Sequence[Step] = ()) -> Nature:
    """Of one sound. If it was irregular, the `earlier` windows too must show that it no longer is."""
    windows, spans = [step.seen for step in steps], model.duty_cycle.spans
    verdicts = [seen.verdict for seen in windows]
    change_db, spread_db = average(windows, steps[-1].gain_db)
    deviations, low_db = change_db / spread_db, change_db[: BANDS.bands]
    # Voices must not hide a knock, or a leak high above them.
    if has_knock(steps) or deviations.max() > 2 * max(deviations[: BANDS.bands].max(), 1):
        return "steady"
    # Sound from outside only adds, and seldom has a tone.
    own = ((deviations < -QUIETER_SPREADS) & (change_db < -LEVEL_DB)).any()
    usual, added = _powers(steps, change_db)
    gross = median(step.score for step in steps) >= GROSS * threshold
    if gross and own:
        return "steady"
    examples = [step.seen.verdict.example for step in earlier or steps]
    if not has_steady_band([v.example for v in verdicts], low_db, spans) and is_irregular(
        examples, low_db, spread_db[: BANDS.bands], spans, bool(earlier)
    ):
        return "irregular"
    bursts = all(seen.stretch and 4 * np.ptp(seen.stretch) < model.recipe.window_s for seen in windows)
    if bursts or has_tone(model, steps, change_db):
        return "steady"
    if not (own or model.layout or (gross and added.sum() > FAINT_SHARE * usual.sum())):
        return "slight" if lasting.is_like_weather(model, verdicts, threshold) else "outside"
    return "slight" if lasting.score_without_colour(model, verdicts) < CALM * threshold else "steady"
