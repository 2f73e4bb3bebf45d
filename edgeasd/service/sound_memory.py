"""When and for how long each known sound was heard, its clip, and the name that a user gave it."""

import secrets
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edgeasd.audio.window import Window
from edgeasd.disk import write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.events.base import now
from edgeasd.features.common import SPECTRUM
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.model.modes.clustering import LEAST_WINDOWS
from edgeasd.model.sounds import KnownSound, distance
from edgeasd.service.evidence_clip import EvidenceClip, flac
from edgeasd.state.evidence import ALERT_CLIP
from edgeasd.state.folder import StateFolder
from edgeasd.state.sounds import INDEX, Sound

MOST_UNKNOWN = 32
"""The sounds that are followed while no model knows them, and those that are kept for a rollback."""


class _Trace(BaseModel):
    name: str | None = None
    first: str | None = None
    last: str | None = None
    heard_s: float = 0.0
    spectrum: list[float] | None = None
    """Of a sound that is being learned, until a model says which of its own it is."""


class _Index(BaseModel):
    traces: dict[str, _Trace] = {}


class SoundMemory:
    def __init__(self, folder: StateFolder, keep_sound: bool) -> None:
        self.names: dict[str, str] = {}
        """By id. It is changed in place, so that a monitor can hold it."""
        self._folder, self._keep_sound = folder, keep_sound
        self._known: dict[str, KnownSound] = {}
        self._index = _Index()
        with suppress(OSError, ValueError):
            self._index = _Index.model_validate_json((folder.sounds / INDEX).read_bytes())
        self._traces = self._index.traces
        self.names.update((id, trace.name) for id, trace in self._traces.items() if trace.name)

    def set_model(self, model: Model, adopt: bool) -> None:
        """With `adopt`, the sounds that were heard while learning become those of the model."""
        self._known = {sound.id: sound for sound in model.sounds}
        for id, sound in self._known.items():
            trace = self._traces.setdefault(id, _Trace())
            trace.heard_s = trace.heard_s or sound.heard_s
            with suppress(OSError):
                self._write_clip(id, (self._folder.evidence / id / ALERT_CLIP).read_bytes())
        unknown = [id for id, trace in self._traces.items() if trace.spectrum and adopt]
        for id in sorted(unknown, key=lambda id: -self._traces[id].heard_s):
            heard = Example({SPECTRUM: np.array(self._traces[id].spectrum, np.float32)})
            own = model.references.match(heard, model.bandwidth.hz).sound
            self._note_times(own, self._traces[id].first, self._traces[id].last)
            with suppress(OSError):
                self._write_clip(own, self._clip(id).read_bytes())
        former = [id for id, trace in self._traces.items() if id not in self._known and not trace.spectrum]
        for id in [*unknown, *former[:-MOST_UNKNOWN]]:
            self._drop(id)
        self.save()

    def add_window(self, id: str, window: Window, step_s: float, typical: bool) -> None:
        """Of a window that the model found normal. The first `typical` one becomes the sound's clip."""
        self._note_times(id, time := now(), time)
        self._traces[id].heard_s += step_s
        if typical and self._keep_sound and not self._clip(id).exists():
            clip = EvidenceClip.of(window)
            self._write_clip(id, flac([clip], clip.rate_hz))
            self.save()

    def add_unknown(self, window: Window, step_s: float) -> None:
        """Of a window that is being learned."""
        spectrum = SPECTRUM(window)
        distances = {
            id: distance(spectrum, np.array(trace.spectrum))
            for id, trace in self._traces.items()
            if trace.spectrum
        }
        id = min(distances, key=distances.__getitem__, default="")
        if not id or distances[id] >= 1:
            if len(distances) >= MOST_UNKNOWN:  # passing noises make way, since they were heard least
                self._drop(min(distances, key=lambda id: self._traces[id].heard_s))
            self._traces[id := secrets.token_hex(8)] = _Trace(spectrum=spectrum.round(1).tolist())
        # A sound gets its clip once it has lasted, so that passing noises cost no writes.
        self.add_window(id, window, step_s, typical=self._traces[id].heard_s > (LEAST_WINDOWS - 1.5) * step_s)

    def _note_times(self, id: str, first: str | None, last: str | None) -> None:
        trace = self._traces.setdefault(id, _Trace())
        trace.first = min(filter(None, [trace.first, first]), default=None)
        trace.last = max(filter(None, [trace.last, last]), default=None)

    def _clip(self, id: str) -> Path:
        return self._folder.sounds / f"{id}.flac"

    def _drop(self, id: str) -> None:
        del self._traces[id]
        with suppress(OSError):
            self._clip(id).unlink()

    def _write_clip(self, id: str, data: bytes) -> None:
        with suppress(OSError):  # the history's own failure reports the disk
            if self._keep_sound and not (path := self._clip(id)).exists():
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, data)

    def named(self, start: str) -> KnownSound:
        found = [sound for id, sound in self._known.items() if id.startswith(start)]
        if len(found) != 1:
            raise EdgeasdError(
                f"{'several sounds have' if found else 'no sound has'} an id that starts with {start}"
            )
        return found[0]

    def set_name(self, id: str, name: str | None, first_heard: str | None = None) -> None:
        self._note_times(id, first_heard, first_heard)
        self._traces[id].name = name
        self.names.pop(id, None)
        self.names.update({id: name} if name else {})
        self.save()

    def listing(self) -> list[Sound]:
        """Those that the model in use knows, the longest heard first."""
        found = [
            Sound(
                id=id,
                name=(trace := self._traces[id]).name,
                origin=sound.origin,
                pause=sound.pause,
                level_dbfs=round(sound.level_dbfs, 1),
                first_heard=trace.first,
                last_heard=trace.last,
                hours=round(max(trace.heard_s, sound.heard_s) / 3600, 4),
                clip=str(path) if (path := self._clip(id)).exists() else None,
            )
            for id, sound in self._known.items()
        ]
        return sorted(found, key=lambda sound: -sound.hours)

    def save(self) -> None:
        with suppress(OSError):
            self._folder.sounds.mkdir(exist_ok=True)
            write_atomically(self._folder.sounds / INDEX, self._index.model_dump_json().encode())
