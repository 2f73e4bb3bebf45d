"""`edgeasd station` on synthetic units of 6 s at 48 kHz stereo, of which a tenth are bad and keep a clip.

Times are wall time until the answer is read from standard output, after it was logged. The 1,000 units come
through a pipe, and are timed from their last 10 ms of sound. The microphone is PulseAudio's, in real time,
and its units of 1 s are timed from the scan, less that second. Kills come at random during runs of tests.
"""

import json
import os
import threading
import time
from contextlib import closing, suppress

import numpy as np
import soundfile

import edgeasd
from bench.parts.processes import memory_mb
from bench.suite import Figure, at_most
from edgeasd.lab.pump import pump
from edgeasd.state.control import NotRunningError
from tests.rig import Feed, PulseAudio
from tests.units import StationProcess

RATE_HZ, UNIT_S, LAST_FRAMES = 48_000, 6, 480
SETTLE_S = 0.03
"""The pause before a unit's last sound, in which the station catches up as it would in real time."""


def unit(seed, fault=0.0):
    return np.repeat(pump(UNIT_S, seed, fault, RATE_HZ)[:, None], 2, axis=1)


def started(folder, *flags, **options):
    """The station, and its standard output as a pipe."""
    folder.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        os.mkfifo(folder / "events")
    answers = os.open(folder / "events", os.O_RDONLY | os.O_NONBLOCK)
    station = StationProcess(folder, *flags, **options)
    os.set_blocking(answers, True)
    return station, os.fdopen(answers)


def begin(station, serial):
    station.scan(serial)
    while station.status().serial != serial:
        time.sleep(0.001)


def through_a_pipe(run, model, units):
    count, delays_ms, memory = 100 if run.quick else 1_000, [], []
    with closing(Feed(run.scratch, RATE_HZ, 2)) as feed:
        flags = ("--model", model, "--seconds", UNIT_S)
        station, answers = started(run.scratch / "pipe", *flags, audio=feed.audio, storage={"quota_mb": 50})
        with station, answers:
            for index in range(count):
                begin(station, f"SN{index}")
                feed.play((sound := units[index % len(units)])[:-LAST_FRAMES])
                time.sleep(SETTLE_S)
                ended = time.perf_counter()
                feed.play(sound[-LAST_FRAMES:])
                answer = answers.readline()
                delays_ms.append(1000 * (time.perf_counter() - ended))
                assert json.loads(answer)["verdict"] != "unusable", answer
                if index + 1 in (count // 10, count):
                    station.status()
                    memory.append(memory_mb(station))
    yield delay(f"From a recording's end to its verdict, {count:,} units", delays_ms)
    text = f"{memory[0]:.0f} MB after {count // 10} units, {memory[1]:.0f} MB after {count:,}"
    yield Figure("Memory", text, "Grows by at most 2 MB", memory[1] - memory[0] <= 2)


def delay(name, delays_ms):
    median, high = np.percentile(delays_ms, [50, 99])
    text = f"Median {median:.0f} ms, 99th percentile {high:.0f} ms"
    return Figure(name, text, "At most 100 ms at the 99th percentile", high <= 100)


def from_a_microphone(run, model):
    count, delays_ms, unusable = 10 if run.quick else 100, [], 0
    soundfile.write(sound := run.scratch / "line.wav", pump(1.3 * count + 10, 99, 0, RATE_HZ), RATE_HZ)
    with PulseAudio() as pulse:
        flags = ("--model", model, "--seconds", 1, "--device", "vmic")
        station, answers = started(run.scratch / "microphone", *flags, env=pulse.env)
        with station, answers:
            pulse.play(sound)
            time.sleep(2)
            for index in range(count):
                scanned = time.perf_counter()
                station.scan(f"SN{index}")
                unusable += json.loads(answers.readline())["verdict"] == "unusable"
                delays_ms.append(1000 * (time.perf_counter() - scanned - 1))
    yield delay(f"The same from a microphone, {count} units", delays_ms)
    yield at_most("Of those, unusable", unusable, 0)


def killed(run, model, units):
    kills, answered, random = 3 if run.quick else 20, [], np.random.default_rng(0)
    for kill in range(kills):
        (folder := run.scratch / f"feed{kill}").mkdir()
        with closing(Feed(folder, RATE_HZ, 2)) as feed:
            flags = ("--model", model, "--seconds", 1)
            station, answers = started(run.scratch / "killed", *flags, audio=feed.audio)
            threading.Timer(random.uniform(0.1, 0.6), station.process.kill).start()
            with answers, suppress(NotRunningError, BrokenPipeError), station:
                while True:
                    begin(station, f"SN{len(answered)}")
                    player = threading.Thread(
                        target=play, args=(feed, units[len(answered) % 10]), daemon=True
                    )
                    player.start()
                    if not (answer := answers.readline()):
                        break
                    answered.append(json.loads(answer))
    logged = {(row["test"], row["serial"], row["verdict"]) for row in edgeasd.history(station.state, "units")}
    found = sum((each["test"], each["serial"], each["verdict"]) in logged for each in answered)
    yield Figure(
        f"Answers in the log after {kills} kills",
        f"{found} of {len(answered)}",
        "All",
        0 < found == len(answered),
    )


def play(feed, sound):
    with suppress(OSError, ValueError, AssertionError):  # the station was killed, and the feed closed
        feed.play(sound[:RATE_HZ])


def measure(run):
    good = [unit(seed) for seed in range(69)]
    units = [*good[60:], unit(100, 0.4)]
    edgeasd.train(good[:60], RATE_HZ).save(whole := run.scratch / "whole")
    edgeasd.train(good[:20], RATE_HZ, window_s=1).save(brief := run.scratch / "brief")
    yield from through_a_pipe(run, whole, units)
    yield from from_a_microphone(run, brief)
    yield from killed(run, brief, units)
