"""Saving captured sound to a file, as it arrives."""

import os
from pathlib import Path

import numpy as np
import soundfile

from edgeasd.audio.files import display_name
from edgeasd.audio.framing import Framer, Framing
from edgeasd.audio.window import Array, Block, Window
from edgeasd.errors import EdgeasdError

ENCODINGS = {".wav": ("WAV", "FLOAT"), ".flac": ("FLAC", "PCM_24")}
"""Floats keep every bit that the daemon hears."""
MAX_WAV_BYTES = 2**32 - 2**16
FLAC_CHANNELS = 8
CHECKED_S = 1.0


class Recording:
    """A new file, made when the first sound comes. Sound that was lost on the way is saved as silence."""

    def __init__(self, path: Path, wanted_s: float) -> None:
        self.name = display_name(path)
        self.lost_s = 0.0
        self.fault: str | None = None
        """The first sign that it is not sound from a working microphone."""
        self.frames = self.rate_hz = self.channels = 0
        self._path = path
        self._wanted_s = wanted_s
        self._sound: soundfile.SoundFile | None = None
        self._position = 0
        self._framer = Framer(Framing(CHECKED_S), self.name)
        if path.suffix.lower() not in ENCODINGS:
            raise EdgeasdError(f"{self.name}: the name must end in .wav or .flac")
        if path.exists():
            raise EdgeasdError(f"{self.name}: exists already; choose another name, or remove it first")

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz if self.frames else 0.0

    @property
    def _missing(self) -> int:
        return max(1, round(self._wanted_s * self.rate_hz)) - self.frames

    @property
    def complete(self) -> bool:
        return self._missing <= 0

    def add(self, block: Block) -> None:
        try:
            if not self._sound:
                self._create(block)
            if (block.rate_hz, block.samples.shape[1]) != (self.rate_hz, self.channels):
                raise EdgeasdError("the source has changed its rate or its channels")
            lost = min(block.position - self._position, self._missing)
            self.lost_s += lost / self.rate_hz
            for at in range(0, lost, self.rate_hz):
                self._write(np.zeros((min(self.rate_hz, lost - at), self.channels), np.float32))
            self._write(samples := block.samples[: self._missing])
            if not self.fault:
                cut = self._framer.push(Block(samples, block.rate_hz, block.position))
                self.fault = next(
                    (each.fault for each in list(cut) if isinstance(each, Window) and each.fault), None
                )
            self._position = block.position + len(block.samples)
        except OSError as error:
            raise EdgeasdError(f"{self.name}: {error.strerror}") from error
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that all was written
            raise EdgeasdError(f"{self.name}: cannot be written; the disk may be full") from error

    def _create(self, block: Block) -> None:
        self.rate_hz, self.channels, self._position = block.rate_hz, block.samples.shape[1], block.position
        container, subtype = ENCODINGS[self._path.suffix.lower()]
        if container == "FLAC" and self.channels > FLAC_CHANNELS:
            raise EdgeasdError(f"{self.name}: FLAC holds at most {FLAC_CHANNELS} channels; record to a .wav")
        if container == "WAV" and 4 * self.channels * self._missing > MAX_WAV_BYTES:
            container = "RF64"
        self._path.touch(exist_ok=False)
        self._sound = soundfile.SoundFile(
            os.fsencode(self._path), "w", self.rate_hz, self.channels, subtype, format=container
        )

    def _write(self, samples: Array) -> None:
        assert self._sound
        self._sound.write(samples)
        self.frames += len(samples)

    def close(self) -> None:
        if self._sound:
            self._sound.close()
