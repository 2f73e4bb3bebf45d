"""What release 0.1.0 left in a state folder, in today's form. No other learning code knows of it."""

from dataclasses import replace
from pathlib import Path

from edgeasd.model import store
from edgeasd.model.examples import Example
from edgeasd.model.sounds import ALERT_ID
from edgeasd.service.alert_sounds import read_sound
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
from edgeasd.training.baseline import Baseline
from edgeasd.training.storage import load_baseline


def previous_model(state: StateFolder) -> Path | None:
    """The folder of the one earlier model that was kept before there were versions."""
    folder = state.path / "previous"
    return folder if store.has_model(folder) else None


def baseline_with_alerts(state: StateFolder, folder: Path) -> Baseline:
    """A model's baseline, in which each example that was called normal has the id of its alert.

    Release 0.1.0 did not store the id, so its examples are looked up in the evidence of the alerts.
    """
    baseline = load_baseline(folder)
    if any(e.pinned and not ALERT_ID.fullmatch(e.recording) for e in baseline.examples):
        ids = [each.raised.id for each in History(state).incidents() if each.normal]
        alerts = {_place(e): id for id in ids for e in read_sound(state, id, baseline.recipe)}
        baseline.examples = [
            replace(e, recording=alerts[_place(e)]) if e.pinned and _place(e) in alerts else e
            for e in baseline.examples
        ]
    return baseline


def _place(example: Example) -> tuple[str, float, float]:
    return example.recording, example.offset_s, example.level_dbfs
