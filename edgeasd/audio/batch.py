"""Doing the same work on every window of many files: on all cores, in order, in bounded memory."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, product
from pathlib import Path
from typing import Any, Generic, TypeVar

from edgeasd.audio.files import header, read_blocks, read_windows
from edgeasd.audio.framing import Framer, Framing
from edgeasd.audio.recovery import Recovery
from edgeasd.audio.window import Window
from edgeasd.errors import EdgeasdError

PART_WINDOWS = 32
"""Enough to outweigh a message between processes, and few enough that a long file needs little memory."""
HELD_BYTES, HELD_WINDOWS = 20 << 20, 32
"""So much sound takes each step together. That keeps the step's code in the processor's caches."""

T = TypeVar("T")


@dataclass(frozen=True)
class Work(Generic[T]):
    steps: Sequence[Callable[[Any], Any]]
    """The first takes a window, each other takes what the one before gave, and the last gives a `T`."""
    is_faulty: Callable[[T], bool]
    """Whether a result is a fault of the microphone; see `Recovery`."""


@dataclass(frozen=True)
class _Part:
    file: int
    path: Path
    framing: Framing
    start_s: float = 0.0
    limit: int | None = None
    """The most windows to read; None reads to the end."""
    windows: int | None = None
    """How many are expected; None if the part may be of any length, and so must be streamed."""


_Item = tuple[int, T | EdgeasdError, float]
"""The index of a file, the result for one of its windows, and the time that this window adds."""


def _choice_of_channel(path: Path, framing: Framing) -> tuple[int | None, float]:
    """The channel that reading straight through settles on, and where the window starts that decides it."""
    framer = Framer(framing)
    with suppress(EdgeasdError):  # the part that meets it reports it
        for item in chain.from_iterable(map(framer.push, read_blocks(path))):
            if isinstance(item, Window) and framer.channel is not None:
                return framer.channel, item.offset_s
    return None, 0.0


def _parts(file: int, path: Path, framing: Framing) -> Iterator[_Part]:
    found = header(path)
    if found is None:
        yield _Part(file, path, framing)
        return
    step = max(1, round(framing.step_s * found.rate_hz))
    count = max(1, (found.frames - round(framing.window_s * found.rate_hz)) // step + 1)
    if count <= PART_WINDOWS or not found.seeks_exactly:
        yield _Part(file, path, framing, windows=count if count <= PART_WINDOWS else None)
        return
    channel, chosen_s = _choice_of_channel(path, framing) if found.channels > 1 else (None, 0.0)
    for first in range(0, count, PART_WINDOWS):
        start_s = first * step / found.rate_hz
        settled = replace(framing, learned_channel=channel) if start_s > chosen_s else framing
        # The last part reads to the end, so that damage after the last window is reported too.
        limit = PART_WINDOWS if first + PART_WINDOWS < count else None
        yield _Part(file, path, settled, start_s, limit, min(PART_WINDOWS, count - first))


def _batches(files: Iterable[Path], framing: Framing) -> Iterator[list[_Part]]:
    """Parts in order, with short files bundled. A part that must be streamed stands alone."""
    batch: list[_Part] = []
    for part in (part for file, path in enumerate(files) for part in _parts(file, path, framing)):
        if batch and sum(each.windows or PART_WINDOWS for each in (*batch, part)) > PART_WINDOWS:
            yield batch
            batch = []
        batch.append(part)
    if batch:
        yield batch


def _read(parts: Iterable[_Part]) -> Iterator[list[_Item[Any]]]:
    """Several windows at a time, but none waits for a pipe."""
    held: list[_Item[Window]] = []
    for part in parts:
        if live := not part.path.is_file():
            yield held
            held = []
        try:
            for window in islice(read_windows(part.path, part.framing, part.start_s), part.limit):
                held.append((part.file, window, window.adds_s))
                if live or len(held) >= min(HELD_WINDOWS, HELD_BYTES // window.channels.nbytes):
                    yield held
                    held = []
        except EdgeasdError as error:
            held.append((part.file, error, 0.0))
    yield held


def _run(parts: Iterable[_Part], work: Work[T]) -> Iterator[_Item[T]]:
    for held in _read(parts):
        for step, index in product(work.steps, range(len(held))):
            file, value, adds_s = held[index]
            try:
                held[index] = file, value if isinstance(value, EdgeasdError) else step(value), adds_s
            except EdgeasdError as error:
                held[index] = file, error, adds_s
        yield from held


_work: Work[Any]


def _start_worker(work: Work[Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever once their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(batch: list[_Part]) -> list[_Item[Any]]:
    return list(_run(batch, _work))


def _settled(items: Iterable[_Item[T]], is_faulty: Callable[[T], bool]) -> Iterator[T | EdgeasdError]:
    """One file's results, up to and including its first error."""
    recovery = Recovery(is_faulty)
    for _, result, adds_s in items:
        if isinstance(result, EdgeasdError):
            yield from recovery.release()
            yield result
            return
        yield from recovery.add(result, adds_s)
    yield from recovery.release()


@contextmanager
def _in_order(
    files: Sequence[Path], framing: Framing, work: Work[T], workers: int
) -> Iterator[Iterator[_Item[T]]]:
    batches = _batches(files, framing)
    first = list(islice(batches, workers)) if workers > 1 else []
    if len(first) < 2:
        yield _run((_Part(file, path, framing) for file, path in enumerate(files)), work)
        return
    pool = ProcessPoolExecutor(len(first), multiprocessing.get_context("fork"), _start_worker, (work,))

    def items() -> Iterator[_Item[T]]:
        pending: deque[Future[list[_Item[Any]]]] = deque()
        for batch in chain(first, batches):
            streamed = batch[0].windows is None
            while len(pending) > (0 if streamed else workers):
                yield from pending.popleft().result()
            if streamed:
                yield from _run(batch, work)
            else:
                pending.append(pool.submit(_run_in_worker, batch))
        while pending:
            yield from pending.popleft().result()

    try:
        pool.submit(int).result()  # forks every worker now
        yield items()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def map_files(
    files: Sequence[Path], framing: Framing, work: Work[T], workers: int = 1
) -> Iterator[Iterator[tuple[int, T | EdgeasdError]]]:
    """The index of the file and the result for each window, in order. An error ends its file.

    Every file gives at least one item. Workers are forked, so they share the loaded model and its warm
    kernels. Enter this before starting any thread. The results do not depend on the number of workers.
    """
    with _in_order(files, framing, work, workers) as items:
        yield (
            (file, result)
            for file, its_items in groupby(items, lambda item: item[0])
            for result in _settled(its_items, work.is_faulty)
        )
