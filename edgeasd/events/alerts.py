"""The alert event: something has gone wrong, or is right again."""

from typing import Literal

from edgeasd.events.base import Event
from edgeasd.events.explanation import Explanation

AlertKind = Literal["anomaly", "level", "stopped", "long_run", "speed", "noise", "bandwidth", "microphone"]
Severity = Literal["warning", "alarm"]


class AlertEvent(Event):
    """The start or the end of an incident."""

    type: Literal["alert"] = "alert"
    id: str
    """Shared by an incident's `raised` and `cleared`. Drop repeats by `id` and `status`."""
    status: Literal["raised", "cleared"]
    kind: AlertKind
    severity: Severity = "alarm"
    """`warning` means have a look, and `alarm` means act."""
    follows: str | None = None
    """The id of the alert that was open when this new or much worse sound began."""
    message: str
    """One sentence for a person."""
    source: str | None = None
    offset_s: float | None = None
    score: float | None = None
    threshold: float | None = None
    explanation: Explanation | None = None
    """With a raised `anomaly`."""
    gain_db: float | None = None
    """With a raised `level`: how much louder the sound is than in training."""
    fault: str | None = None
    """The likely known fault, or `unknown`; null if the model was given no faults."""
    sound: str | None = None
    """The name that a user gave to the known sound in which it was heard, such as a load."""
