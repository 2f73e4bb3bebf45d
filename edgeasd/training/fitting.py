"""From a baseline of normal sound to a calibrated model."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, groupby

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Fitted
from edgeasd.errors import EdgeasdError
from edgeasd.microphones.surroundings import fit_surroundings
from edgeasd.model.calibration import calibrate
from edgeasd.model.corrections.accepted import fit_sound
from edgeasd.model.corrections.bandwidth import fit_bandwidth
from edgeasd.model.corrections.operating_points import fit_points
from edgeasd.model.corrections.profile import fit_profile
from edgeasd.model.corrections.speed import fit_speeds
from edgeasd.model.examples import Example, by_machine
from edgeasd.model.faults import fit_faults
from edgeasd.model.model import SURE_GAIN_DB, Model, part_key
from edgeasd.model.modes.clustering import mode_labels
from edgeasd.model.modes.duty_cycle import DutyCycle, fit_duty_cycle, unended_pause
from edgeasd.model.pipeline import fit_stages
from edgeasd.model.recipe import Recipe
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
    recipe = baseline.recipe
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
    accepted = [example for example in baseline.examples if example.pinned and example.machine == machine]
    states = fit_stages(recipe, kept)
    for name, group in groups.items():
        scores = calibration.scales[name].held_out
        states[part_key("profile", calibration, name)] = fit_profile(group)
        states[part_key("bandwidth", calibration, name)] = fit_bandwidth(recipe, group)
        states[part_key("duty-cycle", calibration, name)] = fit_duty_cycle(
            group, accepted if name == machine else [], scores, recipe.window_s
        )
        running = DutyCycle(states[part_key("duty-cycle", calibration, name)]).running(group)
        states[part_key("speeds", calibration, name)] = fit_speeds(
            running, accepted if name == machine else []
        )
        states[part_key("points", calibration, name)] = fit_points(running)
        if aiming := baseline.aimings.get(name):
            states[part_key("beamformer", calibration, name)] = Fitted(aiming.beamformer.learned().arrays())
            states[part_key("surroundings", calibration, name)] = fit_surroundings(
                _directions(group), _directions(accepted if name == machine else [])
            )
    states |= fit_faults(recipe, [*kept, *(example for example in baseline.examples if example.label)])
    model = Model(recipe, states, calibration, summarise(baseline, kept, aside, calibration), machine)
    model = _with_accepted(model, groups[machine], accepted)
    summary = with_findings(model.summary, model.duty_cycle, _faintest(model, trials, held))
    progress(1.0)
    return replace(model, summary=summary)


def _directions(examples: Sequence[Example]) -> list[Array]:
    return [example.directions for example in examples if example.directions is not None]


def _with_accepted(model: Model, normal: Sequence[Example], accepted: Sequence[Example]) -> Model:
    """Each sound that a user called normal is learned by itself, and a mere change of gain as that."""
    profile_key, sound_key = (
        part_key(part, model.calibration, model.machine) for part in ("profile", "accepted")
    )
    modes = np.array([model.duty_cycle.phase(example).mode for example in normal] if accepted else [])
    sounds, gains_db = defaultdict(list), []
    for example in accepted:
        verdict = model.judge(example)
        if verdict.score < 1 and abs(verdict.comparison.excess_db) >= SURE_GAIN_DB:
            gains_db.append(verdict.comparison.gain_db)
        elif verdict.score > 0 and example.weight == 1:
            sounds[example.recording].append(example)
    states = dict(model.states)
    states[profile_key] = Fitted(
        states[profile_key].arrays | {"accepted_gains_db": np.unique(np.round(gains_db))}
    )
    for index, sound in enumerate(sounds.values()):
        mode = statistics.mode(model.duty_cycle.phase(example).mode for example in sound)
        alike = list(compress(normal, modes == mode)) or normal
        states[f"{sound_key}-{index}"] = fit_sound(sound, alike, lambda example: model.judge(example).score)
    return replace(model, states=states)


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
