"""The four supervised classifiers of Tanveer, section 4.4. Each becomes a graph that scores every class."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeasd.audio.window import Array
from edgeasd.detectors.graph import build_graph

NEIGHBOURS = 10

Classifier = Literal["cosine-knn", "discriminant", "naive-bayes", "quadratic-svm"]
Classes = NDArray[np.intp]
_Fitted = tuple[str, dict[str, ArrayLike]]


def _cosine_knn(x: Array, classes: Classes) -> _Fitted:
    # The similarities, which together weigh less than one vote, settle a tie.
    text = """
        direction = LpNormalization(x)
        similarities = MatMul(known, direction)
        nearest, indices = TopK(similarities, k)
        tiebreak = Mul(nearest, small)
        weights = Add(tiebreak, one)
        votes = Gather(membership, indices)
        scores = MatMul(weights, votes)
    """
    k = min(NEIGHBOURS, int(np.bincount(classes).min()))
    known = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    membership = np.eye(classes.max() + 1)[classes]
    return text, {"known": known, "k": [k], "small": 0.1 / k, "one": 1.0, "membership": membership}


def _discriminant(x: Array, classes: Classes) -> _Fitted:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    fitted = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(x.astype(float), classes)
    weights, biases = fitted.coef_, fitted.intercept_
    if len(biases) == 1:
        weights, biases = np.vstack([-weights, weights]), np.hstack([-biases, biases])
    return "products = MatMul(weights, x) scores = Add(products, biases)", {
        "weights": weights,
        "biases": biases,
    }


def _naive_bayes(x: Array, classes: Classes) -> _Fitted:
    from sklearn.naive_bayes import GaussianNB

    text = """
        offsets = Sub(x, means)
        z = Div(offsets, widths)
        distances = ReduceSumSquare<keepdims=0>(z, last_axis)
        scores = Sub(biases, distances)
    """
    fitted = GaussianNB(var_smoothing=1e-3).fit(x.astype(float), classes)
    biases = np.log(fitted.class_prior_) - np.log(fitted.var_).sum(axis=1) / 2
    return text, {
        "means": fitted.theta_,
        "widths": np.sqrt(2 * fitted.var_),
        "biases": biases,
        "last_axis": [-1],
    }


def _quadratic_svm(x: Array, classes: Classes) -> _Fitted:
    from sklearn.svm import SVC

    text = """
        products = MatMul(supports, x)
        shifted = Add(products, one)
        kernel = Mul(shifted, shifted)
        sums = MatMul(weights, kernel)
        scores = Add(sums, biases)
    """
    gamma = 1 / (x.var(axis=0).sum() or 1.0)
    weights, biases = np.zeros((classes.max() + 1, len(x))), []
    for each, row in enumerate(weights):
        fitted = SVC(kernel="poly", degree=2, gamma=gamma, coef0=1).fit(x, classes == each)
        row[fitted.support_] = fitted.dual_coef_[0]
        biases.append(fitted.intercept_[0])
    used = weights.any(axis=0)
    return text, {"supports": gamma * x[used], "one": 1.0, "weights": weights[:, used], "biases": biases}


CLASSIFIERS: dict[Classifier, Callable[[Array, Classes], _Fitted]] = {
    "cosine-knn": _cosine_knn,
    "discriminant": _discriminant,
    "naive-bayes": _naive_bayes,
    "quadratic-svm": _quadratic_svm,
}


def fit_classifier(kind: Classifier, x: Array, classes: Classes) -> bytes:
    """From vectors (n, D) of classes 0, 1, ..., two or more of each. The highest output names the class."""
    text, constants = CLASSIFIERS[kind](x, classes)
    return build_graph(f"classifier (float[D] x) => (float[C] scores) {{ {text} }}", constants)
