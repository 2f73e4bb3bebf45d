"""The events that subscribers receive."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

AlertKind = Literal["anomaly", "level", "stopped", "microphone"]


def now() -> str:
    """The wall clock, which labels events and decides nothing."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Event(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)

    type: str
    time: str = Field(default_factory=now)
    """UTC, in ISO 8601."""
    name: str
    """The machine."""


class WindowEvent(Event):
    """The verdict on one window of sound."""

    type: Literal["window"] = "window"
    source: str
    """The file or device."""
    offset_s: float
    """Where in the source the window starts."""
    duration_s: float
    score: float
    threshold: float
    anomalous: bool
    level_dbfs: float
    detectors: dict[str, float]


class AlertEvent(Event):
    """The start or the end of an incident."""

    type: Literal["alert"] = "alert"
    id: str
    """Shared by an incident's `raised` and `cleared`. Drop repeats by `id` and `status`."""
    status: Literal["raised", "cleared"]
    kind: AlertKind
    message: str
    """One sentence for a person."""
    source: str | None = None
    offset_s: float | None = None
    score: float | None = None
    threshold: float | None = None
    fault: str | None = None
    """The likely known fault, or `unknown`; null if the model was given no faults."""
