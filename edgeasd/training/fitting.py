"""From a baseline of normal sound to a calibrated model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.errors import EdgeasdError
from edgeasd.microphones.surroundings import fit_surroundings
from edgeasd.model.calibration import calibrate
from edgeasd.model.examples import Example, by_machine
from edgeasd.model.faults import fit_faults
from edgeasd.model.model import Model
from edgeasd.model.modes.clustering import mode_labels
from edgeasd.model.modes.fitting import fit_duty_cycle, unended_pause
from edgeasd.model.normal_sound import with_corrections
from edgeasd.model.pipeline import fit_stages
from edgeasd.model.recipe import Recipe
from edgeasd.model.sounds import with_sounds
from edgeasd.model.summary import Faintest
from edgeasd.training.baseline import Baseline, set_aside
from edgeasd.training.cleaning import Reason
from edgeasd.training.faintest import faintest_faults
from edgeasd.training.folds import HeldOut, hold_out
from edgeasd.training.summary import summarise, with_findings

WARNING_MARGIN = 0.05
"""A score this far over the drift limit raises a warning within minutes."""
MIN_SOUND_S = 60.0


def needed_windows(recipe: Recipe) -> int:
    """The fewest for one machine: a minute, and enough for every fit that calibration makes."""
    count = max(3, math.ceil(MIN_SOUND_S / recipe.window_s - 1e-9))
    while count - math.ceil(count / recipe.fusion.folds) < recipe.min_windows:
        count += 1
    return count


def train(baseline: Baseline, machine: str = "", progress: Callable[[float], None] = lambda _: None) -> Model:
    """`progress` is told the share of the work that is done."""
    if baseline.only_hiss:
        raise EdgeasdError(
            "the sound is only hiss, as a sound card gives without a microphone; "
            "check the microphone's plug, power and channel, and record while the machine runs"
        )
    baseline.finish()
    recipe, baseline.examples = baseline.recipe, with_sounds(baseline.examples)
    normal = [example for example in baseline.examples if not example.label and not example.pinned]
    aside: dict[Example, Reason] = {}
    for heard in by_machine(normal).values():
        aside |= dict.fromkeys(unended_pause(heard), "silence")
        found = set_aside([example for example in heard if example not in aside], recipe.window_s)
        # A noise in a bare minute of sound is better learned than the model refused.
        enough = sum(e not in aside and e not in found for e in heard) >= needed_windows(recipe)
        aside |= {example: why for example, why in found.items() if enough or why != "noise"}
    kept = [example for example in normal if example not in aside]
    groups = by_machine(kept)
    for name, heard in (by_machine(normal) or {"": []}).items():
        _check_enough(baseline, name, heard, groups.get(name, []))
    if machine not in groups:
        raise EdgeasdError(f"there is no normal sound of the machine '{machine}'")

    mode_of = {e: int(mode) for g in groups.values() for e, mode in zip(g, mode_labels(g), strict=True)}
    trials = _trials(baseline, kept, machine)
    held = hold_out(recipe, kept, [mode_of[example] for example in kept], progress, [i for i, _ in trials])
    calibration = calibrate(recipe, kept, held.raw)
    states = fit_stages(recipe, kept)
    states |= fit_faults(recipe, [*kept, *(example for example in baseline.examples if example.label)])
    model = Model(recipe, states, calibration, summarise(baseline, kept, aside, calibration))
    for name, group in groups.items():
        model = _with_machine(replace(model, machine=name), baseline, group)
    model = replace(model, machine=machine)
    summary = with_findings(model.summary, model.duty_cycle, _faintest(model, trials, held))
    progress(1.0)
    return replace(model, summary=summary)


def _with_machine(model: Model, baseline: Baseline, normal: Sequence[Example]) -> Model:
    """With all the parts of the model's machine that are no stage of the recipe."""
    accepted = [
        example for example in baseline.examples if example.pinned and example.machine == model.machine
    ]
    held_out = model.calibration.scales[model.machine].held_out
    parts = {"duty-cycle": fit_duty_cycle(normal, accepted, held_out, model.recipe.window_s)}
    if aiming := baseline.aimings.get(model.machine):
        parts["beamformer"] = Fitted(aiming.beamformer.learned().arrays())
        parts["surroundings"] = fit_surroundings(_directions(normal), _directions(accepted))
    return with_corrections(model.with_parts(parts), normal, accepted)


def _directions(examples: Sequence[Example]) -> list[Array]:
    return [example.directions for example in examples if example.directions is not None]


def _trials(baseline: Baseline, kept: Sequence[Example], machine: str) -> list[tuple[int, list[Example]]]:
    """For each window that synthetic faults were added to: the nearest index in `kept`, and the mixtures."""
    own = [index for index, example in enumerate(kept) if example.machine == machine]
    synthetic = [e for e in baseline.examples if e.synthetic and e.machine == machine]
    return [
        (min(own, key=lambda index: abs(kept[index].position - position)), list(group))
        for position, group in groupby(synthetic, lambda example: example.position)
    ]


def _faintest(
    model: Model, trials: Sequence[tuple[int, list[Example]]], held: HeldOut
) -> dict[str, Faintest]:
    """Each synthetic fault is scored by the fold that had not heard the window that it was added to."""
    cycle, scored, limits = model.duty_cycle, [], []
    for index, examples in trials:
        if not (phase := cycle.phase(examples[0])).off and not (phase.partial and cycle.pauses):
            unheard = replace(model, states={**model.states, **held.stages[index]})
            scored += [(e.label, e.added_db, unheard.judge(e).score) for e in examples]
            limits.append(cycle.slow_test[phase.mode].score)
    return faintest_faults(scored, max(limits, default=0) + WARNING_MARGIN)


def _check_enough(baseline: Baseline, machine: str, heard: list[Example], kept: list[Example]) -> None:
    recipe = baseline.recipe
    if (usable := len(kept)) < (needed := needed_windows(recipe)):
        lost_s = (len(heard) - len(kept) + baseline.dropped.total()) * recipe.window_s
        dead_s = baseline.unusable * recipe.window_s
        raise EdgeasdError(
            (f"{machine}: " if machine else "")
            + f"too little sound: {usable * recipe.window_s:g} s in whole windows of {recipe.window_s:g} s"
            + (f", after {lost_s:g} s of silence, duplicates or noise were set aside" if lost_s else "")
            + (
                f"; {dead_s:g} s was not sound from a working microphone ({baseline.first_unusable})"
                if dead_s
                else ""
            )
            + f"; the recipe '{recipe.name}' needs at least {needed * recipe.window_s:g} s"
        )
