"""What all events share."""

from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field


def now() -> str:
    """The wall clock, which labels events and decides nothing."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


class Event(Record):
    type: str
    time: str = Field(default_factory=now)
    """UTC, in ISO 8601."""
    name: str
    """The machine."""
