"""`edgeasd run` learns the drone's flights at full speed, and then listens to them through PulseAudio at 48
kHz.

One microphone learns for a day, so that its model is as large as it gets, and the array for an hour. Each
microphone adds faint synthetic noise. The daemon publishes to mosquitto, and notifies a webhook that is down.
Memory is the proportional set size of all its processes, as if no other program shared their libraries.
"""

import time
from contextlib import closing

import soundfile
import soxr

from bench.parts.microphones import ARRAY, CARD_RATE_HZ, spread
from bench.parts.processes import family, memory_mb, silenced, written_mb
from bench.parts.recordings import drone, whole_windows
from bench.suite import at_most
from edgeasd.audio.window import RATE_HZ
from edgeasd.state.control import Control
from edgeasd.state.folder import StateFolder
from tests.rig import Daemon, Feed, Mosquitto, PulseAudio, free_port

PIECE = 120 * CARD_RATE_HZ


def settled_mb(daemon):
    """The least of several readings, because a short-lived process sends each notification."""
    return min(time.sleep(1) or memory_mb(daemon) for _ in range(8))


def cpu_s(daemon):
    return sum(sum(process.cpu_times()[:4]) for process in family(daemon))


def peak_while_training(daemon):
    peak = 0
    daemon.until((daemon.state / "training").exists, "training")
    while (daemon.state / "training").exists():
        peak = max(peak, memory_mb(daemon))
        time.sleep(0.02)
    return peak


def model_version(daemon):
    return Control(StateFolder(daemon.state)).status().health.model_version


def learn(folder, flights, hours, count):
    """Yields figures, and returns the model's folder."""
    sound, peak, pieces = spread(flights, count, 0), 0, round(hours * 3_600 * CARD_RATE_HZ / PIECE)
    with closing(Feed(folder, CARD_RATE_HZ, count)) as feed:
        audio = feed.audio | ({"array": ARRAY} if count > 1 else {})
        with Daemon(silenced(folder / "learner"), audio=audio, learning={"hours": hours}) as daemon:
            for piece in range(pieces):
                peak, written = max(peak, memory_mb(daemon)), written_mb(daemon)
                # Each piece is shifted, so that no two windows are the same.
                start = piece * (PIECE + 2_003) % (len(sound) - PIECE)
                feed.play(sound[start : start + PIECE])
            peak = max(peak, peak_while_training(daemon))
            assert model_version(daemon) == 1, daemon.log
    yield "memory, learning and first training", peak, 400, "MB"
    if count == 1:
        yield "written while learning", written, 500, "MB"
    return daemon.state / "model"


def listen(folder, healthy, faulty, hours, listen_s, array):
    device, count, most_mb, most_cpu = ("other", 4, 300, 2) if array else ("vmic", 2, 260, 1)
    model = yield from learn(folder, healthy, hours, count if array else 1)
    for name, sound in {"healthy": healthy, "faulty": faulty}.items():
        soundfile.write(folder / f"{name}.wav", spread(sound[: 3 * PIECE], count, 1), CARD_RATE_HZ)
    config = {"model": model, "audio": {"channels": count}, "notify": [f"json://127.0.0.1:{free_port()}"]}
    with Mosquitto(folder) as broker, PulseAudio() as pulse:
        pulse.pactl("load-module", "module-null-sink", "sink_name=other rate=48000 channels=4 norewinds=1")
        pulse.play(folder / "healthy.wav", device)
        env = pulse.env | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        began = time.monotonic()
        with Daemon(folder / "live", "--device", device, "--mqtt", broker.url, env=env, **config) as daemon:
            daemon.wait("health", state="monitoring")
            yield "start, with an empty numba cache", time.monotonic() - began, 20, "s"
            daemon.wait("window")
            readings_mb = [memory_mb(daemon)]
            daemon.stop()
            began = time.monotonic()
            daemon.start()
            daemon.wait("health", state="monitoring")
            yield "later starts", time.monotonic() - began, 3, "s"
            daemon.wait("window")
            before_s = cpu_s(daemon)
            time.sleep(listen_s)
            yield "processor", 100 * (cpu_s(daemon) - before_s) / listen_s, most_cpu, "% of a core"
            readings_mb.append(settled_mb(daemon))
            pulse.play(folder / "faulty.wav", device)
            daemon.wait("alert", kind="anomaly")
            readings_mb.append(settled_mb(daemon))
            before = model_version(daemon)
            Control(StateFolder(daemon.state)).do("normal")
            yield "memory, retraining", peak_while_training(daemon), 400, "MB"
            assert model_version(daemon) != before, daemon.log
            yield "memory, monitoring, at most", max(*readings_mb, settled_mb(daemon)), most_mb, "MB"


def measure(run):
    learned, _, broken = drone(run.data)
    sounds = [soxr.resample(whole_windows(part), RATE_HZ, CARD_RATE_HZ) for part in (learned, broken)]
    for title, hours, array in (("One microphone", 24, False), ("Array of four", 1, True)):
        (folder := run.scratch / str(hours)).mkdir()
        sizes = (0.2, 10) if run.quick else (hours, 60)
        for name, value, target, unit in listen(folder, *sounds, *sizes, array):
            yield at_most(f"{title}: {name}", value, target, unit)
