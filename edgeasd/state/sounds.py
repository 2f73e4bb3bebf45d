"""The memory of sounds in the state folder: `sounds/sounds.json`, and a clip of each as `sounds/ID.flac`."""

import re
from pathlib import Path

from edgeasd.events.base import Record
from edgeasd.state.folder import StateFolder

INDEX = "sounds.json"
ORIGINS = {
    "learned": "heard while learning",
    "grown": "learned while monitoring",
    "taught": "added with learn",
    "normal": "called normal",
}


class Sound(Record):
    """A lasting sound that counts as normal."""

    id: str
    """That of its alert, if it was called normal."""
    name: str | None
    origin: str
    """How it came to be normal: `learned`, `grown`, `taught` or `normal`."""
    pause: bool
    """The machine does not run in it."""
    level_dbfs: float
    first_heard: str | None
    last_heard: str | None
    """These two are null for a sound from training on the bench that has not been heard since."""
    hours: float
    clip: str | None
    """The path of a FLAC file."""


def clip_path(folder: StateFolder, id: str) -> Path | None:
    """None unless the id could be a sound's."""
    return folder.sounds / f"{id}.flac" if re.fullmatch(r"[0-9a-f]{8,32}", id) else None
