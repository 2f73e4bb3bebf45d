"""The features of the newest units, which let a user approve a batch whose sound was not kept."""

import hashlib
import io
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from edgeasd.audio.window import Window
from edgeasd.model.examples import extract
from edgeasd.model.model import Model
from edgeasd.model.store import write_examples
from edgeasd.model.unit_limit import unit_specs
from edgeasd.state.folder import StateFolder
from edgeasd.state.quota import disk_size
from edgeasd.state.station import MOST_BATCH

MOST_TESTS = 2 * MOST_BATCH
"""A batch's units may have been tested twice."""


def features_file(folder: StateFolder, test: int, model: Model) -> Path:
    """Its name changes with all that gives features their meaning, so another model cannot misread it."""
    meaning = repr((unit_specs(model.recipe), model.recipe.window_s, model.layout, model.machine))
    return folder.recent_units / f"{test:09}.{hashlib.sha256(meaning.encode()).hexdigest()[:8]}.npz"


class RecentUnits:
    """Writing raises `OSError`."""

    def __init__(self, folder: StateFolder, room_bytes: float) -> None:
        self._folder, self._room_bytes = folder, room_bytes
        self._kept = deque((path, disk_size(path)) for path in sorted(folder.recent_units.glob("*.npz")))
        self.used_bytes = sum(size for _, size in self._kept)

    def add(self, test: int, model: Model, windows: Sequence[Window]) -> None:
        specs, path = unit_specs(model.recipe), features_file(self._folder, test, model)
        examples = [extract(model.listen(window), specs, model.machine) for window in windows]
        write_examples(data := io.BytesIO(), examples, specs)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data.getbuffer())
        self._kept.append((path, size := disk_size(path)))
        self.used_bytes += size
        while len(self._kept) > MOST_TESTS or self.used_bytes > self._room_bytes:
            oldest, size = self._kept.popleft()
            self.used_bytes -= size
            oldest.unlink(missing_ok=True)
