"""Synthetic units for a test station: two seconds of the pump each."""

import subprocess
from functools import cache

import numpy as np

import edgeasd
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.state.folder import StateFolder
from edgeasd.state.station import StationControl
from tests.rig import PATIENCE_S, Daemon
from tests.sounds import tone

UNIT_S = 2


@cache
def good(seed, seconds=UNIT_S):
    return pump(seconds, 1000 + seed).astype(np.float32)


def knocking(seed):
    return pump(UNIT_S, 2000 + seed, 0.6).astype(np.float32)


def humming(seed, below_db):
    """A unit with a tone that the good ones lack."""
    return (good(seed) + tone(UNIT_S, 1830, LEVEL_RMS * 10 ** (-below_db / 20))).astype(np.float32)


@cache
def line_model():
    """Learned from 40 units. Its limit is wide, so that tests can count on good units to pass."""
    return edgeasd.train([good(seed) for seed in range(40)], RATE_HZ, window_s=UNIT_S, false_rejects=0.1)


class StationProcess(Daemon):
    """`edgeasd station --json`, once it is ready."""

    command, stdin = "station", subprocess.PIPE

    def start(self):
        ready = self.log.count("ready for") if (self.folder / "log").exists() else 0
        super().start()
        self.until(lambda: self.log.count("ready for") > ready, "the station to be ready")

    def scan(self, serial):
        self.process.stdin.write(f"{serial}\n".encode())
        self.process.stdin.flush()

    def status(self):
        return StationControl(StateFolder(self.state), PATIENCE_S).station()

    def wait_for_test(self, serial):
        self.until(lambda: self.status().serial == serial, f"the test of {serial}")

    def test(self, serial, feed, sound):
        self.scan(serial)
        self.wait_for_test(serial)
        count = len(self.events("unit"))
        feed.play(sound)
        return self.wait("unit", count + 1)

    def kill(self):
        super().kill()
        self.process.stdin.close()
