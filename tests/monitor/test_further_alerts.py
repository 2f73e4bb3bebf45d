"""What happens while an alert is open, and when a user calls its sound normal. The sound is synthetic."""

from dataclasses import replace

import numpy as np
import pytest

from edgeasd.audio.window import RATE_HZ
from edgeasd.monitor.memory import Memory
from edgeasd.training.fitting import train
from tests.sounds import Played, faulty, healthy, heard, knocks, learned, room, tone


def rain(seconds, seed=0, rms=0.012):
    noise = np.diff(room(seconds, seed), prepend=0)
    return rms * noise / noise.std()


def hammering(seconds, rms=0.05):
    since_s = np.arange(seconds * RATE_HZ) / RATE_HZ % 0.7
    sound = np.exp(-since_s / 0.04) * np.sin(2 * np.pi * 220 * since_s)
    return rms * sound / sound.std()


def taught(played, alert, recipe="default", count=None):
    baseline = heard(healthy(300, 1), recipe=recipe)
    for example in played.monitor.sound_of(alert.id)[:count]:
        baseline.add(replace(example, pinned=True, recording=alert.id))
    return train(baseline)


def test_a_different_sound_is_a_further_alert_that_ends_by_itself():
    wet = [healthy(120, seed) + rain(120, seed) for seed in (2, 5)]
    played = Played(learned(), wet[0], wet[1] + tone(120, 700, 0.02), wet[0], healthy(120))
    first, second, second_over, first_over = played.alerts
    assert (first.follows, second.follows) == (None, first.id)
    assert (second_over.id, first_over.id) == (second.id, first.id)
    assert any(band.low_hz < 700 < band.high_hz for band in second.explanation.bands)
    assert "normal again" not in second_over.message and "normal again" in first_over.message


def test_a_fault_that_grows_raises_a_few_alerts_and_a_steady_one_only_one():
    growth = np.geomspace(0.002, 0.5, 600 * RATE_HZ)
    alerts = Played(learned(), healthy(600, 4) + knocks(600, 30, 1) * growth).alerts
    assert 2 <= len(alerts) <= 5
    assert [alert.follows for alert in alerts] == [None, *(alert.id for alert in alerts[:-1])]
    assert len(Played(learned(), faulty(180), faulty(60, 0.5), faulty(60, 0.3)).alerts) == 1


def test_a_restart_keeps_what_an_alert_sounds_like():
    before = Played(learned(), healthy(60) + tone(60, 700, 0.02))
    state = {
        "still_open": before.alerts,
        "memory": Memory.model_validate_json(before.monitor.memory.model_dump_json()),
    }
    after = Played(
        learned(), healthy(60, 5) + tone(60, 700, 0.02), healthy(60) + tone(60, 2900, 0.01), **state
    )
    assert after.log == [("raised", "anomaly", 90)]
    assert after.trends[0].score > 1


def test_a_large_rise_in_everything_is_an_alarm_that_names_the_machine():
    played = Played(learned(), 2 * healthy(60), 10 * healthy(60) / 2)
    assert played.summary == [
        ("raised", "level", "warning"),
        ("raised", "level", "alarm"),
        ("cleared", "level", "warning"),
    ]
    assert played.alerts[1].message.index("machine") < played.alerts[1].message.index("microphone")


@pytest.mark.parametrize("recipe", ["default", "modulation"])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("anomaly", lambda seed: faulty(60, 0.4, seed)),
        ("level", lambda seed: 2 * healthy(60, seed)),
        ("stopped", lambda seed: room(60, seed)),
    ],
)
def test_what_a_user_calls_normal_clears_and_stays_quiet(recipe, count, kind, make):
    played = Played(learned(recipe), make(3))
    (alert,) = played.alerts
    assert alert.kind == kind
    model = taught(played, alert, recipe, count)
    assert Played(model, make(3), make(7), healthy(60), still_open=[alert]).log == [("cleared", kind, 30)]
    assert Played(model, healthy(60) + knocks(60, 7)).raised == ["anomaly"]


def test_other_faults_stay_as_audible_and_the_sound_stays_normal_louder_or_quieter():
    played = Played(learned(), healthy(60) + hammering(60))
    model = taught(played, played.alerts[0])
    ticking = healthy(60, 5) + tone(60, 4500, 0.006) * (np.arange(60 * RATE_HZ) % 4000 < 400)
    before = Played(learned(), ticking)
    assert before.raised == ["anomaly"]
    np.testing.assert_allclose(Played(model, ticking).scores, before.scores, atol=0.02)
    assert Played(model, ticking + hammering(60)).raised == ["anomaly"]
    assert Played(model, healthy(60, 5) + tone(60, 220, 0.03)).raised == ["anomaly"]
    assert not Played(model, *(healthy(60, 6) + hammering(60, rms) for rms in (0.02, 0.05, 0.1))).log


@pytest.mark.parametrize("first", ["rain", "knock"])
def test_only_the_sound_of_that_alert_is_learned(first):
    sounds = {"rain": rain(60), "knock": hammering(60)}
    both = sum(sounds.values())
    played = Played(learned(), healthy(60) + sounds[first], healthy(60, 5) + both)
    assert len(played.alerts) == 2
    model = taught(played, played.alerts[first != "rain"])
    assert not Played(model, healthy(60, 6) + rain(60, 1)).log
    for sound in (both, sounds["knock"]):
        assert Played(model, healthy(60, 6) + sound).raised == ["anomaly"]


def test_a_knock_at_another_rate_is_a_further_alert_and_is_not_learned_with_the_first():
    slow = healthy(180) + knocks(180, 7, 0.01)
    played = Played(learned(), slow[: 90 * RATE_HZ], slow[90 * RATE_HZ :] + knocks(90, 19, 0.015))
    assert [round(alert.explanation.knock_hz) for alert in played.alerts] == [7, 19]
    model = taught(played, played.alerts[0])
    assert Played(model, slow[: 60 * RATE_HZ] + knocks(60, 19, 0.015)).raised == ["anomaly"]


def test_a_knock_that_was_called_normal_stays_normal_when_much_fainter():
    played = Played(learned(), healthy(60) + knocks(60, 7, 0.03))
    fainter = (healthy(120, 5) + knocks(120, 7, 0.03 * 10 ** (-db / 20)) for db in (6, 12, 20))
    assert not Played(taught(played, played.alerts[0]), *fainter).log
