"""A passing fault of the synthetic pump is replayed on a Pi 4's and a Pi 5's processor, emulated by qemu.

**The times are estimates.** llvm-mca schedules the kernels' logged instructions, with its Cortex-A57 and
Neoverse N1 models. It knows no cache misses and no wrong branches, so expect a real board to be slower. A
whole window assumes that the kernels take the same share of it as on this computer.
"""

import cProfile
import json
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from bench.arm import _guest, _sysroot, _trace
from bench.arm._sysroot import BOARDS, Board
from bench.parts import timing
from bench.parts.microphones import CARD_RATE_HZ, at_microphones
from bench.suite import Case, Figure, SkippedError, in_every_case
from edgeasd.audio.window import RATE_HZ
from edgeasd.kernels.jit import KERNELS
from edgeasd.lab.pump import pump

SCORE_TOLERANCE = 1e-3
HOT_SHARE = 0.05
"""A kernel is hot when it takes this share of a job's time."""
LEAST_NEON_SHARE = 0.4


def verdicts(events_json: str) -> tuple[list[tuple], np.ndarray]:
    """Each window's verdict and each alert, in order, and each window's score over its threshold."""
    events = [json.loads(line) for line in events_json.splitlines()]
    said = [tuple(event.get(key) for key in ("type", "anomalous", "status", "kind")) for event in events]
    return said, np.array(
        [event["score"] / event["threshold"] for event in events if event["type"] == "window"]
    )


def same_verdicts(board: Board, replay: list[object], here: str) -> Case:
    (said, scores), (expected, expected_scores) = verdicts(board.python(*replay)), verdicts(here)
    gap = np.max(np.abs(scores - expected_scores) / np.maximum(np.abs(expected_scores), 1))
    same = said == expected and gap < SCORE_TOLERANCE and 0 < np.sum(scores > 1) < len(scores)
    return replay[-2].name, f"{len(scores)} windows, whose scores differ by at most {gap:.1e}", same


def kernel_share(job: Callable[[], object], calls: int = 100) -> float:
    """How much of a job's time goes to kernels here. The rest goes to Python, NumPy and onnxruntime."""
    whole_s = timing.race({"job": job})["job"]
    with cProfile.Profile(time.process_time) as profile:
        timing.time_once(job, calls)
    codes = {kernel.function.__code__ for kernel in KERNELS}
    return sum(entry.totaltime for entry in profile.getstats() if entry.code in codes) / calls / whole_s


def estimate(board: Board, job: str, kernels: dict[str, _trace.Cost], share: float) -> Figure:
    total_s = sum(cost.seconds for cost in kernels.values())
    hot = {name: cost for name, cost in kernels.items() if cost.seconds >= HOT_SHARE * total_s}
    least = min(cost.neon_share for cost in hot.values())
    columns = {"Estimate": timing.duration(total_s / share), "NEON in hot kernels": f"{least:.0%} or more"}
    target, met = f"{LEAST_NEON_SHARE:.0%}", least >= LEAST_NEON_SHARE
    if job == _guest.NEAREST:
        target += ", and `sdot` if the core has it"
        met &= any(cost.sdots for cost in kernels.values()) == ("asimddp" in board.features)
    cases = [
        (name, f"{cost.neon_share:.0%} NEON", cost.neon_share >= LEAST_NEON_SHARE)
        for name, cost in hot.items()
    ]
    return Figure(f"{board.name}: {job}", columns, target, met, cases)


def trained(model: Path, sound: Callable[..., np.ndarray], rate_hz: int, *options: str) -> list[object]:
    """Trains a model, and gives the arguments that replay a passing fault through it."""
    train, test = model.with_suffix(".train.wav"), model.with_suffix(".test.wav")
    soundfile.write(train, sound(600, seed=1), rate_hz)
    soundfile.write(test, sound(240, seed=2, fault=[0, 0, 0, 0.1, 0.4, 0.4, 0, 0, 0]), rate_hz)
    _sysroot.run(sys.executable, "-m", "edgeasd", "train", train, "--model", model, *options)
    return ["-m", "edgeasd", "replay", test, "--model", model, "--json"]


def measure(run):
    if not (shutil.which("apt-get") and shutil.which("qemu-aarch64-static") and _trace.llvm_suffix()):
        raise SkippedError("it needs Debian, qemu and LLVM 17 or later, which `make arm` installs")
    _sysroot.install()
    models, boards = run.scratch, BOARDS[-1:] if run.quick else BOARDS
    replays = [
        trained(models / "single", pump, RATE_HZ),
        trained(models / "array", partial(at_microphones, 4), CARD_RATE_HZ, "--array", "0,1,2,3"),
    ]
    here = [_sysroot.run(sys.executable, *replay) for replay in replays]
    jobs = _guest.jobs(models)
    shares = {job: kernel_share(jobs[job]) for job in (_guest.WINDOW, _guest.ARRAY_WINDOW)}
    for board in boards:
        board.prepare()
        cases = map(partial(same_verdicts, board), replays, here)
        target = "The same verdicts and alerts as on this computer, and scores within 0.1%"
        yield in_every_case(f"{board.name}: one microphone, and an array", target, cases)
    for board in boards:
        for job, kernels in _trace.costs(board, models, models / "log").items():
            yield estimate(board, job, kernels, shares.get(job, 1))
