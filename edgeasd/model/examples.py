"""What is kept of a window once its samples are gone, and a bounded collection of those."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edgeasd.audio.window import Array, Window
from edgeasd.features.base import Feature
from edgeasd.model.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Example:
    """Features are keyed by spec, so one example can serve several recipes."""

    features: Mapping[Feature, Array]
    recording: str = ""
    offset_s: float = 0.0
    level_dbfs: float = 0.0
    machine: str = ""
    label: str = ""
    """The name of a known fault; empty for normal sound."""
    pinned: bool = False
    """A user said that this was normal, so it is never thinned out or set aside."""


def extract(window: Window, specs: Iterable[Feature], machine: str = "", label: str = "") -> Example:
    features = {spec: spec(window) for spec in specs}
    return Example(features, window.source, window.offset_s, window.level_dbfs, machine, label)


class Baseline:
    """The training sound, in the order heard, thinned evenly to stay within the recipe's memory."""

    def __init__(self, recipe: Recipe, examples: Iterable[Example] = ()) -> None:
        self.recipe = recipe
        self.examples = list(examples)
        self.heard = len(self.examples)
        """Usable windows offered so far, kept or not."""
        self.unusable = 0
        """Windows that held no sound from a working microphone."""
        self._stride = 1

    def hear(self, window: Window, machine: str = "", label: str = "") -> None:
        if window.fault:
            self.unusable += 1
        else:
            self.add(extract(window, self.recipe.specs(), machine, label))

    def add(self, example: Example) -> None:
        if example.pinned or self.heard % self._stride == 0:
            self.examples.append(example)
        self.heard += 1
        size = sum(value.nbytes for value in example.features.values())
        if len(self.examples) * size > self.recipe.baseline_mb * 1e6:
            self.examples = [e for i, e in enumerate(self.examples) if i % 2 == 0 or e.pinned]
            self._stride *= 2
