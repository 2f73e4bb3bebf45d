"""A year of the synthetic pump, whose colour follows the seasons and the weather, in days of 120 windows.

The daemon runs in this process, and is killed at random about once a week, half of the time while it trains.
A day's features and each model have their full size. The scores of a real day are counted in `soak`.
"""

from pathlib import Path

import numpy as np

from bench.parts.site import site
from bench.suite import Figure, at_most
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import pump
from edgeasd.training.fitting import train
from tests.sounds import heard

DAY_S, FIRST_DAY_S = 120, 1_200


def written_mb():
    with Path("/proc/self/io").open() as counts:
        return int(dict(line.split(": ") for line in counts)["wchar"]) / 1e6


def weather(days, random):
    octaves, tilt_db = np.log2(np.fft.rfftfreq(DAY_S * RATE_HZ, 1 / RATE_HZ).clip(60) / 700) / 3.5, 0.0
    for day in range(days):
        tilt_db = 0.6 * tilt_db + 0.4 * random.standard_normal()
        gains_db = (tilt_db + np.sin(2 * np.pi * day / 365)) * octaves
        yield np.fft.irfft(np.fft.rfft(pump(DAY_S, day + 10)) * 10 ** (gains_db / 20)).astype(np.float32)


def measure(run):
    days, random = 20 if run.quick else 365, np.random.default_rng(0)
    baseline = heard(pump(FIRST_DAY_S, 1), window_s=1)
    alerts, sizes_mb, kills, problems = [], [], 0, set()
    with site(run.scratch / "state", DAY_S, 1, (train(baseline), baseline)) as daemon:
        before_mb = written_mb()
        for sound in weather(days, random):
            kill = random.random() < 1 / 7
            cut = 2 * RATE_HZ * random.integers(1, DAY_S // 2)
            daemon.hold_training = kill and random.random() < 0.5
            alerts += daemon.play(sound[:cut], answer=lambda _: not daemon.hold_training)
            if kill:
                daemon.hold_training, kills = False, kills + 1
                daemon.restart(killed=True)
            alerts += daemon.play(sound[cut:], answer=lambda _: True)
            problems.update(daemon.health.problems)
            sizes_mb.append(sum(path.stat().st_size for path in daemon.folder.path.rglob("*")) / 1e6)
        version, daily_mb = daemon.health.model_version, (written_mb() - before_mb) / days
    yield at_most("Alerts, each called normal", len(alerts), 4)
    yield at_most("Written in a day, on average", daily_mb, 30, "MB")
    half = max(sizes_mb[: days // 2])
    text = f"{half:.0f} MB in the first half, and {max(sizes_mb):.0f} MB in all"
    yield Figure(
        "The state folder, at most", text, "It grows by under a quarter", max(sizes_mb) < 1.25 * half
    )
    text = f"{len(problems)} after {kills} kills and {version} versions"
    yield Figure("Problems reported", text, "None", not problems)
