"""Who wins at a point, in what order the others follow, and where a reduction cannot say."""

from typing import Any

import numpy as np

from logitry.errors import InputError
from logitry.geometry.classifier import Classifier
from logitry.matrices import Array


def ranking(model: Any, X: Any) -> Array:
    """Return the classes from the highest score to the lowest, a row for each point.

    Ties are broken as `predict` breaks them.
    """
    classifier = Classifier.of(model)
    A = _complete(classifier.activations(X))
    if classifier.strategy == "multinomial":
        scores = classifier.scores(A)
    else:
        scores = model._scores(np.atleast_2d(A)).reshape(*A.shape[:-1], len(classifier.classes))
    return np.array(classifier.classes)[np.argsort(-scores, axis=-1, kind="stable")]


def ambiguous(estimator: Any, X: Any) -> Array:
    """Mark the rows that the two-class fits of a reduction leave undecided.

    "ovr": no classifier claims the row, or several do. "ovr-last": several do, for the last class
    takes what none claims. "ovo": the vote is tied. A softmax leaves only exact ties undecided.
    """
    classifier = Classifier.of(estimator)
    return undecided(classifier, _complete(classifier.activations(X)))


def undecided(classifier: Classifier, A: Array) -> Array:
    if classifier.strategy in ("ovr", "ovr-last"):
        claims = (A > 0).sum(axis=-1)
        return claims != 1 if classifier.strategy == "ovr" else claims > 1
    if classifier.strategy == "ovo":
        n_classes = len(classifier.classes)
        first, second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
        scores = (A > 0) @ second + (A <= 0) @ first
    else:
        scores = classifier.scores(A)
    return (scores == scores.max(axis=-1, keepdims=True)).sum(axis=-1) > 1


def _complete(A: Array) -> Array:
    if (missing := np.isnan(A).any(axis=-1)).any():
        raise InputError(
            f"A predictor is missing in row {missing.argmax() + 1:,} (counting from 1), so its "
            "classes have no scores. Fill in or remove such rows."
        )
    return A
