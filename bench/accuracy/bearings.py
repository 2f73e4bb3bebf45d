"""`diagnose` on real vibration, at the true speed and at 66 wrong ones, from half to twice that.

The method and its limits were chosen on these recordings. CWRU's ball faults show no line at the ball's rate.
"""

import numpy as np
import soundfile

from bench.parts.recordings import RIG_RATE_HZ, rig
from bench.suite import Figure
from edgeasd.diagnosis.bearings import parse_bearing
from edgeasd.diagnosis.damage import diagnose, frame_spectra

WRONG_SPEEDS = np.r_[np.geomspace(0.5, 0.96, 33), np.geomspace(1.04, 2, 33)]
CWRU_PARTS = {"IR": "inner-race", "OR": "outer-race", "B": "ball"}


def named(sound, rate_hz, rpm, bearing):
    """The part that is named at the true speed, and then at each wrong one."""
    bearings = [parse_bearing(bearing)]
    first, *rest = frame_spectra(sound, rate_hz, rpm, bearings)
    spectrum = sum(rest, first)
    findings = (diagnose(spectrum, rpm * error, bearings).finding for error in (1, *WRONG_SPEEDS))
    return [finding and finding.part for finding in findings]


def figure(name, trials, least_share):
    """Each trial is the damaged part, if any, and what was named."""
    right = sum(bool(part) and said[0] == part for part, said in trials)
    wrong = sum(each not in (part, None) for part, said in trials for each in said)
    columns = {"Named at the true speed": f"{right} of {len(trials)}", "Wrong at any speed": wrong}
    target = f"{least_share:.0%} named, and none wrong" if least_share else "None wrong"
    return Figure(name, columns, target, not wrong and right >= least_share * len(trials))


def measure(run):
    cwru = []
    for path in sorted(run.data.glob("bearings/*.flac")):
        rpm, place, _ = path.stem.split("_")
        cwru.append((CWRU_PARTS[place], named(*soundfile.read(path, dtype="float32"), int(rpm), "6205")))
    yield figure("CWRU, a damaged race", [each for each in cwru if each[0] != "ball"], 1)
    yield figure("CWRU, a damaged ball", [each for each in cwru if each[0] == "ball"], 0)
    sound, rate_hz = soundfile.read(next(run.data.glob("wear/*")), dtype="float32")
    for start_s, end_s, part in ((0, 520, None), (540, 980, "outer-race")):
        stretches = sound[start_s * rate_hz : end_s * rate_hz].reshape(-1, 20 * rate_hz)
        trials = [(part, named(each, rate_hz, 2000, "ZA-2115")) for each in stretches]
        yield figure(f"IMS, each 20 s from {start_s} to {end_s}, {part or 'healthy'}", trials, bool(part))
    healthy = [named(rig(run.data, "normal", rpm), RIG_RATE_HZ, rpm, "6205") for rpm in range(800, 1401, 200)]
    yield figure("A healthy rig at four speeds", [(None, said) for said in healthy], 0)
