"""In every pair of circumstances, healthy sound stays quiet and a fault is heard. All sound is synthetic."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
import soxr

from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import LEVEL_RMS
from edgeasd.training.fitting import train
from tests.sounds import Played, added, healthy, heard, knocks, room, tone

WINDOW_S, PLAYED_S = 5, 60
CIRCUMSTANCES = {
    "gain": ["louder", "quieter"],
    "speed": ["faster", "slower"],
    "bandwidth": ["narrow"],
    "feedback": ["called normal"],
    "load": ["blend"],
    "duty cycle": ["pauses"],
    "place of the fault": ["at the start", "at the end"],
}
PAIRS = [(a, b) for one, other in combinations(CIRCUMSTANCES.values(), 2) for a in one for b in other]


def at_speed(sound, speed):
    return soxr.resample(sound, speed, 1)


def running(seconds, seed, load=0.0):
    """A higher load makes the pump brighter and louder."""
    sound = healthy(seconds, seed)
    return sound + load * np.diff(sound, prepend=0)


def with_pauses(sound, run_s, pause_s):
    runs = np.split(sound, range(run_s * RATE_HZ, len(sound), run_s * RATE_HZ))
    return np.concatenate([np.r_[room(pause_s, len(sound) + i), run] for i, run in enumerate(runs)])


def whine(sound):
    return sound + tone(len(sound) / RATE_HZ, 1_900, 0.3 * LEVEL_RMS)


@cache
def model_for(called_normal, blend, pauses):
    takes = [running(120, 11), running(120, 12, 2 * blend)]
    baseline = heard(*(with_pauses(take, 40, 20) if pauses else take for take in takes), window_s=WINDOW_S)
    if called_normal:
        alerted = Played(train(baseline), whine(running(30, 13)))
        for example in alerted.monitor.sound_of(alerted.alerts[0].id):
            baseline.add(replace(example, pinned=True, recording="alert"))
    return train(baseline)


def play(pair, faulty):
    model = model_for(*(each in pair for each in ("called normal", "blend", "pauses")))
    sound = running(PLAYED_S + 5, 14, 0.7 * ("blend" in pair))
    sound = whine(sound) if "called normal" in pair else sound
    sound = at_speed(sound, 1.03 if "faster" in pair else 0.97 if "slower" in pair else 1)
    sound = sound[: PLAYED_S * RATE_HZ]
    if faulty and (start_s := {"at the start": 0, "at the end": WINDOW_S - 0.25}.get(pair[1])) is not None:
        sound = added(sound, knocks(0.25, 90, 2 * LEVEL_RMS), *np.arange(start_s, PLAYED_S, WINDOW_S))
    elif faulty:
        sound = sound + knocks(PLAYED_S, 11, 0.4 * LEVEL_RMS)
    sound = with_pauses(sound, 20, 15) if "pauses" in pair else sound
    sound = sound * (1.7 if "louder" in pair else 0.55 if "quieter" in pair else 1)
    rate_hz = 8_000 if "narrow" in pair else RATE_HZ
    return Played(model, soxr.resample(sound, RATE_HZ, rate_hz), rate_hz=rate_hz)


@pytest.mark.parametrize("pair", PAIRS, ids=" and ".join)
def test_healthy_sound_is_quiet_and_a_fault_is_heard(pair):
    expected = {"louder": "level", "quieter": "level", "narrow": "bandwidth"}
    expected = {expected[each] for each in pair if each in expected}
    well, failing = play(pair, False), play(pair, True)
    either = {"level"} if "blend" in pair else set()  # any level between those of two loads is normal
    assert set(well.raised) | either == expected | either
    assert not any(window.anomalous for window in well.windows)
    assert ("raised", "anomaly", "alarm") in failing.summary
    assert all(window.anomalous for window in failing.windows if window.condition != "off")


def test_each_condition_has_its_own_alert():
    model, sound = model_for(False, False, False), 4 * at_speed(running(130, 14), 1.08)
    assert set(Played(model, sound).summary) == {("raised", "level", "alarm"), ("raised", "speed", "warning")}
    first = Played(model, sound / 4)
    assert first.windows[-1].conditions == ["speed"]
    narrow = soxr.resample(sound / 4, RATE_HZ, 8_000)
    later = Played(model, narrow, rate_hz=8_000, still_open=first.alerts)
    assert later.summary == [("raised", "bandwidth", "warning")]
    assert later.windows[-1].conditions == ["speed", "bandwidth"]
