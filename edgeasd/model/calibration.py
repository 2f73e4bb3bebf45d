"""The scale of each score, measured out of fold on normal sound."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgeasd.detectors.base import Score
from edgeasd.model.examples import Example
from edgeasd.model.pipeline import Pipeline, fit_stages
from edgeasd.model.recipe import Recipe
from edgeasd.spec import Spec


class Calibration(Spec):
    centres: list[float]
    spreads: list[float]
    limit: float

    def apply(self, recipe: Recipe, scores: Mapping[str, Score]) -> tuple[float, dict[str, float]]:
        """The fused score and each detector's, on the scale where 1 is the default threshold."""
        raw = np.array([scores[name].value for name in recipe.detectors])
        signs, weights = np.array([(d.sign, d.weight) for d in recipe.detectors.values()]).T
        scaled = signs * (raw - self.centres) / self.spreads / self.limit
        return float(recipe.fusion.fuse(scaled, weights)), dict(
            zip(recipe.detectors, scaled.tolist(), strict=True)
        )


def calibrate(recipe: Recipe, examples: Sequence[Example], progress: Callable[[float], None]) -> Calibration:
    rows = []
    folds = np.array_split(np.arange(len(examples)), min(recipe.fusion.folds, len(examples)))
    for done, fold in enumerate(folds, 1):
        states = fit_stages(recipe, [*examples[: fold[0]], *examples[fold[-1] + 1 :]])
        pipelines = {m: Pipeline(recipe, states, m) for m in {examples[i].machine for i in fold}}
        rows += [[s.value for s in pipelines[examples[i].machine].scores(examples[i]).values()] for i in fold]
        progress(done / (len(folds) + 1))
    raw = np.array(rows)
    return Calibration(
        centres=raw.mean(axis=0).tolist(), spreads=(raw.std(axis=0) + 1e-9).tolist(), limit=6.0
    )
