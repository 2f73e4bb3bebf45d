"""What each kind of job trains on. This runs in the trainer's process."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.model.model import TYPICAL, Model
from edgeasd.model.normal_sound import with_corrections
from edgeasd.model.recipe import Recipe
from edgeasd.model.sounds import with_sounds
from edgeasd.service.learning.days import ANCHOR, CAREFUL_DAYS, read_day, read_state
from edgeasd.service.learning.jobs import EXAMPLES, Job, Outcome
from edgeasd.service.learning.learner import restore
from edgeasd.service.learning.upgrade import baseline_with_alerts
from edgeasd.state.folder import StateFolder
from edgeasd.training.baseline import Baseline, set_aside
from edgeasd.training.fitting import train
from edgeasd.training.growth import Day, learnable, shows_wear, without_drift
from edgeasd.training.storage import load_baseline


def job_sound(state: StateFolder, recipe: Recipe) -> list[Example]:
    """The sound that came with a job. That of an alert has the alert's id as its `recording`."""
    path = state.training / EXAMPLES
    return store.read_examples(path, recipe.specs()) if path.exists() else []


def baseline_for(
    job: Job, state: StateFolder, folder: Path, old: Model | None
) -> tuple[Baseline | None, Outcome]:
    """None if there is nothing new to learn."""
    if not old or job.kind == "learn":
        baseline = _heard(job, state)
        if old and old.recipe.specs() == baseline.recipe.specs():
            known = load_baseline(folder).examples
            baseline.examples += [e for e in known if e.known_fault or e.machine != old.machine]
        return baseline, Outcome()
    baseline = baseline_with_alerts(state, folder)
    baseline.examples = with_sounds(baseline.examples)
    sound = job_sound(state, baseline.recipe)
    if job.kind == "grow":
        return _grown(state.growing, baseline, old.machine)
    if job.kind == "add":
        heard = (example for example in _heard(job, state).examples if not example.label)
        baseline.extend([replace(example, origin="taught", machine=old.machine) for example in heard])
    elif job.kind == "settle":
        baseline.extend([replace(example, position=index) for index, example in enumerate(sound)])
    else:
        baseline.examples = [example for example in baseline.examples if example.sound not in job.alerts]
    if job.kind == "normal":
        _call_normal(baseline, job.alerts[0], sound, old)
    return baseline, Outcome()


def _heard(job: Job, state: StateFolder) -> Baseline:
    """What the learner gathered, less each sound that raised an alert and was not asked for."""
    progress, baseline = restore(state.learning)
    # After a repair the old model may alert all along, so only relearning learns a sound that is still there.
    wanted = {*job.normal, *progress.normal}
    wanted |= {
        id
        for id, s in progress.spells.items()
        if s.end is None and (job.relearning or id in progress.earlier)
    }
    left_out = [spell for id, spell in progress.spells.items() if id not in wanted]
    baseline.examples = [e for e in baseline.examples if not any(e.position in spell for spell in left_out)]
    return baseline


def _call_normal(baseline: Baseline, id: str, sound: list[Example], old: Model) -> None:
    """An excuse leaves other faults as audible as before. Where it fails, the detectors learn the sound."""
    pinned = [replace(example, pinned=True, recording=id, sound=id) for example in sound]
    plain = [e for e in baseline.examples if not e.label and not e.pinned and e.machine == old.machine]
    taught, held_out = pinned[: -(len(pinned) // 3) or None], pinned[-(len(pinned) // 3) :]
    excusing = with_corrections(old, plain, taught)
    running = [e for e in held_out if old.duty_cycle.phase(e).surely_running and e.weight == 1]
    if running and median(excusing.judge(example).score for example in running) > 2 * TYPICAL:
        baseline.extend([replace(e, pinned=False, origin="normal", position=i) for i, e in enumerate(pinned)])
    for example in pinned:
        baseline.add(example)


def _grown(folder: Path, baseline: Baseline, machine: str) -> tuple[Baseline | None, Outcome]:
    state, anchor = read_state(folder), _anchor(folder / ANCHOR, baseline, machine)
    sounds = {number: read_day(folder, number, baseline.recipe) for number in state.kept}
    days = {number: day for number, sound in sounds.items() if (day := Day.of(anchor, sound))}
    if shows_wear(list(days.values())):
        kept = without_drift(anchor, baseline.examples)
        changed, baseline.examples = len(kept) < len(baseline.examples), kept
        return baseline if changed else None, Outcome(worn=True, days=list(days))
    week_is_over = state.day // CAREFUL_DAYS > state.judged // CAREFUL_DAYS
    new = [number for number in learnable(days, state.young) if number not in state.learned]
    if not new or not (state.young or week_is_over):
        return None, Outcome()
    for number in new:
        aside = set_aside(sounds[number], baseline.recipe.window_s)
        baseline.extend([replace(e, origin="grown") for e in sounds[number] if e not in aside])
    return baseline, Outcome(days=new)


def _anchor(folder: Path, baseline: Baseline, machine: str) -> Model:
    """It is kept until users teach or take back a sound."""
    examples = [example for example in baseline.examples if example.origin != "grown"]
    key = hashlib.sha256(repr([example.level_dbfs for example in examples]).encode()).hexdigest()
    with suppress(OSError, EdgeasdError):
        if (folder / "key").read_text() == key:
            return store.load_model(folder)
    taught = Baseline(baseline.recipe, examples, layout=baseline.layout)
    taught.aimings = baseline.aimings
    anchor = train(taught, machine)
    (folder / "key").unlink(missing_ok=True)
    store.save_model(folder, anchor, taught)
    (folder / "key").write_text(key)
    return anchor
