"""The state folder: all that one instance keeps, readable only by the service and its group."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgeasd.errors import EdgeasdError

FORMAT = 1
SYSTEM_ROOT = Path("/var/lib/edgeasd")


def user_root() -> Path:
    """Where `run` keeps its state folders when it is given none."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edgeasd"


@dataclass(frozen=True)
class StateFolder:
    path: Path

    @property
    def identity(self) -> Path:
        return self.path / "machine.json"

    @property
    def station(self) -> Path:
        """A test station has this in place of `identity`, so that it is not taken for a machine."""
        return self.path / "station.json"

    @property
    def unit_log(self) -> Path:
        return self.path / "units"

    @property
    def recent_units(self) -> Path:
        return self.path / "recent"

    @property
    def socket(self) -> Path:
        return self.path / "control.sock"

    @property
    def outbox(self) -> Path:
        return self.path / "outbox.sqlite"

    @property
    def history(self) -> Path:
        return self.path / "history"

    @property
    def evidence(self) -> Path:
        return self.path / "evidence"

    @property
    def versions(self) -> Path:
        return self.path / "versions"

    @property
    def learning(self) -> Path:
        return self.path / "learning"

    @property
    def growing(self) -> Path:
        return self.path / "growing"

    @property
    def sounds(self) -> Path:
        return self.path / "sounds"

    @property
    def training(self) -> Path:
        return self.path / "training"

    @property
    def monitor(self) -> Path:
        return self.path / "monitor.json"

    @property
    def normal_clip(self) -> Path:
        return self.path / "normal.npz"

    def name(self) -> str:
        """The machine's or the station's, even if stopped. Raises if a newer edgeasd wrote the folder."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            identity = json.loads((self.station if self.station.exists() else self.identity).read_bytes())
            if identity["format"] > FORMAT:
                raise EdgeasdError(f"{self.path}: has the newer format {identity['format']}; upgrade edgeasd")
            return str(identity["name"])
        return self.path.name

    def location(self) -> str | None:
        """Where the machine stands, as its config said when the daemon last started."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return str(json.loads(self.identity.read_bytes())["location"] or "") or None
        return None


def find_state_folders(
    *roots: Path, marker: Callable[[StateFolder], Path] = lambda folder: folder.identity
) -> list[StateFolder]:
    """Each root that is a state folder, and those directly in the others. By default, the usual two roots."""

    def is_state(path: Path) -> bool:
        """A folder that is closed to this user counts, so that its machine is not passed over in silence."""
        try:
            return marker(StateFolder(path)).is_file()
        except PermissionError:
            return marker(StateFolder(path)) == StateFolder(path).identity

    found: list[Path] = []
    for root in roots or (SYSTEM_ROOT, user_root()):
        with suppress(OSError):
            found += [root] if is_state(root) else sorted(filter(is_state, root.iterdir()))
    return [StateFolder(path) for path in dict.fromkeys(found)]
