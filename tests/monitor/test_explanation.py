"""Known tones and knocks, added to healthy sound, come back in the alert."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeasd.audio.window import Window
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import observe
from edgeasd.lab.pump import KNOCK_HZ, SHAFT_HZ, pump
from edgeasd.plant.state import PlantState
from tests.sounds import Played, added, faulty, healthy, knocks, learned, tone


def alert_for(extra, start_s=0, recipe="default"):
    sound = added(healthy(60)[:160_000], extra, start_s)
    (alert,) = Played(learned(recipe), sound, persistence_s=0).alerts
    return alert


@settings(max_examples=25)
@given(st.floats(60, 6800))
def test_a_tone_is_named_by_its_band(hz):
    why = alert_for(tone(10, hz)).explanation
    assert why.bands[0].low_hz <= hz <= why.bands[0].high_hz < 1.2 * why.bands[0].low_hz + 120
    assert why.bands[0].change_db > 3
    assert why.knock_hz is None
    assert why.end_s - why.start_s > 9


def test_the_decibels_are_true():
    soft, loud = (alert_for(tone(10, 2000, rms)).explanation.bands[0].change_db for rms in (0.03, 0.3))
    assert loud - soft == pytest.approx(20, abs=0.5)


@settings(max_examples=40)
@given(st.floats(1, 200) | st.floats(200, 1000))
def test_a_knock_is_named_by_its_rate(rate_hz):
    alert = alert_for(knocks(10, rate_hz, 0.03 if rate_hz < 200 else 0.05))
    assert alert.explanation.knock_hz == pytest.approx(rate_hz, rel=0.02)
    assert f"a new knock {alert.explanation.knock_hz:.1f} times a second" in alert.message
    assert alert.explanation.bands[0].low_hz - rate_hz < 2500 < alert.explanation.bands[0].high_hz + rate_hz


@pytest.mark.parametrize(("start_s", "length_s"), [(0, 1), (3, 2), (8.2, 0.3)])
def test_says_when(start_s, length_s):
    alert = alert_for(tone(length_s, 2000, 0.1), start_s)
    why = alert.explanation
    assert (why.start_s, why.end_s) == pytest.approx((start_s, start_s + length_s), abs=0.15)
    assert f"from {why.start_s:g} to {why.end_s:g} s into the window" in alert.message


@pytest.mark.parametrize("recipe", ["default", "modulation"])
def test_one_sentence_with_each_detector_s_share(recipe):
    alert = alert_for(knocks(10, 12), recipe=recipe)
    shares = alert.explanation.detectors
    assert set(shares) == set(learned(recipe).recipe.detectors)
    assert sum(shares.values()) == pytest.approx(1)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert next(iter(shares)) in alert.message
    assert "dB louder at" in alert.message
    assert "12.0 times a second" in alert.message
    assert ". " not in alert.message


@pytest.mark.parametrize("seed", range(90, 96))
def test_a_knock_that_wanders_with_the_shaft_keeps_its_rate(seed):
    seen = observe(learned(), Window(pump(10, seed, fault=0.3)))
    assert seen.knock_hz == pytest.approx(KNOCK_HZ, rel=0.01)


def test_the_shaft_s_speed_names_the_damaged_part_and_a_tone_s_order():
    shaft, turning = Shaft(bearings="6205"), PlantState(rpm=60 * SHAFT_HZ)
    (alert,) = Played(learned(), faulty(60), shaft=shaft, plant=turning).alerts
    assert alert.explanation.bearing.part == "outer-race" and "outer race" in alert.message
    (alert,) = Played(learned(), healthy(60) + tone(60, 41.5 * SHAFT_HZ), shaft=shaft, plant=turning).alerts
    assert (alert.explanation.bearing, alert.explanation.tone_order) == (None, pytest.approx(41.5, abs=0.05))
    assert "41.5 times the shaft rate" in alert.message
    assert Played(learned(), faulty(60), shaft=shaft).alerts[0].explanation.bearing is None
