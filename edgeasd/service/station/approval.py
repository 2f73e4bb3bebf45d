"""The child process that trains a model with an approved batch. It changes nothing outside `training/`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

from pydantic import BaseModel

from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.model.unit_limit import unit_specs
from edgeasd.offline.limit.fitting import ROOM_UNITS, fit_limit
from edgeasd.offline.limit.units import Unit, as_examples, load_units, split, whole_windows, within
from edgeasd.service.station.recent import features_file
from edgeasd.state.folder import StateFolder
from edgeasd.state.station import LEAST_BATCH
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train
from edgeasd.training.storage import load_baseline
from edgeasd.wording import counted, listed

JOB, CANDIDATE = "batch.json", "candidate"


class Batch(BaseModel):
    serials: dict[int, str]
    """By the number of each unit's test, oldest first."""


def _trained(old: Model, folder: Path, heard: Sequence[list[Example]]) -> tuple[Model, Baseline, list[Unit]]:
    baseline, recipe = load_baseline(folder), old.recipe
    for examples in heard:
        for example in whole_windows(examples, recipe.window_s):
            baseline.add(replace(example, features={spec: example.features[spec] for spec in recipe.specs()}))
    model = train(baseline, old.machine)
    if not (limit := old.summary.limit):
        return model, baseline, []
    known = load_units(folder)
    new = [unit for examples in heard for unit in split(examples, recipe.window_s, limit.unit_windows)]
    units = within((unit for unit in known if not unit.bad), 2 * recipe.baseline_mb, ROOM_UNITS)
    units += [*new, *(unit for unit in known if unit.bad)]
    model = fit_limit(model, baseline, units, limit.chosen.percent, limit.unit_s, limit.unit_windows)
    return model, baseline, units


def _work(state: StateFolder, folder: Path) -> str:
    """Returns the reason for the new version."""
    old, batch = store.load_model(folder), Batch.model_validate_json((state.training / JOB).read_bytes())
    heard, serials = {}, {}
    for test, serial in batch.serials.items():
        # The folder's name makes the batch a group of its own, of which each fold leaves out only a part.
        name = f"batch to test {max(batch.serials)}/test {test}"
        try:
            examples = store.read_examples(features_file(state, test, old), unit_specs(old.recipe))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            raise EdgeasdError(f"what was kept of {serial} is damaged; leave it out") from None
        heard[name], serials[name] = [replace(each, recording=name) for each in examples], serial
    model, baseline, units = _trained(old, folder, list(heard.values()))
    # A unit that is unlike the rest of its batch too would teach the model a fault.
    odd = [name for name in (model.summary.limit.odd_units if model.summary.limit else ()) if name in heard]
    if len(heard) - len(odd) < LEAST_BATCH:
        raise EdgeasdError("these units are unlike the good ones and unlike each other, so they may be bad")
    if odd:
        heard = {name: examples for name, examples in heard.items() if name not in odd}
        model, baseline, units = _trained(old, folder, list(heard.values()))
    store.save_model(state.training / CANDIDATE, model, baseline, as_examples(units))
    return _reason([serials[name] for name in heard], [serials[name] for name in odd], old, model)


def _reason(taught: Sequence[str], odd: Sequence[str], old: Model, new: Model) -> str:
    said = f"Approved {counted(len(taught), 'unit')} as good, from {taught[0]} to {taught[-1]}."
    if odd:
        said += f" Left out as unlike the rest: {listed(odd)}."
    before, after = (each.summary.limit and each.summary.limit.chosen.escaped for each in (old, new))
    if before and after:
        said += f" Of {after.total} known bad units, {after.count} escape; before, {before.count} did."
    return said


def _main(state: str, folder: str) -> None:
    os.nice(10)
    try:
        print(_work(StateFolder(Path(state)), Path(folder)))
    except (EdgeasdError, OSError) as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
