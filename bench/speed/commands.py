"""Whole commands as processes, start-up included, and how they grow with their input.

The sound is the drone's training flights, repeated at shifted starts. The baseline autoencoder trains for its
100 epochs. The rows at 48 kHz use the synthetic pump, because no recording here fills that band.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import soundfile

from bench.parts.microphones import CARD_RATE_HZ, at_microphones
from bench.parts.played import learn
from bench.parts.processes import cost
from bench.parts.recordings import drone, whole_windows
from bench.parts.timing import compare, duration, faster
from bench.suite import Figure, at_most, needs
from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.pump import SHAFT_HZ, pump


def repeated(path, sound, minutes, rate_hz=RATE_HZ):
    """Each repeat is shifted, so that no two windows are the same."""
    with soundfile.SoundFile(path, "w", rate_hz, 1) as file:
        while left := 60 * minutes * rate_hz - file.frames:
            file.write(np.roll(sound, 2_003 * file.frames // len(sound))[:left])
    return path


def one_window(sound, samples, rate_hz, target):
    """The baseline's window is at 16 kHz, whatever ours is."""
    from bench.parts import baseline

    model, window = learn([sound], rate_hz=rate_hz), Window.from_native(samples[None], rate_hz)
    peers = {"baseline": partial(baseline.score, baseline.network(), window.samples)}
    # A copy of a window has an empty cache of features.
    name = f"Scoring one window at {rate_hz // 1000} kHz"
    return compare(name, lambda: observe(model, replace(window)), peers, target, 15)


def growth(flights, folder, sizes_minutes):
    for minutes in sizes_minutes:
        path, model = repeated(folder / "long.wav", flights, minutes), folder / f"model-{minutes}"
        costs = {
            "`train`": cost("edgeasd", "train", path, "--model", model),
            "`replay`": cost("edgeasd", "replay", path, "--model", model, "--json", "--jobs", 1),
        }
        columns = {name: f"{duration(used.cpu_s)}, {used.peak_mb:.0f} MB" for name, used in costs.items()}
        columns["Model"] = f"{sum(each.stat().st_size for each in model.iterdir()) / 1e6:.1f} MB"
        met = max(used.peak_mb for used in costs.values()) <= 400
        yield Figure(f"One file of {minutes} minutes", columns, "At most 400 MB of memory", met)


def measure(run):
    needs("torch")
    folder, minutes = run.scratch, 2 if run.quick else 30
    flights, healthy, _ = map(whole_windows, drone(run.data))
    yield one_window(flights, healthy[20 * RATE_HZ : 30 * RATE_HZ], RATE_HZ, 4)
    wide, later = (at_microphones(1, seconds, seed)[:, 0] for seed, seconds in enumerate((180, 10)))
    yield one_window(wide, later, CARD_RATE_HZ, 2)
    path = repeated(folder / "train.wav", flights, minutes)
    ours_s = min(cost("edgeasd", "train", path, "--model", folder / "model").cpu_s for _ in range(2))
    peer = cost("bench.parts.baseline", "train", folder / "weights", path)
    yield faster(f"`train`, {minutes} minutes", ours_s, {"baseline": peer.cpu_s}, 15)
    yield from growth(flights, folder, (2 * minutes, 20 * minutes))
    path = repeated(path, pump(60, fault=0.2, rate_hz=CARD_RATE_HZ), 2 * minutes, CARD_RATE_HZ)
    used = cost("edgeasd", "diagnose", path, "--rpm", 60 * SHAFT_HZ, "--bearing", 6205)
    text = f"{duration(used.cpu_s)}, {used.peak_mb:.0f} MB"
    yield Figure(f"`diagnose`, {2 * minutes} minutes at 48 kHz", text, "At most 300 MB", used.peak_mb <= 300)
    yield at_most("`--help`, wall time", min(cost("edgeasd", "--help").wall_s for _ in range(5)), 0.3, "s")
