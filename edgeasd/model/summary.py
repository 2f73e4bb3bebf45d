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


class Share(Spec):
    """`count` of `total` units, with Clopper and Pearson's 95% interval for that share."""

    count: int
    total: int
    low: float
    high: float


class Tradeoff(Spec):
    """What one limit did to units that were left out of training in turn."""

    percent: float
    """The false rejects that it aims at."""
    threshold: float
    rejected: Share
    escaped: Share | None
    """None if no bad unit is known."""


class Limit(Spec):
    """The limit for single units, which `check` and `station` apply."""

    chosen: Tradeoff
    table: list[Tradeoff]
    level_db: float
    """How much louder or quieter a unit may be than the good units that it is most like."""
    unit_s: float
    """The usual length of the good units."""
    unit_windows: int
    directed: bool
    """Whether it follows a direction that the bad units share."""
    odd_units: list[str]
    """Good units that lie so far out that they did not set the limit."""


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
    limit: Limit | None = None
    notes: list[str]
    """All this, as sentences for the user."""
