"""Seven days of the synthetic pump at full speed through `edgeasd run`, which publishes to mosquitto.

In the second half a fault comes and goes every hour, which fills a quota of 30 MB. Memory is read every hour.
"""

from contextlib import closing

import numpy as np
import soundfile

from bench.parts.processes import cost, memory_mb, silenced, written_mb
from bench.suite import Figure, at_most
from edgeasd.lab.pump import pump
from edgeasd.state.control import Control
from edgeasd.state.folder import StateFolder
from tests.rig import Daemon, Feed, Mosquitto

QUOTA_MB = 30


def soak(folder, model, hours):
    """Memory each hour, the most disk used, writes a day while healthy, and the alerts received."""
    healthy, faulty = np.concatenate([pump(120, seed) for seed in range(100, 105)]), pump(120, 7, 0.5)
    calm, memory, disk, written = (hours + 1) // 2, [], 0, 0
    with Mosquitto(folder) as broker, closing(Feed(folder)) as feed:
        subscriber = broker.subscribe("edgeasd/+/alert")
        settings = {"audio": feed.audio, "model": model, "storage": {"quota_mb": QUOTA_MB}}
        with Daemon(silenced(folder / "daemon"), "--mqtt", broker.url, **settings) as daemon:
            state = StateFolder(daemon.state)
            for hour in range(hours):
                for piece in range(6):
                    sound = np.roll(healthy, (6 * hour + piece) * 2_003)
                    if hour >= calm and piece == 1:
                        sound[: len(faulty)] = faulty
                    feed.play(sound)
                windows = 360 * (hour + 1)
                daemon.until(lambda n=windows: Control(state, 60).status().health.counters.windows == n)
                memory.append(memory_mb(daemon))
                disk = max(disk, disk_mb(state))
                if hour < calm:
                    written = written_mb(daemon) * 24 / (hour + 1)
                    assert not subscriber.messages, "a false alert"
            daemon.until(lambda: len(subscriber.events("alert", kind="anomaly")) >= 2 * (hours - calm))
            assert Control(state).status().health.counters.gaps == 0
            return np.array(memory), disk, written, len(subscriber.events("alert", status="raised"))


def disk_mb(state):
    paths = [path for part in (state.history, state.evidence) for path in part.rglob("*")]
    return sum(path.stat().st_blocks * 512 for path in paths) / 1e6


def measure(run):
    folder, hours = run.scratch, 4 if run.quick else 7 * 24
    soundfile.write(folder / "train.wav", np.concatenate([pump(120, seed) for seed in range(15)]), 16_000)
    cost("edgeasd", "train", folder / "train.wav", "--model", folder / "model")
    memory, disk, written, alerts = soak(folder, folder / "model", hours)
    yield at_most("The range of its memory", np.ptp(memory), 5, "MB")
    yield at_most("History and evidence, at most", disk, QUOTA_MB, "MB")
    yield at_most("Written in a day without alerts, without the file system's journal", written, 50, "MB")
    yield Figure(f"Alerts for {hours // 2} faults", alerts, "One each", alerts == hours // 2)
