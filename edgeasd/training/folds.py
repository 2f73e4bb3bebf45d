"""Scoring each training window by a model that has not heard it, nor most of its neighbours in time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeasd.detectors.base import Fitted
from edgeasd.model.examples import Example, by_machine
from edgeasd.model.pipeline import Pipeline, fit_stages
from edgeasd.model.recipe import Recipe


@dataclass(frozen=True)
class HeldOut:
    raw: NDArray[np.float64]
    """(examples, detectors)."""
    stages: dict[int, dict[str, Fitted]]
    """For each example that was asked for, by its index: the stages that were fitted without it."""


def fold_members(groups: Sequence[Hashable], folds: int) -> list[list[int]]:
    """The indices in each fold, which takes a contiguous block of every group."""
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    blocks: list[list[int]] = [[] for _ in range(folds)]
    for indices in members.values():
        # The larger blocks come first, and go to the folds that hold least.
        blocks.sort(key=len)
        for block, part in zip(blocks, np.array_split(indices, len(blocks)), strict=True):
            block += part.tolist()
    return blocks


def hold_out(
    recipe: Recipe,
    examples: Sequence[Example],
    modes: Sequence[int] | None = None,
    progress: Callable[[float], None] = lambda _: None,
    keep_stages: Collection[int] = (),
) -> HeldOut:
    """Each mode of each machine is cut into contiguous blocks, so no fold takes a whole mode away."""
    groups = [(example.machine, modes[index] if modes else 0) for index, example in enumerate(examples)]
    blocks = fold_members(groups, recipe.fusion.folds)
    held = HeldOut(np.empty((len(examples), len(recipe.detectors))), {})
    for fold, block in enumerate(blocks):
        if block:
            left_out = set(block)
            stages = fit_stages(recipe, [e for i, e in enumerate(examples) if i not in left_out])
            held.stages.update(dict.fromkeys(left_out.intersection(keep_stages), stages))
            pipelines = {m: Pipeline(recipe, stages, m) for m in by_machine(examples[i] for i in block)}
            for i in block:
                held.raw[i] = [
                    score.value for score in pipelines[examples[i].machine].scores(examples[i]).values()
                ]
            del stages, pipelines  # before the next fold is fitted beside them
        progress((fold + 1) / (len(blocks) + 1))
    return held
