"""The window of normal sound that an alert's page plays for comparison. It outlives a restart."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np

from edgeasd.disk import write_atomically
from edgeasd.events.windows import WindowEvent
from edgeasd.service.evidence_clip import EvidenceClip
from edgeasd.state.versions import Version

CALM = 0.15
"""A window under this share of the threshold is a good one to compare with: it holds no faint fault."""
AGE_S = 86_400
"""After this much sound any normal window replaces it, and it is saved again."""


class NormalClip:
    """It counts only under a model that takes for normal all that the model which judged it did."""

    def __init__(self, path: Path, keep: bool) -> None:
        self.clip: EvidenceClip | None = None
        self._path = path if keep else None
        self._judged_by: set[str] = set()
        self._model: set[str] = set()
        self._score = 0.0
        self._age_s = 0.0
        self._unsaved_s = float("inf")
        with suppress(Exception):  # missing or damaged; another is found within a minute
            if not keep:
                path.unlink()
            with np.load(path) as saved:
                self._judged_by = set(saved["judged_by"].tolist())
                self.clip = EvidenceClip(saved["pcm"], float(saved["step"]), int(saved["rate_hz"]))
                self._unsaved_s = 0.0

    def set_version(self, version: Version) -> None:
        self._model = {version.origin, *version.normal}
        if not self._judged_by <= self._model:
            self.clip, self._unsaved_s = None, float("inf")

    def offer(self, clip: EvidenceClip, verdict: WindowEvent, heard_s: float) -> None:
        """Take a window that no alert followed, unless it may be from the slope of a growing fault."""
        self._age_s += heard_s
        self._unsaved_s += heard_s
        better = self._age_s > AGE_S or verdict.score <= max(self._score, CALM * verdict.threshold)
        # A clip from before any feedback is kept, since a later one could be the sound that is then undone.
        if self.clip is None or (better and self._model == self._judged_by):
            self.clip, self._judged_by, self._score, self._age_s = clip, self._model, verdict.score, 0.0
        if self._path and self._unsaved_s > AGE_S:
            self._unsaved_s = 0.0
            np.savez(data := io.BytesIO(), **vars(self.clip), judged_by=sorted(self._judged_by))
            with suppress(OSError):  # the history's own failure reports the disk
                write_atomically(self._path, data.getvalue())
