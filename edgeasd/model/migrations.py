"""Bringing a model of an older format up to date as it is opened. No other code knows those formats.

Detectors and calibration are kept as they are, so a window that needs no correction scores as it always did.
All else is fitted again from the training sound that every model holds. The files are not rewritten.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from edgeasd.features.common import SPECTRUM
from edgeasd.model.examples import Example, by_machine
from edgeasd.model.model import Model, part_key
from edgeasd.model.modes.fitting import fit_duty_cycle
from edgeasd.model.normal_sound import with_corrections
from edgeasd.model.sounds import with_sounds

FORMAT = 3


def upgrade_manifest(body: dict[str, Any]) -> None:
    """Format 1 kept no held-out scores."""
    if body["format"] == 1:
        for scale in body["calibration"]["scales"].values():
            del scale["pinned"]
            scale["held_out"] = []


def upgrade_model(model: Model, format: int, examples: Sequence[Example]) -> Model:
    """`examples` are those of its baseline."""
    old, own = model.states, model.machine
    model = replace(
        model, states={k: v for k, v in old.items() if not re.match("_(profile|points|accepted)", k)}
    )
    for machine, group in by_machine(
        example for example in with_sounds(examples) if not example.label
    ).items():
        model = replace(model, machine=machine)
        normal, accepted = [e for e in group if not e.pinned], [e for e in group if e.pinned]
        # The baseline also holds windows that training set aside. The profile tells which were used.
        used = {
            row.tobytes() for row in old[part_key("profile", model.calibration, machine)].arrays["spectra"]
        }
        kept = [example for example in normal if example.features[SPECTRUM].tobytes() in used]
        if format == 1:
            accepted = _one_sound_for_each_alert(accepted, model.recipe.window_s)
            cycle = fit_duty_cycle(normal, accepted, [], model.recipe.window_s)
            model = model.with_parts({"duty-cycle": cycle})
        model = with_corrections(model, kept or normal, accepted)
    return replace(model, machine=own)


def _one_sound_for_each_alert(accepted: Sequence[Example], window_s: float) -> list[Example]:
    """Format 1 did not name the alert, but the windows of one alert follow each other closely."""
    named, sounds = [], 0
    for before, example in zip([*accepted[:1], *accepted], accepted, strict=False):
        sounds += not 0 <= example.offset_s - before.offset_s <= 6 * window_s
        named.append(replace(example, recording=f"{example.recording} {sounds}"))
    return named
