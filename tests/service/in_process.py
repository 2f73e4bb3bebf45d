"""The whole daemon, turned by hand in the test's own process, and the synthetic sounds that it is played."""

import json
from functools import cache
from itertools import count
from unittest import mock

import numpy as np

from edgeasd.audio.window import RATE_HZ, Block
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.model import store
from edgeasd.outputs.base import DaemonOutput
from edgeasd.service.config import Config
from edgeasd.service.control_server import Request
from edgeasd.service.daemon import Daemon
from edgeasd.service.learning import jobs, trainer
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
from edgeasd.training.fitting import train
from tests.sounds import heard, knocks, room, tone

WINDOW_S = 2
SETTINGS = {
    "name": "pump",
    "audio": {"command": ["true"], "timeout_s": 600, "recover_s": 0},
    "alerts": {"persistence_s": 6, "clear_s": 8},
    "learning": {"hours": 80 / 3600, "window_s": WINDOW_S, "grow": False},
}
SOUNDS = {
    "healthy": lambda seconds, seed: pump(seconds, seed),
    "knock": lambda seconds, seed: pump(seconds, seed) + knocks(seconds, 11, 0.5 * LEVEL_RMS),
    "whine": lambda seconds, seed: pump(seconds, seed) + tone(seconds, 5_200, 0.3 * LEVEL_RMS),
    "both": lambda seconds, seed: SOUNDS["whine"](seconds, seed) + knocks(seconds, 11, 0.5 * LEVEL_RMS),
    "off": lambda seconds, seed: np.convolve(room(seconds, seed, 20), 0.9 ** np.arange(60) / 4, "same"),
    "hiss": lambda seconds, seed: room(seconds, seed, 46),
    "zeros": lambda seconds, seed: np.zeros(seconds * RATE_HZ),
}


@cache
def trained(*script):
    """A model and its baseline, from (sound, seconds) in turn."""
    sound = np.concatenate([SOUNDS[name](seconds, seed) for seed, (name, seconds) in enumerate(script)])
    baseline = heard(sound, window_s=WINDOW_S)
    return train(baseline), baseline


def steady():
    return trained(("healthy", 80))


def cycling():
    """Of a pump that starts and stops."""
    return trained(*[("healthy", 30), ("off", 30)] * 2, ("healthy", 20))


class Collector(DaemonOutput):
    def __init__(self):
        self.events = []

    def emit(self, event):
        self.events.append(event)


class _Trainer:
    """Stands for the trainer's process, and does its work at once, unless the test holds it up."""

    def __init__(self, pump):
        self._pump, self._said = pump, ""

    def poll(self):
        if self._pump.hold_training:
            return None
        status, self._said = trainer.run(self._pump.folder, self._pump.model, 1)
        return status

    def communicate(self):
        return self._said.encode(), None


class Pump:
    """A daemon and the machine that it hears. Only the microphone and the trainer's process are replaced."""

    def __init__(self, path, model=None, outputs=(), **settings):
        self.folder, self.model = StateFolder(path), path / "model"
        self.history = History(self.folder)
        self.hold_training = False
        self._config = Config.model_validate(SETTINGS | settings | {"state_dir": path})
        self._collector, self._outputs, self._seeds = Collector(), outputs, count(100)
        self._patches = mock.patch.multiple(jobs, child=mock.Mock(spawn=lambda *_, **__: _Trainer(self)))
        self._patches.start()
        if model:
            store.save_model(self.model, *model)
        self.start()

    def start(self):
        self.daemon, self._position = Daemon(self._config, *self._outputs, self._collector), 0
        self.daemon.start()

    def stop(self, killed=False):
        if not killed:
            self.daemon.save()
        self.daemon.close()

    def restart(self, killed=False):
        self.stop(killed)
        self.start()

    def close(self):
        self.stop()
        self._patches.stop()

    def hear(self, sound, seconds=12, rate_hz=RATE_HZ):
        """Returns the health afterwards. The same samples are never played twice."""
        samples = SOUNDS[sound](seconds, next(self._seeds)) if isinstance(sound, str) else sound
        for block in np.split(np.float32(samples), len(samples) // (WINDOW_S * rate_hz)):
            self.feed(block, rate_hz)
        return self.health

    def feed(self, block, rate_hz):
        self.daemon.audio.capture.ring.put(Block(block.reshape(len(block), -1), rate_hz, self._position))
        self._position += len(block)
        self.daemon.turn(0)

    @property
    def events(self):
        return self._collector.events

    def do(self, command, **fields):
        """Send a command as MQTT would, and let any training end. Raises if it is refused."""
        replies = []
        payload = json.dumps({"command": command} | fields).encode()
        self.daemon.requests.put(Request(payload, lambda reply, _: replies.append(reply), local=False))
        for _ in range(3):
            self.daemon.turn(0)
        if not replies[0].ok:
            raise EdgeasdError(replies[0].message)
        return replies[0].message

    @property
    def status(self):
        return self.daemon.status()

    @property
    def health(self):
        return self.status.health

    @property
    def open(self):
        return [alert.id for alert in self.health.alerts]

    @property
    def model_id(self):
        return store.model_id(self.model)

    @property
    def announced(self):
        return [(event.status, event.kind) for event in self._collector.events if event.type == "alert"]

    def alert(self, sound):
        """Play a fault, and return the id of the alert that it raises."""
        before = self.open
        self.hear(sound)
        return next(id for id in self.open if id not in before)
