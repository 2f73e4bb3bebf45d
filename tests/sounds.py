"""Synthetic sounds, and short ways to learn and replay them."""

from functools import cache

import numpy as np

from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.window import RATE_HZ, Block
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.model.recipe import load_recipe
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.plant.state import PlantState
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train


@cache
def healthy(seconds, seed=2):
    return pump(seconds, seed)


@cache
def faulty(seconds, fault=0.4, seed=3):
    return pump(seconds, seed, fault)


def idle(seconds, seed):
    """Another state of the pump: duller, and 12 dB quieter."""
    return np.convolve(healthy(seconds, seed), np.ones(4) / 16, "same")


def room(seconds, seed=0, below_db=30):
    return np.random.default_rng(seed).normal(0, LEVEL_RMS * 10 ** (-below_db / 20), round(seconds * RATE_HZ))


def tone(seconds, hz, rms=LEVEL_RMS):
    return rms * np.sqrt(2) * np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE_HZ)) / RATE_HZ)


def knocks(seconds, rate_hz, rms=LEVEL_RMS):
    since_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ % (1 / rate_hz)
    sound = np.exp(-since_s / 0.002) * np.sin(2 * np.pi * 2500 * since_s)
    return rms * sound / sound.std()


def added(sound, extra, *starts_s):
    sound = np.array(sound)
    for start_s in starts_s:
        part = sound[round(start_s * RATE_HZ) :][: len(extra)]
        part += extra[: len(part)]
    return sound


def cut(sound, framing, name="", rate_hz=RATE_HZ):
    return list(windows([Block(np.asarray(sound, np.float32)[:, None], rate_hz, 0)], framing, name))


def heard(*sounds, recipe="default", window_s=10):
    baseline = Baseline(load_recipe(recipe, window_s))
    for index, sound in enumerate(sounds):
        for window in cut(sound, Framing(window_s), f"take{index}"):
            baseline.add_window(window)
    return baseline


@cache
def learned(recipe="default", seconds=300, window_s=10):
    return train(heard(healthy(seconds, 1), recipe=recipe, window_s=window_s))


class Played:
    """Sounds as one stretch of monitoring. `log` holds (status, kind, seconds heard) for each alert."""

    def __init__(
        self,
        model,
        *sounds,
        hop_s=None,
        rate_hz=RATE_HZ,
        still_open=(),
        memory=None,
        plant=None,
        shaft=None,
        **settings,
    ):
        framing = Framing(model.recipe.window_s, hop_s)
        self.monitor = Monitor(
            model, AlertSettings(**settings), Incidents("test", still_open), framing.step_s, memory, shaft
        )
        self.windows, self.alerts, self.log, self.trends = [], [], [], []
        for window in (w for sound in sounds for w in cut(sound, framing, rate_hz=rate_hz)):
            for event in self.monitor.step(observe(model, window, True), plant or PlantState()):
                if event.type == "window":
                    self.windows.append(event)
                else:
                    self.alerts.append(event)
                    end_s = framing.window_s + (len(self.windows) - 1) * framing.step_s
                    self.log.append((event.status, event.kind, end_s))
            self.trends.append(self.monitor.trend)
        self.scores = np.array([window.score for window in self.windows])
        self.raised = [kind for status, kind, _ in self.log if status == "raised"]
        self.summary = [(alert.status, alert.kind, alert.severity) for alert in self.alerts]
