"""What a running test station tells and is told over its control socket, and how to find one."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from edgeasd.events.base import Record
from edgeasd.events.verdicts import UnitResult
from edgeasd.model.summary import Limit
from edgeasd.spec import Spec
from edgeasd.state.control import Control
from edgeasd.state.folder import StateFolder, find_state_folders
from edgeasd.state.versions import Version

LEAST_BATCH, MOST_BATCH = 5, 500


class Approval(Spec):
    """A user's word that the newest units were good, whatever their verdicts."""

    last: int = Field(ge=LEAST_BATCH, le=MOST_BATCH)
    """How many units, counted by their serial numbers."""
    through: int | None = Field(None, ge=1)
    """The number of the newest test that the user has seen. Later ones are no part of the batch."""
    leave_out: tuple[str, ...] = ()
    """The serial numbers of those among them that are not known to be good."""


class StationStatus(Record):
    name: str
    state: Literal["ready", "testing"]
    serial: str | None
    """Of the unit that is being recorded."""
    last: UnitResult | None
    """The newest answer since the station started."""
    problems: list[str]
    limit: Limit | None
    versions: list[Version]
    model_version: int | None
    rollback_to: int | None
    training: bool
    approved: bool | None
    """Whether the last approval succeeded; None if there was none since the station started."""
    notice: str | None
    """What became of that approval."""


class StationControl(Control):
    def station(self) -> StationStatus:
        return StationStatus.model_validate(self.query("station"))

    def approve(self, approval: Approval) -> str:
        """Returns once training has begun."""
        return str(self.query(f"approve {approval.model_dump_json()}"))


def find_stations(*roots: Path) -> list[StateFolder]:
    return find_state_folders(*roots, marker=lambda folder: folder.station)
