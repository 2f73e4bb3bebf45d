"""A window length for recordings that are shorter than the recipe's windows."""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from edgeasd.audio.files import duration_s
from edgeasd.model.recipe import Recipe, load_recipe

BRIEF_S = 6.0
"""Briefer clips get windows of a second, in which one bad second stands out. Longer ones get one window
each, which is better at a faint fault that lasts."""
MOST_LOST = 0.1
"""The share of the sound that may be passed over, in files that are shorter than a window."""


def shortest_usual_s(lengths_s: list[float]) -> float:
    """A clip that was cut short does not count."""
    least_s = median(lengths_s) / 2
    return min(length_s for length_s in lengths_s if length_s >= least_s)


def recipe_for(name: str, window_s: float | None, files: Iterable[Path]) -> tuple[Recipe, str | None]:
    """With the window that was asked for, or else one that fits the files and a sentence that says so."""
    return recipe_for_lengths(name, window_s, map(duration_s, files))


def recipe_for_lengths(
    name: str, window_s: float | None, durations_s: Iterable[float]
) -> tuple[Recipe, str | None]:
    """A duration of 0 is unknown."""
    recipe = load_recipe(name, window_s)
    lengths_s = [] if window_s else list(filter(None, durations_s))
    short_s = [length_s for length_s in lengths_s if length_s < recipe.window_s]
    if sum(short_s) <= MOST_LOST * sum(lengths_s):
        return recipe, None
    clip_s = shortest_usual_s(short_s)
    window_s = 1 if clip_s < BRIEF_S else math.floor(clip_s)
    return load_recipe(name, window_s), (
        f"Some recordings are only {clip_s:.1f} s long, so the model uses a window of {window_s} s "
        f"instead of {recipe.window_s:g} s; --window sets another."
    )
