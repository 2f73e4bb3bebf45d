"""Training, scoring and checking from a script, by the same path as the commands."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgeasd.api.sounds import ARGUMENTS, PathLike, Sounds, frames, recordings, sources, whole_rate
from edgeasd.api.tables import Columns, Rows, flat
from edgeasd.audio.files import TooShortError
from edgeasd.audio.framing import TAIL_S
from edgeasd.audio.layout import layout_of
from edgeasd.audio.window import Block
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import Deafness, Observation
from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.verdicts import FileVerdict
from edgeasd.events.windows import WindowEvent
from edgeasd.model.examples import extract, stacked
from edgeasd.model.faults import with_faults
from edgeasd.model.model import Model
from edgeasd.model.recipe import check_trainable
from edgeasd.model.store import load_model, save_model
from edgeasd.model.summary import Summary
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.hearing import Hearing
from edgeasd.offline.limit.fitting import Wish, with_limit
from edgeasd.offline.limit.units import Unit, as_examples, load_units
from edgeasd.offline.replay import Replay, unit_framing
from edgeasd.training import fitting
from edgeasd.training.baseline import Baseline
from edgeasd.training.storage import load_baseline
from edgeasd.training.window_length import recipe_for_lengths
from edgeasd.wording import clock
from edgeasd.yamlfile import validate


class Listener:
    """A monitor that is fed the blocks of one source, of any size."""

    def __init__(self, player: Replay, rate_hz: int) -> None:
        self._monitor, self._hearing = player.monitor(), Hearing(player, player.name, rate_hz)

    def feed(self, samples: ArrayLike) -> list[WindowEvent | AlertEvent]:
        """The events of the windows that this block completes."""
        return self._events(self._hearing.feed(frames(samples)))

    def finish(self) -> list[WindowEvent | AlertEvent]:
        """At the end of the sound: the events of a last, overlapping window, if a second or more is left."""
        return self._events(self._hearing.finish())

    @property
    def open_alerts(self) -> list[AlertEvent]:
        return list(self._monitor.incidents.open.values())

    def _events(self, observations: Iterable[Observation | Deafness]) -> list[WindowEvent | AlertEvent]:
        events = (event for seen in observations for event in self._monitor.step(seen))
        return [event for event in events if isinstance(event, WindowEvent | AlertEvent)]


class TrainedModel:
    """A machine's normal sound, from `train` or `load`."""

    def __init__(self, model: Model, baseline: Baseline, units: Sequence[Unit] = ()) -> None:
        self._model, self._baseline, self._units = model, baseline, units

    @property
    def window_s(self) -> float:
        return self._model.recipe.window_s

    @property
    def summary(self) -> Summary:
        """What it was trained on, and how far to trust it. `notes` says this in sentences."""
        return self._model.summary

    @property
    def known_faults(self) -> list[str]:
        return self._model.faults.known

    @property
    def tradeoffs(self) -> Rows:
        """A row for each limit that training tried on held-out units. It is empty if no limit was set."""
        limit = self.summary.limit
        rows = limit.table if limit else []
        return [
            flat(row.model_dump(exclude_none=True)) | {"chosen": limit and row == limit.chosen}
            for row in rows
        ]

    def save(self, folder: PathLike) -> None:
        """Write it where the commands and the daemon can load it, replacing any model there."""
        save_model(Path(folder).expanduser(), self._model, self._baseline, as_examples(self._units))

    def score(
        self, samples: ArrayLike, rate_hz: int, *, hop_s: float | None = None, channel: int | None = None
    ) -> list[WindowEvent]:
        """A result for each window of `samples`, which are (frames,) or (frames, channels)."""
        listener = self.monitor(rate_hz, name="samples", hop_s=hop_s, channel=channel)
        windows = []
        for event in [*listener.feed(samples), *listener.finish()]:
            if isinstance(event, WindowEvent):
                windows.append(event)
            elif event.kind == "microphone":
                at_s = windows[-1].offset_s + self.window_s if windows else 0
                raise EdgeasdError(f"the samples hold no usable sound from {clock(at_s)}. {event.message}")
        if not windows:
            length_s = len(np.asarray(samples)) / rate_hz
            raise TooShortError(f"too short: {length_s:.4g} s, and one window is {self.window_s:g} s")
        return windows

    def check(
        self,
        paths: Sounds,
        rate_hz: int | None = None,
        *,
        sensitivity: float = 1.0,
        channel: int | None = None,
    ) -> list[FileVerdict]:
        """One verdict for each file or array, as `edgeasd check` gives it."""
        policy = validate(AlertSettings, {"sensitivity": sensitivity}, ARGUMENTS)
        player = Replay(self._model, policy, "check", unit_framing(self._model, channel))
        verdicts: list[FileVerdict] = []
        for source in sources(paths, rate_hz):
            if isinstance(source, Path):
                with player.reading([source]) as files:
                    verdicts += map(player.verdict, files)
            else:
                verdicts.append(player.verdict((source[0], _heard(player, *source))))
        return verdicts

    def features(self, sounds: Sounds, rate_hz: int | None = None, *, channel: int | None = None) -> Columns:
        """A row for each whole window, with a column for each value of each feature in the recipe."""
        model, examples = self._model, []
        for recording in recordings(sounds, rate_hz):
            for window in map(model.listen, recording.windows(model.framing(channel=channel))):
                if window.fault:
                    raise EdgeasdError(f"{recording.name} at {clock(window.offset_s)}: {window.fault}")
                examples.append(extract(window, model.recipe.features.values()))
        if not examples:
            raise EdgeasdError("no sound was given")
        columns = {
            column: np.array([getattr(example, field) for example in examples])
            for column, field in (("file", "recording"), ("offset_s",) * 2, ("level_dbfs",) * 2)
        }
        for name, spec in model.recipe.features.items():
            values = stacked(examples, spec).reshape(len(examples), -1)
            columns |= {f"{name}_{index}": column for index, column in enumerate(values.T)}
        return columns

    def monitor(
        self,
        rate_hz: int,
        *,
        name: str = "python",
        hop_s: float | None = None,
        channel: int | None = None,
        rpm: float | None = None,
        bearings: list[str] | None = None,
        **alerts: float | bool,
    ) -> Listener:
        """`alerts` are the settings under `alerts:` in `config.yaml`, such as `sensitivity`."""
        framing = self._model.framing(hop_s, channel, TAIL_S)
        policy = validate(AlertSettings, alerts, ARGUMENTS)
        shaft = validate(Shaft, {"rpm": rpm, "bearings": bearings}, ARGUMENTS)
        return Listener(Replay(self._model, policy, name, framing, shaft=shaft), whole_rate(rate_hz))


