"""The sound in a replay report: chosen windows, read again from their files, beside a normal one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soxr

from edgeasd.audio.files import read_windows
from edgeasd.audio.framing import Framing
from edgeasd.audio.window import RATE_HZ, Array, Window
from edgeasd.errors import EdgeasdError
from edgeasd.events.explanation import Explanation
from edgeasd.events.windows import WindowEvent
from edgeasd.web.sound import SoundPair, compare, data_url, listening_gain, spectrum_db, wav

MAX_SOUND_S = 170
"""All clips together, at `RATE_HZ`. In the page, a second of sound takes 43 kB."""
WIDE_RATE_HZ = 40_000
"""Of all clips, if a change lies above what `RATE_HZ` holds."""
MAX_CLIPS = 50
"""So many are cut to about 3 s each."""
MAX_CANDIDATES = 16


@dataclass(frozen=True)
class Wish:
    """A window that the report would like to play."""

    window: WindowEvent
    reason: str = ""
    why: Explanation | None = None


@dataclass(frozen=True)
class Excerpt:
    wish: Wish
    offset_s: float
    comparison: SoundPair | None = None
    """None if the file could not be read again."""
    audio: str = ""


@dataclass(frozen=True)
class Excerpts:
    clips: Sequence[Excerpt] = ()
    normal: WindowEvent | None = None
    normal_audio: str = ""


class ClipReader:
    def __init__(
        self, paths: Mapping[str, Path], framing: Framing, listen: Callable[[Window], Window]
    ) -> None:
        self._paths, self._framing, self._listen = paths, framing, listen
        self._rate_hz = RATE_HZ

    def excerpts(self, wishes: Sequence[Wish], calm: Sequence[WindowEvent]) -> Excerpts:
        """The more there are, the shorter each is. `calm` are windows to choose the normal one from."""
        wide = any(band.high_hz > RATE_HZ / 2 for wish in wishes if wish.why for band in wish.why.bands)
        self._rate_hz = rate_hz = WIDE_RATE_HZ if wide else RATE_HZ
        length_s = min(self._framing.window_s, MAX_SOUND_S * RATE_HZ / rate_hz / (len(wishes) + 1))
        starts_s = [self._start_s(wish.why, length_s) for wish in wishes]
        sounds = [self._read(w.window, at_s, length_s) for w, at_s in zip(wishes, starts_s, strict=True)]
        heard = [sound for sound in sounds if sound is not None]
        shown = [wish.window for wish in wishes]
        typical, normal = self._most_alike(heard, [each for each in calm if each not in shown], length_s)
        gain = listening_gain(heard if normal is None else [*heard, normal])
        clips = []
        for wish, start_s, sound in zip(wishes, starts_s, sounds, strict=True):
            clip, why = Excerpt(wish, wish.window.offset_s + start_s), wish.why
            if why:
                why = why.model_copy(update={"start_s": why.start_s - start_s, "end_s": why.end_s - start_s})
            if sound is not None:
                clip = replace(
                    clip, comparison=compare(sound, normal, why, rate_hz), audio=_audio(sound, gain, rate_hz)
                )
            clips.append(clip)
        return Excerpts(clips, typical, "" if normal is None else _audio(normal, gain, rate_hz))

    def _start_s(self, why: Explanation | None, length_s: float) -> float:
        """Within its window, so that the odd part is in the middle."""
        middle_s = (why.start_s + why.end_s) / 2 if why else 0.0
        return max(0.0, min(middle_s - length_s / 2, self._framing.window_s - length_s))

    def _most_alike(
        self, sounds: Sequence[Array], calm: Sequence[WindowEvent], length_s: float
    ) -> tuple[WindowEvent, Array] | tuple[None, None]:
        """A normal window from the same state of the machine, or the difference would show only the state.

        It is one of the lower half by score, which leaves out the first signs of a fault.
        """
        calm = sorted(calm, key=lambda window: window.score)[: math.ceil(len(calm) / 2)]
        if not calm or not sounds:
            return None, None
        spectra_db = np.array([spectrum_db(sound, self._rate_hz) for sound in sounds])
        candidates = (
            (window, sound)
            for window in calm[:: math.ceil(len(calm) / MAX_CANDIDATES)]
            if (sound := self._read(window, 0, length_s)) is not None
        )
        found = min(
            candidates,
            key=lambda pair: np.abs(spectra_db - spectrum_db(pair[1], self._rate_hz)).mean(),
            default=None,
        )
        return found or (None, None)

    def _read(self, event: WindowEvent, start_s: float, length_s: float) -> Array | None:
        """None if the file has gone or changed since, or was a pipe; the rest of the report still stands."""
        path = self._paths[event.source]
        try:
            window = next(read_windows(path, self._framing, event.offset_s), None) if path.is_file() else None
        except EdgeasdError:
            return None
        if window is None or (window := self._listen(window)).fault:
            return None
        sound: Array = soxr.resample(window.native, window.native_rate_hz, self._rate_hz)
        return sound[round(start_s * self._rate_hz) :][: round(length_s * self._rate_hz)].copy()


def _audio(sound: Array, gain: float, rate_hz: int) -> str:
    return data_url("audio/wav", wav(sound, gain, rate_hz))
