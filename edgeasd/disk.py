"""Writing files so that a crash, a power cut or a second process cannot leave half of one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Bytes = bytes | memoryview


def nearest_existing(path: Path) -> Path:
    """The path, or else its closest parent that exists: what decides whether it can be made."""
    return next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))


def write_atomically(path: Path, data: Bytes) -> None:
    """Replace a file so that, even after a power cut, it is whole: the old one or the new."""
    part = path.with_name(f"{path.name}.part")
    try:
        with part.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the names of its files outlast a power cut."""
    with _descriptor(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path, mode: int) -> Iterator[None]:
    """Keeps a writer from removing files that a reader, or another writer, has yet to use."""
    with _descriptor(folder) as descriptor:
        fcntl.flock(descriptor, mode)
        yield
