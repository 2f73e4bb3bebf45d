"""A trained model, and its verdict on a window."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from edgeasd.audio.window import Window
from edgeasd.detectors.base import State
from edgeasd.model.calibration import Calibration
from edgeasd.model.examples import Example, extract
from edgeasd.model.pipeline import Pipeline
from edgeasd.model.recipe import Recipe
from edgeasd.spec import Spec


class Summary(Spec):
    """What a model was trained on, and how far to trust it."""

    heard_s: float
    windows: int
    recordings: int
    firm: bool
    """Whether there was enough sound for a firm threshold."""
    notes: list[str]
    """Sentences for the user."""


@dataclass(frozen=True)
class Verdict:
    score: float
    detectors: dict[str, float]


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that affects a score. `dataclasses.replace(model, machine=...)` picks from a pool."""

    recipe: Recipe
    states: Mapping[str, State]
    calibration: Calibration
    summary: Summary
    machine: str = ""

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.recipe, self.states, self.machine)

    def extract(self, window: Window) -> Example:
        return extract(window, self.recipe.specs(), self.machine)

    def judge(self, example: Example) -> Verdict:
        """A pure function of the example."""
        return Verdict(*self.calibration.apply(self.recipe, self._pipeline.scores(example)))
