"""The child process that makes and checks a new model. It writes only to `training/` and to the anchor."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from edgeasd.disk import write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.model.modes.fitting import unended_pause
from edgeasd.service import heap
from edgeasd.service.learning.baselines import baseline_for, job_sound
from edgeasd.service.learning.jobs import CANDIDATE, JOB, OUT_OF_MEMORY, OUTCOME, Job
from edgeasd.state.folder import StateFolder
from edgeasd.training.baseline import Baseline, set_aside
from edgeasd.training.faintest import losses
from edgeasd.training.fitting import train
from edgeasd.wording import listed

MAX_FLAGGED = 0.25
"""Of the very sound that a model was trained on."""
SAMPLE = 100
ACCEPT = "use finish-learning to accept it all the same"


def _vet(job: Job, model: Model, baseline: Baseline, old: Model | None, sound: list[Example]) -> None:
    own = [e for e in baseline.examples if not e.label and not e.pinned and e.machine == model.machine]
    aside = {*set_aside(own, model.recipe.window_s), *unended_pause(own)}
    own = [example for example in own if example not in aside]
    scores = np.array([model.judge(example).score for example in own[:: len(own) // SAMPLE + 1]])
    if not np.isfinite(scores).all() or (scores > 1).mean() > MAX_FLAGGED:
        raise EdgeasdError("the new model takes the sound that it was trained on for a fault")
    if not old or job.kind in ("undo", "forget") or job.even_if_deafer:
        return
    for id in job.alerts if job.kind == "learn" else ():
        alarmed = [model.judge(example).score for example in sound if example.recording == id]
        if not alarmed or np.median(alarmed) <= 1:
            raise EdgeasdError(
                f"the sound of alarm {id[:8]} {'is' if alarmed else 'may be'} still there, so a repair may "
                f"have failed, and the new model would take that sound for normal; {ACCEPT}"
            )
    # To call rain normal is to stop hearing a hiss like it. It must cost no other kind of fault.
    if len(lost := losses(old.summary.faintest, model.summary.faintest)) > (job.kind in ("normal", "settle")):
        way_out = ACCEPT if job.from_learner else "use relearn if that sound is here to stay"
        raise EdgeasdError(f"the new model would miss too much, since {listed([*lost.values()])}; {way_out}")


def _work(state: StateFolder, folder: Path, thinning: int) -> str:
    """Make the candidate, unless it survived a crash or none is needed. Returns notes for the log."""
    job = Job.model_validate_json((state.training / JOB).read_bytes())
    if store.has_model(state.training / CANDIDATE):
        return ""
    old = store.load_model(folder) if store.has_model(folder) else None
    baseline, outcome = baseline_for(job, state, folder, old)
    write_atomically(state.training / OUTCOME, outcome.model_dump_json().encode())
    if not baseline:
        return ""
    baseline.examples = [
        e for i, e in enumerate(baseline.examples) if i % thinning == 0 or e.pinned or e.label
    ]
    model = train(baseline, old.machine if old else "")
    _vet(job, model, baseline, old, job_sound(state, model.recipe))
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
