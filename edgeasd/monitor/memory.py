"""What a monitor has gathered over minutes to weeks. The daemon keeps it across restarts."""

from typing import Literal

from pydantic import BaseModel, Field

Nature = Literal["steady", "faint", "irregular", "outside", "slight", "pause"]
"""Of an anomaly. Only `steady` is an alarm, and `anomalies.OPENINGS` describes each."""
SMALL: tuple[Nature, ...] = ("faint", "slight")


class AlertSound(BaseModel):
    """What an open `anomaly` alert sounds like."""

    score: float
    nature: Nature = "steady"
    windows: int = 0
    """Those that the following describe."""
    mean_db: list[float] = []
    mean_square_db: list[float] = []
    """Of each band's change from normal sound."""
    knocks_hz: list[float] = []
    """At the machine's usual speed."""
    modes: dict[int, int] = {}
    points: dict[int, int] = {}
    """How many of the windows were in each operating mode, and at each operating point."""
    speed: float | None = None


class Scores(BaseModel):
    """Medians of the running machine's score, oldest first."""

    minutes: list[float] = []
    hours: list[float] = []
    minutes_in_hour: int = 0


class Memory(BaseModel):
    mode_levels_db: list[float] = []
    """Tells whether the numbers of operating modes below are those of the present model."""
    evidence: dict[int, float] = {}
    """The slow test's sum for each mode."""
    sounds: dict[str, AlertSound] = {}
    """By the alert's id."""
    scores: Scores = Field(default_factory=Scores)
    paused_s: float = 0.0
    running_s: float = 0.0
