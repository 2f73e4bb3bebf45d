"""A month that `month.py` simulates from real recordings, with days of 15 minutes.

The daemon learns on day 1. The weather and the hall change daily, a second load comes on day 8, wear grows
from day 16, a repair on day 21 changes the sound, and the fault returns on day 27. Each alert on a healthy
day is called normal at once.
The settings were chosen on other seeds of the drone, the fan and the compressor; the toy car had no say.
"""

import runpy

import numpy as np
import soundfile
import soxr

from bench.parts.recordings import read_all, rms, toycars
from bench.parts.site import site
from bench.suite import Figure
from edgeasd.audio.window import RATE_HZ

SEEDS = (20, 21)
GROUND = 10 * RATE_HZ


def recordings(run, name):
    """Healthy and faulty sound."""
    if name == "drone":
        parts = [read_all(run.data / "drone" / part) for part in ("train", "test/anomaly")]
        parts = [[flight[GROUND:-GROUND] for flight in flights] for flights in parts]
    elif name == "fan":
        parts = [
            read_all(*sorted(run.data.glob(f"mimii-0dB/**/{part}/*"))) for part in ("normal", "abnormal")
        ]
    elif name == "compressor":
        paths = (run.data / f"named-faults/{part}.flac" for part in ("healthy", "bearing"))
        parts = [[soxr.resample(*soundfile.read(path, dtype="float32"), RATE_HZ)] for path in paths]
    else:
        parts = [read_all(toycars(run)[0] / part) for part in ("train", "test/anomaly")]
    return list(map(np.concatenate, parts))


def one_month(run, name, seed):
    """The alerts on healthy days, and the faulty days on which an anomaly was open."""
    month = runpy.run_path(run.tool("month.py"))["month"]
    hall = np.concatenate(
        [clip / rms(clip) for clip in read_all(*sorted(run.data.glob("mimii/*/*/normal/*")))]
    )
    false, caught = [], []
    with site(run.scratch / f"{name}{seed}", 900) as daemon:
        for day in month(*recordings(run, name), hall, seed):
            raised = daemon.play(day.sound, answer=lambda _, day=day: not day.fault_share)
            if not day.fault_share:
                false += [(day.number, alert) for _, alert in raised]
            elif "anomaly" in [alert.kind for alert in [*daemon.health.alerts, *(a for _, a in raised)]]:
                caught.append(day.number)
    return false, caught


def measure(run):
    for name in ("drone", "fan", "compressor", "toy car")[: 1 if run.quick else None]:
        months = [one_month(run, name, seed) for seed in SEEDS[: 1 if run.quick else None]]
        alarms = [sum(alert.severity == "alarm" for _, alert in false) for false, _ in months]
        columns = {
            "Alerts on healthy days": [len(false) for false, _ in months],
            "Alarms among them": alarms,
            "Day of the fault's alert": [min(caught, default=None) for _, caught in months],
            "Again on day 27": ["yes" if 27 in caught else "no" for _, caught in months],
        }
        met = all(
            len(false) <= 4 and min(caught, default=99) <= 19 and 27 in caught for false, caught in months
        )
        texts = {title: ", ".join(map(str, values)) for title, values in columns.items()}
        yield Figure(
            f"{name.capitalize()}, by seed", texts, "At most 4; none; 19; yes", met and not any(alarms)
        )
