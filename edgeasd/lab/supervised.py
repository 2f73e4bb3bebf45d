"""Tanveer's experiment: classifiers that have heard anomalous clips tell them from normal ones."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.classifiers import CLASSIFIERS, fit_classifier
from edgeasd.detectors.graph import Graph
from edgeasd.errors import EdgeasdError
from edgeasd.lab.datasets import Clip, Dataset, Machine, Split, Unit
from edgeasd.lab.evaluation import Evaluation, Outcome, Scored, window_for
from edgeasd.lab.feature_cache import FeatureCache
from edgeasd.lab.figures import COMBINED
from edgeasd.lab.metrics import THRESHOLD
from edgeasd.lab.workers import Workers
from edgeasd.model.pipeline import Pipeline, fit_stages, group_of
from edgeasd.model.recipe import Recipe
from edgeasd.training.baseline import Baseline

REPEATS = 3
TEST_SHARE = 0.2
MIN_CLIPS = 3

Vectors = Mapping[Clip, Sequence[Array]]


@dataclass(frozen=True)
class _ClassifierJob:
    pool: str
    machines: Sequence[Machine]
    recipe: Recipe
    unit: Unit
    fit_window: bool


def stratified_splits(machine: Machine) -> list[Split]:
    """Random 80/20 splits of the labelled clips that keep the labels' ratio. A clip is never cut in two."""
    random = np.random.default_rng(zlib.crc32(machine.name.encode()))
    splits = []
    for _ in range(REPEATS):
        train, test = [], []
        for label in (False, True):
            clips = [clip for clip in machine.clips if clip.anomalous is label]
            shuffled = [clips[i] for i in random.permutation(len(clips))]
            held = max(1, round(TEST_SHARE * len(clips)))
            test += shuffled[:held]
            train += shuffled[held:]
        splits.append(Split(train, test))
    return splits


def classify(
    dataset: Dataset,
    recipe: Recipe,
    pooled: bool = False,
    fit_window: bool = True,
    workers: Workers | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Evaluation:
    """An outcome for each classifier and machine, on the vectors that the recipe gives its detector."""
    name, detector = next(iter(recipe.detectors.items()))
    if len(recipe.detectors) > 1 or detector.takes != "vector":
        raise EdgeasdError(f"{recipe.name}: classifiers need a recipe with one detector, which takes vectors")
    recipe = recipe.keeping([name])
    whole, pools = Evaluation(), defaultdict(list)
    for machine in dataset.machines:
        if min(sum(clip.anomalous is label for clip in machine.clips) for label in (False, True)) < MIN_CLIPS:
            whole.problems.append(
                f"{machine.name}: classifiers need {MIN_CLIPS} normal and {MIN_CLIPS} anomalous clips"
            )
        else:
            pool = group_of(machine.name, recipe.widest_pool if pooled else "machine")
            pools[pool].append(Machine(machine.name, stratified_splits(machine)))
    jobs = [
        _ClassifierJob(pool, machines, recipe, dataset.unit, fit_window) for pool, machines in pools.items()
    ]
    for part in (workers or Workers(1)).map(_run, jobs, progress):
        whole.outcomes += part.outcomes
        whole.problems += part.problems
    return whole


def _run(job: _ClassifierJob) -> Evaluation:
    window_s = job.recipe.window_s
    if job.fit_window and job.unit == "clip":
        window_s = window_for(job.machines, window_s)
    # The pool's classifier needs the vectors of all its machines to lie in one space.
    shared = all(job.recipe.pool.get(name) == job.recipe.widest_pool for name in job.recipe.transforms)
    outcomes: dict[tuple[str, str], Outcome] = {}
    with FeatureCache(job.recipe.specs(), window_s, again=True) as features:
        for index in range(REPEATS):
            vectors = _vectors(job, index, features)
            splits = {machine.name: machine.splits[index] for machine in job.machines}
            if len(splits) > 1 and shared:
                splits[f"{job.pool or 'all'} {COMBINED}"] = Split(
                    [clip for split in splits.values() for clip in split.train],
                    [clip for split in splits.values() for clip in split.test],
                )
            for name, split in splits.items():
                for kind, fold in _verdicts(split, vectors, job.unit).items():
                    outcomes.setdefault((kind, name), Outcome(kind, name, window_s)).folds.append(fold)
    return Evaluation(list(outcomes.values()), features.problems)


def _vectors(job: _ClassifierJob, index: int, features: FeatureCache) -> Vectors:
    """Of every clip's windows, from transforms that were fitted to this split's training clips alone."""
    baseline = Baseline(job.recipe)
    for machine in job.machines:
        for clip in machine.splits[index].train:
            for example in features.examples(clip, machine.name):
                baseline.add(example)
    (detector,) = job.recipe.detectors.values()
    front = job.recipe.model_copy(update={"detectors": {}})
    states = fit_stages(front, baseline.examples)
    vectors = defaultdict(list)
    for machine in job.machines:
        if any(example.machine == machine.name for example in baseline.examples):
            pipeline = Pipeline(front, states, machine.name)
            for clip in machine.clips:
                vectors[clip] = [
                    pipeline.inputs(e)[detector.input] for e in features.examples(clip, machine.name)
                ]
    return vectors


def _verdicts(split: Split, vectors: Vectors, unit: Unit) -> dict[str, list[Scored]]:
    classes = np.array([int(bool(clip.anomalous)) for clip in split.train for _ in vectors[clip]], np.intp)
    if np.bincount(classes, minlength=2).min() < 2:  # the clips that could not be read have been named
        return {}
    x = np.array([vector for clip in split.train for vector in vectors[clip]])
    folds = defaultdict(list)
    for kind in CLASSIFIERS:
        graph = Graph(fit_classifier(kind, x, classes))
        for clip in split.test:
            if vectors[clip]:
                scores = np.array([graph(x=vector)[0] for vector in vectors[clip]], float)
                margins = scores[:, 1] - scores[:, 0]
                folds[str(kind)].append(Scored(clip, THRESHOLD + margins, margins[:, None]))
    return folds
