"""What `import edgeasd` gives: the commands' own path from sound to scores, for a script or a notebook."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgeasd.audio.files import TooShortError, find_audio, read_windows
from edgeasd.audio.framing import TAIL_S, Framer
from edgeasd.audio.layout import layout_of
from edgeasd.audio.recovery import Recovery
from edgeasd.audio.window import Array, Block, Window
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import Deafness, Observation, is_deafness
from edgeasd.errors import EdgeasdError as EdgeasdError
from edgeasd.events.alerts import AlertEvent as AlertEvent
from edgeasd.events.windows import WindowEvent as WindowEvent
from edgeasd.model.model import Model
from edgeasd.model.recipe import check_trainable
from edgeasd.model.store import load_model, save_model
from edgeasd.model.summary import Summary
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.file_verdict import FileVerdict as FileVerdict
from edgeasd.offline.replay import Replay
from edgeasd.training import fitting
from edgeasd.training.baseline import Baseline
from edgeasd.training.storage import load_baseline
from edgeasd.training.window_length import recipe_for
from edgeasd.wording import clock
from edgeasd.yamlfile import validate

PathLike = str | os.PathLike[str]
MOST_CHANNELS = 64
_ARGUMENTS = "the arguments"


class Listener:
    """A monitor that is fed the blocks of one source, of any size."""

    def __init__(self, player: Replay, rate_hz: int) -> None:
        self._monitor, self._observer = player.monitor(), player.observer()
        self._framer, self._rate_hz = Framer(player.framing, player.name), rate_hz
        self._recovery = Recovery(is_deafness)
        self._position = 0

    def feed(self, samples: ArrayLike) -> list[WindowEvent | AlertEvent]:
        """The events of the windows that this block completes."""
        block = Block(_frames(samples), self._rate_hz, self._position)
        self._position += len(block.samples)
        return self._events(
            self._observe(each for each in self._framer.push(block) if isinstance(each, Window))
        )

    def finish(self) -> list[WindowEvent | AlertEvent]:
        """At the end of the sound: the events of a last, overlapping window, if a second or more is left."""
        return self._events([*self._observe(self._framer.finish()), *self._recovery.release()])

    @property
    def open_alerts(self) -> list[AlertEvent]:
        return list(self._monitor.incidents.open.values())

    def _observe(self, windows: Iterable[Window]) -> Iterator[Observation | Deafness]:
        for window in windows:
            yield from self._recovery.add(self._observer(window), window.adds_s)

    def _events(self, observations: Iterable[Observation | Deafness]) -> list[WindowEvent | AlertEvent]:
        events = (event for seen in observations for event in self._monitor.step(seen))
        return [event for event in events if isinstance(event, WindowEvent | AlertEvent)]


class TrainedModel:
    """A machine's normal sound, from `train` or `load`."""

    def __init__(self, model: Model, baseline: Baseline) -> None:
        self._model, self._baseline = model, baseline

    @property
    def window_s(self) -> float:
        return self._model.recipe.window_s

    @property
    def summary(self) -> Summary:
        """What it was trained on, and how far to trust it. `notes` says this in sentences."""
        return self._model.summary

    def save(self, folder: PathLike) -> None:
        """Write it where the commands and the daemon can load it, replacing any model there."""
        save_model(Path(folder).expanduser(), self._model, self._baseline)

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
        self, paths: PathLike | Iterable[PathLike], *, sensitivity: float = 1.0, channel: int | None = None
    ) -> list[FileVerdict]:
        """One verdict for each audio file, as `edgeasd check` gives it."""
        framing = self._model.framing(channel=channel, tail_s=0)
        player = Replay(
            self._model, validate(AlertSettings, {"sensitivity": sensitivity}, _ARGUMENTS), "check", framing
        )
        verdicts: list[FileVerdict] = []
        with player.reading(_files(paths)) as files:
            for file in files:
                player.play([file], lambda _: None, verdicts.append)
        return verdicts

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
        if rate_hz != int(rate_hz):
            raise EdgeasdError(f"rate_hz must be a whole number of samples a second, not {rate_hz}")
        framing = self._model.framing(hop_s, channel, TAIL_S)
        policy = validate(AlertSettings, alerts, _ARGUMENTS)
        shaft = validate(Shaft, {"rpm": rpm, "bearings": bearings}, _ARGUMENTS)
        return Listener(Replay(self._model, policy, name, framing, shaft=shaft), int(rate_hz))


def train(
    paths: PathLike | Iterable[PathLike],
    *,
    recipe: PathLike = "default",
    window_s: float | None = None,
    channel: int | None = None,
    array: Sequence[int] | None = None,
    reference: int | None = None,
) -> TrainedModel:
    """Learn a machine from audio files, or folders of them, that hold its normal sound."""
    files, layout = _files(paths), layout_of(channel, array, reference)
    baseline = Baseline(recipe_for(os.fspath(recipe), window_s, files)[0], layout=layout)
    check_trainable(baseline.recipe)
    for file in files:
        try:
            for window in read_windows(file, baseline.framing(channel)):
                baseline.add_window(window)
        except TooShortError as error:
            warnings.warn(f"passed over {error}", stacklevel=2)
    return TrainedModel(fitting.train(baseline), baseline)


def load(folder: PathLike) -> TrainedModel:
    path = Path(folder).expanduser()
    return TrainedModel(load_model(path), load_baseline(path))


def _files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    return find_audio(Path(path).expanduser() for path in named)


def _frames(samples: ArrayLike) -> Array:
    """As (frames, channels) with a full scale of 1, which is what reading a file gives."""
    sound = np.asarray(samples)
    if sound.ndim not in (1, 2) or (sound.ndim == 2 and not 0 < sound.shape[1] <= MOST_CHANNELS):
        raise EdgeasdError(f"samples must have the shape (frames,) or (frames, channels), not {sound.shape}")
    if sound.dtype in (np.int16, np.int32):
        sound = sound.astype(np.float32) / -np.iinfo(sound.dtype).min
    elif sound.dtype.kind != "f":
        raise EdgeasdError(f"samples must be floating point, int16 or int32, not {sound.dtype}")
    return np.asarray(sound[:, None] if sound.ndim == 1 else sound, np.float32)
