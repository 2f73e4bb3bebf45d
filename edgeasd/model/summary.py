"""What a model was trained on, and how far to trust it."""

from pydantic import Field

from edgeasd.audio.layout import Layout
from edgeasd.spec import Spec


class Mode(Spec):
    level_dbfs: float
    share: float
    """Of the sound heard, from 0 to 1."""


class Faintest(Spec):
    """In dB against the machine's level, at the default sensitivity. None if no level tried was caught."""

    warning_db: float | None
    alarm_db: float | None


class Aside(Spec):
    recording: str
    offset_s: float
    reason: str


class Summary(Spec):
    heard_s: float
    windows: int
    """Those that the model was fitted to."""
    recordings: int
    set_aside: dict[str, int]
    """Windows, by reason: `unusable`, `silence`, `duplicate` or `noise`."""
    first_set_aside: list[Aside]
    states: list[Mode]
    """Empty for a model of several machines."""
    false_positive_rate: float
    """The share of healthy windows to expect over the default threshold, if the sound stays as it was."""
    false_positive_bound: float
    """The most that this share can be, at 95% confidence, from counting held-out windows alone."""
    firm: bool
    """Whether there was enough sound for a firm threshold."""
    channel: int | None = None
    """The one that it learned from; None for mono sound."""
    layout: Layout | None = None
    """The array or reference microphone that it listens with."""
    faintest: dict[str, Faintest] = Field(default_factory=dict)
    """By synthetic fault: `tone`, `knock` and `hiss`."""
    notes: list[str]
    """All this, as sentences for the user."""
