"""Which pinned examples of a baseline came from which alert, and what learning them has cost."""

import re
from collections.abc import Iterable
from dataclasses import replace

from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.training.baseline import Baseline
from edgeasd.training.faintest import much_worse


def pinned_for(id: str, examples: Iterable[Example]) -> list[Example]:
    return [replace(example, pinned=True, recording=id) for example in examples]


def belongs(example: Example, id: str, sound: Iterable[Example]) -> bool:
    """Release 0.1.0 did not name the alert, so its examples are recognised by the alert's `sound`."""
    place = (example.recording, example.offset_s, example.level_dbfs)
    return example.pinned and (
        example.recording == id or any(place == (e.recording, e.offset_s, e.level_dbfs) for e in sound)
    )


def alerts_in(baseline: Baseline, sounds: dict[str, list[Example]]) -> list[str]:
    """The ids of the alerts that it was taught. `sounds` are those that release 0.1.0 may have taught."""
    pinned = [example for example in baseline.examples if example.pinned]
    unnamed = [id for id, sound in sounds.items() if any(belongs(example, id, sound) for example in pinned)]
    named = [example.recording for example in pinned if re.fullmatch(r"[0-9a-f]{32}", example.recording)]
    return list(dict.fromkeys(unnamed + named))


def losses(old: Model, new: Model) -> dict[str, str]:
    """The kinds of synthetic fault that the new model hears much worse, each with by how much."""
    found = {
        kind: much_worse({kind: was}, new.summary.faintest) for kind, was in old.summary.faintest.items()
    }
    return {kind: why for kind, why in found.items() if why}
