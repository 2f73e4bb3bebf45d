"""What is kept of a window once its samples are gone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edgeasd.audio.window import Array, Window
from edgeasd.features.base import Feature
from edgeasd.features.common import BANDS
from edgeasd.microphones.beamformer import Steered

MONO = -1

Features = Mapping[Feature, Array]
Origin = Literal["learned", "grown", "taught", "normal"]


@dataclass(frozen=True, eq=False)
class Example:
    """Features are keyed by spec, so one example can serve several recipes."""

    features: Features
    recording: str = ""
    offset_s: float = 0.0
    level_dbfs: float = 0.0
    machine: str = ""
    label: str = ""
    """The name of a fault; empty for normal sound."""
    pinned: bool = False
    """A user said that this was normal, so it is neither thinned with the rest nor set aside.

    Those with the same `recording` are one sound.
    """
    sound: str = ""
    """The id of the known sound that it belongs to."""
    origin: Origin = "learned"
    """It was heard in training, or added by growth, by `learn` or by `normal`."""
    position: int = 0
    """How many windows its baseline had heard before it."""
    weight: float = 1.0
    """How many windows it stands for, after thinning."""
    channel: int = MONO
    edge_db: float = 0.0
    """The level of its first or last moment, whichever is quieter, against its median level."""
    hiss: bool = False
    """Training found nothing in it but a sound card's own noise."""
    synthetic: bool = False
    """Its fault was added to the normal window at `position`, to find what the model would catch."""
    added_db: float = 0.0
    """The level of that fault against the machine."""
    speed: float = 0.0
    """As a share of the usual speed, where a model has told it; otherwise 0."""
    directions: Array | None = None
    presence_db: float = 0.0
    """These two are a beamformer's; see `Steered`."""

    @property
    def known_fault(self) -> bool:
        return bool(self.label) and not self.synthetic

    def at_gain(self, gain_db: float, window_s: float) -> "Example":
        """As it would be, had its sound been `gain_db` louder."""
        features = {spec: spec.at_gain(value, gain_db, window_s) for spec, value in self.features.items()}
        return replace(self, features=features, level_dbfs=self.level_dbfs + gain_db)


def extract(window: Window, specs: Iterable[Feature], machine: str = "", label: str = "") -> Example:
    features = {spec: spec(window) for spec in specs}
    levels_db = BANDS(window) @ np.full(BANDS.bands, 1 / BANDS.bands, np.float32)
    edge_db = float(min(levels_db[0], levels_db[-1]) - np.sort(levels_db)[len(levels_db) // 2])
    channel = MONO if window.mono else window.channel
    return Example(
        features,
        window.source,
        window.offset_s,
        window.level_dbfs,
        machine,
        label,
        channel=channel,
        edge_db=edge_db,
        directions=window.directions if isinstance(window, Steered) else None,
        presence_db=window.presence_db if isinstance(window, Steered) else 0.0,
    )


def stacked(examples: Sequence[Example], spec: Feature) -> Array:
    return np.stack([example.features[spec] for example in examples])


def by_machine(examples: Iterable[Example]) -> dict[str, list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.machine].append(example)
    return groups
