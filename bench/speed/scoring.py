"""Scoring the drone's real flights, as WAV files, beside the DCASE 2020 baseline autoencoder in librosa and
torch.

Commands run as processes, in turns, and the fastest of three runs counts. A further window is the difference
between about 2,000 windows and one flight, so it leaves out the start-up, which the other rows include.
"""

import os
from itertools import cycle, islice

from bench.parts.processes import cost
from bench.parts.recordings import drone, whole_windows, write_clips
from bench.parts.timing import duration, faster
from bench.suite import Figure, at_most, needs
from edgeasd.audio.window import RATE_HZ

WINDOW = 10 * RATE_HZ


def linked(sounds, folder, windows):
    """About so many windows in files that repeat, to spare the disk, and their exact number.

    Neither side remembers a file.
    """
    paths = sorted(write_clips(folder.with_suffix(".sources"), sounds).iterdir(), key=lambda p: int(p.stem))
    count = round(windows * WINDOW * len(sounds) / sum(map(len, sounds)))
    folder.mkdir()
    for index, path in enumerate(islice(cycle(paths), count)):
        os.link(path, folder / f"{index:05}.wav")
    return sum(len(sound) // WINDOW for sound in islice(cycle(sounds), count))


def measure(run):
    needs("torch")
    folder, (learned, *flights) = run.scratch, drone(run.data)
    model, weights = folder / "model", folder / "weights"
    cost("edgeasd", "train", write_clips(folder / "train", learned), "--model", model)
    cost("bench.parts.baseline", "untrained", weights)
    healthy, faulty = ([whole_windows([flight]) for flight in part] for part in flights)
    many, units = (500, 500) if run.quick else (2_000, 5_000)
    sets = {
        "one": (healthy[:1], len(healthy[0]) // WINDOW),
        "healthy": (healthy, many),
        "faulty": (faulty, many),
        "clips": (list(whole_windows(healthy).reshape(-1, WINDOW)), units),
    }
    windows = {name: linked(sounds, folder / name, count) for name, (sounds, count) in sets.items()}

    def turn(name):
        command = "check" if name == "clips" else "replay"
        options = ["--model", model, "--json", "--jobs", 1]
        yield (
            ("edgeasd", name),
            cost(
                "edgeasd", command, folder / name, *options, statuses=(0, 3) if command == "check" else (0,)
            ),
        )
        if name != "faulty":
            yield (
                ("baseline", name),
                cost("bench.parts.baseline", "score", weights, *(folder / name).iterdir()),
            )

    dict(turn("one"))  # This fills both sides' caches of compiled code.
    turns = [{key: used for name in sets for key, used in turn(name)} for _ in range(1 if run.quick else 3)]
    cpu_s = {key: min(each[key].cpu_s for each in turns) for key in turns[0]}

    def further_s(side, name):
        return (cpu_s[side, name] - cpu_s[side, "one"]) / (windows[name] - windows["one"])

    ours_s, peer_s = further_s("edgeasd", "healthy"), further_s("baseline", "healthy")
    yield faster("`replay`, each further window of healthy flights", ours_s, {"baseline": peer_s}, 3)
    for title, name, target in (
        ("`replay`, one flight", "one", 2),
        (f"`check`, {units:,} clips", "clips", 4),
    ):
        yield faster(title, cpu_s["edgeasd", name], {"baseline": cpu_s["baseline", name]}, target)
    faulty_s = further_s("edgeasd", "faulty")
    text = f"{duration(faulty_s)}, {faulty_s / ours_s:.2f} times a healthy one"
    yield Figure("A further window with a broken propeller", text, "At most 2 times", faulty_s <= 2 * ours_s)
    yield at_most("Peak memory of that `check`", turns[0]["edgeasd", "clips"].peak_mb, 300, "MB")
