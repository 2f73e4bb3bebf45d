"""Sections of alerts.py: what a monitor meets over hours and days."""

import os
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import soundfile
import soxr
from played import Played, learn, listen, machine
from recordings import knocks, read, read_all, rms, whole_windows

from edgeasd.audio.window import RATE_HZ
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.lab.pump import pump
from edgeasd.training.fitting import train

FRESH_DRAWS = range(300, 310)
"""Of the drone's noise. No setting was chosen on these."""


def caught(data):
    for folder in sorted(Path(os.environ["TOYCARS"]).glob("id_*")) if "TOYCARS" in os.environ else ():
        model, faulty = learn(read_all(folder / "train"), 6), read_all(folder / "test/anomaly")
        stretches = [Played(model, faulty[at : at + 50]) for at in range(0, len(faulty) - 49, 50)]
        found, healthy = (
            sum("anomaly" in s.raised for s in stretches),
            Played(model, read_all(folder / "test/normal")),
        )
        text = f"{found}/{len(stretches)} stretches alert; healthy: {healthy}"
        yield f"ToyCar {folder.name}", text, found == len(stretches) and not healthy.raised
    stretches, healthy = [], []
    for seed in FRESH_DRAWS:
        model, _, sounds, flights = machine(data, "drone", 12, seed)
        stretches += [Played(model, five) for five in combinations(flights, 5)]
        healthy.append(Played(model, sounds))
    found, alarms = sum("anomaly" in s.raised for s in stretches), sum(bool(s.alarms_s) for s in stretches)
    text = f"{found}/{len(stretches)} stretches of five flights alert, {alarms} with an alarm"
    yield "drone, noise at 12 dB", text, found >= 0.9 * len(stretches)
    yield "  its healthy flights", *quiet(healthy)


def quiet(runs):
    """Healthy sound may raise no alarm, and a warning in at most one run of four."""
    alarms, alerts = sum(bool(run.alarms_s) for run in runs), sum(bool(run.raised) for run in runs)
    return (
        f"of {len(runs)}, {alarms} with an alarm and {alerts - alarms} with a warning",
        not alarms and 4 * alerts <= len(runs),
    )


def in_order(data):
    model, _, sounds, _ = machine(data, "drone")
    runs = {"drone": Played(model, sounds)}
    files = sorted(data.glob("compressor/*"))
    for day in sorted({path.name[:10] for path in files}):
        own = [path for path in files if path.name.startswith(day)]
        states = {path.stem[11:] for path in own}
        others = [path for path in files if path not in own and path.stem[11:] in states]
        runs[f"compressor learned on {day}"] = Played(learn(read_all(*own), 2), read_all(*others))
    sound, rate_hz = soundfile.read(next(data.glob("wear/*")), dtype="float32")
    model = learn([sound[: 300 * rate_hz]], 1, rate_hz)
    runs["wear, seconds 300 to 520"] = Played(model, [sound[300 * rate_hz : 520 * rate_hz]], rate_hz)
    for name, played in runs.items():
        yield name, played, not played.alarms_s
    yield "all of those", *quiet(list(runs.values()))
    played = Played(
        model, [sound[300 * rate_hz :]], rate_hz, Shaft(rpm=2000, bearings="16,0.331,2.815,15.17")
    )
    (first_s, first), *later = played.opened
    part = first.explanation.bearing and first.explanation.bearing.part
    text = f"alerts at {[300 + at_s for at_s, _ in played.opened]} s; the first: {first.message}"
    yield "wear, to its end", text, 520 < 300 + first_s <= 570 and later and part == "outer-race"


def cycles(data):
    """The compressor's real rest and off sound, spliced into a duty cycle."""
    rest, off = (read_all(*sorted(data.glob(f"compressor/*{state}*"))) for state in ("rest", "off"))

    def cycling(running, paused, on_s, off_s, count):
        runs, pauses = (np.resize(s, (count, n * RATE_HZ)) for s, n in ((running, on_s), (paused, off_s)))
        return np.hstack([runs, pauses]).ravel()

    model = learn([cycling(rest[1], off[1], 50, 50, 4)], 2)
    knocking = rest[2] + 0.1 * rms(rest[2]) * knocks(len(rest[2]), 11)
    for on_s in (120, 15):
        played = Played(model, [cycling(rest[2], off[2], on_s, 101, 4)])
        yield f"{on_s} s runs, another day", played, not played.raised
        played = Played(model, [cycling(knocking, off[2], on_s, 101, 4)])
        yield "  with a knock 20 dB below it", played, [alert.status for alert in played.alerts] == ["raised"]
    for day, sound in enumerate(off):
        spectrum, hz = np.fft.rfft(sound), np.fft.rfftfreq(len(sound), 1 / RATE_HZ)
        played = Played(model, [np.fft.irfft(spectrum * np.where((hz > 1_000) & (hz < 2_500), 10**-0.5, 1))])
        yield f"off on day {day + 1}, a quieter room", played, not played.raised


