"""A trained model, and its verdict on a window."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from edgeasd.audio.window import Array, Window
from edgeasd.detectors.base import State
from edgeasd.model.calibration import Calibration
from edgeasd.model.examples import Example, extract
from edgeasd.model.faults import FaultNamer
from edgeasd.model.pipeline import Pipeline
from edgeasd.model.profile import Profile
from edgeasd.model.recipe import Recipe
from edgeasd.model.summary import Summary


@dataclass(frozen=True)
class Verdict:
    score: float
    """0 is typical normal sound, and 1 the default threshold."""
    detectors: dict[str, float]
    by_time: Array | None = None
    """From the highest-scoring detector that can tell: its evidence for equal slices of the window."""


def profile_key(calibration: Calibration, machine: str) -> str:
    """The name of a machine's profile among the states. No stage's name starts like this."""
    return f"_profile{sorted(calibration.scales).index(machine)}"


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

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.states[profile_key(self.calibration, self.machine)])

    @cached_property
    def faults(self) -> FaultNamer:
        return FaultNamer(self.recipe, self.states)

    def extract(self, window: Window) -> Example:
        return extract(window, self.recipe.specs(), self.machine)

    def judge(self, example: Example) -> Verdict:
        """A pure function of the example."""
        scores = self._pipeline.scores(example)
        fused, detectors = self.calibration.apply(self.recipe, scores, self.machine)
        ranked = sorted(detectors, key=lambda name: -detectors[name])
        by_time = next((scores[name].by_time for name in ranked if scores[name].by_time is not None), None)
        # An allowance brings a score toward typical sound, and never past it.
        score = max(fused - self.profile.allowance(example), min(fused, fused / 100))
        return Verdict(score, detectors, by_time)
