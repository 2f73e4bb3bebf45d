"""What an array or a reference microphone is worth, on MIMII's real ring and in a simulated hall.

The hall is 12 by 9 by 4 m, with 0.5 s of reverberation, computed by pyroomacoustics. One microphone is 0.3 m
from the drone, the reference 3 m, and the ring of four 0.5 m. Nine lasting sounds come from at least 2.5 m
away, in five halls that chose no setting. A cell counts the trials that raised an `anomaly`, and in brackets
the alarms.
"""

import runpy
from collections import defaultdict
from dataclasses import replace

import numpy as np

from bench.parts.played import Played
from bench.parts.ranking import ranked, tables
from bench.parts.recordings import cut, drone, ranked_set, read_all, rms, whole_windows
from bench.suite import Figure
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.evaluation import evaluate
from edgeasd.model.recipe import load_recipe
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train

RING = Layout(machine=(0, 1, 2, 3))
LAYOUTS = {
    "One microphone": ("pair", None),
    "Reference": ("pair", Layout(machine=(0,), reference=1)),
    "Ring": ("array", RING),
}
TRIAL_S = 120
NOISY = [("Healthy", -10), ("Healthy", 0), ("Faulty", -6)]
"""The machine's state, and the noise against the machine at the first microphone, in dB."""


def in_hall(hall, layout, sounds, ambient):
    """Each trial's kind, and what a fresh monitor made of it."""
    learned, healthy, faulty = ([hall.machine(sound) for sound in part] for part in sounds)
    baseline = Baseline(load_recipe(), layout=layout)
    for sound in learned:
        for window in cut(sound, baseline.framing(0)):
            baseline.add_window(window)
    model, level = train(baseline), rms(*(sound[:, 0] for sound in learned))
    length, stream = TRIAL_S * RATE_HZ, whole_windows(healthy)
    yield "Healthy, quiet", Played(model, [stream])
    for sound in faulty:
        yield "Faulty, quiet", Played(model, [sound])
    for index, recording in enumerate(ambient):
        noise = hall.elsewhere(np.resize(recording, length), level)
        own = {"Healthy": np.roll(stream, -50 * index * RATE_HZ, 0), "Faulty": faulty[index % len(faulty)]}
        for state, noise_db in NOISY:
            sound = own[state][:length]
            noisy = sound + 10 ** (noise_db / 20) * noise[: len(sound)]
            yield f"{state}, noise at {noise_db} dB", Played(model, [noisy])


def measure(run):
    dataset = ranked_set(run.data, "mimii")
    for title, layout in {
        "two opposite microphones": Layout(machine=(0, 2)),
        "the ring of four": RING,
    }.items():
        done = evaluate(replace(dataset, microphones=layout), [load_recipe()])
        yield ranked(f"MIMII, {title}", tables(done, dataset)["default"], 88)
    make_hall = runpy.run_path(run.tool("room.py"))["Hall"]
    sounds, ambient = drone(run.data), read_all(run.data / "ambient")[: 1 if run.quick else None]
    trials = defaultdict(lambda: defaultdict(list))
    for name, (places, layout) in LAYOUTS.items():
        for seed in range(10, 11 if run.quick else 15):
            for kind, played in in_hall(make_hall(places, seed), layout, sounds, ambient):
                trials[kind][name].append(("anomaly" in played.raised, bool(played.alarms_s)))
    for kind, outcomes in trials.items():
        count, faulty = len(outcomes["Ring"]), kind.startswith("Faulty")
        sums = {name: np.sum(each, axis=0) for name, each in outcomes.items()}
        columns = {name: f"{found} ({alarms})" for name, (found, alarms) in sums.items()}
        met = sums["Reference"][0] == sums["Ring"][0] == count * faulty
        target = f"{'All' if faulty else 'None'}, with the reference and the ring"
        if kind == "Healthy, noise at -10 dB":
            target, met = (
                f"{target}; alarms in a tenth with one",
                met and sums["One microphone"][1] <= count / 10,
            )
        yield Figure(f"{kind}: {count} trials", columns, target, met)
