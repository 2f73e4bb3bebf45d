"""The window event: one for each window that is scored."""

from typing import Literal, get_args

from edgeasd.events.base import Event

Condition = Literal[
    "microphone", "stopped", "anomaly", "level", "speed", "bandwidth", "noise", "off", "normal"
]
BY_URGENCY: tuple[Condition, ...] = get_args(Condition)


class WindowEvent(Event):
    """The verdict on one window of sound."""

    type: Literal["window"] = "window"
    source: str
    """The file or device."""
    offset_s: float
    """Where in the source the window starts."""
    duration_s: float
    score: float
    """0 is typical normal sound and 1 the default threshold, on every machine. It has no bounds."""
    threshold: float
    anomalous: bool
    """The score is over the threshold, and not because the machine has stopped."""
    condition: Condition = "normal"
    """The most urgent of `conditions`, or `normal` if there is none."""
    conditions: list[Condition] = []  # noqa: RUF012 - pydantic copies it
    """The kinds of alert that this window would lead to if it lasted, most urgent first. `off` is a pause."""
    level_dbfs: float
    detectors: dict[str, float]
    """Each detector's score, in the same units."""
    speed: float | None = None
    """From the machine's tones, where 1 is its usual speed in training. Null if they do not tell it."""
    rpm: float | None = None
    """What the plant reports."""
    sound: str | None = None
    """The name that a user gave to the known sound that it is most like."""
    provisional: bool = False
    """It was scored while the first model is still being learned."""
