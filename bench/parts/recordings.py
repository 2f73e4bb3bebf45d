"""The real recordings as the suites use them: whole, at 16 kHz, and mixed."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

from bench.suite import BUILD
from edgeasd.audio.files import find_audio
from edgeasd.audio.framing import windows
from edgeasd.audio.window import RATE_HZ, Block
from edgeasd.lab.datasets import Clip, Dataset, Machine, Split
from edgeasd.lab.layouts import read_dataset

RIG_RATE_HZ = 20_000


@cache
def read(path):
    samples, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], rate_hz, RATE_HZ) if rate_hz != RATE_HZ else samples[:, 0]


def read_all(*paths):
    return [read(path) for path in find_audio(paths)]


def rms(*sounds):
    return float(np.concatenate(sounds).std())


def cut(samples, framing, name="", rate_hz=RATE_HZ):
    return windows([Block(samples.astype(np.float32).reshape(len(samples), -1), rate_hz, 0)], framing, name)


@dataclass(frozen=True, eq=False)
class Sound(Clip):
    """A clip that is held in memory. Its path only names it."""

    samples: np.ndarray = None

    def windows(self, framing):
        return cut(self.samples, framing, str(self.path))


@cache
def factory_noise(data):
    clips = read_all(*sorted(data.glob("mimii/*/*/normal")))
    return np.concatenate([clip / rms(clip) for clip in clips])


def drone(data: Path, noise_db=None, seed=0):
    """Training, healthy and broken flights, with factory noise `noise_db` above the training flights."""
    parts = [read_all(data / "drone" / part) for part in ("train", "test/normal", "test/anomaly")]
    if noise_db is None:
        return parts
    noise = factory_noise(data)
    gain = rms(*parts[0]) * 10 ** (noise_db / 20)
    random = np.random.default_rng(seed)

    def noisy(flight):
        start = random.integers(len(noise) - len(flight))
        return flight + gain * noise[start : start + len(flight)]

    return [[noisy(flight) for flight in part] for part in parts]


def whole_windows(sounds, window_s=10):
    """Sounds end to end, cut so that no window holds a join."""
    length = window_s * RATE_HZ
    return np.concatenate([sound[: len(sound) // length * length] for sound in sounds])


def with_noises(sound, noises, starts_s, level):
    sound = sound.copy()
    for noise, start in zip(noises, (np.array(starts_s) * RATE_HZ).astype(int), strict=False):
        part = sound[start : start + len(noise)]
        part += (noise * level / rms(noise))[: len(part)]
    return sound


def knocks(length, rate_hz, ring_hz=2500):
    since_s = np.arange(length) / RATE_HZ % (1 / rate_hz)
    sound = np.exp(-since_s / 0.003) * np.sin(2 * np.pi * ring_hz * since_s)
    return sound / rms(sound)


def tone(length, hz):
    return np.sqrt(2) * np.sin(2 * np.pi * hz * np.arange(length) / RATE_HZ)


def brief_sounds(data):
    """Not real faults: 0.3 s of a tone or an everyday sound, 6 dB above a healthy slider, in each window."""
    clips = read_all(data / "dcase2020/slider/train")
    learned, healthy = clips[: len(clips) * 2 // 3], clips[len(clips) * 2 // 3 :]
    random = np.random.default_rng(1)
    length = round(0.3 * RATE_HZ)
    events = [tone(length, hz) for hz in random.uniform(500, 5000, 40)]
    for noise in read_all(data / "interference"):
        start = max(0, np.abs(noise).argmax() - length // 3)
        events.append(noise[start : start + length])
    hosts = whole_windows(healthy).reshape(len(healthy), -1)
    faulty = [
        with_noises(hosts[i % len(hosts)], [event], [random.uniform(0, 9)], 2 * rms(*learned))
        for i, event in enumerate(events)
    ]
    return learned, healthy, faulty


def as_machine(name, learned, healthy, faulty):
    train, good, bad = (
        [Sound(Path(name, part, str(i)), part == "faulty", samples=sound) for i, sound in enumerate(sounds)]
        for part, sounds in {"learned": learned, "healthy": healthy, "faulty": faulty}.items()
    )
    return Machine(name, [Split(train, [*good, *bad])])


def ranked_set(data, name):
    """A set by its name. Each draw of the drone's noise is a machine, and none chose a setting."""
    if name == "brief sounds":
        return Dataset("", [as_machine("slider", *brief_sounds(data))], "window")
    if name == "noisy drone":
        return Dataset("", [as_machine(f"draw{d}", *drone(data, 12, d)) for d in range(40, 50)], "window")
    return read_dataset(data / name)


def rig(data, state, rpm):
    """Vibration at RIG_RATE_HZ."""
    return soundfile.read(data / f"speeds/rig/{state}/{rpm}.flac", dtype="float32")[0]


def at_speed(sound, speed):
    return soxr.resample(sound, speed, 1.0)


def toycars(run):
    """A folder for each car. Turning their log-mel frames back into sound is slow, so the sound is kept."""
    tool, folder = run.tool("toycar_audio.py"), BUILD / "toycars"
    if not folder.exists():
        subprocess.run([sys.executable, tool, run.data / "toycar-logmel", run.scratch / "cars"], check=True)
        (run.scratch / "cars").rename(folder)
    return sorted(folder.glob("id_*"))


def write_clips(folder, clips):
    folder.mkdir(exist_ok=True)
    for index, clip in enumerate(clips):
        soundfile.write(folder / f"{index}.wav", clip, RATE_HZ)
    return folder
