import io
import time
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.lab.pump import pump
from edgeasd.state.history import History, HistoryWriter
from edgeasd.web.charts import Axis, Span, score_axis
from edgeasd.web.periods import PERIODS, history_chart
from edgeasd.web.sound import compare, listening_gain, wav
from edgeasd.web.timeline import Stretch, timeline
from edgeasd.wording import duration, moment
from tests.web.parts import label, window

NOW_S = 1_800_000_123


def gaps(site, period):
    chart = history_chart(History(site), PERIODS[period], NOW_S, [], str)
    return [(span.start - NOW_S, span.end - NOW_S) for span in chart.columns if span.style == "gap"]


@given(st.floats(-1e6, 1e12), st.floats(0, 1e12), st.floats(0.01, 100))
def test_the_score_axis_holds_every_score_and_its_labels_keep_apart(lowest, spread, threshold):
    axis = score_axis(lowest, lowest + spread, threshold)
    assert axis.low <= min(lowest, 0) and axis.high >= max(lowest + spread, threshold)
    places = [axis.place(value) for value, _ in axis.ticks]
    assert len(places) >= 2 and all(b - a > 10 for a, b in pairwise(places))


def test_one_huge_score_does_not_flatten_the_threshold():
    assert score_axis(0, 1_000, 1).place(1) > 15


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-3, "0 s"), (59.6, "1 min"), (200, "3 min 20 s"), (18_000, "5 h"), (187_200, "2 d 4 h")],
)
def test_lengths_read_well(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize("hz", [300, 1_200, 5_000])
def test_a_new_tone_is_marked_where_it_is(hz):
    tone = 0.03 * np.sin(2 * np.pi * hz * np.arange(160_000) / 16_000, dtype=np.float32)
    [mark] = compare(pump(10, 1) + tone, pump(10, 2)).difference.rows
    assert 0.7 * hz < mark.start < hz < mark.end < 1.3 * hz and mark.label.startswith("+")


def test_two_healthy_sounds_show_no_difference_and_a_quieter_one_does():
    assert compare(pump(10, 1), pump(10, 2)).difference.rows == []
    assert compare(pump(10, 1) / 2, pump(10, 1)).difference.rows[0].label.startswith("-6 dB")


def test_quiet_sounds_are_turned_up_together():
    sounds = [pump(1) / 100, pump(1) / 400]
    loud, soft = (soundfile.read(io.BytesIO(wav(each, listening_gain(sounds))))[0] for each in sounds)
    assert np.abs(loud).max() == pytest.approx(0.9, abs=0.01)
    assert loud.std() / soft.std() == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("hop_s", [1, 10, 45, 60])
def test_steady_monitoring_has_no_gap_whatever_the_hop(site, hop_s):
    writer, jitter = HistoryWriter(site), np.random.default_rng(0)
    for at_s in range(NOW_S - 3_900, NOW_S, hop_s):
        writer.add_window(window(time=label(at_s + jitter.uniform(-0.4, 0.4))), hop_s)
    writer.flush()
    assert gaps(site, "hour") == []


def test_an_outage_and_the_time_since_the_last_score_are_gaps(site):
    site.add_scores(NOW_S - 4_000, NOW_S - 2_000)
    site.add_scores(NOW_S - 1_500, NOW_S - 300)
    assert np.ravel(gaps(site, "hour")) == pytest.approx([-2_000, -1_500, -300, 0], abs=30)


def test_an_outage_shorter_than_a_step_of_the_year_is_still_marked(site):
    lost_s = NOW_S - 3 * 86_400
    site.add_scores(NOW_S - 6 * 86_400, lost_s)
    site.add_scores(lost_s + 4 * 3_600, NOW_S)
    [(start_s, end_s)] = [gap for gap in gaps(site, "year") if gap[0] > -5 * 86_400]
    assert (start_s + NOW_S, end_s + NOW_S) == pytest.approx((lost_s, lost_s + 4 * 3_600), abs=10)


@pytest.mark.parametrize("period", ["day", "week", "month", "year"])
def test_a_gap_is_read_out_with_its_true_ends(site, period):
    site.add_scores(NOW_S - 80_000, lost_s := NOW_S - 40_000)
    site.add_scores(lost_s + 7_200, NOW_S)
    assert gaps(site, period)[-1] == pytest.approx((-40_000, -32_800), abs=10)
    readout = history_chart(History(site), PERIODS[period], NOW_S, [], str).readout
    assert [text for _, text, *_ in readout if "ot scored" in text][-1].startswith("Not scored for 2 h\nFrom")


def gap_readings(site, period, end_s=NOW_S):
    readout = history_chart(History(site), PERIODS[period], end_s, [], str).readout
    return [text for _, text, *_ in readout if text.startswith("Not scored")]


@pytest.mark.parametrize("windows_kept", [True, False])
@pytest.mark.parametrize("end_s", [NOW_S - 39_000, NOW_S - 35_000, NOW_S - 31_000])
def test_a_gap_that_crosses_an_edge_of_the_chart_keeps_its_true_ends(site, end_s, windows_kept):
    site.add_scores(NOW_S - 50_000, NOW_S - 39_999)
    site.add_scores(NOW_S - 32_800, NOW_S)
    assert gap_readings(site, "hour", end_s)[0].startswith(("Not scored for 2 h", "Not scored for 1 h 59"))
    for path in [] if windows_kept else site.history.glob("*.windows"):
        path.unlink()
    found = [History(site).nearest_s(NOW_S - 35_000, later) for later in (False, True)]
    assert found == pytest.approx([NOW_S - 40_000, NOW_S - 32_800], abs=0.1)


def test_a_gap_is_given_no_end_that_the_history_does_not_hold(site):
    site.add_scores(NOW_S - 2_403, NOW_S - 1_203)
    first, last = gap_readings(site, "hour")
    assert first.startswith("Not scored for at least") and first.endswith(f" s\nTo {moment(NOW_S - 2_403)}")
    assert last.startswith("Not scored for at least") and last.endswith(f"\nFrom {moment(NOW_S - 1_203)}")


@pytest.mark.parametrize("restarted", [True, False])
@pytest.mark.parametrize("killed_s", range(NOW_S - 40_000, NOW_S - 39_700, 70))
def test_a_kill_moves_a_gap_by_a_minute_at_most_in_every_period(site, killed_s, restarted):
    def run(start_s, end_s):
        writer = HistoryWriter(site)
        for at_s in range(start_s, end_s, 10):
            writer.add_window(window(time=label(at_s)), 10)
        return writer

    run(killed_s - 1_500, killed_s)
    if restarted:
        run(NOW_S - 700, NOW_S).flush()
    for period in ("day", "week", "month"):
        assert gaps(site, period)[-1][0] + NOW_S == pytest.approx(killed_s - 30, abs=35)
    counts = [History(site).series(NOW_S - 86_400, NOW_S, steps)["count"].sum() for steps in (24, 2_880)]
    assert counts[0] == counts[1]


def test_the_readout_names_the_alerts_that_were_open():
    stretches = [Stretch(at_s, at_s + 10, 1, 0, 0, 0, 1) for at_s in (0, 10, 40)]
    chart = timeline(Axis(0, 50), stretches, [Span(12, 25, "alarm", "Knock")], str)
    assert ["Knock" in text for _, text, *_ in chart.readout] == [False, True, True, False]


def test_thousands_of_alerts_are_marked_from_first_to_last_with_few_flags():
    alerts = [Span(at_s, at_s + 0.1, "alarm") for at_s in range(5_000)]
    starts = sorted(flag.start for flag in timeline(Axis(0, 5_000), [], alerts, str).flags)
    assert len(starts) <= 400 and np.diff([0, *starts, 5_000]).max() <= 25


@pytest.mark.parametrize("period", PERIODS.values(), ids=PERIODS)
def test_every_period_has_labels(period):
    axis = period.axis(time.time())
    assert 4 <= len(axis.ticks) <= 12
    assert axis.high - axis.low == pytest.approx(period.length_s, abs=period.step_s)
