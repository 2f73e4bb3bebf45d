"""Healthy sound that was not learned is played to the monitor in the order of its recording.

The three machines are the drone, a DCASE slider and a compressor. Added knocks are synthetic.
"""

from collections import Counter

import numpy as np
import soundfile

from bench.parts.played import Played, count_caught, learn, machine, quiet
from bench.parts.recordings import (
    knocks,
    read,
    read_all,
    rms,
    whole_windows,
    with_noises,
)
from bench.suite import Figure, in_every_case
from edgeasd.audio.window import RATE_HZ
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.lab.pump import pump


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
    yield quiet(
        "The drone, a compressor on other days than it learned, a bearing before it wears",
        list(runs.values()),
    )
    played = Played(
        model, [sound[300 * rate_hz :]], rate_hz, Shaft(rpm=2000, bearings="16,0.331,2.815,15.17")
    )
    (first_s, first), *later = played.opened
    part = first.explanation.bearing and first.explanation.bearing.part
    seconds = ", ".join(f"{300 + at_s:g}" for at_s, _ in played.opened)
    text = f"Alerts at seconds {seconds}; the first names `{part}`"
    met = 520 < 300 + first_s <= 570 and later and part == "outer-race"
    yield Figure(
        "That bearing, to its end", text, "`outer-race` between 520 and 570, and further alerts", met
    )


def healthy(data):
    for name in ("drone", "slider", "compressor"):
        model, _, sounds, _ = machine(data, name)
        played = Played(model, sounds)
        note = f"; train expected {model.summary.false_positive_rate:.1%}"
        yield name, f"{played}{note}", not played.raised and played.over <= 0.01 * len(played.scores)


def interference(data):
    noises = read_all(data / "interference")
    for name in ("drone", "slider", "compressor"):
        model, _, sounds, _ = machine(data, name)
        for phase in ("across two windows", "at random"):
            random = np.random.default_rng(0)
            left, alerts, over = list(noises), Counter(), 0
            while left:
                for sound in sounds if name == "compressor" else [whole_windows(sounds)]:
                    minutes = np.arange(len(sound) // (60 * RATE_HZ)) * 60
                    starts_s = minutes + (
                        random.uniform(0, 55, len(minutes)) if phase == "at random" else 27.5
                    )
                    played = Played(model, [with_noises(sound, left, starts_s, rms(sound))])
                    left, alerts, over = left[len(minutes) :], alerts + played.raised, over + played.over
            text = f"{len(noises)} noises, {over} windows over, alerts: {dict(alerts) or 'none'}"
            yield f"{name}, {phase}", text, not alerts


def states(data):
    paths = sorted(data.glob("compressor/*"))
    halves = [np.split(sound, [len(sound) // 64_000 * 32_000]) for sound in read_all(*paths)]
    model = learn([first for first, _ in halves], 2)
    for path, (_, sound) in list(zip(paths, halves, strict=True))[-3:]:
        played = Played(model, [sound])
        yield f"compressor, {path.stem[11:]}", played, not played.raised
        played = Played(model, [sound + 0.3 * rms(sound) * knocks(len(sound), 11)])
        yield "  with a knock 10 dB below it", played, set(played.raised) == {"anomaly"}
    _, learned, sounds, flights = machine(data, "drone")
    _, strokes, later, _ = machine(data, "slider")
    model = learn([*learned, *strokes])
    played = Played(model, [*sounds, *later])
    yield "drone and slider as one machine", played, not played.raised
    caught = count_caught(model, flights)
    yield "  with a broken propeller", f"{caught}/{len(flights)} flights alert", caught == len(flights)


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


def surroundings(data):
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


def measure(run):
    yield in_every_case("Three machines", "No alert, and at most 1% of windows over", healthy(run.data))
    yield from in_order(run.data)
    for name, target, cases in (
        ("40 everyday sounds of 5 s, as loud as the machine, one a minute", "No alert", interference),
        ("A machine with several states", "Quiet in each, and a fault in each alerts", states),
        (
            "The compressor spliced into a duty cycle, and in a quieter room",
            "Quiet; a knock alerts once",
            cycles,
        ),
        (
            "An office, a radio or a highway, 10 dB under the machine",
            "No alarm until it knocks",
            surroundings,
        ),
    ):
        yield in_every_case(name, target, cases(run.data))
