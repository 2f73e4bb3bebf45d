import threading
from contextlib import ExitStack

import pytest

from edgeasd.events.verdicts import UnitResult
from edgeasd.outputs.base import DaemonOutput
from edgeasd.service.config import Config
from edgeasd.service.station.station import Station
from tests.rig import until
from tests.units import UNIT_S, line_model


class Line(DaemonOutput):
    """A station on a thread of this process, which hears `feed`."""

    def __init__(self, feed, **config):
        self.feed, self.results, self.alerts = feed, [], []
        self.station = Station(Config.model_validate(config), UNIT_S, self, scanner=None)
        self.path = self.station.instance.folder.path
        self._thread = threading.Thread(target=self.station.run)
        self._thread.start()
        until(self.station.instance.folder.socket.exists)

    def emit(self, event):
        (self.results if isinstance(event, UnitResult) else self.alerts).append(event)

    def scan(self, serial):
        self.station.triggers.put(serial.encode())

    def play(self, sound, answers=1):
        """Returns the newest answer once there are so many more, and the station is ready again."""
        count = len(self.results) + answers
        self.feed.play(sound)
        until(lambda: len(self.results) >= count and self.station.status().state == "ready", every_s=0.002)
        return self.results[-1]

    def test(self, serial, sound):
        self.scan(serial)
        return self.play(sound)

    def end(self):
        if not self._thread.is_alive():
            return
        self.station.stop()
        self._thread.join()
        self.station.close()


@pytest.fixture
def model(tmp_path):
    line_model().save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def start(tmp_path, model, feed):
    with ExitStack() as stack:

        def started(**config):
            usual = {"name": "line", "model": model, "state_dir": tmp_path / "line", "audio": feed.audio}
            stack.callback((line := Line(feed, **usual | config)).end)
            return line

        yield started
