"""`check` on the drone's flights, cut three times at random into clips of 3 to 5 s, and trained with no
option.

The length of the window and the rule for a file were chosen on these flights.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import edgeasd
from bench.parts.recordings import (
    read_all,
    write_clips,
)
from bench.suite import Figure
from edgeasd.audio.window import RATE_HZ, Array

GROUND_S = 10
"""A flight's first and last seconds are on the ground, where a broken propeller is not heard."""
MOST_WRONG = {"healthy": ("fail", 0.02), "broken": ("pass", 0), "last second broken": ("pass", 0.03)}


def cut(folder: Path, random: np.random.Generator) -> Iterator[Array]:
    for flight in read_all(folder):
        start = 0
        while (end := start + round(random.uniform(3, 5) * RATE_HZ)) <= len(flight):
            yield flight[start:end]
            start = end


def draw(root: Path, seed: int, scratch: Path) -> dict[str, Counter[str]]:
    random = np.random.default_rng(seed)
    parts = {"train": "train", "healthy": "test/normal", "broken": "test/anomaly"}
    sets = {name: list(cut(root / part, random)) for name, part in parts.items()}
    edge = GROUND_S * RATE_HZ
    airborne = np.concatenate([flight[edge:-edge] for flight in read_all(root / "test/anomaly")])
    starts = random.integers(len(airborne) - RATE_HZ, size=len(sets["healthy"]))
    sets["last second broken"] = [
        np.r_[clip[:-RATE_HZ], airborne[start : start + RATE_HZ]]
        for clip, start in zip(sets["healthy"], starts, strict=True)
    ]
    for name, clips in sets.items():
        write_clips(scratch / name, clips)
    model = edgeasd.train(scratch / "train")
    return {name: Counter(each.verdict for each in model.check(scratch / name)) for name in list(sets)[1:]}


def measure(run):
    totals = defaultdict(Counter)
    for seed in range(3):
        (scratch := run.scratch / str(seed)).mkdir()
        for name, counts in draw(run.data / "drone", seed, scratch).items():
            totals[name] += counts
    for name, (wrong, share) in MOST_WRONG.items():
        counts = {verdict.capitalize(): totals[name][verdict] for verdict in ("pass", "fail", "unusable")}
        met = totals[name][wrong] <= share * totals[name].total()
        yield Figure(name.capitalize(), counts, f"At most {share:.0%} {wrong}", met)
