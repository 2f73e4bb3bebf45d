"""Fitting a recipe's transforms and detectors, and running an example through them."""

from collections.abc import Mapping, Sequence

from edgeasd.detectors.base import Examples, Score, State
from edgeasd.model.examples import Example
from edgeasd.model.recipe import Recipe


def fit_stages(recipe: Recipe, examples: Sequence[Example]) -> dict[str, State]:
    """The state of each transform and detector, by name."""
    recordings = [example.recording for example in examples]
    machines = [example.machine for example in examples]
    values = {
        name: [example.features[spec] for example in examples] for name, spec in recipe.features.items()
    }
    states = {}
    for name, transform in recipe.transforms.items():
        states[name] = transform.fit(Examples(values[transform.input], recordings, machines))
        values[name] = list(map(transform.load(states[name]), values[transform.input]))
    for name, detector in recipe.detectors.items():
        states[name] = detector.fit(Examples(values[detector.input], recordings, machines))
    return states


class Pipeline:
    """The fitted stages of a recipe, ready to score one machine."""

    def __init__(self, recipe: Recipe, states: Mapping[str, State], machine: str = "") -> None:
        self._recipe = recipe
        self._transforms = {name: stage.load(states[name]) for name, stage in recipe.transforms.items()}
        self._scorers = {name: stage.load(states[name], machine) for name, stage in recipe.detectors.items()}

    def scores(self, example: Example) -> dict[str, Score]:
        """Each detector's raw score, before its sign, weight and calibration."""
        values = {name: example.features[spec] for name, spec in self._recipe.features.items()}
        for name, apply in self._transforms.items():
            values[name] = apply(values[self._recipe.transforms[name].input])
        return {
            name: score(values[self._recipe.detectors[name].input]) for name, score in self._scorers.items()
        }
