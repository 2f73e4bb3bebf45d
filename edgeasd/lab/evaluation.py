"""Training recipes on each machine of a data set, and scoring its test clips, as the monitor would."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from edgeasd.audio.files import duration_s
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import Doubles
from edgeasd.diagnosis.observation import Observation, observe
from edgeasd.errors import EdgeasdError
from edgeasd.lab.alert_figures import AlertFigures, AlertTrial
from edgeasd.lab.datasets import Clip, Dataset, Machine
from edgeasd.lab.feature_cache import FeatureCache, only
from edgeasd.lab.workers import Workers
from edgeasd.model.model import Model
from edgeasd.model.pipeline import group_of
from edgeasd.model.recipe import SCOPES, Recipe
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train
from edgeasd.training.window_length import shortest_usual_s


@dataclass(frozen=True)
class Scored:
    clip: Clip
    scores: Doubles
    """(windows,)"""
    detectors: Doubles
    """(windows, detectors), each on its calibrated scale."""


@dataclass
class Outcome:
    """One recipe on one machine."""

    recipe: str
    machine: str
    window_s: float
    folds: list[list[Scored]] = field(default_factory=list)
    train_s: list[float] = field(default_factory=list)
    """CPU time for each fold, with calibration and without features."""
    error: str = ""
    alerts: AlertFigures = field(default_factory=AlertFigures)
    """Of all folds together."""


@dataclass
class Evaluation:
    outcomes: list[Outcome] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """A sentence for each clip that could not be used, and each model that could not be trained."""


@dataclass(frozen=True)
class _RecipeJob:
    """Machines that are trained together, and recipes that share their features."""

    machines: Sequence[Machine]
    recipes: list[Recipe]
    microphones: Layout | None


def evaluate(
    dataset: Dataset,
    recipes: Sequence[Recipe] | Callable[[str], Sequence[Recipe]],
    pooled: bool = False,
    fit_window: bool = True,
    workers: Workers | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Evaluation:
    """Run recipes, which may depend on a machine's name, on every machine that has test clips.

    With `pooled`, machines share the stages that a recipe pools. With `fit_window`, a set that is
    ranked by clip gets shorter windows where its clips are shorter than the recipe's.
    """
    pools: dict[tuple[str, str], tuple[Recipe, list[Machine]]] = {}
    for machine in dataset.machines:
        for recipe in recipes(machine.name) if callable(recipes) else recipes:
            group = group_of(machine.name, recipe.widest_pool if pooled else "machine")
            pools.setdefault((recipe.model_dump_json(), group), (recipe, []))[1].append(machine)
    # Recipes can be compared and summed only on the same windows, whichever of them is pooled.
    widest = SCOPES[max((SCOPES.index(r.widest_pool) for r, _ in pools.values() if pooled), default=0)]
    longest_s: dict[str, float] = defaultdict(lambda: math.inf)
    for machine in dataset.machines if fit_window and dataset.unit == "clip" else ():
        group = group_of(machine.name, widest)
        longest_s[group] = window_for([machine], longest_s[group])
    jobs: dict[object, _RecipeJob] = {}
    for recipe, machines in pools.values():
        if any(split.test for machine in machines for split in machine.splits):
            window_s = min(recipe.window_s, longest_s[group_of(machines[0].name, widest)])
            job = jobs.setdefault(
                (window_s, *(machine.name for machine in machines)),
                _RecipeJob(machines, [], dataset.microphones),
            )
            job.recipes.append(recipe.model_copy(update={"window_s": window_s}))
    if not jobs:
        raise EdgeasdError("the data set has no test clips; unpack them beside the training clips")
    whole = Evaluation()
    for part in (workers or Workers(1)).map(_run, list(jobs.values()), progress):
        whole.outcomes += part.outcomes
        whole.problems += part.problems
    whole.outcomes.sort(key=lambda outcome: outcome.machine)
    whole.problems = list(dict.fromkeys(whole.problems))
    return whole


def window_for(machines: Sequence[Machine], window_s: float) -> float:
    """`window_s`, or the clips' length where that is less."""
    for machine in machines:
        lengths_s = [length_s for clip in machine.clips if (length_s := duration_s(clip.path))]
        if lengths_s:
            window_s = min(window_s, max(1.0, math.floor(10 * shortest_usual_s(lengths_s)) / 10))
    return window_s


