"""A backup is an uncompressed ZIP file: `backup.json`, `state/`, `config.yaml` and `files/`.

Sound and models hardly compress, and without compression no archive can unpack to more than its own size.
"""

import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.mqtt.topics import is_name

FORMAT = 1
MANIFEST, STATE, CONFIG, FILES = "backup.json", "state", "config.yaml", "files"
MAX_MANIFEST_BYTES = 16_000_000
"""Enough for 100,000 files."""
MAX_DEPTH = 8


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError("not a name")
    return text


def _inside(text: str) -> str:
    parts = text.split("/")
    if len(parts) > MAX_DEPTH or {"", ".", ".."} & set(parts) or "\0" in text:
        raise ValueError("not a path inside the backup")
    return text


class Entry(BaseModel):
    is_folder: bool
    private: bool
    """Closed to the service's group."""
    modified_s: float = Field(ge=-(2**33), le=2**33)
    """The quota removes the oldest files first, so their times matter."""


class _Format(BaseModel):
    format: int = FORMAT


class BackupManifest(_Format):
    name: Annotated[str, AfterValidator(_name)]
    folder: Annotated[str, AfterValidator(_name)]
    """The state folder's own name, which is the instance in `edgeasd@INSTANCE`."""
    time_s: float = Field(ge=0, le=2**33)
    entries: dict[Annotated[str, AfterValidator(_inside)], Entry]

    @property
    def has_model(self) -> bool:
        return f"{STATE}/model/manifest.json" in self.entries


def write(path: Path, manifest: BackupManifest, copies: Mapping[str, Path]) -> None:
    if len(listing := manifest.model_dump_json().encode()) > MAX_MANIFEST_BYTES:
        raise EdgeasdError(
            f"{len(manifest.entries):,} files are too many for a backup; lower storage.quota_mb"
        )
    # It holds passwords, and recordings that may hold speech.
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            archive.writestr(MANIFEST, listing)
            for name, copy in copies.items():
                archive.write(copy, name)
        file.flush()
        os.fsync(file.fileno())


def read_manifest(path: Path) -> BackupManifest:
    with _opened(path) as (_, manifest):
        return manifest


def unpack(path: Path, folder: Path) -> None:
    """Into an empty folder, as plain files and folders only, each checked against its CRC."""
    with _opened(path) as (archive, manifest):
        for name, entry in sorted(manifest.entries.items()):
            (target := folder / name).parent.mkdir(0o750, parents=True, exist_ok=True)
            if entry.is_folder:
                target.mkdir(0o700)
            else:
                with archive.open(name) as source, target.open("xb") as file:
                    shutil.copyfileobj(source, file)
            target.chmod((0o750 if entry.is_folder else 0o640) & (0o700 if entry.private else 0o777))
        for name, entry in manifest.entries.items():
            os.utime(folder / name, (entry.modified_s, entry.modified_s))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, BackupManifest]]:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if (
                any(
                    member.compress_type != zipfile.ZIP_STORED or member.header_offset < 0
                    for member in members
                )
                or sum(member.file_size for member in members) > path.stat().st_size
                or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES
            ):
                raise zipfile.BadZipFile("it was not packed by edgeasd")
            listing = archive.read(MANIFEST)
            if (found := _Format.model_validate_json(listing).format) > FORMAT:
                raise EdgeasdError(f"{path}: the backup has the newer format {found}; upgrade edgeasd")
            yield archive, BackupManifest.model_validate_json(listing)
    except (KeyError, ValidationError, FileExistsError, NotADirectoryError) as error:
        raise EdgeasdError(f"{path}: not a backup, or a damaged one: its list of files is wrong") from error
    # zipfile raises the last three for flags and names that make no sense.
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, OverflowError) as error:
        raise EdgeasdError(f"{path}: not a backup, or a damaged one: {error}") from error
