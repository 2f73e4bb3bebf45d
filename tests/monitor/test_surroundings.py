"""What is not a fault of the synthetic pump: another speed, less bandwidth, an irregular sound."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soxr

from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import LEVEL_RMS
from edgeasd.training.fitting import train
from tests.sounds import Played, added, faulty, healthy, heard, knocks, learned, room, tone


def at_speed(sound, speed):
    return soxr.resample(sound, speed, 1.0)


@cache
def three_speeds():
    return heard(
        *(at_speed(part, s) for part, s in zip(np.split(healthy(300, 1), 3), (0.9, 1, 1.1), strict=True))
    )


@cache
def variable():
    return train(three_speeds())


@pytest.mark.parametrize("speed", [0.87, 0.95, 1.02, 1.13])
def test_a_speed_near_the_learned_ones_is_reported_and_hides_no_fault(speed):
    played = Played(variable(), at_speed(healthy(60), speed))
    assert not played.log
    assert [window.speed for window in played.windows] == pytest.approx(
        [speed] * len(played.windows), abs=0.005
    )
    assert Played(variable(), at_speed(faulty(60, 0.1), speed)).summary == [("raised", "anomaly", "alarm")]


def test_a_speed_far_outside_is_named_and_can_be_called_normal():
    played = Played(variable(), at_speed(healthy(60), 1.3))
    (alert,) = played.alerts
    assert (alert.kind, alert.severity) == ("speed", "warning") and "new speed: 130%" in alert.message
    baseline = heard()
    baseline.examples = [
        *three_speeds().examples,
        *(replace(e, pinned=True) for e in played.monitor.sound_of(alert.id)),
    ]
    assert not Played(train(baseline), at_speed(healthy(60, 5), 1.3)).log


@pytest.mark.parametrize("recipe", ["default", "modulation"])
def test_less_bandwidth_is_named_and_is_no_fault(recipe):
    played = Played(learned(recipe), soxr.resample(healthy(60), RATE_HZ, 8_000), rate_hz=8_000)
    assert played.summary == [("raised", "bandwidth", "warning")]


def test_a_fault_in_narrow_sound_cites_no_missing_band():
    sound = soxr.resample(healthy(60) + tone(60, 900, 0.02), RATE_HZ, 8_000)
    narrow, alert = Played(learned(), sound, rate_hz=8_000).alerts
    assert narrow.kind == "bandwidth"
    assert alert.kind == "anomaly" and max(band.high_hz for band in alert.explanation.bands) < 4_000


def voices(seconds):
    """Noise whose level jumps by several dB every second or two."""
    steps = np.random.default_rng(0).uniform(-10, 5, seconds).repeat(RATE_HZ * 3 // 2)[: seconds * RATE_HZ]
    return room(seconds, 3, 3) * 10 ** (steps / 20)


def test_an_irregular_sound_is_one_warning():
    (alert,) = Played(learned(), healthy(180) + voices(180)).alerts
    assert (alert.kind, alert.severity) == ("anomaly", "warning") and "surroundings" in alert.message


@pytest.mark.parametrize("fault", [tone(120, 1_000, 0.03), knocks(120, 11, 0.04)], ids=["tone", "knock"])
def test_a_fault_beneath_it_is_an_alarm(fault):
    noisy = healthy(180) + voices(180)
    noisy[60 * RATE_HZ :] += fault
    warning, alarm = Played(learned(), noisy).alerts
    assert (warning.severity, alarm.severity, alarm.follows) == ("warning", "alarm", warning.id)


def test_steps_between_learned_speeds_raise_nothing():
    parts = np.split(healthy(180), 10)
    sound = np.concatenate([at_speed(part, (0.9, 1, 1.1, 1)[i % 4]) for i, part in enumerate(parts)])
    assert not Played(variable(), sound).log


def test_a_band_is_named_where_it_is_heard_at_that_speed():
    sound = at_speed(healthy(60), 1.13)
    (alert,) = Played(variable(), sound + tone(60, 3_300, 0.02)[: len(sound)]).alerts
    assert alert.explanation.bands[0].low_hz < 3_300 < alert.explanation.bands[0].high_hz


def rain(seconds, below_db):
    sound = np.diff(room(seconds + 1, 7), 2)[: seconds * RATE_HZ]
    return sound * LEVEL_RMS / sound.std() * 10 ** (-below_db / 20)


def test_unrelated_noises_do_not_add_up_to_an_alarm():
    sound = added(added(healthy(70), rain(20, 8), 10), tone(20, 337, 0.03), 30)
    played = Played(learned(), sound)
    assert sum(window.anomalous for window in played.windows) == 4 and not played.alerts


def test_a_broad_added_sound_is_a_warning_until_it_grows():
    played = Played(learned(), healthy(90) + rain(90, 20), healthy(60, 5) + rain(60, 10))
    assert [
        (alert.severity, at_s > 90) for alert, (*_, at_s) in zip(played.alerts, played.log, strict=True)
    ] == [
        ("warning", False),
        ("alarm", True),
    ]
    assert "surroundings" in played.alerts[0].message


def test_a_sound_that_goes_on_through_a_pause_is_not_the_machines():
    def cycles(count, seed):
        return np.concatenate([np.r_[room(40, seed + i), healthy(60, seed + i)] for i in range(count)])

    played = Played(train(heard(cycles(4, 10))), cycles(2, 20) + tone(200, 1_900, 0.015))
    assert played.summary == [("raised", "anomaly", "warning")]


def test_an_alarm_ends_when_its_sound_has_gone_and_a_new_part_is_heard():
    repaired = healthy(120, 5) + 0.25 * np.diff(healthy(120, 5), prepend=0)
    played = Played(learned(), healthy(60) + tone(60, 1_900, 0.03), repaired)
    assert ("cleared", "anomaly", "alarm") in played.summary and played.windows[-1].anomalous
