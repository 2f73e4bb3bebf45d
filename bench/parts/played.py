"""Training on sounds and replaying them, for the alert benchmarks."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

from bench.parts.recordings import cut, drone, read_all
from bench.suite import Figure
from edgeasd.audio.framing import Framing
from edgeasd.audio.window import RATE_HZ
from edgeasd.diagnosis.observation import observe
from edgeasd.model.recipe import load_recipe
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train


def listen(sounds, window_s=10, rate_hz=RATE_HZ):
    baseline = Baseline(load_recipe("default", window_s))
    for index, sound in enumerate(sounds):
        for window in cut(sound, Framing(window_s), str(index), rate_hz):
            baseline.add_window(window)
    return baseline


def learn(sounds, window_s=10, rate_hz=RATE_HZ):
    return train(listen(sounds, window_s, rate_hz))


class Played:
    """Sounds replayed as one stretch of monitoring."""

    def __init__(self, model, sounds, rate_hz=RATE_HZ, shaft=None, **settings):
        window_s = model.recipe.window_s
        self.monitor = Monitor(model, AlertSettings(**settings), Incidents("bench"), window_s, shaft=shaft)
        self.windows, self.alerts, self.opened, self.rising_s = [], [], [], None
        for count, window in enumerate(
            (w for sound in sounds for w in cut(sound, model.framing(), "", rate_hz)), 1
        ):
            for event in self.monitor.step(observe(model, window, bool(shaft))):
                (self.windows if event.type == "window" else self.alerts).append(event)
                if event.type == "alert" and event.status == "raised":
                    self.opened.append((count * window_s, event))
            if self.rising_s is None and self.monitor.trend and self.monitor.trend.rising:
                self.rising_s = count * window_s
        self.raised = Counter(alert.kind for _, alert in self.opened)
        self.raised_s = {alert.kind: at_s for at_s, alert in reversed(self.opened)}
        self.alarms_s = [at_s for at_s, alert in self.opened if alert.severity == "alarm"]
        self.scores = np.array([window.score for window in self.windows])
        self.over = int((self.scores > 1).sum())

    def __str__(self):
        alerts = ", ".join(f"{alert.kind} {alert.severity} at {at_s:g} s" for at_s, alert in self.opened)
        return (
            f"{self.over}/{len(self.scores)} over (median {np.median(self.scores):.2f}, "
            f"highest {self.scores.max():.2f}), alerts: {alerts or 'none'}"
        )


@cache
def machine(data, name, noise_db=None, seed=0):
    """A model, the sounds it learned, healthy ones it has not heard, and faulty ones."""
    if name == "drone":
        learned, healthy, faulty = drone(data, noise_db, seed)
    elif name == "slider":
        clips = read_all(data / "dcase2020/slider/train")
        learned, healthy = clips[: len(clips) * 2 // 3], clips[len(clips) * 2 // 3 :]
        faulty = read_all(*sorted(data.glob("dcase2020/slider/test/anomaly*")))
    else:
        files = [path for path in sorted(data.glob("compressor/*")) if not path.stem.endswith("run")]
        days = sorted({path.name[:10] for path in files})
        learned, healthy = (
            read_all(*(p for p in files if p.name[:10] in part)) for part in (days[:2], days[2:])
        )
        faulty = []
    return learn(learned, 2 if name == "compressor" else 10), learned, healthy, faulty


def called_normal(learned, sound):
    """The model that results if the first alert on this sound is called normal as soon as it is raised."""
    baseline = listen(learned)
    model = train(baseline)
    early = Played(model, [sound[: round(Played(model, [sound]).opened[0][0] * RATE_HZ)]])
    pinned = early.monitor.sound_of(early.alerts[0].id)
    baseline.examples = [
        *baseline.examples,
        *(replace(each, pinned=True, recording="alert") for each in pinned),
    ]
    return train(baseline)


def count_caught(model, flights):
    return sum("anomaly" in Played(model, [flight]).raised for flight in flights)


def quiet(name, runs):
    alarms, alerts = sum(bool(run.alarms_s) for run in runs), sum(bool(run.raised) for run in runs)
    text = f"Of {len(runs)} runs, {alarms} with an alarm and {alerts - alarms} with a warning"
    met = not alarms and 4 * alerts <= len(runs)
    cases = [(f"run {number}", run, not run.alarms_s) for number, run in enumerate(runs, 1)]
    return Figure(name, text, "No alarm, and a warning in at most one run of four", met, cases)
