"""Each of the papers' scorers against a slow, obvious reference."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, OneClassSVM

from edgeasd.detectors.base import Examples
from edgeasd.detectors.classifiers import CLASSIFIERS, fit_classifier
from edgeasd.detectors.clusters import Clusters
from edgeasd.detectors.copy_detection import PRIOR_MATCHES, CopyDetection
from edgeasd.detectors.gmm import FrameGmm, Gmm
from edgeasd.detectors.graph import Graph
from edgeasd.detectors.mixture import background_model
from edgeasd.detectors.ocsvm import OneClassSvm


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def scores(detector, train, test):
    score = detector.load(detector.fit(Examples(list(train), [""] * len(train), [""] * len(train))))
    return np.array([score(x).value for x in test])


SCORINGS = {
    ("sum", 1): lambda d: d.sum(),
    ("count", 1): lambda d: (d > 0).sum(),
    ("balance", 1): lambda d: (d > 0).sum() - (d < 0).sum(),
    ("sum-outliers", 1): lambda d: d[d > d.mean() + d.std()].sum(),
    ("count-outliers", 1): lambda d: (d > d.mean() + d.std()).sum(),
    ("count-outliers", 2): lambda d: (d > d.mean() + 2 * d.std()).sum(),
}


@pytest.mark.parametrize(("scoring", "sigmas"), SCORINGS)
@pytest.mark.parametrize(
    ("statistics", "standardise"), [("position", False), ("reference", False), ("reference", True)]
)
def test_copy_detection_follows_the_papers_pseudocode(statistics, standardise, scoring, sigmas):
    train, query = noise(0, 12, 30, 5), noise(1, 30, 5)
    others = np.delete(train, [0, 4, 8], axis=0)
    total = 0
    for template in train[[0, 4, 8]]:
        distances = np.array([cdist(other, template) for other in others])
        nearest, heard = distances.min(axis=2), cdist(query, template)
        if statistics == "position":
            differences = heard.min(axis=1) - nearest.mean(axis=0)
        else:
            differences = []
            for frame, distance in zip(heard.argmin(axis=1), heard.min(axis=1), strict=True):
                own = nearest[distances.argmin(axis=2) == frame]
                values = np.append(own, nearest)
                weights = np.append(np.ones(len(own)), np.full(nearest.size, PRIOR_MATCHES / nearest.size))
                mean = np.average(values, weights=weights)
                std = np.average((values - mean) ** 2, weights=weights) ** 0.5
                differences.append((distance - mean) / (std if standardise else 1))
        total += SCORINGS[scoring, sigmas](np.array(differences))
    detector = CopyDetection(
        templates=3, statistics=statistics, standardise=standardise, scoring=scoring, sigmas=sigmas
    )
    assert scores(detector, train, [query])[0] * 3 * 30 == pytest.approx(total, abs=1e-3)


def test_copy_detection_says_when_the_odd_sound_came():
    detector, query = CopyDetection(), noise(1, 100, 5)
    query[60:70] += 5
    state = detector.fit(Examples(list(noise(0, 50, 100, 5)), [""] * 50, [""] * 50))
    assert len(state.arrays["frames"]) == 20
    assert sorted(np.argsort(detector.load(state)(query).by_time)[-10:]) == list(range(60, 70))


def test_clusters_are_the_components_of_nearest_neighbours():
    train = np.array([[0, 0], [2, 1], [20, 20], [22, 24], [24, 22], [0, 0]], np.float32)
    found = scores(Clusters(), train, np.array([[3, 1], [22, 26]], np.float32))
    np.testing.assert_allclose(found, [2 / 1 + 0.5 / 0.5, 4 / np.std([20, 24, 22])], rtol=1e-4)


def test_clusters_give_the_published_aucs(shared_data):
    aucs = []
    for path in sorted(shared_data.glob("dcase2020-modulation/*.npz")):
        with np.load(path) as data:
            train, test = (data[part].reshape(-1, 480).astype(np.float32) for part in ("train", "test"))
            aucs.append(100 * roc_auc_score(data["anomalous"], scores(Clusters(), train, test)))
    published = [78.07, 67.08, 63.07, 71.17, 85.59, 83.00, 99.91, 97.69, 100.00, 98.55]
    np.testing.assert_allclose(aucs, published, atol=0.1)


def test_one_class_svm_is_scikit_learns():
    train, test = noise(0, 60, 4), 1.5 * noise(1, 20, 4)
    reference = OneClassSVM(gamma=0.3, nu=0.2).fit(train)
    found = scores(OneClassSvm(gamma=0.3, nu=0.2), train, test)
    np.testing.assert_allclose(reference.offset_ * np.exp(-found), reference.score_samples(test), rtol=1e-4)


def test_one_class_svm_still_ranks_far_from_normal():
    assert np.all(
        np.diff(scores(OneClassSvm(), noise(0, 20, 4), np.outer([50, 500, 5000], np.ones(4)).astype("f4")))
        > 0
    )


def test_gmm_of_few_long_vectors_is_a_full_gaussian():
    train, test = noise(0, 10, 30) * np.linspace(1, 3, 30, dtype="f4"), noise(1, 8, 30)
    covariance = np.cov(train.T, bias=True) + 0.5 * train.var(axis=0).mean() * np.eye(30)
    expected = -multivariate_normal(train.mean(axis=0), covariance).logpdf(test)
    found = scores(Gmm(), train, test)
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-3)


def test_gmm_finds_the_gap_between_two_states():
    train = noise(0, 400, 3) + np.repeat([[-20], [20]], 200, axis=0).astype("f4")
    low, between, high = scores(Gmm(floor=0.01), train, np.outer([-20, 0, 20], np.ones(3)).astype("f4"))
    assert between > max(low, high) + 10


def test_frame_gmm_is_the_mean_negative_log_likelihood():
    train, test = noise(0, 4, 300, 3) * 5 + 40, noise(1, 2, 50, 3) * 6 + 40
    m = background_model(list(train), 3)
    z = (test - m.centre) * m.scale
    density = sum(
        w * multivariate_normal(*own).pdf(z) for w, *own in zip(m.weights, m.means, m.variances, strict=True)
    )
    np.testing.assert_allclose(
        scores(FrameGmm(components=3), train, test), -np.log(density).mean(axis=1), rtol=1e-4
    )


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_are_scikit_learns(kind, count):
    classes = np.arange(90) % count
    train, test = noise(0, 90, 6) + noise(2, 3, 6)[classes], 1.5 * noise(1, 100, 6)
    reference = {
        "cosine-knn": KNeighborsClassifier(10, metric="cosine"),
        "discriminant": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
        "naive-bayes": GaussianNB(var_smoothing=1e-3),
        "quadratic-svm": OneVsRestClassifier(
            SVC(kernel="poly", degree=2, coef0=1, gamma=1 / train.var(axis=0).sum())
        ),
    }[kind].fit(train, classes)
    if kind == "cosine-knn":  # scikit-learn gives a tied vote to the first class
        votes = np.sort(reference.predict_proba(test), axis=1)
        test = test[votes[:, -1] > votes[:, -2]]
    graph = Graph(fit_classifier(kind, train, classes))
    assert [graph(x=x)[0].argmax() for x in test] == reference.predict(test).tolist()
