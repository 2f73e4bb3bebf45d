"""The daemon learns on site and is never answered: healthy machines in the order recorded, and wear.

The compressor learns its first two files, which are one day off and one at rest. The washing machine learns
42 minutes and hears another wash. A bearing learns the first third of its life, with and without growth.
A synthetic knock or hiss on the synthetic pump rises by 30 dB over 90 days of 2 minutes.
"""

import numpy as np
import soundfile

from bench.parts.recordings import knocks, read_all
from bench.parts.site import site
from bench.suite import Figure
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import LEVEL_RMS, pump

DAY_S, DAYS = 120, 90


def healthy(run, name, learned, later, window_s, rate_hz=RATE_HZ):
    with site(run.scratch / name, len(learned) / rate_hz - 2 * window_s, window_s) as daemon:
        alerts = [alert for _, alert in daemon.play(np.r_[learned, later], rate_hz)]
        assert daemon.health.model_version
    alarms = sum(alert.severity == "alarm" for alert in alerts)
    text = f"{len(alerts) - alarms} warnings and {alarms} alarms in {len(later) / rate_hz / 60:.0f} minutes"
    return Figure(name, text, "At most one warning, and no alarm", len(alerts) <= 1 and not alarms)


def wear(run, name, pieces, life_s, day_s, window_s, rate_hz=RATE_HZ):
    shares = []
    for grow in (False, True):
        heard_s, first_s = 0.0, np.inf
        with site(run.scratch / f"{name}{grow}", day_s, window_s, grow=grow) as daemon:
            for piece in pieces():
                if raised := [at_s for at_s, alert in daemon.play(piece, rate_hz) if alert.kind == "anomaly"]:
                    first_s = heard_s + raised[0]
                    break
                heard_s += len(piece) / rate_hz
        shares.append(first_s / life_s)
    text = f"The first alert at {shares[0]:.1%} of its life without growth, and at {shares[1]:.1%} with it"
    return Figure(name, text, "At most 5% later", shares[1] <= shares[0] + 0.05 < 1)


def growing(kind):
    for day in range(DAYS):
        sound = pump(DAY_S, 100 + day)
        hiss = np.diff(np.random.default_rng(day).standard_normal(len(sound) + 1))
        fault = knocks(len(sound), 11) if kind == "knock" else hiss
        yield np.float32(sound + fault / fault.std() * LEVEL_RMS * 10 ** ((day / 3 - 45) / 20))


def measure(run):
    days = read_all(run.data / "compressor")
    yield healthy(run, "The compressor's days", np.concatenate(days[:2]), np.concatenate(days[2:]), 2)
    (wash, rate_hz), (another, _) = (
        soundfile.read(run.data / f"washer/{name}.ogg", dtype="float32") for name in ("train", "another-wash")
    )
    yield healthy(run, "The washing machine", wash, another, 10, rate_hz)
    for name in ("slow-wear", "wear"):
        sound, rate_hz = soundfile.read(next((run.data / name).glob("*")), dtype="float32")
        life_s = len(sound) / rate_hz
        yield wear(run, f"`{name}`", lambda sound=sound: [sound], life_s, life_s / 3, 1, rate_hz)
    for kind in () if run.quick else ("knock", "hiss"):
        yield wear(run, f"A synthetic {kind}", lambda kind=kind: growing(kind), DAYS * DAY_S, DAY_S, 2)
