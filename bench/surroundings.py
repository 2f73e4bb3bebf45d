"""What an array or a reference microphone is worth: on MIMII's real ring, and in a simulated hall.

    python bench/surroundings.py DATA [--hall FILE.py] [--seeds N] [--machine NAME] [--layouts NAME ...]

DATA holds mimii/, drone/, dcase2020/ and ambient/. FILE.py defines `Hall(layout, seed)`, for the layouts
`pair` and `array`. Its `machine(samples)` and `elsewhere(samples, level)` give a 16 kHz recording as the
microphones hear it, as (samples, channels). Without it only MIMII is measured.
"""

import argparse
import runpy
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from recordings import drone, read_all, rms

from edgeasd.audio.framing import windows
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import RATE_HZ, Block
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.evaluation import evaluate
from edgeasd.lab.figures import tabulate
from edgeasd.lab.layouts import read_dataset
from edgeasd.microphones import beamformer
from edgeasd.model.recipe import load_recipe
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train
from edgeasd.wording import table

RING = Layout(machine=(0, 1, 2, 3))
LAYOUTS = {
    "one": ("pair", None),
    "reference": ("pair", Layout(machine=(0,), reference=1)),
    "ring": ("array", RING),
}
FRAMES_S = (0.032, 0.128, 0.256)
TRIAL_S = 120
NOISY = [("healthy", -10), ("healthy", 0), ("faulty", -6)]
"""The machine's state, and the noise against the machine at the first microphone, in dB."""


def recordings(data, machine):
    """Training, healthy and faulty sound."""
    if machine == "drone":
        return drone(data)
    clips = read_all(data / "dcase2020/slider/train")
    faulty = np.concatenate(read_all(*sorted(data.glob("dcase2020/slider/test/anomaly*"))))
    return clips[:55], clips[55:], [np.resize(faulty, 60 * RATE_HZ)]


def cut(sound, framing):
    return windows([Block(np.float32(sound), RATE_HZ, 0)], framing)


def outcomes(model, sound):
    """Which of the counted things one recording brings about in a fresh monitor."""
    monitor = Monitor(model, AlertSettings(), Incidents(""), model.recipe.window_s)
    events = [
        event for window in cut(sound, model.framing()) for event in monitor.step(observe(model, window))
    ]
    alerts = [event for event in events if event.type == "alert" and event.status == "raised"]
    return {
        "trials": 1,
        "anomaly": any(alert.kind == "anomaly" for alert in alerts),
        "alarm": any(alert.severity == "alarm" for alert in alerts),
        "other alert": any(alert.kind != "anomaly" for alert in alerts),
    }


def in_hall(hall, layout, sounds, ambient, counts):
    learned, healthy, faulty = ([hall.machine(sound) for sound in part] for part in sounds)
    baseline = Baseline(load_recipe(), layout=layout)
    for sound in learned:
        for window in cut(sound, baseline.framing(0)):
            baseline.add_window(window)
    model, level = train(baseline), rms(*(sound[:, 0] for sound in learned))
    length, window = TRIAL_S * RATE_HZ, round(model.recipe.window_s * RATE_HZ)
    # Cut so that no window holds a join, which no machine would make.
    stream = np.concatenate([sound[: len(sound) // window * window] for sound in healthy])
    counts["healthy"].update(outcomes(model, stream))
    for sound in faulty:
        counts["faulty"].update(outcomes(model, sound))
    for index, recording in enumerate(ambient):
        noise = hall.elsewhere(np.resize(recording, length), level)
        own = {"healthy": np.roll(stream, -5 * index * window, 0), "faulty": faulty[index % len(faulty)]}
        for state, noise_db in NOISY:
            sound = own[state][:length]
            noisy = sound + 10 ** (noise_db / 20) * noise[: len(sound)]
            counts[f"{state}, noise at {noise_db} dB"].update(outcomes(model, noisy))


def on_mimii(data):
    dataset = read_dataset(data / "mimii")

    def aucs(layout, frame_s=beamformer.BEAM_FRAME_S):
        with mock.patch.object(beamformer, "BEAM_FRAME_S", frame_s):
            done = evaluate(replace(dataset, microphones=layout), [load_recipe()])
        (found,) = tabulate(done.outcomes, dataset).values()
        return np.array([100 * row.estimates["auc"].value for row in found.machines])

    rows = {"first microphone": aucs(None), "two opposite microphones": aucs(Layout(machine=(0, 2)))}
    rings = np.array([aucs(RING, frame_s) for frame_s in FRAMES_S])
    rows |= {f"ring, frames of {1000 * s:.0f} ms": row for s, row in zip(FRAMES_S, rings, strict=True)}
    best_for_others = (rings.sum(axis=1, keepdims=True) - rings).argmax(axis=0)
    rows["ring, frame chosen on the others"] = rings[best_for_others, np.arange(rings.shape[1])]
    names = sorted(machine.name for machine in dataset.machines)
    cells = [[name, *(f"{auc:.1f}" for auc in (*row, row.mean()))] for name, row in rows.items()]
    print(table([["MIMII, AUC", *names, "mean"], *cells], numbers=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--hall", metavar="FILE.py")
    parser.add_argument("--seeds", type=int, default=5, help="halls, each with its own places")
    parser.add_argument("--first-seed", type=int, default=10, help="the settings were chosen on seeds 0 to 3")
    parser.add_argument("--machine", choices=["drone", "slider"], default="drone")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    arguments = parser.parse_args()
    if not arguments.hall:
        return on_mimii(arguments.data)
    make_hall = runpy.run_path(arguments.hall)["Hall"]
    sounds, ambient = recordings(arguments.data, arguments.machine), read_all(arguments.data / "ambient")
    for name in arguments.layouts:
        (places, layout), counts = LAYOUTS[name], defaultdict(Counter)
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            in_hall(make_hall(places, seed), layout, sounds, ambient, counts)
        columns = list(counts["healthy"])
        rows = [[trial, *(str(int(found[column])) for column in columns)] for trial, found in counts.items()]
        print(table([[f"Simulated hall, {name}", *columns], *rows], numbers=True), end="\n\n", flush=True)
    return None


if __name__ == "__main__":
    main()
