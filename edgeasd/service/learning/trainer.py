"""The child process that makes and checks a new model. It changes nothing outside `training/`."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.model.modes.fitting import unended_pause
from edgeasd.model.recipe import Recipe
from edgeasd.service import heap
from edgeasd.service.learning.jobs import CANDIDATE, EXAMPLES, JOB, OUT_OF_MEMORY, Job
from edgeasd.service.learning.learner import restore
from edgeasd.service.learning.upgrade import baseline_with_alerts
from edgeasd.state.folder import StateFolder
from edgeasd.training.baseline import Baseline, set_aside
from edgeasd.training.faintest import losses
from edgeasd.training.fitting import train
from edgeasd.training.storage import load_baseline
from edgeasd.wording import listed

MAX_FLAGGED = 0.25
"""Of the very sound that a model was trained on."""
SAMPLE = 100
WAYS_OUT = {
    "normal": "use relearn if that sound is here to stay",
    "learn": "use finish-learning to accept it all the same",
}


def _sound(state: StateFolder, recipe: Recipe) -> list[Example]:
    """That of the job's alerts. Each example has the id of its alert as its `recording`."""
    path = state.training / EXAMPLES
    return store.read_examples(path, recipe.specs()) if path.exists() else []


def _baseline(job: Job, state: StateFolder, folder: Path, old: Model | None, thinning: int) -> Baseline:
    if job.kind == "learn":
        progress, baseline = restore(state.learning)
        passed = [spell for id, spell in progress.spells.items() if spell.end and id not in job.normal]
        baseline.examples = [e for e in baseline.examples if not any(e.position in s for s in passed)]
        if old and old.recipe.specs() == baseline.recipe.specs():
            known = load_baseline(folder).examples
            baseline.examples += [e for e in known if e.known_fault or e.machine != old.machine]
    else:
        baseline = baseline_with_alerts(state, folder)
        baseline.examples = [e for e in baseline.examples if not e.pinned or e.recording not in job.alerts]
        for example in _sound(state, baseline.recipe) if job.kind == "normal" else ():
            baseline.add(replace(example, pinned=True))
    baseline.examples = [
        e for i, e in enumerate(baseline.examples) if i % thinning == 0 or e.pinned or e.label
    ]
    return baseline


def _vet(job: Job, model: Model, baseline: Baseline, old: Model | None, sound: list[Example]) -> None:
    own = [e for e in baseline.examples if not e.label and not e.pinned and e.machine == model.machine]
    aside = {*set_aside(own, model.recipe.window_s), *unended_pause(own)}
    own = [example for example in own if example not in aside]
    scores = np.array([model.judge(example).score for example in own[:: len(own) // SAMPLE + 1]])
    if not np.isfinite(scores).all() or (scores > 1).mean() > MAX_FLAGGED:
        raise EdgeasdError("the new model takes the sound that it was trained on for a fault")
    if not old or job.kind == "undo" or job.even_if_deafer:
        return
    for id in job.alerts if job.kind == "learn" else ():
        alarmed = [model.judge(example).score for example in sound if example.recording == id]
        if not alarmed or np.median(alarmed) <= 1:
            raise EdgeasdError(
                f"the sound of alarm {id[:8]} {'is' if alarmed else 'may be'} still there, "
                "so a repair may have failed, "
                f"and the new model would take that sound for normal; {WAYS_OUT[job.kind]}"
            )
    # To call rain normal is to stop hearing a hiss like it. It must cost no other kind of fault.
    if len(lost := losses(old.summary.faintest, model.summary.faintest)) > (job.kind == "normal"):
        raise EdgeasdError(
            f"the new model would miss too much, since {listed([*lost.values()])}; {WAYS_OUT[job.kind]}"
        )


def _work(state: StateFolder, folder: Path, thinning: int) -> str:
    """Make the candidate, unless it was finished before a crash. Returns notes for the log."""
    job = Job.model_validate_json((state.training / JOB).read_bytes())
    if store.has_model(state.training / CANDIDATE):
        return ""
    old = store.load_model(folder) if store.has_model(folder) else None
    baseline = _baseline(job, state, folder, old, thinning)
    model = train(baseline, old.machine if old else "")
    _vet(job, model, baseline, old, _sound(state, model.recipe))
    store.save_model(state.training / CANDIDATE, model, baseline)
    return " ".join(model.summary.notes)


def run(state: StateFolder, folder: Path, thinning: int) -> tuple[int, str]:
    """The exit status, and one line for the daemon."""
    try:
        return 0, _work(state, folder, thinning)
    except MemoryError:
        return OUT_OF_MEMORY, ""
    except (EdgeasdError, OSError) as error:
        return 1, str(error).replace("\n", " ")


def _main(state: str, folder: str, thinning: str) -> None:
    os.nice(10)
    heap.return_large_blocks()
    with suppress(OSError):  # so that the kernel picks this process when memory runs out
        Path("/proc/self/oom_score_adj").write_text("1000")
    status, said = run(StateFolder(Path(state)), Path(folder), int(thinning))
    print(said)
    sys.exit(status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