def feedback(data):
    _, learned, sounds, flights = machine(data, "drone")
    baseline, good = listen(learned), whole_windows(sounds)[: 120 * RATE_HZ]
    plain, model = list(baseline.examples), train(baseline)

    def taught(sound):
        """With the first alert called normal as soon as it is raised."""
        early = Played(model, [sound[: round(Played(model, [sound]).opened[0][0] * RATE_HZ)]])
        pinned = early.monitor.sound_of(early.alerts[0].id)
        baseline.examples = [
            *plain,
            *(replace(example, pinned=True, recording="alert") for example in pinned),
        ]
        return train(baseline)

    calm = sum(not Played(taught(flight), [flight] * 5).raised for flight in flights)
    yield (
        "a flight called normal early",
        f"{calm}/{len(flights)} stay quiet, flown five times",
        calm == len(flights),
    )
    for name in ("light-rain", "dryer", "laundry-room"):
        noise = np.resize(read(data / f"ambient/{name}.flac"), len(good))
        noise *= rms(good) / rms(noise)
        if Played(model, [good + noise]).raised:
            after = taught(good + noise)
            again = [str(Played(after, [good + noise * 10 ** (db / 20)]).raised.total()) for db in (-6, 0, 6)]
            faults = sum("anomaly" in Played(after, [flight]).raised for flight in flights)
            knocked = "anomaly" in Played(after, [good + noise + rms(good) * knocks(len(good), 7)]).raised
            text = f"alerts at -6/0/+6 dB: {'/'.join(again)}; {faults}/6 faults alert, a knock {knocked}"
            yield f"{name} called normal", text, set(again) == {"0"} and faults == 6 and knocked


def surroundings(data):
    """One microphone."""
    compressor = read_all(*sorted(data.glob("compressor/*rest*")))
    machines = {
        name: (machine(data, name)[0], whole_windows(machine(data, name)[2])) for name in ("drone", "slider")
    }
    machines["compressor"] = learn(compressor[:2], 2), compressor[2]
    machines["synthetic pump"] = learn([pump(600, 1)]), pump(180, 2)
    for name, (model, sound) in machines.items():
        sound = sound[: 180 * RATE_HZ]
        fault = 0.5 * rms(sound) * knocks(len(sound), 11) * (np.arange(len(sound)) > len(sound) / 2)
        for source in ("office", "tuning-radio", "highway"):
            noise = np.resize(read(data / f"ambient/{source}.flac"), len(sound))
            noisy = sound + noise * rms(sound) / rms(noise) * 10**-0.5
            played, beneath = Played(model, [noisy]), Played(model, [noisy + fault])
            heard = any(at_s > 90 for at_s in beneath.alarms_s)
            yield (
                f"{name}, {source}",
                f"{played}; a knock beneath alarms: {heard}",
                not played.alarms_s and heard,
            )


def speeds(data):
    def at(sound, speed):
        return soxr.resample(sound, speed, 1.0)

    model = learn([at(pump(200, seed), speed) for seed, speed in enumerate((0.9, 1, 1.1))])
    tried = np.arange(87, 114, 2) / 100
    calm = sum(not Played(model, [at(pump(120, 7), speed)]).raised for speed in tried)
    found = sum(bool(Played(model, [at(pump(60, 8, 0.1), speed)]).alarms_s) for speed in tried)
    text = f"of {len(tried)} speeds, {calm} are quiet and {found} alarm with a fault"
    yield "synthetic pump, 87 to 113%", text, calm == found == len(tried)

    def rig(state, rpm):
        return soundfile.read(data / f"speeds/rig/{state}/{rpm}.flac", dtype="float32")[0]

    for rpm in (1000, 1200):
        model = learn([rig("normal", other) for other in (800, 1000, 1200, 1400) if other != rpm], 2, 20_000)
        played = Played(model, [rig("normal", rpm)], 20_000)
        yield f"rig at {rpm} rpm, never heard", played, not played.alarms_s
        for race in ("inner", "outer"):
            played = Played(model, [rig(race, rpm)] * 3, 20_000)
            yield f"  {race} race, played three times", played, played.alarms_s


def whole_band(data):
    """Synthetic, since no recording here reaches past 10 kHz."""
    model = learn([pump(300, 1, rate_hz=48_000)], rate_hz=48_000)
    sound = pump(60, 2, rate_hz=48_000)
    hz = np.fft.rfftfreq(len(sound), 1 / 48_000)
    leak = np.fft.irfft(
        np.fft.rfft(np.random.default_rng(0).standard_normal(len(sound))) * (hz > 11_000) * (hz < 15_000)
    )
    for rate_hz in (48_000, 44_100):
        played = Played(model, [soxr.resample(sound, 48_000, rate_hz)], rate_hz)
        yield f"healthy at {rate_hz} Hz", played, not played.raised
        played = Played(
            model, [soxr.resample(sound + leak * rms(sound) / rms(leak) * 10**-0.5, 48_000, rate_hz)], rate_hz
        )
        yield "  a leak 10 dB below it", played.alerts and played.alerts[0].message, played.alarms_s
    played = Played(model, [soxr.resample(sound, 48_000, RATE_HZ)])
    yield "healthy at 16000 Hz", played, played.raised == {"bandwidth": 1}
