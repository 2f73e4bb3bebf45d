"""The sounds that a model knows. Each normal example belongs to one, whose id outlasts retraining."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.features.common import SPECTRUM
from edgeasd.model.examples import Example, Origin, by_machine, stacked
from edgeasd.model.modes.clustering import mode_labels
from edgeasd.model.modes.duty_cycle import DutyCycle

APART_DB, BAND_APART_DB = 3.0, 6.0
"""Two sounds differ by the first as an RMS over the bands, or by the second in one. The weather does less."""
ALERT_ID = re.compile(r"[0-9a-f]{32}")
ID_LENGTH = 8
"""A sound that was called normal has the longer id of its alert."""


@dataclass(frozen=True)
class KnownSound:
    id: str
    origin: Origin
    heard_s: float
    level_dbfs: float
    pause: bool


def distance(spectrum: Array, other: Array) -> float:
    """From 1 on, these are two sounds."""
    change_db = np.abs(spectrum - other)
    return float(max(np.sqrt(np.square(change_db).mean()) / APART_DB, change_db.max() / BAND_APART_DB))


def _labels(examples: Sequence[Example]) -> list[int]:
    labels, spectra = mode_labels(examples, APART_DB / 3), stacked(examples, SPECTRUM)
    while True:
        centres = {label: spectra[labels == label].mean(axis=0) for label in np.unique(labels)}
        pairs = [(distance(centres[a], centres[b]), a, b) for a, b in combinations(centres, 2)]
        if not pairs or min(pairs)[0] >= 1:
            return list(map(int, labels))
        labels[labels == min(pairs)[2]] = min(pairs)[1]


def _alert_id(recording: str) -> str:
    """An id names a file, so any other text is turned into one."""
    return recording if ALERT_ID.fullmatch(recording) else hashlib.sha256(recording.encode()).hexdigest()[:32]


def with_sounds(examples: Sequence[Example]) -> list[Example]:
    """The same examples. Each that had no sound has joined the one that it is like, or a new one."""
    ids = {example: _alert_id(example.recording) for example in examples if example.pinned}
    unnamed = (e for e in examples if not e.label and not e.pinned and len(e.sound) <= ID_LENGTH)
    for group in by_machine(unnamed).values():
        labels = _labels(group)
        weights: Counter[tuple[str, int]] = Counter()
        for example, label in zip(group, labels, strict=True):
            weights[example.sound, label] += round(example.weight)
        # A sound stays with the cluster that has most of it. A cluster that keeps none is a new sound.
        homes: dict[str, int] = {}
        main: dict[int, str] = {}
        for (id, label), _ in weights.most_common():
            if id and homes.setdefault(id, label) == label:
                main.setdefault(label, id)
        for example, label in zip(group, labels, strict=True):
            new = hashlib.sha256(example.features[SPECTRUM].tobytes()).hexdigest()[:ID_LENGTH]
            ids[example] = example.sound if homes.get(example.sound) == label else main.setdefault(label, new)
    return [replace(e, sound=ids[e]) if ids.get(e, e.sound) != e.sound else e for e in examples]


def fit_sounds(examples: Sequence[Example], cycle: DutyCycle, window_s: float) -> Fitted:
    groups = defaultdict(list)
    for example in examples:
        groups[example.sound].append(example)
    members = list(groups.values())
    return Fitted(
        {
            "ids": np.array(list(groups)),
            "origins": np.array(["normal" if any(e.pinned for e in g) else g[0].origin for g in members]),
            "heard_s": np.array([window_s * sum(example.weight for example in g) for g in members]),
            "levels_dbfs": np.array([np.median([example.level_dbfs for example in g]) for g in members]),
            "pauses": np.array([cycle.phase(g[len(g) // 2]).off for g in members]),
        }
    )


def known_sounds(fitted: Fitted) -> list[KnownSound]:
    columns = (
        fitted.arrays[name].tolist() for name in ("ids", "origins", "heard_s", "levels_dbfs", "pauses")
    )
    return [KnownSound(*row) for row in zip(*columns, strict=True)]
