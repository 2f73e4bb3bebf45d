"""A fixed signal whose features show that the code still computes what a model was trained on."""

import numpy as np

from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.model.model import Model

POINTS = 32
TOLERANCE = 0.02


def probe(model: Model) -> list[list[float]]:
    """A few values of each feature of the probe signal. Scoring it loads every kernel and graph."""
    time_s = np.arange(round(model.recipe.window_s * RATE_HZ)) / RATE_HZ
    # Unlike Generator, RandomState is promised to give the same stream in every NumPy.
    noise = np.random.RandomState(0).standard_normal(len(time_s))
    signal = 0.02 * noise * (1.5 + np.sin(2 * np.pi * 7 * time_s)) + 0.05 * np.sin(2 * np.pi * 440 * time_s)
    example = model.extract(Window(signal.astype(np.float32)))
    model.judge(example)
    return [
        value.ravel()[np.linspace(0, value.size - 1, POINTS).astype(int)].tolist()
        for value in example.features.values()
    ]


def drifted(model: Model, expected: list[list[float]]) -> list[str]:
    """The kinds of feature that differ from `expected` by more than another processor's rounding."""
    return [
        spec.kind
        for spec, now, then in zip(model.recipe.specs(), probe(model), expected, strict=True)
        if np.abs(np.subtract(now, then)).mean() > TOLERANCE * np.std(then) + 1e-4 * np.abs(then).mean()
    ]
