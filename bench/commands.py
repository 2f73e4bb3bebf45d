"""Whole commands beside the DCASE baseline, and how they grow with their input, on synthetic sound.

python -m bench.commands [--quick]
"""

from bench import timing  # isort: skip

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import soundfile

from bench import baseline
from bench.microphones import CARD_RATE_HZ, at_microphones
from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.pump import pump
from edgeasd.model.model import Model
from edgeasd.model.store import load_model

CLIPS_A_MINUTE = 6
SOUND = pump(10, seed=10**6)
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss * 1024 / 1e6)"""


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float


def run(module: str, *arguments: object, repeats: int = 1) -> Cost:
    """The median run of a command, start-up included."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", module, *map(str, arguments)]
    costs = []
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        costs.append(Cost(*map(float, done.stdout.split())))
    return sorted(costs, key=lambda cost: cost.wall_s)[repeats // 2]


def record(folder: Path, minutes: int) -> list[Path]:
    """Clips of 10 s, no two alike. Those already there are kept."""
    clips = [folder / f"{index}.wav" for index in range(minutes * CLIPS_A_MINUTE)]
    for seed, clip in enumerate(clips):
        if not clip.exists():
            soundfile.write(clip, pump(10, seed), RATE_HZ)
    return clips


def join(clips: list[Path], path: Path) -> Path:
    with soundfile.SoundFile(path, "w", RATE_HZ, 1) as joined:
        for clip in clips:
            joined.write(soundfile.read(clip, dtype="int16")[0])
    return path


def one_window(model: Model) -> object:
    return observe(model, Window(SOUND))


def against_baseline(folder: Path, sizes_minutes: list[int]) -> Iterator[timing.Row]:
    model, weights = folder / "model", folder / "weights"
    run("edgeasd", "train", *record(folder, 1), "--model", model)  # fills the kernel cache
    baseline.vectors(SOUND)  # and librosa's
    for minutes in sizes_minutes:
        clips = record(folder, minutes)
        ours = run("edgeasd", "train", *clips, "--model", model, repeats=3)
        peer = run("bench.baseline", "train", weights, *clips)
        target = 15 if minutes == 30 else None
        yield timing.Row(f"`train`, {minutes} minutes", ours.cpu_s, {"baseline": peer.cpu_s}, target)
    peers = {"baseline": partial(baseline.score, baseline.network(), SOUND)}
    yield timing.compare("One window at 16 kHz", partial(one_window, load_model(model)), peers, 4, 15)
    soundfile.write(wide := folder / "wide.wav", at_microphones(1, 60 * sizes_minutes[0], 1), CARD_RATE_HZ)
    run("edgeasd", "train", wide, "--model", folder / "wide")
    window, wide_model = (
        Window.from_native(at_microphones(1, 10, 2).T, CARD_RATE_HZ),
        load_model(folder / "wide"),
    )
    # A copy has an empty cache of features.
    yield timing.compare("One window at 48 kHz", lambda: observe(wide_model, replace(window)), peers, 2, 15)
    for minutes in (1, 10 * sizes_minutes[-1]):
        clips = record(folder, minutes)
        ours = run("edgeasd", "replay", *clips, "--model", model, "--json", "--jobs", 1, repeats=3)
        peer = run("bench.baseline", "score", weights, *clips, repeats=3)
        yield timing.Row(f"`replay`, {len(clips):,} clips", ours.cpu_s, {"baseline": peer.cpu_s}, 2)


def growth(folder: Path, sizes_minutes: list[int]) -> None:
    print("\n| One file of | `train` | Peak memory | Model | `replay`, 1 core | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    for minutes in sizes_minutes:
        sound, model = join(record(folder, minutes), folder / "long.wav"), folder / "model"
        train = run("edgeasd", "train", sound, "--model", model)
        model_mb = sum(path.stat().st_size for path in model.iterdir()) / 1e6
        replay = run("edgeasd", "replay", sound, "--model", model, "--json", "--jobs", 1)
        print(
            f"| {minutes} minutes | {timing.duration(train.cpu_s)} | {train.peak_mb:.0f} MB "
            f"| {model_mb:.1f} MB "
            f"| {timing.duration(replay.cpu_s)} | {replay.peak_mb:.0f} MB |",
            flush=True,
        )
    clips = record(folder, sizes_minutes[-1])
    print()
    for jobs in (1, len(os.sched_getaffinity(0))):
        cost = run("edgeasd", "replay", *clips, "--model", model, "--json", "--jobs", jobs, repeats=3)
        print(f"`replay --jobs {jobs}`, {len(clips):,} clips: {timing.duration(cost.wall_s)} of wall time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="a tenth of the sound; the full run writes 2.3 GB"
    )
    quick = parser.parse_args().quick
    # Not in /tmp, which is in memory on a Pi.
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as name:
        timing.print_table(against_baseline(Path(name), [3] if quick else [3, 30]))
        growth(Path(name), [6, 60] if quick else [60, 600])
    print(
        f"`--help`: {timing.duration(run('edgeasd', '--help', repeats=7).wall_s)} of wall time (target 0.3 s)"
    )


if __name__ == "__main__":
    main()
