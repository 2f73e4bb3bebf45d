"""Keeping the history and the evidence within their quota. Models and baselines are not touched."""

import shutil
from collections.abc import Container
from pathlib import Path

from edgeasd.state.folder import StateFolder

BLOCK_BYTES = 4096
EVIDENCE_SHARE = 0.6


def disk_size(path: Path) -> int:
    """In whole blocks, as the disk counts."""
    own = -(-path.stat().st_size // BLOCK_BYTES) * BLOCK_BYTES
    return own + sum(map(disk_size, path.iterdir())) if path.is_dir() else own


def enforce(folder: StateFolder, quota_bytes: float, current: Container[str] = ()) -> None:
    """The oldest clips and days of single windows go first; roll-ups and the list of alerts go last.

    `current` names the evidence of open alerts, which counts as newest whatever the clock has done.
    """

    def oldest_last(parent: Path, pattern: str) -> list[Path]:
        return sorted(
            parent.glob(pattern), key=lambda path: (path.name in current, path.stat().st_mtime), reverse=True
        )

    clips, files = oldest_last(folder.evidence, "*"), oldest_last(folder.history, "*")
    days = [path for path in files if path.suffix == ".windows"]
    rest = [path for path in files if path.suffix != ".windows"]
    sizes = {path: disk_size(path) for path in (*clips, *files)}
    while sizes and sum(sizes.values()) + 2 * BLOCK_BYTES > quota_bytes:
        crowding = sum(sizes[path] for path in clips) > EVIDENCE_SHARE * quota_bytes
        older_clips, older_days = clips[1:] and clips, days[1:] and days
        path = ((crowding and older_clips) or older_days or older_clips or days or clips or rest).pop()
        del sizes[path]
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
