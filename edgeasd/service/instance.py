"""What makes one instance itself: its state folder, its name and its client id."""

import fcntl
import hashlib
import json
import os
import re
import socket
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from edgeasd.disk import locked, write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.outputs.mqtt.topics import is_name
from edgeasd.service.config import Config
from edgeasd.state.folder import FORMAT, StateFolder, user_root

# In order of trust. The machine id comes last because a cloned SD card shares it.
BOARD_IDS = (
    "sys/firmware/devicetree/base/serial-number",
    "sys/class/net/*/device/net/*/address",
    "etc/machine-id",
)


def board_id(root: Path = Path("/")) -> bytes:
    for pattern in BOARD_IDS:
        for path in sorted(root.glob(pattern)):
            with suppress(OSError):
                if (value := path.read_bytes()).strip(b"0:\0\n"):
                    return value
    return socket.gethostname().encode()


@dataclass(frozen=True)
class Instance:
    name: str
    client_id: str
    folder: StateFolder
    model: Path
    location: str | None = None

    @classmethod
    def of(cls, config: Config) -> "Instance":
        path = Path(os.path.realpath(config.state_dir or user_root() / (config.name or "machine")))
        model = config.model or path / "model"
        if Path(os.path.realpath(model)) == path:
            raise EdgeasdError(f"{path}: the model needs a folder of its own, apart from the state folder")
        unique = hashlib.sha256(board_id() + os.fsencode(path)).hexdigest()
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '-', path.name)[:50]}-{unique[:6]}"
        with suppress(OSError, ValueError):  # a restore leaves the name that the machine had on its old board
            name = kept if is_name(kept := (path / "name").read_text().strip()) else name
        # 23 letters and digits are what every broker must accept.
        return cls(config.name or name, f"edgeasd{unique[:16]}", StateFolder(path), model, config.location)

    def claim(self, held: ExitStack) -> str | None:
        """Hold the state folder until `held` is closed. Returns why it cannot be made, if so."""
        path = self.folder.path
        self.folder.name()  # refuses a newer format
        try:
            path.mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise EdgeasdError(
                f"{path}: another edgeasd is running on this state folder; "
                "give each machine its own --name or --state-dir"
            ) from None
        except (FileExistsError, NotADirectoryError):
            raise EdgeasdError(f"{path}: not a folder") from None
        except OSError as error:
            return f"{path} cannot be used: {error.strerror}."
        return None

    def sign(self, config_file: Path | None) -> str | None:
        """Put the machine's name on the folder, and where the rest of it is. Returns why not, on failure."""
        identity = {"format": FORMAT, "name": self.name, "model": str(self.model.absolute())}
        try:
            config = {"config": config_file and str(config_file.absolute()), "location": self.location}
            write_atomically(self.folder.identity, json.dumps(identity | config).encode())
        except OSError as error:
            return f"{self.folder.path} cannot be written: {error.strerror}."
        return None
