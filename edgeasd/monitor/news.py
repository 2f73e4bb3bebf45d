"""Whether a new sound is worth an alert, given what the user has been told and what the model may learn."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Literal

from edgeasd.audio.window import Array
from edgeasd.diagnosis.explanation import average
from edgeasd.model.lasting import is_like_weather, score_without_colour
from edgeasd.model.model import Model
from edgeasd.monitor.anomaly_evidence import NewSound
from edgeasd.monitor.conditions import Step
from edgeasd.monitor.memory import AlertSound, Nature
from edgeasd.monitor.nature import GROSS, goes_on_in_pause, has_knock, has_tone
from edgeasd.monitor.sound_matching import much_worse

MOST_OPEN = 8
"""Past this, only twice the highest score is a further alarm."""
GROWN_DB = 6.0
"""A broad sound that grows by this much is no longer put down to the surroundings."""
LEFT = {"young": 0.6, "grown": 0.4}
"""A growing model learns a faint change that scores less than this without its colour."""

Age = Literal["provisional", "young", "grown", "fixed"]
"""A provisional model warns only of a gross knock. A young one is still learning the weather,
and a fixed one does not grow."""


def news(
    model: Model, age: Age, threshold: float, found: NewSound, told: Sequence[AlertSound], pause: Step | None
) -> Nature | None:
    """The nature of the alert to raise, if any. `told` are the open alerts, and `pause` is the last one."""
    nature, steps = found.nature, found.steps
    score = median(step.score for step in steps)
    if age == "provisional":
        return "steady" if has_knock(steps) and score >= GROSS / 2 * threshold and not told else None
    if nature != "pause" and goes_on_in_pause(steps, pause):
        return None if any(sound.nature == "pause" for sound in told) else "pause"
    change_db = average([step.seen for step in steps], steps[-1].gain_db)[0]
    if age != "fixed" and nature != "steady" and _is_weather(model, age, threshold, found, change_db):
        return None
    warned = [sound for sound in told if sound.nature not in ("steady", "pause")]
    was_db = max((max(sound.mean_db, default=0.0) for sound in warned), default=math.inf)
    if nature == "outside" and change_db.max() >= was_db + GROWN_DB:
        nature = "steady"
    if nature in ("irregular", "outside", "slight") and not all(much_worse(s, score) for s in warned):
        return None
    alarms = [sound.score for sound in told if sound.nature == "steady"]
    return nature if len(alarms) < MOST_OPEN or score >= 2 * max(alarms) else None


def _is_weather(model: Model, age: Age, threshold: float, found: NewSound, change_db: Array) -> bool:
    """Whether a growing model is to learn this change, and leave it to its anchor to show wear."""
    verdicts = [step.seen.verdict for step in found.steps]
    if has_knock(found.steps) or has_tone(model, found.steps, change_db):
        return False
    if age == "young" and is_like_weather(model, verdicts, threshold):
        return True
    return found.nature == "faint" and score_without_colour(model, verdicts) < LEFT[age] * threshold
