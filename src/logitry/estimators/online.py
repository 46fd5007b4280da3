"""`partial_fit`: one pass of SGD over each batch, for rows that are never all at hand."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitry.data.source import is_dask
from logitry.datasets import Block, MemoryDataset, Resources
from logitry.errors import InputError
from logitry.estimators.features import as_rows, learn_features, read_features
from logitry.estimators.labels import codes_among, encode_labels, read_labels, read_weights
from logitry.estimators.parameters import alpha_of
from logitry.estimators.training import Training, with_class_weights
from logitry.matrices import Array
from logitry.model import Model
from logitry.solvers import SGD
from logitry.solvers.online import OnlineSGD


class NoPartialFitError(InputError, AttributeError):
    """Being an AttributeError, it tells code that asks with `hasattr` not to try."""


class unless_refused:
    """Decorates a method that exists only while the estimator's `_online_objection` is None."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is not None and (objection := estimator._online_objection()):
            raise NoPartialFitError(f"partial_fit {objection}")
        return self.method.__get__(estimator, owner)


@dataclass(frozen=True)
class Learner:
    """One fit in progress, and the weight of the rows of the full fit that it continues."""

    sgd: OnlineSGD
    earlier_weight: float

    @classmethod
    def of(cls, model: Model, solver: SGD) -> "Learner":
        n_classes, intercept = len(model.classes), model.schema.intercept
        sgd = OnlineSGD(solver, n_classes, intercept, model._parameters, model.n_rows)
        return cls(sgd, model.total_weight)

    def after(self, model: Model, batch: Any, C: float) -> tuple["Learner", Model]:
        """Return the learner and its model after a batch, which is a data set of one block."""
        weight = batch.totals.class_weights.sum()
        if not weight:  # A batch may have neither class of a pair.
            return self, model
        sgd, total = copy(self.sgd), float(self.earlier_weight + self.sgd.total_weight + weight)
        report = sgd.update(batch.head(), alpha_of(C, total), batch.resources)
        return replace(self, sgd=sgd), Model(
            model.schema,
            sgd.coefficients[1:].T,
            sgd.coefficients[0],
            alpha=alpha_of(C, total),
            n_rows=sgd.earlier_rows + sgd.n_rows,
            total_weight=total,
            report=report,
        )


def read_batch(
    estimator: Any, X: Any, y: Any, classes: Any, sample_weight: Any, resources: Resources
) -> Training:
    """The first batch sets the classes and the columns, and later ones must keep to them."""
    if is_dask(X):
        raise InputError("partial_fit takes one batch in memory. Pass a Dask collection to fit.")
    X, is_first = as_rows(X), not estimator.__sklearn_is_fitted__()
    known = named_classes(classes) if is_first or classes is not None else estimator.classes_
    if not is_first and known.tolist() != estimator.classes_.tolist():
        raise InputError(
            f"classes={known.tolist()} is not the same as before: {estimator.classes_.tolist()}."
        )
    labels = codes_among(known, read_labels(y, X.shape[0]))
    weights = read_weights(sample_weight, len(labels))
    if is_first:
        matrix, design = learn_features(estimator, X, weights, every_level=True)
    else:
        matrix, design = read_features(estimator, X, estimator._design), estimator._design
    given = MemoryDataset(
        blocks=[Block(matrix, labels, weights)], n_classes=len(known), resources=resources
    )
    return Training(with_class_weights(given, estimator.class_weight, known), known, design)


def named_classes(classes: Any) -> Array:
    if classes is None:
        raise InputError("classes must be passed on the first call to partial_fit.")
    labels = read_labels(list(classes) if isinstance(classes, set | frozenset) else classes)
    known = encode_labels(labels)[0] if len(labels) else np.array([])
    if len(known) < 2:
        raise InputError(f"classes must name at least 2 classes, not {known.tolist()}.")
    return known
