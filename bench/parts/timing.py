"""Times edgeasd beside its peers."""

import statistics
import time
from collections.abc import Callable, Mapping

from bench.suite import Figure

Work = Callable[[], object]

_TURN_S = 0.02


def time_once(work: Work, calls: int = 1) -> float:
    start_s = time.process_time()
    for _ in range(calls):
        work()
    return (time.process_time() - start_s) / calls


def race(contenders: Mapping[str, Work], rounds: int = 7) -> dict[str, float]:
    """Each one's median CPU seconds a call, once warm. They take turns, so that other load hits all alike."""
    for work in contenders.values():
        work()
    calls = {name: 1 + int(_TURN_S / max(time_once(work), 1e-6)) for name, work in contenders.items()}
    turns = [{name: time_once(work, calls[name]) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in contenders}


def faster(work: str, ours_s: float, peers_s: Mapping[str, float], target: float) -> Figure:
    """`target` is how many times as fast as the fastest peer edgeasd should be."""
    peer = min(peers_s, key=peers_s.__getitem__)
    ratio = peers_s[peer] / ours_s
    columns = {
        "edgeasd": duration(ours_s),
        "Fastest peer": f"{peer} {duration(peers_s[peer])}",
        "Ratio": f"{ratio:.2f}",
    }
    return Figure(work, columns, f"{target:g}", ratio >= target)


def compare(work: str, ours: Work, peers: Mapping[str, Work], target: float, rounds: int = 7) -> Figure:
    seconds = race({"edgeasd": ours, **peers}, rounds)
    return faster(work, seconds.pop("edgeasd"), seconds, target)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
