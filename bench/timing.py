"""Times edgeasd beside its peers. Import this before NumPy, so that every library keeps to one thread."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import platform
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from llvmlite.binding import get_host_cpu_name

Work = Callable[[], object]

_TURN_S = 0.02


def cpu_s() -> float:
    """CPU time of this process and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_once(work: Work, calls: int = 1) -> float:
    start_s = cpu_s()
    for _ in range(calls):
        work()
    return (cpu_s() - start_s) / calls


def race(contenders: Mapping[str, Work], rounds: int = 7) -> dict[str, float]:
    """Each one's median CPU seconds a call, once warm. They take turns, so that other load hits all alike."""
    for work in contenders.values():
        work()
    calls = {name: 1 + int(_TURN_S / max(time_once(work), 1e-6)) for name, work in contenders.items()}
    turns = [{name: time_once(work, calls[name]) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in contenders}


@dataclass(frozen=True)
class Row:
    work: str
    ours_s: float
    peers_s: Mapping[str, float]
    target: float | None = None
    """How many times as fast as the fastest peer edgeasd should be."""

    @property
    def ratio(self) -> float:
        return min(self.peers_s.values()) / self.ours_s


def compare(
    work: str, ours: Work, peers: Mapping[str, Work], target: float | None = None, rounds: int = 7
) -> Row:
    seconds = race({"edgeasd": ours, **peers}, rounds)
    return Row(work, seconds.pop("edgeasd"), seconds, target)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def print_table(rows: Iterable[Row]) -> list[Row]:
    """Print each row as Markdown as soon as it is measured, and return them all."""
    print(f"\n{platform.machine()} {get_host_cpu_name()}, one thread, CPU time\n")
    print("| Work | edgeasd | Peers, fastest first | Ratio | Target |\n|---|--:|---|--:|---|")
    done = []
    for row in rows:
        ranked = sorted(row.peers_s, key=row.peers_s.__getitem__)
        peers = "; ".join(f"{name} {duration(row.peers_s[name])}" for name in ranked)
        target = f"{row.target:g}x{', missed' * (row.ratio < row.target)}" if row.target else ""
        print(f"| {row.work} | {duration(row.ours_s)} | {peers} | {row.ratio:.1f}x | {target} |", flush=True)
        done.append(row)
    return done
