"""Finding audio files and reading them in blocks."""

import io
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from edgeasd.audio import compressed
from edgeasd.audio.checks import MAX_PEAK
from edgeasd.audio.framing import HISTORY_S, Framing, windows
from edgeasd.audio.unfinished import BYTE_ORDERS, SAMPLE_BYTES, sound_bytes
from edgeasd.audio.window import RATE_HZ, Array, Block, Window
from edgeasd.errors import EdgeasdError

READABLE = {".aif", ".aifc", ".aiff", ".au", ".bwf", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus"}
READABLE |= {".rf64", ".w64", ".wav", ".wave", ".3gp", ".aac", ".amr", ".m4a", ".webm", ".wma"}
SYSTEM_FOLDERS = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "__MACOSX"}
BLOCK_SAMPLES = 1 << 18
TAG_BYTES = 1 << 15
UNKNOWN_LENGTH = 2**63 - 1


class TooShortError(EdgeasdError):
    """A sound file that is in order but holds less than one window."""

    @classmethod
    def of(cls, name: str, heard_s: float, framing: Framing) -> "TooShortError":
        return cls(f"{name}: too short: {heard_s:.4g} s, and one window is {framing.window_s:g} s")


@dataclass(frozen=True)
class Header:
    frames: int
    """A guess, in a compressed file."""
    rate_hz: int
    channels: int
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
        return (
            None
            if self.seeks_exactly or self.encoding in ("alac", "flac")
            else "a lossy format drops faint sound"
        )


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
        elif entry.suffix.lower() in READABLE:
            yield entry


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Whatever goes wrong meanwhile becomes an error that names the file."""
    name = display_name(path)
    try:
        if path.is_dir():
            os.listdir(path)  # noqa: PTH208 - raises if the folder cannot be read
            raise EdgeasdError("the folder holds no audio files (WAV, FLAC, Ogg, MP3, M4A, AIFF)")
        with path.open("rb", buffering=0) as file:
            if path.is_file() and path.stat().st_size == 0:
                raise EdgeasdError("the file is empty")
            yield file
    except EdgeasdError as error:
        raise EdgeasdError(f"{name}: {error}") from error
    except OSError as error:
        raise EdgeasdError(f"{name}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise EdgeasdError(f"{name}: not a readable audio file ({cause})") from error


def _for_pyav(file: BinaryIO) -> bool:
    return not file.seekable() or bool(compressed.MAGIC.match(os.pread(file.fileno(), 8, 0)))


def _can_mend(sound: soundfile.SoundFile) -> bool:
    return sound.format in BYTE_ORDERS and sound.subtype in SAMPLE_BYTES


def _true_frames(sound: soundfile.SoundFile, file: BinaryIO) -> int:
    """Leaves the file at its first sample."""
    if not _can_mend(sound):
        return int(sound.frames)
    sound.seek(0)
    frame_bytes: int = sound.channels * SAMPLE_BYTES[sound.subtype]
    order = ">" if sound.endian == "BIG" else BYTE_ORDERS[sound.format]
    return sound_bytes(file.fileno(), file.tell(), sound.frames * frame_bytes, order) // frame_bytes


def header(path: Path) -> Header | None:
    """None for a pipe, which looking would use up, and for a file that reading will refuse."""
    if path.is_file():
        with suppress(EdgeasdError), _opened(path) as file:
            if _for_pyav(file):
                seconds, rate_hz, channels, codec = compressed.describe(file)
                return Header(round(seconds * rate_hz), rate_hz, channels, codec) if rate_hz else None
            with _Stream(file.fileno(), closefd=False) as sound:
                if sound.frames != UNKNOWN_LENGTH:
                    return Header(_true_frames(sound, file), sound.samplerate, sound.channels, sound.subtype)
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


def _read_to_end(sound: soundfile.SoundFile, file: BinaryIO, first: int, frames: int) -> Iterator[Array]:
    """Frames that the header does not admit to, as raw samples."""
    frame_bytes, step = sound.channels * SAMPLE_BYTES[sound.subtype], BLOCK_SAMPLES // sound.channels
    endian = sound.endian if sound.endian != "FILE" else "BIG" if sound.format == "AIFF" else "LITTLE"
    layout = {"samplerate": sound.samplerate, "channels": sound.channels, "subtype": sound.subtype}
    file.seek(first * frame_bytes, os.SEEK_CUR)
    for at in range(first, frames, step):
        data = io.BytesIO(file.read(min(step, frames - at) * frame_bytes))
        yield soundfile.read(data, dtype="float32", always_2d=True, format="RAW", endian=endian, **layout)[0]


def _libsndfile_blocks(file: BinaryIO, start_s: float) -> Iterator[Block]:
    with _Stream(file.fileno(), closefd=False) as sound:
        frames, position = _true_frames(sound, file), round(start_s * sound.samplerate)
        if not frames:
            raise EdgeasdError("the file holds no audio data")
        if frames > sound.frames:
            pieces = _read_to_end(sound, file, position, frames)
        else:
            if position:
                sound.seek(position)
            pieces = _read_as_stated(sound)
        for samples in pieces:
            block = Block(samples, sound.samplerate, position)
            yield from [block] if sound.subtype.startswith("PCM") else _within_scale(block)
            position += len(samples)
        size = os.fstat(file.fileno()).st_size
        if not _can_mend(sound) and size - file.tell() > max(size / 10, TAG_BYTES):
            raise EdgeasdError(
                f"its header ends it at {position / sound.samplerate:.4g} s, but more sound follows; "
                "convert it to WAV with a program that ignores the stated length"
            )


def _read_as_stated(sound: soundfile.SoundFile) -> Iterator[Array]:
    # NumPy converts 16-bit samples three times as fast as libsndfile does.
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"
    wanted = got = BLOCK_SAMPLES // sound.channels
    while got == wanted and (got := len(samples := sound.read(wanted, dtype, always_2d=True))):
        yield samples * np.float32(2**-15) if dtype == "int16" else samples


def _pyav_blocks(file: BinaryIO, start_s: float) -> Iterator[Block]:
    position = 0
    for samples, rate_hz in compressed.decode(file, BLOCK_SAMPLES):
        if (skip := max(0, round(start_s * rate_hz) - position)) < len(samples):
            yield from _within_scale(Block(samples[skip:], rate_hz, position + skip))
        position += len(samples)


def read_blocks(path: Path, start_s: float = 0.0) -> Iterator[Block]:
    """A file's samples, a bounded block at a time."""
    with _opened(path) as file:
        yield from (_pyav_blocks if _for_pyav(file) else _libsndfile_blocks)(file, start_s)


