"""The health event: what the daemon is doing, and whether its silence can be trusted."""

from typing import Literal

from edgeasd.events.alerts import AlertKind, Severity
from edgeasd.events.base import Event, Record

HealthState = Literal[
    "starting", "learning", "training", "monitoring", "relearning", "muted", "microphone_fault", "offline"
]


class Trend(Record):
    """Where the score has been heading. In training it was 0."""

    score: float
    """The median over the last two minutes of running."""
    hour_ago: float | None
    day_ago: float | None
    """The same, an hour and a day of running earlier."""
    week_ago: float | None = None
    month_ago: float | None = None
    """The median of the hour that was 7 and 28 days of running earlier."""
    per_day: float | None = None
    """How fast the score has lately been rising, or falling if negative. Null while it holds steady."""
    rising: bool
    """It has come at least 40% of the way from training to the threshold, and is not falling."""
    message: str


class OpenAlert(Record):
    id: str
    kind: AlertKind
    severity: Severity = "alarm"
    follows: str | None = None
    time: str
    """When it was raised."""
    message: str
    acknowledged: bool
    note: str | None = None
    """What was written with the acknowledgement."""
    withheld: bool
    """Raised during a mute, and announced when that ends."""


class StateShare(Record):
    """One plainly different way in which the machine has sounded, such as off, idle or loaded."""

    level_dbfs: float
    share: float
    """Of the sound heard, from 0 to 1."""


class LearningProgress(Record):
    heard_s: float
    needed_s: float
    share: float
    """From 0 to 1."""
    too_quiet: bool
    """All so far was near-silence, which does not count."""
    states: list[StateShare]
    can_finish: bool = False
    """Enough has been heard for `finish-learning`."""


class Counters(Record):
    """Since the daemon started."""

    windows: int = 0
    anomalous: int = 0
    alerts: int = 0
    gaps: int = 0
    """Breaks in the sound, whatever their cause."""
    lost_s: float = 0.0
    overruns: int = 0
    """Times that the sound card's buffer or the daemon's ran over."""
    capture_restarts: int = 0
    broker_connections: int = 0
    outbox: int = 0
    """Alerts that the broker has yet to acknowledge."""
    outbox_dropped: int = 0
    refused_commands: int = 0


class HealthEvent(Event):
    """Published when something in it changes, and at least once a minute."""

    type: Literal["health"] = "health"
    state: HealthState
    """`starting` lasts until sound arrives. `relearning` monitors with the old model meanwhile."""
    ok: bool
    """True only while it hears the machine, is not muted, has no open alert and the last window was well."""
    message: str
    """One sentence for a person."""
    alerts: list[OpenAlert]
    counters: Counters
    problems: list[str]
    """Trouble with the broker, the disk or training, as sentences."""
    source: str
    """The device or command."""
    running: bool | None = None
    """False while the machine pauses or has stopped; null while there is no verdict."""
    level_dbfs: float | None
    """Of the last window; null while there is no sound."""
    trend: Trend | None
    """Null until a minute of the running machine has been judged."""
    learning: LearningProgress | None
    training: bool
    """A new model is being trained."""
    muted_s: float | None
    """What is left of a mute."""
    model_version: int | None = None
    """The number of the model in use."""
    revision: str = ""
    """Changes with the model, and when learning or training starts or ends. Commands can quote it."""
    location: str | None = None
    page: str | None = None
    """The address of the machine's page in the dashboard."""
    commands: bool = False
    """Whether it obeys commands over MQTT."""
    uptime_s: float
    version: str
