"""Where a class wins. It must lead each rival, so its region is an intersection of half-spaces."""

from typing import Any

import numpy as np
import scipy

from logitry.data.examples import numbers
from logitry.data.source import column_names, locate
from logitry.data.tables.table import as_table
from logitry.errors import InputError
from logitry.geometry.classifier import Classifier, On
from logitry.matrices import Array

# How far inside a region to aim, as shares of the terms that make up a score. The first that
# outlasts rounding is used.
MARGINS = (1e-13, 1e-11, 1e-9, 1e-7)


def region(
    model: Any, label: Any, *, threshold: float | None = None, on: On = "probability"
) -> tuple[Array, Array]:
    """Return `(A, b)`, with a row for each rival: no class outscores `label` where `A @ x <= b`.

    A rival with the same weight vector gives a row of zeros, which holds everywhere or nowhere.
    """
    classifier = Classifier.of(model, threshold, on)
    scores = classifier.scores(classifier.parameters, classifier.intercept_mark)
    k = classifier.position(label)
    rivals = np.delete(scores, k, axis=1) - scores[:, k, None]
    return rivals[1:].T, 0 - rivals[0]


def nearest(
    model: Any, x: Any, label: Any, *, threshold: float | None = None, on: On = "probability"
) -> Array | None:
    """Return the closest point to `x` at which `label` wins, or None if it wins nowhere.

    The point lies a hair inside the region, so that `predict` gives `label` there.
    """
    classifier = Classifier.of(model, threshold, on)
    A, b = region(model, label, threshold=threshold, on=on)
    point, lengths = _point(classifier, x), np.hypot.reduce(A, axis=1, initial=0.0)
    wins_ties = np.arange(len(A)) >= classifier.position(label)
    if classifier.strategy == "ovr-last":
        wins_ties[-1] = False
        wins_ties |= label == classifier.classes[-1]
    is_ahead = np.where(wins_ties, A @ point <= b, A @ point < b)
    if is_ahead.all():
        return point
    if not is_ahead[lengths == 0].all():
        return None
    A, b, lengths = A[lengths > 0], b[lengths > 0], lengths[lengths > 0]

    sizes, closest = np.abs(classifier.parameters).max(axis=1), point
    for margin in MARGINS:
        room = margin * (sizes[0] + abs(classifier.cut) + sizes[1:] @ np.abs(closest) or 1.0)
        step = _shortest_step(A / lengths[:, None], (b - room - A @ point) / lengths)
        if step is None:
            return None
        closest = point + step
        if (b - A @ closest > 1e-15 * (sizes[0] + sizes[1:] @ np.abs(closest))).all():
            return closest
    return None


def _shortest_step(normals: Array, slack: Array) -> Array | None:
    """Minimise |d| subject to normals @ d <= slack.

    Its dual is a non-negative least squares problem (Lawson and Hanson), whose positive unknowns
    name the constraints that bind. If none can, the caller finds that the step falls short.
    """
    system = -np.vstack([normals.T, slack / np.abs(slack.min())])
    target = np.append(np.zeros(normals.shape[1]), 1)
    pulls, residual = scipy.optimize.nnls(system, target, maxiter=100 * len(slack))
    if residual < 1e-14:
        return None
    return np.linalg.lstsq(normals[pulls > 0], slack[pulls > 0])[0]


def _point(classifier: Classifier, x: Any) -> Array:
    if getattr(getattr(classifier.fitted, "schema", None), "offset", ()):
        raise InputError(
            "This model has an offset, which moves its regions from row to row. Fold one row's "
            "offset into the intercept with Model.from_coefficients, and pass that model."
        )
    x = dict(x) if classifier.is_named_point(x) else x
    if column_names(table := locate(x)) is not None:
        x = classifier.design.matrix(as_table(table, list(classifier.design.inputs))).to_dense()
    point, size = numbers("x", x), classifier.design.n_columns
    if point.size != size or point.shape[:-1] not in ((), (1,)) or not np.isfinite(point).all():
        raise InputError(
            f"x must be one point of {size:,} finite coordinates, but its shape is {point.shape}."
        )
    return point.flatten()
