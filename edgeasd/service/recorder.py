"""Writes the history and each alert's evidence. A disk that fails is reported and stops nothing."""

import errno
import io
import json
import logging
import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from edgeasd.audio.window import Window
from edgeasd.disk import write_atomically
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.events.windows import WindowEvent
from edgeasd.model.examples import Example
from edgeasd.model.recipe import Recipe
from edgeasd.model.store import write_examples
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.outputs.base import DaemonOutput
from edgeasd.service.alert_sounds import read_sound, sound_name
from edgeasd.service.config import StorageSettings
from edgeasd.service.evidence_clip import EvidenceClip, flac
from edgeasd.service.normal_clip import NormalClip
from edgeasd.state import quota
from edgeasd.state.evidence import ALERT_CLIP, INDEX, NORMAL_CLIP
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import HistoryWriter, Mark
from edgeasd.state.versions import Version

BEFORE_S, MAX_BEFORE_S, AFTER_S = 40.0, 90.0, 10.0
RESERVE_BYTES = 16 << 20
"""Evidence leaves this much of the disk to the outbox."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Heard:
    clip: EvidenceClip
    event: WindowEvent
    untroubled: bool


@dataclass
class _OpenEvidence:
    """The evidence of an open alert."""

    alert: AlertEvent
    heard: list[_Heard] = field(default_factory=list)
    """Until its clip is complete."""
    after_s: float = 0.0
    sound: list[Example] | None = None
    """Set when the monitor that raised it is replaced."""


class Recorder(DaemonOutput):
    title = "Recording the history"
    obeys_mute = False

    def __init__(
        self, folder: StateFolder, settings: StorageSettings, persistence_s: float, incidents: Incidents
    ) -> None:
        self.history = HistoryWriter(folder)
        self.error: str | None = None
        self._folder = folder
        self._settings = settings
        self._persistence_s = persistence_s
        self._incidents = incidents
        self._recent: deque[_Heard] = deque()
        self._cases: dict[str, _OpenEvidence] = {}
        self._recipe: Recipe | None = None
        self._hop_s = 0.0
        self._normal = NormalClip(folder.normal_clip, settings.recordings)
        self._next: EvidenceClip | None = None
        self._ask: Callable[[str], list[Example]] = lambda _: []

    def set_monitor(self, monitor: Monitor, version: Version, hop_s: float) -> None:
        recipe = monitor.model.recipe
        for id, case in self._cases.items():
            case.sound = self.sound_of(id)
        if self._recipe is None or sound_name(recipe) != sound_name(self._recipe):
            self._recent.clear()
            self._cases.clear()
        # What another model took for normal may be the very sound that has just been undone.
        self._recent = deque(replace(heard, untroubled=False) for heard in self._recent)
        self._normal.set_version(version)
        self._recipe, self._hop_s, self._ask = recipe, hop_s, monitor.sound_of

    def keep_sound(self, window: Window) -> None:
        """The sound that the next window event is about."""
        self._next = EvidenceClip.of(window)

    def emit(self, event: Event) -> None:
        if isinstance(event, WindowEvent) and self._next:
            self._window(self._next, event)
        elif isinstance(event, AlertEvent):
            self._alert(event)

    def problems(self) -> Iterable[str]:
        return filter(None, [self.error])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
            quota.enforce(self._folder, self._settings.quota_mb * 1e6, self._cases)
            self.error = None
        except OSError as error:
            if self.error is None:
                log.error("the history cannot be written to %s: %s", self._folder.path, error.strerror)
            self.error = f"The history and evidence cannot be written: {error.strerror}."

    def _window(self, clip: EvidenceClip, event: WindowEvent) -> None:
        if self.history.due(event, self._hop_s):
            self._flush()
        self.history.add_window(event, self._hop_s)
        heard = _Heard(clip, event, not self._incidents.open and event.condition == "normal")
        self._recent.append(heard)
        before_s = min(max(BEFORE_S, self._persistence_s + event.duration_s), MAX_BEFORE_S)
        # Overlapping windows would multiply the memory, so then less is kept.
        while len(self._recent) > min(math.ceil(before_s / self._hop_s), 2 * MAX_BEFORE_S / event.duration_s):
            self._consider_normal(self._recent.popleft())
        for case in self._cases.values():
            if case.heard:
                case.heard.append(heard)
                case.after_s += self._hop_s
                if case.after_s >= AFTER_S or len(case.heard) > 2 * len(self._recent):
                    with self._writing():
                        windows, case.heard = case.heard, []
                        self._write_clip(case, ALERT_CLIP, _join(windows))

    def _consider_normal(self, heard: _Heard) -> None:
        if heard.untroubled:
            self._normal.offer(heard.clip, heard.event, self._hop_s)

    def _alert(self, alert: AlertEvent) -> None:
        if alert.kind != "microphone" and alert.status == "raised":
            with self._writing():
                self._open(alert)
        elif case := self._cases.get(alert.id):
            with self._writing():
                self._write_examples(case)
            del self._cases[alert.id]
        error = self.error
        with self._writing():
            self.history.flush()
            self.history.add_alert(alert)
        self.error = self.error or (error if alert.status == "raised" else None)

    def _open(self, alert: AlertEvent) -> None:
        recent = list(self._recent)
        case = self._cases[alert.id] = _OpenEvidence(alert, heard=recent)
        (self._folder.evidence / alert.id).mkdir(parents=True, exist_ok=True)
        clips, window_s = _join(recent), recent[-1].event.duration_s
        self._write_clip(case, ALERT_CLIP, clips)
        if normal := self._normal.clip or next((heard.clip for heard in recent if heard.untroubled), None):
            self._write_clip(case, NORMAL_CLIP, [normal])
        self._write_examples(case)
        index = {"window_s": window_s, "raised_at_s": sum(clip.duration_s for clip in clips) - window_s}
        self._write(case, INDEX, json.dumps(index | {"recordings": self._settings.recordings}).encode())

    def _write_clip(self, case: _OpenEvidence, name: str, clips: Sequence[EvidenceClip]) -> None:
        if self._settings.recordings:
            self._write(case, name, flac(clips, clips[-1].rate_hz))

    def _write_examples(self, case: _OpenEvidence) -> None:
        assert self._recipe
        if sound := self.sound_of(case.alert.id):
            write_examples(data := io.BytesIO(), sound, self._recipe.specs())
            self._write(case, sound_name(self._recipe), data.getvalue())

    def _write(self, case: _OpenEvidence, name: str, data: bytes) -> None:
        folder = self._folder.evidence / case.alert.id
        if folder.exists():  # unless the quota has taken it
            if shutil.disk_usage(folder).free < len(data) + RESERVE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            write_atomically(folder / name, data)

    def sound_of(self, id: str) -> list[Example]:
        """The windows that made an alert, if they are still kept and fit the present model."""
        assert self._recipe
        if case := self._cases.get(id):
            return self._ask(id) if case.sound is None else case.sound
        # A later monitor cannot take an earlier alert's sound out of the windows of one that follows it.
        alone = (alert := self._incidents.open.get(id)) and not alert.follows
        return read_sound(self._folder, id, self._recipe) or (self._ask(id) if alone else [])

    def mark(self, ids: Sequence[str], mark: Mark, note: str | None = None) -> None:
        for id in ids:
            with self._writing():
                self.history.mark(id, mark, note)

    def _flush(self) -> None:
        if self.history.unrolled:
            with self._writing():
                self.history.flush()

    def save(self) -> None:
        """Write all that is held back. Only the loop's thread may, so `close` does not."""
        self._flush()
        for heard in self._recent:
            self._consider_normal(heard)
        for case in self._cases.values():
            with self._writing():
                self._write_examples(case)


def _join(windows: Sequence[_Heard]) -> list[EvidenceClip]:
    """The sound of these windows, with what they share only once. A source can return at another rate."""
    pieces, end_s = [], -math.inf
    for heard in windows:
        if heard.clip.rate_hz == windows[-1].clip.rate_hz:
            pieces.append(heard.clip.after(max(0.0, end_s - heard.event.offset_s)))
            end_s = heard.event.offset_s + heard.event.duration_s
    return pieces
