"""DCASE 2020's ToyCars 01 and 03, turned back into sound from published log-mel frames, which loses fine
tones.

Each learns 200 clips of 6 s. A stretch is 50 faulty clips, given to a fresh monitor.
"""

from bench.parts.played import Played, learn
from bench.parts.recordings import read_all, toycars
from bench.suite import Figure


def measure(run):
    for folder in toycars(run):
        model, faulty = learn(read_all(folder / "train"), 6), read_all(folder / "test/anomaly")
        stretches = [Played(model, faulty[at : at + 50]) for at in range(0, len(faulty) - 49, 50)]
        found, healthy = (
            sum("anomaly" in s.raised for s in stretches),
            Played(model, read_all(folder / "test/normal")),
        )
        text = f"{found}/{len(stretches)} stretches alert; healthy: {healthy}"
        met = found == len(stretches) and not healthy.raised
        yield Figure(f"ToyCar {folder.name}", text, "Every stretch, and no false alert", met)
