"""Finding audio files and reading them in blocks."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.window import RATE_HZ, Block, Window
from edgeasd.errors import EdgeasdError

READABLE = {".aif", ".aifc", ".aiff", ".au", ".bwf", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus"}
READABLE |= {".rf64", ".w64", ".wav", ".wave"}
# What phones record. These are named in an error, since passing over them would lose sound unnoticed.
NEEDS_CONVERTING = {".3gp", ".aac", ".amr", ".m4a", ".webm", ".wma"}
SYSTEM_FOLDERS = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "__MACOSX"}
BLOCK_SAMPLES = 1 << 18
MAX_PEAK = 100.0
HEADER_BYTES = 4096
UNKNOWN_LENGTH = 2**63 - 1


class TooShortError(EdgeasdError):
    """A sound file that is in order but holds less than one window."""


@dataclass(frozen=True)
class Header:
    frames: int
    rate_hz: int
    encoding: str

    @property
    def seeks_exactly(self) -> bool:
        """Reading from the middle gives the same samples as reading through, unlike in a lossy format."""
        return self.encoding.startswith(("PCM", "FLOAT", "DOUBLE"))

    @property
    def loss(self) -> str | None:
        """What this way of saving does to sound, which no reader can undo."""
        if self.rate_hz < RATE_HZ:
            return f"a rate of {self.rate_hz} Hz holds nothing above {self.rate_hz / 2000:.2g} kHz"
        if self.encoding in ("PCM_U8", "PCM_S8"):
            return "8-bit samples add hiss at -53 dBFS"
        return None if self.seeks_exactly else "a lossy format drops faint sound"


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile otherwise seeks after every read, which fails in a FLAC that was written to a pipe."""
        return False


def display_name(path: Path) -> str:
    """A path as text that any output can carry, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def _natural(path: Path) -> tuple[list[int | str], str]:
    """Sorts take2 before take10."""
    pieces = re.split(r"([0-9]+)", path.name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """Files as given, and the audio below each folder in name order, without hidden files.

    A path that holds no audio stays in the list, so that reading it gives the error in its turn.
    """
    return [file for path in paths for file in list(_below(path, set())) or [path]]


def _below(folder: Path, seen: set[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in seen:  # a link back up the tree
        return
    seen.add(real)
    try:
        entries = sorted(folder.iterdir(), key=_natural)
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            continue
        if entry.is_dir():
            yield from _below(entry, seen)
        elif entry.suffix.lower() in READABLE | NEEDS_CONVERTING:
            yield entry


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    name = display_name(path)
    try:
        if path.is_dir():
            os.listdir(path)  # noqa: PTH208 - raises if the folder cannot be read
            raise EdgeasdError(f"{name}: the folder holds no audio files (WAV, FLAC, Ogg, MP3, AIFF)")
        with path.open("rb") as file:
            if path.is_file() and path.stat().st_size == 0:
                raise EdgeasdError(f"{name}: the file is empty")
            with _Stream(file.fileno(), closefd=False) as sound:
                yield sound
    except OSError as error:
        raise EdgeasdError(f"{name}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        hint = "; convert it to WAV, with ffmpeg for example" * (path.suffix.lower() in NEEDS_CONVERTING)
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise EdgeasdError(f"{name}: not a readable audio file ({cause}){hint}") from error


def header(path: Path) -> Header | None:
    """None for a pipe, which looking would use up, and for a file that reading will refuse."""
    if path.is_file():
        with suppress(EdgeasdError), _opened(path) as sound:
            if sound.frames != UNKNOWN_LENGTH:
                return Header(sound.frames, sound.samplerate, sound.subtype)
    return None


def duration_s(path: Path) -> float:
    """What the header claims, for a progress bar; 0 if it cannot be read."""
    found = header(path)
    return found.frames / found.rate_hz if found else 0.0


def losses(files: Iterable[Path]) -> list[str]:
    """A sentence for each lossy way in which these files were saved, naming the first such file."""
    first: dict[str, Path] = {}
    for path in files:
        if (found := header(path)) and found.loss:
            first.setdefault(found.loss, path)
    return [
        f"{display_name(path)}: {loss}, which can sound wrong unless the model learned from such files"
        for loss, path in first.items()
    ]


def read_blocks(path: Path, start_s: float = 0.0) -> Iterator[Block]:
    """A file's samples, a bounded block at a time."""
    name = display_name(path)
    with _opened(path) as sound:
        if sound.frames == 0:
            size = path.stat().st_size
            raise EdgeasdError(
                f"{name}: the header claims no audio data, though the file has {size:,} bytes; "
                "the recorder was probably cut off. Repair it with: ffmpeg -ignore_length 1 -i IN.wav OUT.wav"
                if size > HEADER_BYTES
                else f"{name}: the header claims no audio data"
            )
        position = sound.seek(round(start_s * sound.samplerate)) if start_s else 0
        # NumPy converts 16-bit samples three times as fast as libsndfile does.
        dtype = "int16" if sound.subtype == "PCM_16" else "float32"
        while len(samples := sound.read(BLOCK_SAMPLES // sound.channels, dtype, always_2d=True)):
            if dtype == "int16":
                samples = samples * np.float32(2**-15)
            elif not max(samples.max(), -samples.min()) <= MAX_PEAK:
                frame, channel = np.argwhere(~(np.abs(samples) <= MAX_PEAK))[0]
                yield Block(samples[:frame], sound.samplerate, position)
                at_s = (position + frame) / sound.samplerate
                raise EdgeasdError(
                    f"{name}: a sample at {at_s:.2f} s {_what_is_wrong(samples[frame, channel])}"
                )
            yield Block(samples, sound.samplerate, position)
            position += len(samples)


def _what_is_wrong(sample: float) -> str:
    if np.isfinite(sample):
        return f"is {sample:g}, but full scale is 1.0; rescale the file"
    return "is not a finite number (NaN or infinity)"


def read_windows(path: Path, framing: Framing, start_s: float = 0.0) -> Iterator[Window]:
    """Every whole window of a file. Sound after the last one is left over."""
    heard_s = 0.0

    def blocks() -> Iterator[Block]:
        nonlocal heard_s
        for block in read_blocks(path, start_s):
            heard_s = (block.position + len(block.samples)) / block.rate_hz
            yield block

    window = None
    for window in windows(blocks(), framing, display_name(path)):
        yield window
    if window is None and not start_s:
        raise TooShortError(
            f"{display_name(path)}: too short: {heard_s:.4g} s, and one window is {framing.window_s:g} s"
        )
