"""Doing the same work on every window of many files: on all cores, in order, in bounded memory."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from edgeasd.audio.files import header, read_windows
from edgeasd.audio.framing import Framing
from edgeasd.audio.window import Window
from edgeasd.errors import EdgeasdError

PART_WINDOWS = 32
"""Enough to outweigh a message between processes, and few enough that a long file needs little memory."""

T = TypeVar("T")


@dataclass(frozen=True)
class _Part:
    path: Path
    start_s: float = 0.0
    limit: int | None = None
    """The most windows to read; None reads to the end."""
    windows: int | None = None
    """How many are expected; None if the part may be of any length, and so must be streamed."""


def _parts(path: Path, framing: Framing) -> Iterator[_Part]:
    found = header(path)
    if found is None:
        yield _Part(path)
        return
    step = max(1, round(framing.step_s * found.rate_hz))
    count = max(1, (found.frames - round(framing.window_s * found.rate_hz)) // step + 1)
    if count > PART_WINDOWS and not found.seeks_exactly:
        yield _Part(path)
        return
    for first in range(0, count, PART_WINDOWS):
        # The last part reads to the end, so that damage after the last window is reported too.
        limit = PART_WINDOWS if first + PART_WINDOWS < count else None
        yield _Part(path, first * step / found.rate_hz, limit, min(PART_WINDOWS, count - first))


def _batches(files: Iterable[Path], framing: Framing) -> Iterator[list[_Part]]:
    """Parts in order, with short files bundled. A part that must be streamed stands alone."""
    batch: list[_Part] = []
    for part in (part for path in files for part in _parts(path, framing)):
        if batch and sum(each.windows or PART_WINDOWS for each in (*batch, part)) > PART_WINDOWS:
            yield batch
            batch = []
        batch.append(part)
    if batch:
        yield batch


def _run(
    batch: list[_Part], framing: Framing, work: Callable[[Window], T]
) -> Iterator[tuple[_Part, T | EdgeasdError]]:
    for part in batch:
        try:
            for window in islice(read_windows(part.path, framing, part.start_s), part.limit):
                yield part, work(window)
        except EdgeasdError as error:
            yield part, error


_work: Callable[[Window], Any]


def _start_worker(work: Callable[[Window], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever once their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(batch: list[_Part], framing: Framing) -> list[tuple[_Part, Any]]:
    return list(_run(batch, framing, _work))


def _until_errors(results: Iterable[tuple[_Part, T | EdgeasdError]]) -> Iterator[T | EdgeasdError]:
    """Drops the parts of a file that follow its error."""
    failed = None
    for part, result in results:
        if failed is None or part.path != failed.path or part.start_s == 0:
            failed = part if isinstance(result, EdgeasdError) else None
            yield result


@contextmanager
def map_windows(
    files: Sequence[Path], framing: Framing, work: Callable[[Window], T], workers: int = 1
) -> Iterator[Iterator[T | EdgeasdError]]:
    """The result for each window, in order. An unusable file gives one error where it ends.

    Workers are forked, so they share the loaded model and its warm kernels. Enter this before
    starting any thread. The results do not depend on the number of workers.
    """
    batches = list(_batches(files, framing))
    workers = min(workers, sum(batch[0].windows is not None for batch in batches))
    if workers < 2:
        yield _until_errors(item for batch in batches for item in _run(batch, framing, work))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (work,))

    def in_order() -> Iterator[tuple[_Part, T | EdgeasdError]]:
        pending: deque[Future[list[tuple[_Part, Any]]]] = deque()
        for batch in batches:
            streamed = batch[0].windows is None
            while len(pending) > (0 if streamed else workers):
                yield from pending.popleft().result()
            if streamed:
                yield from _run(batch, framing, work)
            else:
                pending.append(pool.submit(_run_in_worker, batch, framing))
        while pending:
            yield from pending.popleft().result()

    try:
        pool.submit(int).result()  # forks every worker now
        yield _until_errors(in_order())
    finally:
        pool.shutdown(cancel_futures=True)
