import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import f1_score, roc_auc_score

from edgeasd.lab.metrics import Trials, estimate, mean, measure, trials

# Quarters, so that scores tie with each other and with the threshold.
SCORES = st.lists(st.integers(-4, 12).map(lambda quarters: quarters / 4), min_size=1, max_size=40)


@given(SCORES, SCORES)
def test_metrics_are_scikit_learns(normal, anomalous):
    scores, labels = np.array(normal + anomalous), np.repeat([False, True], [len(normal), len(anomalous)])
    at_ten_percent = np.sort(normal)[::-1][len(normal) // 10]
    assert measure(trials(scores, labels)) == pytest.approx(
        {
            "auc": roc_auc_score(labels, scores),
            "pauc": roc_auc_score(labels, scores, max_fpr=0.1),
            "f1": f1_score(labels, scores > 1),
            "f1_at_10": f1_score(labels, scores > at_ten_percent),
            "fpr": np.mean(np.array(normal) > 1),
        }
    )


def test_intervals_cover_the_true_auc():
    random, labels = np.random.default_rng(0), np.repeat([False, True], 15)
    found = [estimate([trials(random.normal(size=30) + 1.5 * labels, labels)])["auc"] for _ in range(100)]
    assert np.mean([each.low <= norm.cdf(1.5 / 2**0.5) <= each.high for each in found]) >= 0.92
    assert np.mean([each.high - each.low for each in found]) < 0.35


def test_neither_windows_nor_folds_of_the_same_recordings_narrow_the_interval():
    labels = np.repeat([False, True], 10)
    once = trials(np.random.default_rng(0).normal(size=20) + labels, labels)
    windows = Trials(*(np.repeat(each, 30) for each in (once.scores, once.anomalous, once.recordings)))
    plain, *others = (estimate(folds)["auc"] for folds in ([once], [windows], [once] * 5))
    for other in others:
        assert (other.value, other.low, other.high) == pytest.approx((plain.value, plain.low, plain.high))


def test_a_few_clips_without_an_error_leave_doubt():
    found = estimate([trials([0, 0, 0, 0, 2, 2, 2], [0, 0, 0, 0, 1, 1, 1])])
    assert (found["auc"].value, found["fpr"].value) == (1, 0)
    assert found["auc"].low < 0.8
    assert found["fpr"].high > 0.3
    assert found["auc"].low < mean([found["auc"]] * 8).low < 1
