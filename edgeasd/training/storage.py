"""Reading a baseline back from a saved model or a checkpoint."""

from pathlib import Path

import numpy as np

from edgeasd.microphones.aiming import Aiming
from edgeasd.model.recipe import Recipe
from edgeasd.model.store import read_examples, verified
from edgeasd.training.baseline import Baseline


def read_baseline(path: Path, recipe: Recipe, heard: int = 0) -> Baseline:
    baseline = Baseline(recipe, read_examples(path, recipe.specs()), heard)
    with np.load(path) as arrays:
        for index, machine in enumerate(arrays.get("aimed", ())):
            own = {
                name.partition(".")[2]: arrays[name] for name in arrays if name.startswith(f"aiming{index}.")
            }
            baseline.aimings[str(machine)] = aiming = Aiming.from_arrays(own, recipe.window_s)
            baseline.layout = aiming.beamformer.layout
    return baseline


def load_baseline(folder: Path) -> Baseline:
    """What a saved model was trained on, to add to and train again."""
    with verified(folder) as manifest:
        return read_baseline(folder / manifest.baseline, manifest.recipe)
