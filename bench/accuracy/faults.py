"""Real faults are played to a fresh monitor, and are caught if they raise an `anomaly` of either severity.

The drone's noise is MIMII's normal clips, in ten draws on which no setting was chosen.
"""

from collections import Counter
from itertools import combinations

import numpy as np
import soundfile

from bench.parts.played import Played, count_caught, learn, machine, quiet
from bench.parts.recordings import (
    rms,
    tone,
    whole_windows,
)
from bench.suite import Figure, in_every_case
from edgeasd.audio.window import RATE_HZ


def in_loud_noise(data):
    stretches, healthy = [], []
    for seed in range(300, 310):
        model, _, sounds, flights = machine(data, "drone", 12, seed)
        stretches += [Played(model, five) for five in combinations(flights, 5)]
        healthy.append(Played(model, sounds))
    found, alarms = sum("anomaly" in s.raised for s in stretches), sum(bool(s.alarms_s) for s in stretches)
    text = f"{found} of {len(stretches)} caught, {alarms} with an alarm"
    yield Figure(
        "Drone, noise 12 dB louder, five flights at a time", text, "90%", found >= 0.9 * len(stretches)
    )
    yield quiet("Its healthy flights", healthy)


def single_flights(data, name, noise_db, share):
    runs, cases, total = [], [], Counter()
    for seed in [0] if noise_db is None else range(20, 30):
        model, _, sounds, flights = machine(data, "drone", noise_db, seed)
        caught, played = count_caught(model, flights), Played(model, sounds)
        text = f"{caught}/{len(flights)} broken flights alert; healthy: {played}"
        cases.append((f"draw {seed}", text, caught >= share * len(flights) and not played.alarms_s))
        runs.append(played)
        total.update(caught=caught, flights=len(flights))
    target = f"{share:.0%} in each draw, and no false alarm"
    yield in_every_case(name, target, cases, f"{total['caught']} of {total['flights']} caught")
    yield quiet("Its healthy flights", runs)


def coming_and_going(model, good, flights):
    time_s = np.arange(len(good)) / RATE_HZ
    for on_s in (2, 5, 10, 15, 30, 60):
        heard = (time_s < 180) & (time_s // on_s % 2 == 0)
        runs = [
            Played(model, [np.where(heard, np.resize(whole_windows([f]), len(good)), good)]) for f in flights
        ]
        once = sum(
            [(a.kind, a.status) for a in p.alerts] == [("anomaly", "raised"), ("anomaly", "cleared")]
            for p in runs
        )
        yield (
            f"{on_s} s on, {on_s} s off",
            f"{once}/{len(runs)} faults raise one alert, later cleared",
            once == len(runs),
        )


def onset(model, good, bad):
    time_s = np.arange(len(good)) / RATE_HZ
    delays_s = [
        Played(model, [np.where(time_s < onset_s, good, bad)[: 120 * RATE_HZ]]).raised_s.get(
            "anomaly", np.inf
        )
        - onset_s
        for onset_s in np.arange(30, 40, 0.7)
    ]
    text = f"{min(delays_s):.1f} to {max(delays_s):.1f} s"
    return Figure("From a fault's onset, at any phase, to its alert", text, "40 s", max(delays_s) <= 40)


def trend(data):
    model, _, sounds, flights = machine(data, "drone")
    good = np.resize(whole_windows(sounds), 1800 * RATE_HZ)
    for name, fault in (
        ("propeller", whole_windows(flights[:1])),
        ("whine", rms(good) * tone(RATE_HZ, 1234)),
    ):
        growth = np.logspace(-2, 0.3, len(good), dtype=np.float32)
        played = Played(model, [good + growth * np.resize(fault, len(good))])
        rising_s, raised_s = played.rising_s or np.inf, played.raised_s.get("anomaly", 0)
        yield (
            f"{name} grows for 30 min",
            f"rising at {rising_s:g} s, alert at {raised_s:g} s",
            rising_s < raised_s,
        )
    for name in ("drone", "slider"):
        model, _, sounds, _ = machine(data, name)
        rising_s = Played(model, sounds).rising_s
        yield f"healthy {name}", f"rising at {rising_s:g} s" if rising_s else "never rising", not rising_s


def gross(data):
    def recording(name):
        return soundfile.read(data / f"named-faults/{name}.flac", dtype="float32")

    healthy, rate_hz = recording("healthy")
    model = learn([healthy], rate_hz=rate_hz)
    for name in ("bearing", "inlet-valve", "piston-ring"):
        played = Played(model, [recording(name)[0]], rate_hz)
        yield name, played, played.opened and played.opened[0][1].severity == "alarm"


def measure(run):
    yield in_every_case("A compressor's three gross faults", "The first alert is an alarm", gross(run.data))
    yield from single_flights(run.data, "Drone, each flight with a broken propeller alone", None, 1)
    yield from single_flights(run.data, "The same, noise as loud", 0, 1)
    yield from single_flights(run.data, "The same, noise 6 dB louder", 6, 0.5)
    yield from in_loud_noise(run.data)
    model, _, sounds, flights = machine(run.data, "drone")
    good, bad = whole_windows(sounds)[: 300 * RATE_HZ], whole_windows(flights)[: 300 * RATE_HZ]
    name = "A broken propeller for half of three minutes, in turns of 2 to 60 s"
    yield in_every_case(name, "One alert, later cleared", coming_and_going(model, good, flights))
    yield onset(model, good, bad)
    name = "A propeller's fault or a synthetic whine grows for 30 minutes"
    yield in_every_case(name, "`rising` before the alert, and never when healthy", trend(run.data))
