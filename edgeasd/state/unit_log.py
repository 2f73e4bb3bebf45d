"""A test station's results, as a line of JSON each in files that are only ever appended to.

`units/NUMBER.jsonl` starts at the test of that number. So the order does not depend on a clock, which
a Pi may lack, and a reader needs neither a lock nor the right to write. The quota never touches them.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgeasd.disk import sync_folder
from edgeasd.events.verdicts import UnitResult
from edgeasd.state.folder import StateFolder

PER_FILE = 500
MOST_SERIAL = 128


def log_files(folder: StateFolder) -> list[Path]:
    return sorted(folder.unit_log.glob("[0-9]*.jsonl"))


def read_file(path: Path) -> list[UnitResult]:
    """A line that a power cut has damaged is passed over."""
    results = []
    with suppress(FileNotFoundError):  # a user has just moved it to an archive
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError):
                results.append(UnitResult.model_validate_json(line))
    return results


def read_results(folder: StateFolder) -> Iterator[UnitResult]:
    """Oldest first."""
    for path in log_files(folder):
        yield from read_file(path)


def newest_results(folder: StateFolder, count: int) -> list[UnitResult]:
    """Oldest first."""
    results: list[UnitResult] = []
    for path in reversed(log_files(folder)):
        if len(results) >= count:
            break
        results = read_file(path) + results
    return results[-count:]


def append_result(folder: StateFolder, result: UnitResult) -> None:
    """Returns once the result would outlast a power cut, and otherwise raises `OSError`."""
    folder.unit_log.mkdir(exist_ok=True)
    path = folder.unit_log / f"{(result.test - 1) // PER_FILE * PER_FILE + 1:09}.jsonl"
    with path.open("a+b") as file:
        new = not (size := file.tell())
        torn = not new and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * torn + result.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
    if new:
        sync_folder(folder.unit_log)
