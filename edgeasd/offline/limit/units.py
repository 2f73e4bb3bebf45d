"""The units that set a limit: their windows as `check` cuts them, in bounded memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from pathlib import Path, PurePath
from statistics import median

import numpy as np

from edgeasd.audio.files import TooShortError
from edgeasd.audio.recordings import Recording
from edgeasd.model.examples import Example, extract
from edgeasd.model.model import Model
from edgeasd.model.store import read_examples, verified
from edgeasd.model.unit_limit import piece_lengths, unit_specs
from edgeasd.offline.file_verdict import SHORT_CLIP_S

LONGEST_UNIT_S = 60.0
"""Longer recordings are taken to be of one machine that runs on, and not of one unit each."""
BAD = "bad"


@dataclass(frozen=True, eq=False)
class Unit:
    examples: Sequence[Example]
    bad: bool = False

    @property
    def name(self) -> str:
        """Of its recording, which a long one shares with other units."""
        return self.examples[0].recording

    @property
    def batch(self) -> PurePath:
        """The folder of its recording."""
        return PurePath(self.name).parent

    @property
    def size_mb(self) -> float:
        return sum(value.nbytes for each in self.examples for value in each.features.values()) / 1e6


def are_units(recordings: Sequence[Recording]) -> bool:
    """Whether each is short enough to be one unit."""
    return bool(recordings) and 0 < median(each.duration_s for each in recordings) <= LONGEST_UNIT_S


def unit_length(recordings: Sequence[Recording], window_s: float, as_units: bool) -> tuple[float, int]:
    """The usual length of a unit, and the whole windows of a long one."""
    if not as_units:
        windows = math.ceil(SHORT_CLIP_S / window_s)
        return windows * window_s, windows
    usual_s, long_s = np.quantile([each.duration_s for each in recordings], [0.5, 0.9], method="lower")
    return float(usual_s), max(1, math.floor(long_s / window_s))


def read_units(
    model: Model, recordings: Iterable[Recording], unit_windows: int, channel: int | None, bad: bool = False
) -> Iterator[Unit]:
    """A long recording gives a row of units. One that a dead microphone has touched is left out."""
    framing, specs = model.framing(channel=channel, tail_s=0), unit_specs(model.recipe)
    for recording in recordings:
        held: list[Example | None] = []
        with suppress(TooShortError):
            for window in map(model.listen, recording.windows(framing)):
                held.append(None if window.fault else extract(window, specs, model.machine))
                first, *others = piece_lengths(len(held) - (window.overlap_s > 1e-3), unit_windows)
                if others:
                    yield from _if_whole(held[:first], bad)
                    del held[:first]
        yield from _if_whole(held, bad)


def _if_whole(examples: Sequence[Example | None], bad: bool) -> list[Unit]:
    heard = [example for example in examples if example]
    return [Unit(heard, bad)] if heard and len(heard) == len(examples) else []


def whole_windows(examples: Sequence[Example], window_s: float) -> Sequence[Example]:
    """One recording's windows, without a last one that overlaps."""
    return examples[:-1] if examples[-1].offset_s < (len(examples) - 1) * window_s - 1e-3 else examples


def split(examples: Sequence[Example], window_s: float, unit_windows: int) -> list[Unit]:
    """One good recording's windows as units."""
    starts = [0, *accumulate(piece_lengths(len(whole_windows(examples, window_s)), unit_windows)[:-1])]
    return [Unit(examples[start:end]) for start, end in pairwise([*starts, len(examples)])]


def within(units: Iterable[Unit], room_mb: float, least: int) -> list[Unit]:
    """All of them if they fit, and otherwise an even sample, of at least `least`."""
    kept: list[Unit] = []
    every, used_mb = 1, 0.0
    for index, unit in enumerate(units):
        if index % every == 0:
            kept.append(unit)
            used_mb += unit.size_mb
        if used_mb > room_mb and len(kept) >= 2 * least:
            kept, every = kept[::2], 2 * every
            used_mb = sum(each.size_mb for each in kept)
    return kept


def as_examples(units: Sequence[Unit]) -> list[Example]:
    """For `save_model`."""
    return [
        replace(example, position=index, label=BAD * unit.bad)
        for index, unit in enumerate(units)
        for example in unit.examples
    ]


def load_units(folder: Path) -> list[Unit]:
    """Those that set a saved model's limit."""
    with verified(folder) as manifest:
        specs = unit_specs(manifest.recipe)
        examples = read_examples(folder / manifest.units, specs) if manifest.units else []
    groups = groupby(examples, lambda example: (example.position, example.label == BAD))
    return [Unit([replace(each, label="") for each in group], bad) for (_, bad), group in groups]
