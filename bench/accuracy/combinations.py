"""Two things at once, on real sound. Each case must get the verdict that its parts would get alone."""

import numpy as np

import edgeasd
from bench.parts.played import Played, called_normal, count_caught, learn, machine
from bench.parts.recordings import (
    RIG_RATE_HZ,
    at_speed,
    read_all,
    rig,
    rms,
    tone,
    toycars,
    whole_windows,
    write_clips,
)
from bench.suite import at_most, in_every_case
from edgeasd.audio.window import RATE_HZ


def rig_at_another_gain(data):
    for rpm in (1000, 1200):
        others = [rig(data, "normal", other) for other in (800, 1000, 1200, 1400) if other != rpm]
        model = learn(others, 2, RIG_RATE_HZ)
        for gain_db in (-4, 4):
            played = Played(model, [rig(data, "normal", rpm) * 10 ** (gain_db / 20)], RIG_RATE_HZ)
            yield (
                f"{rpm} rpm at {gain_db:+} dB",
                played,
                not played.alarms_s and "anomaly" not in played.raised,
            )


def tone_called_normal(data):
    _, learned, sounds, flights = machine(data, "drone")
    good = whole_windows(sounds)[: 240 * RATE_HZ]
    sound = good + rms(good) * tone(len(good), 1000)
    model = called_normal(learned, sound)
    changed = {f"{db:+} dB": sound * 10 ** (db / 20) for db in (0, -2, 2)}
    changed |= {f"{speed:.0%} of its speed": at_speed(sound, speed) for speed in (0.98, 1.02)}
    for name, samples in changed.items():
        played = Played(model, [samples])
        yield name, played, "anomaly" not in played.raised
    caught = count_caught(model, flights)
    yield "a broken propeller", f"{caught}/{len(flights)} flights alert", caught == len(flights)


def late_fault(run):
    _, _, sounds, flights = machine(run.data, "drone")
    model, good = edgeasd.train(run.data / "drone/train"), np.resize(whole_windows(sounds), 900 * RATE_HZ)
    for number, ending in enumerate([good[:0], *(flight[: 50 * RATE_HZ] for flight in flights)]):
        (found,) = model.check(write_clips(run.scratch / "late", [np.r_[good, ending]]))
        name, right = (f"broken flight {number}", "fail") if number else ("healthy", "pass")
        yield name, found.verdict, found.verdict == right


def faster_toycars(run):
    for folder in toycars(run):
        model, good = edgeasd.train(folder / "train", window_s=6), read_all(folder / "test/normal")[:50]
        found = model.check(write_clips(run.scratch / folder.name, [at_speed(clip, 1.03) for clip in good]))
        blamed = sum(each.verdict == "fail" and each.condition == "anomaly" for each in found)
        yield at_most(
            f"`check`: of 50 good ToyCars {folder.name} run 3% faster, those that fail as `anomaly`",
            blamed,
            2,
        )


def measure(run):
    name = "A bearing rig between its learned speeds, 4 dB louder and quieter"
    yield in_every_case(name, "No alarm and no `anomaly`", rig_at_another_gain(run.data))
    name = "A synthetic tone on the drone is called normal, then moves by 2 dB or 2% of speed"
    yield in_every_case(name, "No `anomaly`, and faults still alert", tone_called_normal(run.data))
    name = "`check` on 15 healthy minutes of the drone, then 50 s of a broken propeller"
    yield in_every_case(name, "It fails, and passes without them", late_fault(run))
    yield from faster_toycars(run)
