"""The default on sound with more or less bandwidth than 16 kHz carries. The sound is synthetic."""

from functools import cache

import numpy as np
import pytest
import soxr
from scipy.signal import butter, resample_poly, sosfilt

from edgeasd.audio.framing import Framing
from edgeasd.features.wideband import TOPS_HZ
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.model.recipe import load_recipe
from edgeasd.model.store import load_model, save_model
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train
from tests.sounds import Played, cut

WINDOW_S, FULL_HZ = 2, 48_000


@cache
def machine(seconds, seed, fault=0.0):
    return pump(seconds, seed, fault, FULL_HZ)


def at(rate_hz, sound, stored_hz=None):
    """Sound that has passed through a rate, and the rate at which it is then kept in 16 bits."""
    sound = soxr.resample(soxr.resample(sound, FULL_HZ, rate_hz), rate_hz, stored_hz or rate_hz)
    return np.round(sound * 32_768) / 32_768, stored_hz or rate_hz


def leaking(sound, below_db=10):
    noise = np.fft.rfft(np.random.default_rng(0).standard_normal(len(sound)))
    leak = np.fft.irfft(noise * (np.abs(np.fft.rfftfreq(len(sound), 1 / FULL_HZ) - 13_000) < 2_000))
    return sound + leak * LEVEL_RMS * 10 ** (-below_db / 20) / leak.std()


@cache
def trained(rate_hz=FULL_HZ, stored_hz=None, recipe="default"):
    baseline = Baseline(load_recipe(recipe, WINDOW_S))
    sound, stored_hz = at(rate_hz, machine(80, 1), stored_hz)
    for window in cut(sound, Framing(WINDOW_S), rate_hz=stored_hz):
        baseline.add_window(window)
    return train(baseline), baseline


def judged(model, sound, rate_hz):
    """The scores, and the verdict on the last window."""
    verdicts = [model.judge(model.extract(w)) for w in cut(sound, Framing(WINDOW_S), rate_hz=rate_hz)]
    return np.array([verdict.score for verdict in verdicts]), verdicts[-1]


def test_a_saved_model_knows_its_bandwidth_and_alerts_on_a_leak(tmp_path):
    save_model(tmp_path, *trained())
    model = load_model(tmp_path)
    assert model.bandwidth.hz == 20_000
    assert not Played(model, machine(40, 2), rate_hz=FULL_HZ).log
    assert Played(model, leaking(machine(40, 2)), rate_hz=FULL_HZ).raised == ["anomaly"]
    example = model.extract(cut(leaking(machine(10, 2)), Framing(WINDOW_S), rate_hz=FULL_HZ)[0])
    risen = np.flatnonzero(model.judge(example).comparison.change_db > 3)
    assert TOPS_HZ[[risen[0] - 1, risen[-1]]] == pytest.approx([11_000, 15_000], rel=0.05)


@pytest.mark.parametrize("sound", [machine(10, 2), leaking(machine(10, 2))], ids=["healthy", "leaking"])
def test_both_common_rates_give_the_same_scores(sound):
    (usual, _), (other, verdict) = (judged(trained()[0], *at(rate, sound)) for rate in (FULL_HZ, 44_100))
    np.testing.assert_allclose(other, usual, atol=0.05)
    assert verdict.heard_hz == 20_000


def test_a_blow_off_that_was_heard_now_and_then_in_training_is_normal():
    baseline = Baseline(trained()[1].recipe, trained()[1].examples)
    for window in cut(leaking(machine(10, 4)), Framing(WINDOW_S), rate_hz=FULL_HZ)[:2]:
        baseline.add_window(window)
    model = train(baseline)
    assert judged(model, leaking(machine(10, 2)), FULL_HZ)[0].max() < 0.7
    assert judged(model, leaking(machine(10, 2), -10), FULL_HZ)[0].min() > 1


def test_a_change_of_gain_or_a_far_louder_leak_is_no_loss_of_bandwidth():
    for gain in (0.1, 4):
        scores, verdict = judged(trained()[0], *at(FULL_HZ, gain * machine(10, 2)))
        assert scores.max() < 0.7 and verdict.heard_hz == 20_000
    scores, verdict = judged(trained()[0], *at(FULL_HZ, leaking(machine(10, 2), -10)))
    assert scores.min() > 1 and verdict.heard_hz == 20_000


@pytest.mark.parametrize("stored_hz", [None, FULL_HZ])
@pytest.mark.parametrize("rate_hz", [8_000, 11_025, 16_000, 32_000])
def test_narrower_sound_is_named_and_judged_on_what_it_has(rate_hz, stored_hz):
    model = trained()[0]
    scores, verdict = judged(model, *at(rate_hz, 2 * machine(10, 2), stored_hz))
    assert scores.max() < 0.7
    assert 0.8 < verdict.heard_hz / (rate_hz / 2) < 1
    assert np.abs(verdict.comparison.change_db - verdict.match.gain_db).max() < 5
    assert judged(model, *at(rate_hz, machine(10, 3, 0.4), stored_hz))[0].min() > 1


def test_so_is_sound_from_a_gentle_filter_or_resampler():
    sound = machine(10, 2)
    filtered = sosfilt(butter(10, 4_500, fs=FULL_HZ, output="sos"), sound)
    for narrow in (filtered, resample_poly(resample_poly(sound, 1, 6), 6, 1)):
        scores, verdict = judged(trained()[0], narrow, FULL_HZ)
        assert scores.max() < 0.7 and 3_000 < verdict.heard_hz < 4_500


@pytest.mark.parametrize(("rate_hz", "stored_hz", "top_hz"), [(16_000, FULL_HZ, 7200), (8_000, None, 3569)])
def test_a_model_ignores_what_its_training_sound_lacked(rate_hz, stored_hz, top_hz):
    model = trained(rate_hz, stored_hz)[0]
    assert model.bandwidth.hz == top_hz
    assert judged(model, leaking(machine(10, 2)), FULL_HZ)[0].max() < 0.7
    assert judged(model, machine(10, 3, 0.4), FULL_HZ)[0].min() > 1


def test_a_recipe_without_the_wideband_feature_says_when_it_cannot_judge():
    model = trained(recipe="modulation")[0]
    whole_hz, narrow_hz = (judged(model, *at(rate, machine(10, 2)))[1].heard_hz for rate in (16_000, 8_000))
    assert whole_hz == model.bandwidth.hz == 7200
    assert model.bandwidth.can_judge(whole_hz) and not model.bandwidth.can_judge(narrow_hz)
