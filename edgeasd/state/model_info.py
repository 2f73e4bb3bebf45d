"""All that a saved model can tell about itself, with the versions that a daemon keeps of it."""

import json
import math
from collections import Counter
from contextlib import suppress
from pathlib import Path

from edgeasd import wording
from edgeasd.model.store import MANIFEST, load_model, model_id
from edgeasd.model.summary import Summary
from edgeasd.offline.limit.wording import limit_in_words
from edgeasd.state.folder import StateFolder, find_state_folders
from edgeasd.state.versions import Version, Versions
from edgeasd.training.faintest import faintest_in_words
from edgeasd.training.storage import load_baseline


class ModelInfo(Summary):
    """The summary of training, and what the model and its state folder add to it."""

    trained: str
    edgeasd: str
    recipe: str
    window_s: float
    machine: str
    microphones: str
    bandwidth_hz: float
    pause_limit_s: float | None
    run_limit_s: float | None
    known_faults: list[str]
    feedback: dict[str, int]
    """The windows that a user called normal, by the id of their alert."""
    version: int | None
    """Its number among `versions`."""
    versions: list[Version]
    limit_notes: list[str]
    """What its limit does to single units, in paragraphs."""

    def in_words(self) -> str:
        states = [
            f"{each.level_dbfs:.0f} dBFS for {wording.percent(each.share)} of the time"
            for each in self.states
        ]
        heard = f"{wording.duration(self.heard_s)} in {wording.counted(self.recordings, 'recording')}"
        feedback = [
            f"{wording.counted(count, 'window')} of {source} taught as normal"
            for source, count in self.feedback.items()
        ]
        versions = [
            f"{each.number}{' (this one)' * (each.number == self.version)}, {_when(each.time)}: {each.reason}"
            for each in reversed(self.versions)
        ]
        faintest = [
            f"{kind}: {_level('warning', each.warning_db)}, {_level('alarm', each.alarm_db)}"
            for kind, each in self.faintest.items()
        ]
        facts = {
            "Trained": [f"{_when(self.trained)}, by edgeasd {self.edgeasd}"],
            "Recipe": [f"{self.recipe}, with windows of {self.window_s:g} s"],
            "Machine": [self.machine] * bool(self.machine),
            "Heard": [heard],
            "States": states,
            "Channels": [self.microphones],
            "Bandwidth": [f"up to {wording.hertz(self.bandwidth_hz)}"],
            "Would catch": [*faintest, "(synthetic faults, against the machine's level)"] * bool(faintest),
            "Known faults": self.known_faults,
            "Feedback": feedback or ["none"],
            "Versions": versions or ["none; a daemon keeps them for the model that it uses"],
        }
        rows = [(title * (i == 0), line) for title, lines in facts.items() for i, line in enumerate(lines)]
        notes = [note for note in self.notes if note != faintest_in_words(self.faintest)]
        notes += [faintest_in_words({})] * (not faintest)
        return "\n".join([wording.table(rows), "", *notes, *self.limit_notes])


def _when(time: str) -> str:
    return f"{time[:16].replace('T', ' ')} UTC"


def _level(severity: str, level_db: float | None) -> str:
    return f"no {severity}" if level_db is None else f"{severity} from {level_db:+.0f} dB"


def model_info(folder: Path, state_dir: Path | None = None) -> ModelInfo:
    model, manifest = load_model(folder), json.loads((folder / MANIFEST).read_bytes())
    cycle, (this, kept) = model.duty_cycle, _versions(folder, state_dir)
    channel = "one, from mono sound" if model.channel is None else f"channel {model.channel}"
    return ModelInfo(
        **dict(model.summary),
        trained=manifest["trained"],
        edgeasd=manifest["edgeasd"],
        recipe=model.recipe.name,
        window_s=model.recipe.window_s,
        machine=model.machine,
        microphones=str(model.layout or channel),
        bandwidth_hz=model.bandwidth.hz,
        pause_limit_s=cycle.pause_limit_s if math.isfinite(cycle.pause_limit_s) else None,
        run_limit_s=cycle.run_limit_s if math.isfinite(cycle.run_limit_s) else None,
        known_faults=list(model.faults.known),
        feedback=Counter(each.recording for each in load_baseline(folder).examples if each.pinned),
        version=this.number if this else None,
        versions=kept,
        limit_notes=limit_in_words(model),
    )


def _versions(model: Path, state_dir: Path | None) -> tuple[Version | None, list[Version]]:
    """From a state folder that has kept this very model: the one given, one around it, or a usual one."""
    near = [StateFolder(path) for path in ([state_dir] if state_dir else model.resolve().parents[:2])]
    for folder in near if state_dir else [*near, *find_state_folders()]:
        with suppress(OSError):
            versions = Versions(folder)
            if this := versions.of_model(model_id(model)):
                return this, versions.kept
    return None, []
