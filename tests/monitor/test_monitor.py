"""From synthetic sound to alerts."""

import numpy as np
import pytest
import soxr

from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import pump
from edgeasd.training.fitting import train
from tests.sounds import Played, added, faulty, healthy, heard, idle, knocks, learned, room, tone

RECIPES = pytest.mark.parametrize("recipe", ["default", "modulation"])


@pytest.mark.parametrize(("seconds", "window_s"), [(60, 10), (120, 10), (600, 10), (60, 2)])
def test_a_growing_fault_alerts_and_healthy_sound_does_not(seconds, window_s):
    played = Played(learned("default", seconds, window_s), healthy(120), pump(90, 4, [0, 0.4]))
    assert played.scores[: 120 // window_s].max() < 1
    assert abs(np.median(played.scores[: 120 // window_s])) < 0.25
    assert played.raised == ["anomaly"]


@pytest.mark.parametrize("hop_s", [None, 2.5])
@pytest.mark.parametrize("onset_s", [20, 20.3, 24, 29.8])
def test_alerts_within_40_s_of_the_onset(onset_s, hop_s):
    sound = np.concatenate([healthy(120)[: round(onset_s * RATE_HZ)], faulty(60)])
    ((status, kind, at_s),) = Played(learned(), sound, hop_s=hop_s).log
    assert (status, kind) == ("raised", "anomaly")
    assert onset_s + 15 < at_s <= onset_s + 40


def test_evidence_carries_across_files_and_the_alert_clears_with_its_id():
    played = Played(learned(), *np.split(faulty(60), 6)[:3], healthy(120))
    assert played.log == [("raised", "anomaly", 30), ("cleared", "anomaly", 110)]
    assert played.alerts[0].id == played.alerts[1].id


def test_two_noises_across_four_windows_in_a_row_are_not_enough():
    sound = added(healthy(120), room(5, below_db=0), 47.5, 67.5)
    played = Played(learned(), sound)
    assert [window.anomalous for window in played.windows] == [False] * 4 + [True] * 4 + [False] * 4
    assert not played.log
    assert Played(learned(), sound, persistence_s=0).log[0] == ("raised", "anomaly", 50)


@pytest.mark.parametrize("on_s", [3, 10, 60])
def test_a_fault_that_comes_and_goes_raises_one_alert(on_s):
    time_s = np.arange(180 * RATE_HZ) / RATE_HZ
    sound = healthy(180) + knocks(180, 30, 0.02) * (time_s // on_s % 2 == 0)
    assert [status for status, _, _ in Played(learned(), sound, healthy(120)).log] == ["raised", "cleared"]


def test_sensitivity_moves_the_threshold_and_not_the_score():
    sound = faulty(60, 0.05)
    dull, keen = (Played(learned(), sound, sensitivity=value) for value in (0.2, 3))
    np.testing.assert_array_equal(dull.scores, keen.scores)
    assert (dull.windows[0].threshold, dull.raised, keen.raised) == (5, [], ["anomaly"])


@RECIPES
@pytest.mark.parametrize("gain_db", [6, -6])
def test_gain_is_level_and_a_fault_still_gets_through(recipe, gain_db):
    gain = 10 ** (gain_db / 20)
    played = Played(learned(recipe), gain * healthy(60), gain * faulty(60), healthy(120))
    assert [entry[:2] for entry in played.log[:2]] == [("raised", "level"), ("raised", "anomaly")]
    assert [status for status, _, _ in played.log[2:]] == ["cleared", "cleared"]
    assert [window.condition for window in played.windows[:6]] == ["level"] * 6
    assert played.alerts[0].gain_db == pytest.approx(gain_db, abs=0.5)
    (band, *others) = played.alerts[1].explanation.bands
    assert band.low_hz < 3100 < band.high_hz
    assert all(other.change_db > 0 for other in others)


@pytest.mark.parametrize("gain_db", [1, -2])
def test_a_small_change_of_gain_is_nothing(gain_db):
    assert not Played(learned(), 10 ** (gain_db / 20) * healthy(60)).log


@RECIPES
@pytest.mark.parametrize("below_db", [10, 40])
def test_stopping(recipe, below_db):
    sound = np.concatenate([healthy(60)[: 25 * RATE_HZ], room(60, 0, below_db), healthy(60)])
    played = Played(learned(recipe), sound)
    assert [entry[:2] for entry in played.log] == [("raised", "stopped"), ("cleared", "stopped")]
    assert not Played(learned(recipe), sound, stopping_is_normal=True).log


def test_stopping_does_not_clear_an_anomaly():
    played = Played(learned(), faulty(60), room(150), stopping_is_normal=True)
    assert [entry[:2] for entry in played.log] == [("raised", "anomaly")]


def test_each_state_is_normal_and_hides_no_fault_of_another():
    model = train(heard(healthy(120, 1), idle(120, 5), room(120, 1)))
    assert len(model.summary.states) == 3
    states = [idle(60, 6), room(60, 2), healthy(60)]
    assert not Played(model, *states).log
    for sound in states:
        assert Played(model, sound + tone(60, 1900, 0.1 * sound.std())).raised == ["anomaly"]


def test_a_slow_rise_is_a_trend_first_and_never_becomes_normal():
    model = learned()
    sound = healthy(600) + tone(600, 1900, 1) * np.geomspace(1e-3, 2.8e-3, 600 * RATE_HZ)
    played = Played(model, sound, sound[-60 * RATE_HZ :])
    warning, alarm, *_ = played.alerts
    assert (warning.severity, alarm.severity, alarm.follows) == ("warning", "alarm", warning.id)
    assert warning.explanation.bands[0].low_hz < 1900 < warning.explanation.bands[0].high_hz
    assert played.trends[-7].per_day > 24 and "rising by about" in played.trends[-7].message
    alert_s = played.log[1][2]
    rising = [bool(trend and trend.rising) for trend in played.trends]
    assert 6 < rising.index(True) < alert_s / 10 - 1
    np.testing.assert_array_equal(played.scores[-6:], played.scores[-12:-6])
    assert not any(trend and trend.rising for trend in Played(model, healthy(180)).trends)


def rolled_off(sound):
    """As PulseAudio's default resampler leaves a 16 kHz recording."""
    hz = np.fft.rfftfreq(len(sound), 1 / RATE_HZ)
    loss_db = np.interp(hz, [5400, 6000, 6400, 6800, 7200, 7600, 8000], [0, 0.9, 2, 4.1, 7.5, 14, 60])
    return np.fft.irfft(np.fft.rfft(sound) * 10 ** (-loss_db / 20))


@pytest.mark.parametrize(
    ("change", "rate_hz"),
    [
        (lambda x: soxr.resample(x, RATE_HZ, 44_100), 44_100),
        (lambda x: soxr.resample(rolled_off(x), RATE_HZ, 48_000), 48_000),
        (lambda x: np.round(x * 2**7) / 2**7, RATE_HZ),
        (lambda x: np.round(x * 2**23) / 2**23, RATE_HZ),
        (lambda x: x[53_211:], RATE_HZ),
    ],
    ids=["44.1 kHz", "PulseAudio", "8-bit", "24-bit", "offset"],
)
def test_the_same_sound_in_another_form_gets_the_same_verdicts(change, rate_hz):
    model = learned("default", 600)
    assert {w.condition for w in Played(model, change(healthy(60)), rate_hz=rate_hz).windows} == {"normal"}
    assert {w.condition for w in Played(model, change(faulty(60)), rate_hz=rate_hz).windows} == {"anomaly"}


def test_an_inherited_alert_that_is_borne_out_takes_the_usual_time_to_clear():
    (alert,) = Played(learned(), faulty(60)).alerts
    played = Played(learned(), faulty(60)[: 10 * RATE_HZ], healthy(120), still_open=[alert])
    assert played.log == [("cleared", "anomaly", 90)]


def test_silence_is_a_microphone_alert_and_no_verdict():
    played = Played(learned(), np.zeros(60 * RATE_HZ), healthy(60))
    assert [entry[:2] for entry in played.log] == [("raised", "microphone"), ("cleared", "microphone")]
    assert len(played.windows) == 6
