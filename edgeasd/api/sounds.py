"""The ways in which a script may give sound: as paths, as arrays, or as a list or a dictionary of those."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeasd.audio.files import find_audio
from edgeasd.audio.recordings import Recording
from edgeasd.audio.window import Array, Block
from edgeasd.errors import EdgeasdError

PathLike = str | os.PathLike[str]
Sound = PathLike | NDArray[Any] | tuple[NDArray[Any], int]
"""A file or a folder, an array, or an array with its sample rate as `soundfile.read` gives them."""
Sounds = Sound | Iterable[Sound] | Mapping[str, Sound]
Source = Path | tuple[str, Block]

MOST_CHANNELS = 64
ARGUMENTS = "the arguments"


def frames(samples: ArrayLike) -> Array:
    """As (frames, channels) with a full scale of 1, which is what reading a file gives."""
    try:
        sound = np.asarray(samples)
    except ValueError:
        raise EdgeasdError("samples must be one array, and these rows differ in length") from None
    if sound.ndim not in (1, 2) or (sound.ndim == 2 and not 0 < sound.shape[1] <= MOST_CHANNELS):
        raise EdgeasdError(
            f"samples must have the shape (frames,) or (frames, channels), not {sound.shape}; "
            "give samples.T if the rows are channels, or list(samples) if they are recordings"
        )
    if sound.dtype in (np.int16, np.int32):
        sound = sound.astype(np.float32) / -np.iinfo(sound.dtype).min
    elif sound.dtype.kind != "f":
        raise EdgeasdError(f"samples must be floating point, int16 or int32, not {sound.dtype}")
    return np.asarray(sound[:, None] if sound.ndim == 1 else sound, np.float32)


def whole_rate(rate_hz: object) -> int:
    if rate_hz is None:
        raise EdgeasdError("an array needs its sample rate; give rate_hz")
    if not isinstance(rate_hz, Real) or not float(rate_hz).is_integer() or float(rate_hz) <= 0:
        raise EdgeasdError(f"rate_hz must be a whole number of samples a second, not {rate_hz!r}")
    return int(float(rate_hz))


def sources(sounds: Sounds, rate_hz: int | None, noun: str = "samples") -> list[Source]:
    """An array is named by its key in a dictionary, and otherwise by `noun` and its place in the list."""
    found: list[Source] = []
    for name, sound in _named(sounds, noun):
        if isinstance(sound, str | os.PathLike):
            found += find_audio([Path(sound).expanduser()])
            continue
        samples, rate = sound if _has_rate(sound) else (sound, rate_hz)
        try:
            found.append((name, Block(frames(samples), whole_rate(rate), 0)))
        except EdgeasdError as error:
            raise EdgeasdError(f"{name}: {error}") from None
    return found


def recordings(sounds: Sounds, rate_hz: int | None, noun: str = "samples") -> list[Recording]:
    return [
        Recording.of_file(each) if isinstance(each, Path) else Recording.of_block(*each)
        for each in sources(sounds, rate_hz, noun)
    ]


def _has_rate(sound: Any) -> bool:
    return isinstance(sound, tuple) and len(sound) == 2 and np.ndim(sound[0]) > 0 and np.isscalar(sound[1])


def _named(sounds: Any, noun: str) -> Iterator[tuple[str, Any]]:
    if isinstance(sounds, Mapping):
        return ((str(name), sound) for name, sound in sounds.items())
    if isinstance(sounds, str | os.PathLike) or _has_rate(sounds):
        return iter([(noun, sounds)])
    if not isinstance(sounds, Iterable) or isinstance(sounds, bytes):
        raise EdgeasdError(f"expected a path, an array or a list of those, not {type(sounds).__name__}")
    items: Any = sounds if hasattr(sounds, "__array__") else list(sounds)
    array = np.asarray(items) if hasattr(items, "__array__") else None
    if array is None:
        one = bool(items) and isinstance(items[0], Real)
    else:
        # No recording has so many channels, so the rows of such an array are recordings.
        one = array.dtype.kind not in "OU" and (array.ndim < 2 or min(array.shape[:2]) <= MOST_CHANNELS)
        one &= array.ndim < 3
    return iter([(noun, items)]) if one else ((f"{noun}[{i}]", each) for i, each in enumerate(items))