def _heard(player: Replay, name: str, block: Block) -> Sequence[Observation | Deafness | EdgeasdError]:
    hearing = Hearing(player, name, block.rate_hz)
    try:
        seen = hearing.feed(block.samples) + hearing.finish()
    except EdgeasdError as error:
        return [error]
    return seen or [TooShortError.of(name, hearing.frames / block.rate_hz, player.framing)]


def train(
    paths: Sounds,
    rate_hz: int | None = None,
    *,
    recipe: PathLike = "default",
    window_s: float | None = None,
    channel: int | None = None,
    array: Sequence[int] | None = None,
    reference: int | None = None,
    false_rejects: float | None = None,
    bad: Sounds | None = None,
    faults: Mapping[str, Sounds] | None = None,
    limit: bool = True,
) -> TrainedModel:
    """Learn a machine from files, folders or arrays that hold its normal sound, as `edgeasd train` does."""
    good, layout = recordings(paths, rate_hz), layout_of(channel, array, reference)
    named = {name: recordings(sounds, rate_hz, name) for name, sounds in (faults or {}).items()}
    known_bad = [] if bad is None else recordings(bad, rate_hz, "bad")
    wish = Wish(false_rejects, known_bad, [each for group in named.values() for each in group], not limit)
    wish.check(good)
    fitted, _ = recipe_for_lengths(os.fspath(recipe), window_s, (each.duration_s for each in good))
    baseline = Baseline(with_faults(fitted, list(named)), layout=layout)
    check_trainable(baseline.recipe)
    for label, group in {"": good, **named}.items():
        for recording in group:
            try:
                for window in recording.windows(baseline.framing(channel)):
                    baseline.add_window(window, label=label)
            except TooShortError as error:
                warnings.warn(f"passed over {error}", stacklevel=2)
    if unheard := named.keys() - {example.label for example in baseline.examples if example.known_fault}:
        raise EdgeasdError(f"too little sound of '{min(unheard)}': not one usable window")
    limited = with_limit(fitting.train(baseline), baseline, good, wish, channel)
    for sentence in limited.passed_over:
        warnings.warn(sentence, stacklevel=2)
    return TrainedModel(limited.model, baseline, limited.units)


def load(folder: PathLike) -> TrainedModel:
    path = Path(folder).expanduser()
    return TrainedModel(load_model(path), load_baseline(path), load_units(path))