def _within_scale(block: Block) -> Iterator[Block]:
    """The block, or else the part before its first impossible sample and then an error."""
    samples = block.samples
    if not max(samples.max(initial=0), -samples.min(initial=0)) <= MAX_PEAK:
        frame, channel = np.argwhere(~(np.abs(samples) <= MAX_PEAK))[0]
        yield Block(samples[:frame], block.rate_hz, block.position)
        at_s = (block.position + frame) / block.rate_hz
        raise EdgeasdError(f"a sample at {at_s:.2f} s {_what_is_wrong(samples[frame, channel])}")
    yield block


def _what_is_wrong(sample: float) -> str:
    if np.isfinite(sample):
        return f"is {sample:g}, but full scale is 1.0; rescale the file"
    return "is not a finite number (NaN or infinity)"


def read_windows(path: Path, framing: Framing, start_s: float = 0.0) -> Iterator[Window]:
    """The windows of a file from `start_s` on. `framing.tail_s` says what becomes of its end."""
    heard_s = 0.0
    lead_s = min(start_s, math.ceil(max(0.0, HISTORY_S - framing.window_s)))  # for the check of a loop

    def blocks() -> Iterator[Block]:
        nonlocal heard_s
        for block in read_blocks(path, start_s - lead_s):
            heard_s = (block.position + len(block.samples)) / block.rate_hz
            yield block

    window = None
    for window in windows(blocks(), framing, display_name(path), lead_s):
        yield window
    if window is None and not start_s:
        raise TooShortError.of(display_name(path), heard_s, framing)
