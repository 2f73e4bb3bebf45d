"""Measuring each unit with a model that has not heard it, by the same rules as `check`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from edgeasd.diagnosis.observation import Observation
from edgeasd.model.model import Model
from edgeasd.model.normal_sound import with_corrections
from edgeasd.model.pipeline import fit_stages
from edgeasd.model.unit_limit import QUIET, Measure, Rating
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.limit.units import Unit
from edgeasd.offline.replay import Replay, unit_framing
from edgeasd.offline.unit_judge import UnitJudge
from edgeasd.training.baseline import Baseline, set_aside
from edgeasd.training.folds import fold_members


@dataclass(frozen=True, eq=False)
class Trial:
    """One unit, as the model of one fold heard it."""

    unit: Unit
    fold: int
    measure: Measure | None
    """None if the machine was not heard running."""
    fails: bool
    """Whether it fails wherever the limit lies, for example because it runs at the wrong speed."""


def trials(
    model: Model, baseline: Baseline, units: Sequence[Unit], progress: Callable[[float], None]
) -> list[Trial]:
    """Of the units that can be judged. Each fold leaves out a part of every batch and of every mode."""
    normal = [example for example in baseline.examples if not example.label and not example.pinned]
    aside = set_aside(normal, model.recipe.window_s)
    kept = [example for example in normal if example not in aside]
    # A copy would be scored against its original, and would pull the limit down.
    copies = {(e.recording, e.offset_s) for e, reason in aside.items() if reason == "duplicate"}
    units = [u for u in units if u.bad or (u.name, u.examples[0].offset_s) not in copies]
    groups = [(unit.bad, unit.batch, model.duty_cycle.phase(unit.examples[0]).mode) for unit in units]
    found: list[Trial] = []
    folds = fold_members(groups, model.recipe.fusion.folds)
    for fold, members in enumerate(folds):
        left_out = {(e.recording, e.offset_s) for i in members for e in units[i].examples}
        rest = [example for example in kept if (example.recording, example.offset_s) not in left_out]
        unheard = replace(model, states={**model.states, **fit_stages(model.recipe, rest)})
        unheard = with_corrections(unheard, [example for example in rest if example.machine == model.machine])
        for index in members:
            found += _tried(unheard, units[index], fold)
        progress((fold + 1) / len(folds))
    return found


def _tried(model: Model, unit: Unit, fold: int) -> list[Trial]:
    measures: list[Measure] = []

    def note(measure: Measure) -> Rating:
        measures.append(measure)
        return Rating(-math.inf, False)

    judge = UnitJudge(note, len(unit.examples), math.inf)
    player = Replay(model, AlertSettings(), "train", unit_framing(model), units=lambda: judge)
    outcome = player.verdict((unit.name, _observed(model, unit))).verdict
    if outcome == "unusable" or not (measures or outcome == "fail"):
        return []
    return [Trial(unit, fold, measures[0] if measures else None, outcome == "fail")]


def _observed(model: Model, unit: Unit) -> Iterator[Observation]:
    before_s = -math.inf
    for example in unit.examples:
        features = dict(example.features)
        quiet_db = features[QUIET] if QUIET in model.recipe.specs() else features.pop(QUIET)
        heard = replace(example, features=features, offset_s=example.offset_s - unit.examples[0].offset_s)
        yield Observation(heard, model.judge(heard), adds_s=example.offset_s - before_s, quiet_db=quiet_db)
        before_s = example.offset_s
