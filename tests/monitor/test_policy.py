"""The alert policy alone, fed by a detector that never errs."""

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from edgeasd.monitor.memory import Scores
from edgeasd.monitor.persistence import CalmSpell, Persistence
from edgeasd.monitor.settings import AlertSettings
from edgeasd.monitor.trend import TrendWatch

FRAMINGS = st.sampled_from([(10, 10), (10, 5), (10, 7), (10, 1), (10, 0.1), (5, 5), (2, 2), (2, 0.5), (1, 1)])
PHASES = st.floats(0, 10)


def first_alert_s(spans, window_s, hop_s, least_s=0.01, until_s=600, **changes):
    """A window is odd if it holds `least_s` of the spans."""
    policy = Persistence(AlertSettings(**changes).persistence_s, window_s, hop_s)
    for start_s in np.arange(0, until_s, hop_s):
        inside = [(max(a - start_s, 0), min(b - start_s, window_s)) for a, b in spans]
        inside = [(a, b) for a, b in inside if b > a]
        odd = sum(b - a for a, b in inside) >= least_s - 1e-9
        if policy.add_window(odd, hop_s, (inside[0][0], inside[-1][1]) if odd else None):
            return start_s + window_s
    return None


@given(FRAMINGS, PHASES, st.booleans())
def test_a_lasting_fault_alerts_within_40_s(framing, phase_s, faint):
    onset_s = 20 + phase_s
    alert_s = first_alert_s([(onset_s, 999)], *framing, least_s=framing[0] if faint else 0.01)
    assert 15 <= alert_s - onset_s <= 40 + 1e-6


@settings(max_examples=60)
@given(FRAMINGS.filter(lambda f: f[1] >= 0.5), st.lists(st.floats(0, 59.9), min_size=10, max_size=10))
@example((10, 10), [47.5, 7.5] * 5)
def test_one_short_noise_a_minute_never_alerts(framing, phases_s):
    spans = [(60 * minute + phase_s, 60 * minute + phase_s + 5) for minute, phase_s in enumerate(phases_s)]
    assume(np.diff([start_s for start_s, _ in spans]).min() > 10)  # closer ones are one longer noise
    assert first_alert_s(spans, *framing) is None


@pytest.mark.parametrize("window_s", [20, 30, 60])
def test_one_noise_in_a_long_window_is_not_enough(window_s):
    assert first_alert_s([(61, 66)], window_s, window_s) is None
    assert first_alert_s([(60, 999)], window_s, window_s) <= 60 + max(40, window_s)


@given(FRAMINGS, st.sampled_from([5, 10, 15, 20, 30, 45, 90]), PHASES)
def test_a_fault_heard_half_of_the_time_alerts_within_three_minutes(framing, on_s, phase_s):
    spans = [(start_s, start_s + on_s) for start_s in phase_s + np.arange(0, 180, 2 * on_s)]
    assert first_alert_s(spans, *framing) <= phase_s + 180


def test_one_click_in_every_window_is_a_fault():
    assert first_alert_s([(t, t + 0.1) for t in range(3, 100, 10)], 10, 10) == 30


@given(FRAMINGS, PHASES)
def test_zero_alerts_on_the_first_window(framing, phase_s):
    alert_s = first_alert_s([(20 + phase_s, 20.5 + phase_s)], *framing, persistence_s=0)
    assert alert_s <= 20 + phase_s + framing[1] + 0.02


@pytest.mark.parametrize("persistence_s", [10, 20, 60, 300])
@pytest.mark.parametrize("framing", [(10, 10), (10, 2), (2, 2)])
def test_persistence_is_in_seconds(framing, persistence_s):
    alert_s = first_alert_s([(0, 999)], *framing, persistence_s=persistence_s)
    assert persistence_s <= alert_s <= persistence_s + framing[0]


def test_an_odd_window_restarts_the_wait_and_a_doubtful_one_pauses_it():
    spell = CalmSpell(30, 30)
    steps = {"c": (True, False), "o": (False, True), "?": (False, False)}
    assert [spell.add_window(*steps[step], 10) for step in "ccocc?c"] == [False] * 6 + [True]


@given(st.lists(st.tuples(st.floats(-0.3, 6), st.integers(1, 90)), min_size=1, max_size=5))
def test_a_trend_never_rises_and_falls_at_once_or_rises_at_a_low_score(spells):
    watch = TrendWatch(1, 10, Scores())
    for score, windows in spells:
        for _ in range(windows):
            watch.add(score)
        if (trend := watch.trend) and trend.rising:
            assert "falling" not in trend.message and (score >= 0.4 or windows < 3)
