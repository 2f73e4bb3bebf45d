"""A recording that can be heard more than once, whether it is a file or an array."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgeasd.audio.files import TooShortError, display_name, duration_s, find_audio, read_windows
from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.window import Block, Window


@dataclass(frozen=True)
class Recording:
    name: str
    duration_s: float
    """0 if it is not known, as for a pipe."""
    windows: Callable[[Framing], Iterator[Window]]
    """Raises `TooShortError` if there is none."""
    repeats: bool = True
    """False for a pipe, which can be read only once."""

    @classmethod
    def of_file(cls, path: Path) -> "Recording":
        return cls(display_name(path), duration_s(path), partial(read_windows, path), not path.is_fifo())

    @classmethod
    def of_block(cls, name: str, block: Block) -> "Recording":
        length_s = len(block.samples) / block.rate_hz

        def cut(framing: Framing) -> Iterator[Window]:
            window = None
            for window in windows([block], framing, name):
                yield window
            if window is None:
                raise TooShortError.of(name, length_s, framing)

        return cls(name, length_s, cut)


def find_recordings(paths: Iterable[Path]) -> list[Recording]:
    return list(map(Recording.of_file, find_audio(paths)))