def _run(job: _RecipeJob) -> Evaluation:
    recipes, window_s = job.recipes, job.recipes[0].window_s
    tested = [machine for machine in job.machines if any(split.test for split in machine.splits)]
    outcomes = {(r.name, m.name): Outcome(r.name, m.name, window_s) for m in tested for r in recipes}
    splits = len(job.machines[0].splits)
    specs = (spec for r in recipes for spec in r.specs())
    with FeatureCache(specs, window_s, splits > 1, job.microphones) as features:
        for index in range(splits):
            trained = list(_train(recipes, job.machines, index, features))
            for machine in tested:
                models = {}
                for name, model, cpu_s in trained:
                    outcome = outcomes[name, machine.name]
                    outcome.train_s.append(cpu_s)
                    if not machine.splits[index].train:
                        outcome.error = "it has no normal clips to train on"
                    elif isinstance(model, EdgeasdError):
                        outcome.error = str(model).removeprefix(f"{machine.name}: ")
                    else:
                        models[name] = replace(model, machine=machine.name)
                for name, fold, alerts in _score(models, machine, index, features):
                    outcomes[name, machine.name].folds.append(fold)
                    outcomes[name, machine.name].alerts += alerts
    errors = [f"{o.machine}: {o.recipe}: {o.error}" for o in outcomes.values() if o.error]
    return Evaluation(list(outcomes.values()), [*features.problems, *errors])


def _train(
    recipes: Sequence[Recipe], machines: Sequence[Machine], index: int, features: FeatureCache
) -> Iterator[tuple[str, Model | EdgeasdError, float]]:
    baselines = [Baseline(recipe, layout=features.layout) for recipe in recipes]
    for machine in machines:
        for clip in machine.splits[index].train:
            if features.layout:  # aiming takes the sound itself
                for window in features.windows(clip):
                    for baseline in baselines:
                        baseline.add_window(window, machine.name)
            else:
                for example in features.examples(clip, machine.name):
                    for baseline in baselines:
                        baseline.add(only(example, baseline.recipe.specs()))
    first = next((machine.name for machine in machines if machine.splits[index].train), "")
    while baselines:
        baseline, started_s = baselines.pop(0), time.process_time()
        model: Model | EdgeasdError
        try:
            model = train(baseline, first)
        except EdgeasdError as error:
            model = error
        yield baseline.recipe.name, model, time.process_time() - started_s


def _score(
    models: Mapping[str, Model], machine: Machine, index: int, features: FeatureCache
) -> list[tuple[str, list[Scored], AlertFigures]]:
    folds = defaultdict(list)
    trials = {name: AlertTrial(partial(_monitor, m), m.recipe.window_s) for name, m in models.items()}
    for clip in machine.splits[index].test if models else ():
        rows = defaultdict(list)
        # The models have heard the same windows, so they have the same channel and beam.
        for window in features.windows(clip, next(iter(models.values()))):
            for name, model in models.items():
                if isinstance(seen := observe(model, window), Observation):
                    verdict = seen.verdict
                    rows[name].append(
                        [verdict.score, *(verdict.detectors[d] for d in model.recipe.detectors)]
                    )
                    if clip.anomalous is not None:
                        trials[name].add_window(seen, clip.anomalous)
        for name, values in rows.items():
            table = np.array(values)
            folds[name].append(Scored(clip, table[:, 0], table[:, 1:]))
    return [(name, fold, trials[name].figures) for name, fold in folds.items()]


def _monitor(model: Model) -> Monitor:
    return Monitor(model, AlertSettings(), Incidents(model.machine), model.recipe.window_s)
