import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from typer.testing import CliRunner

import edgeasd
from edgeasd.cli.main import app
from edgeasd.errors import EdgeasdError
from edgeasd.model.unit_limit import piece_lengths
from edgeasd.offline.limit.fitting import FAR_OUT, share, threshold_for
from edgeasd.offline.limit.units import within
from tests.units import good, humming, knocking, line_model

GOOD = [good(seed) for seed in range(40)]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def written(folder, sounds):
    folder.mkdir()
    for index, sound in enumerate(sounds):
        soundfile.write(folder / f"{index}.wav", sound, 16_000, "FLOAT")
    return folder


def outcomes(model, sounds):
    return [(each.verdict, each.condition) for each in model.check(sounds, 16_000)]


@pytest.mark.parametrize(("count", "rate"), [(200, 0.02), (200, 0.05), (30, 0.1)])
def test_the_threshold_rejects_the_share_that_was_asked_for(count, rate):
    random = np.random.default_rng(0)
    further = random.exponential(0.2, 20_000)
    rejected = [(further > threshold_for(random.exponential(0.2, count), rate)).mean() for _ in range(300)]
    assert np.mean(rejected) == pytest.approx(rate, rel=0.12)


def test_bad_units_among_the_good_ones_cannot_blind_the_limit():
    scores = np.random.default_rng(0).normal(0, 0.25, 100)
    assert threshold_for(np.r_[scores, [9.0] * 5], 0.02) < FAR_OUT / 2


@given(st.lists(st.floats(-1, 3), min_size=5, max_size=60), st.floats(0.001, 0.25), st.floats(0.001, 0.25))
def test_more_false_rejects_never_raise_the_threshold(scores, first, second):
    few, many = (threshold_for(np.array(scores), rate) for rate in sorted([first, second]))
    assert few >= many > 0


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_interval_is_scipys(total, part):
    found = share(count := round(part * total), total)
    assert (found.low, found.high) == pytest.approx(binomtest(count, total).proportion_ci(), abs=1e-6)


@given(st.integers(1, 200), st.integers(1, 12))
def test_a_recording_is_cut_into_units_without_loss(windows, unit_windows):
    lengths = piece_lengths(windows, unit_windows)
    assert sum(lengths) == windows and max(lengths) < 2 * unit_windows


def test_too_many_units_are_thinned_evenly():
    units = [type("Unit", (), {"size_mb": 1, "index": index}) for index in range(1000)]
    kept = [unit.index for unit in within(units, 100, 10)]
    assert 50 <= len(kept) <= 100 and len(set(np.diff(kept))) == 1 and kept[-1] > 980


def test_level_length_and_a_dead_microphone():
    unit = good(100)
    cases = {
        "as it is": (unit, "pass", "normal"),
        "2 dB louder": (1.26 * unit, "pass", "normal"),
        "9 dB louder": (2.82 * unit, "fail", "level"),
        "6 dB quieter": (unit / 2, "fail", "level"),
        "a little short": (unit[:29_000], "pass", "normal"),
        "a little short and bad": (knocking(0)[:29_000], "fail", "anomaly"),
        "too short": (unit[:20_000], "unusable", "short"),
        "dead": (0 * unit, "unusable", "microphone"),
        "bad at the very end": (np.r_[unit, knocking(1)[:8000]], "fail", "anomaly"),
        "ten times as long": (good(101, 20), "pass", "normal"),
        "long and bad once": (np.r_[good(101, 20), knocking(2), good(102)], "fail", "anomaly"),
    }
    found = line_model().check({name: sound for name, (sound, *_) in cases.items()}, 16_000)
    assert {each.file: (each.verdict, each.condition) for each in found} == {
        name: tuple(expected) for name, (_, *expected) in cases.items()
    }
    assert "dB louder than the good units, and the tolerance is 3.0 dB" in found[2].reason
    assert found[4].duration_s == pytest.approx(29_000 / 16_000)


def test_a_unit_near_the_limit_is_marked_for_a_retest_on_either_side():
    model, unit = line_model(), humming(100, 24)
    (first,) = model.check(unit, 16_000)
    marks = [
        model.check(unit, 16_000, sensitivity=first.threshold / (first.score + room))[0]
        for room in (0.3, 0.03, -0.03, -0.3)
    ]
    expected = [("pass", False), ("pass", True), ("fail", True), ("fail", False)]
    assert [(each.verdict, each.retest) for each in marks] == expected
    assert "test it again" in marks[1].reason


def test_bad_units_teach_the_limit_and_leave_the_window_scores_alone(tmp_path):
    taught, others = ([humming(seed, 26) for seed in seeds] for seeds in (range(50, 60), range(100, 140)))
    folders = written(tmp_path / "good", GOOD), "--bad", written(tmp_path / "bad", [*taught, 0 * taught[0]])
    done = run("train", *folders, "--model", tmp_path / "m", "--window", 2, "--false-rejects", 5, "--json")
    assert "5% (chosen)" in done.stderr and "Escapes" in done.stderr and "10.wav is too short" in done.stderr
    chosen = json.loads(done.stdout)["limit"]["chosen"]
    assert (chosen["rejected"]["total"], chosen["escaped"]["total"]) == (40, 10)
    assert "5% (chosen)" in run("info", "--model", tmp_path / "m").stdout

    model, plain = edgeasd.load(tmp_path / "m"), edgeasd.train(GOOD, 16_000, window_s=2, false_rejects=5)
    escapes = [outcomes(each, others).count(("pass", "normal")) for each in (model, plain)]
    assert escapes[0] < escapes[1] - 5
    # The table is measured on units that were left out, which do worse than the taught ones themselves.
    assert chosen["escaped"]["count"] > outcomes(model, taught).count(("pass", "normal")) == 0
    assert outcomes(model, [good(seed) for seed in range(100, 140)]).count(("pass", "normal")) >= 35
    scores = [each.score(others[0], 16_000)[0].score for each in (model, plain, line_model())]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-4)


def test_without_options_only_many_short_recordings_get_a_limit(tmp_path):
    units = written(tmp_path / "good", GOOD[:32])
    train = ("train", units, "--model", tmp_path / "m", "--window", 2)
    assert "set to reject 0.5% of good units" in run(*train).stderr
    assert "its threshold would reject" in run(*train, "--no-limit").stderr
    assert not edgeasd.load(tmp_path / "m").summary.limit and not list((tmp_path / "m").glob("units.*"))


def test_one_long_recording_is_cut_into_units_if_a_limit_is_asked_for():
    limit = edgeasd.train(good(200, 90), 16_000, window_s=3, false_rejects=10).summary.limit
    assert (limit.unit_s, limit.chosen.rejected.total) == (6, 15)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--false-rejects", 0], "from 0.1 to 25"),
        (["--false-rejects", "nan"], "from 0.1 to 25"),
        (["--false-rejects", 5, "--no-limit"], "without a limit"),
        (["--bad", "good/0.wav"], "both the good units and the bad"),
        (["--bad", "gone"], "gone: No such file"),
    ],
)
def test_a_limit_that_cannot_be_set_is_refused_before_training(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(written(tmp_path / "good", GOOD[:1]).parent)
    with pytest.raises(EdgeasdError, match=cause):
        run("train", "good", "--model", "m", *options)
