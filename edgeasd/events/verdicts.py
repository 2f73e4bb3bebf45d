"""The verdict on one recording, and a test station's answer for one unit."""

from typing import Literal

from edgeasd.events.base import Event, Record
from edgeasd.events.explanation import Explanation
from edgeasd.events.windows import Condition

Outcome = Literal["pass", "fail", "unusable"]


class FileVerdict(Record):
    file: str
    verdict: Outcome
    condition: str
    """What decided it: a window's `condition`, `microphone`, `short` or `unreadable`.

    A station may also give `busy`, `serial`, `interrupted` or `log`.
    """
    conditions: list[Condition]
    """All that was found to be wrong or unusual, most urgent first."""
    reason: str
    score: float | None
    """The unit's score if the model has a limit, and otherwise the highest of its windows' scores."""
    threshold: float | None
    """What that score may reach, given the file's length and how many of its windows are odd."""
    offset_s: float | None
    """The start of the window that shows the reason best."""
    duration_s: float
    windows: int
    windows_over: int
    """Those over the threshold of a short file."""
    explanation: Explanation | None = None
    retest: bool = False
    """Whether the score is so near the threshold that another recording may get the other verdict."""


class UnitResult(FileVerdict, Event):
    """A station's answer to one trigger. It has every field of `check`, and its `file` is the serial."""

    type: str = "unit"
    serial: str
    test: int
    """Counts the station's tests, from 1."""
    model_version: int | None
    model_id: str | None
    """The start of the model's checksum, which is the same on every station that uses that model."""
    clip: str | None = None
    """Where in the state folder its sound is, unless it clearly passed. The quota may have removed it."""
