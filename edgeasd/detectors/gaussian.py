"""Distance from the mean of normal sound, in standard deviations."""

from typing import ClassVar, Literal

import numpy as np

from edgeasd.detectors.base import Examples, State
from edgeasd.detectors.graph import GraphDetector, build_graph
from edgeasd.features.base import Shape


class Gaussian(GraphDetector):
    kind: Literal["gaussian"] = "gaussian"
    takes: ClassVar[Shape] = "vector"

    def fit(self, examples: Examples) -> State:
        x = np.stack(examples.values)
        text = """gaussian (float[D] x) => (float score) {
            offset = Sub(x, mean)
            z = Div(offset, std)
            score = ReduceL2<keepdims=0>(z)
        }"""
        return State(graph=build_graph(text, {"mean": x.mean(axis=0), "std": x.std(axis=0) + 1e-3}))
