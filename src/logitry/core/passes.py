"""Passes over the rows: core/passes.cpp, gram.cpp, moments.cpp and sgd.cpp.

θ and results like it are (1 + p, width). Width one means two classes. Weights and offsets may be
None.
"""

import ctypes
from typing import Any

import numpy as np

from logitry.core.library import (
    CODE,
    INDEX,
    WORK_PER_CALL,
    Array,
    Record,
    call,
    changed,
    fields,
    given,
    places,
    sides,
)
from logitry.core.scaling import Scaling
from logitry.core.storage import Storage
from logitry.errors import InputError

MaybeArray = Array | None


def activations(X: Storage, slopes: Array, intercept: MaybeArray = None) -> Array:
    """Return intercept + X slopes: (n, width)."""
    width = slopes.shape[-1]
    slopes, A = given(slopes, (X.n_columns, width)), np.empty((X.n_rows, width))
    if width:
        call("activations", X, width, given(intercept, (width,)), slopes, A)
    return A


def transposed_product(X: Storage, R: Array) -> Array:
    """Return (1, X)ᵀ R."""
    width = R.shape[-1]
    product = np.zeros((1 + X.n_columns, width))
    if width:
        call("transposed_product", X, width, given(R, (X.n_rows, width)), product)
    return product


def probabilities(A: Array, as_logarithms: bool) -> Array:
    """Turn (n, width) activations into (n, classes) probabilities."""
    n_rows, width = len(A), _width(A)
    result = np.empty((n_rows, max(width, 2)))
    call("probabilities", n_rows, width, given(A, (n_rows, width)), as_logarithms, result)
    return result


def loss_and_gradient(
    X: Storage,
    scaling: Scaling,
    labels: Array,
    weights: MaybeArray,
    offset: MaybeArray,
    theta: Array,
) -> tuple[float, Array]:
    """Return the summed cross-entropy and its gradient. The loss is NaN unless both are finite."""
    n_rows, width = X.n_rows, _width(theta)
    rows = given(labels, (n_rows,), CODE), given(weights, (n_rows,)), given(offset, (n_rows, width))
    theta = given(theta, (1 + X.n_columns, width))
    gradient, loss = np.zeros(theta.shape), np.zeros(1)
    call("loss_and_gradient", X, scaling.for_core(X), *rows, width, theta, gradient, loss)
    return loss.item(), gradient


def row_curvature(X: Storage, scaling: Scaling, offset: MaybeArray, theta: Array) -> Array:
    """Return p (1 - p) for two classes, and p for more: (n, width)."""
    width = _width(theta)
    theta, values = given(theta, (1 + X.n_columns, width)), np.empty((X.n_rows, width))
    call("row_curvature", X, scaling.for_core(X), given(offset, values.shape), width, theta, values)
    return values


def hessian_product(
    X: Storage, scaling: Scaling, values: Array, weights: MaybeArray, direction: Array
) -> Array:
    """Multiply by the summed Hessian of rows whose `row_curvature` has these values."""
    product = np.zeros(direction.shape)
    call("hessian_product", *_along(X, scaling, values, weights, direction), product)
    return product


def reach(X: Storage, scaling: Scaling, values: Array, weights: MaybeArray, step: Array) -> float:
    """Return the largest share by which a step changes any row's linearised probability."""
    most = np.zeros(1)
    call("reach", *_along(X, scaling, values, weights, step), most)
    return most.item()


def _along(X: Storage, scaling: Scaling, values: Array, weights: MaybeArray, move: Array) -> Any:
    n_rows, width = X.n_rows, _width(move)
    rows = given(values, (n_rows, width)), given(weights, (n_rows,))
    return X, scaling.for_core(X), *rows, width, given(move, (1 + X.n_columns, width))


def grams(X: Storage, scaling: Scaling, weights: Array, in_float32: bool) -> Array:
    """Return Σ w (1, z)(1, z)ᵀ for each of m columns of weights: (m, 1 + p, 1 + p)."""
    size = 1 + X.n_columns
    result = np.zeros((_width(weights), size, size))
    _add_grams(X, scaling, weights, None, False, in_float32, result)
    return result


def hessian(
    X: Storage, scaling: Scaling, values: Array, weights: MaybeArray, in_float32: bool
) -> Array:
    """Return the matrix that `hessian_product` multiplies by: (1 + p, width, 1 + p, width)."""
    width = _width(values)
    result = np.zeros((1 + X.n_columns, width) * 2)
    _add_grams(X, scaling, values, weights, width > 1, in_float32, result)
    return result


def _add_grams(
    X: Storage,
    scaling: Scaling,
    values: Array,
    weights: MaybeArray,
    by_pairs: bool,
    in_float32: bool,
    result: Array,
) -> None:
    n_rows, width = X.n_rows, values.shape[1]
    rows = given(values, (n_rows, width)), given(weights, (n_rows,))
    # A scattered cell costs about eight dense ones. Each call also writes the whole result.
    fullness = min(8 * (1 + X.n_cells / (1 + n_rows)) / (1 + X.n_columns), 1)
    step = max(1024, int(2 * WORK_PER_CALL / (result.size * fullness**2)))
    for first in range(0, n_rows, step):
        part = by_pairs, in_float32, first, min(step, n_rows - first)
        call("add_grams", X, scaling.for_core(X), *rows, width, *part, result)


def column_moments(X: Storage, scaling: Scaling, weights: Array) -> Array:
    """Return Σ_i w_i z_ij and Σ_i w_i z_ij², led by those of the constant: (1 + p, 2, m)."""
    width = _width(weights)
    weights, result = given(weights, (X.n_rows, width)), np.zeros((1 + X.n_columns, 2, width))
    call("column_moments", X, scaling.for_core(X), width, weights, result)
    return result


def row_squares(X: Storage, scaling: Scaling, factors: Array) -> Array:
    """Return Σ_j factor_j z_ij² for each row."""
    result = np.empty(X.n_rows)
    call("row_squares", X, scaling.for_core(X), given(factors, (X.n_columns,)), result)
    return result


def median_sizes(X: Array, scaling: Scaling, limit: float) -> Array:
    """Return the median |z| of each column's finite z that are not zero, or one if there are none.

    The results are kept between the limit and its inverse.
    """
    n_rows, n_columns = sides(X)
    change = given(scaling.center, (n_columns,)), given(scaling.unit, (n_columns,))
    sizes = np.empty(n_columns)
    call("median_sizes", n_rows, n_columns, given(X, X.shape), *change, float(limit), sizes)
    return sizes


def rare_border(X: Storage, weights: Array, is_rare: Array) -> tuple[Array, Array]:
    """Return Σ w x_j (1, x_common) and Σ w m x_j² for each rare j, if a row has m rare cells."""
    is_rare = given(is_rare, (X.n_columns,), np.dtype(bool))
    numbers = np.where(is_rare, -np.cumsum(is_rare, dtype=INDEX), np.cumsum(~is_rare, dtype=INDEX))
    n_rare = int(is_rare.sum())
    n_common = X.n_columns - n_rare
    border, diagonal = np.zeros((n_rare, 1 + n_common)), np.zeros(n_rare)
    call("rare_border", X, given(weights, (X.n_rows,)), numbers, n_common, border, diagonal)
    return border, diagonal


class _Schedule(Record):
    _fields_ = (*fields("edges rates shares scales"), ("momentum", ctypes.c_double))


class _Correction(Record):
    _fields_ = fields("anchor drift ridge")


class _Metric(Record):
    _fields_ = fields("root means inverse")


class _Walk(Record):
    _fields_ = fields("theta velocity average")


def descend(
    X: Storage,
    scaling: Scaling,
    outcomes: tuple[Array, MaybeArray, MaybeArray],
    schedule: tuple[Array, Array, Array, Array, float],
    correction: tuple[MaybeArray, Array, Array],
    metric: tuple[Array, Array, Array],
    walk: tuple[Array, Array, Array],
) -> None:
    """Take steps of SGD, which change the walk. The tuples are the records of core/sgd.cpp."""
    (labels, weights, offset), (edges, *by_step, momentum) = outcomes, schedule
    (anchor, drift, ridge), (root, means, inverse) = correction, metric
    n_rows, width, n_steps = X.n_rows, _width(drift), len(edges) - 1
    shape, size = (1 + X.n_columns, width), (1 + X.n_columns) * width
    edges = places(edges, (n_steps + 1,), n_rows + 1, "A minibatch lies outside the rows.")
    if (np.diff(edges) < 0).any():
        raise InputError("Minibatches must follow one another.")
    arguments = (
        given(labels, (n_rows,), CODE),
        given(weights, (n_rows,)),
        given(offset, (n_rows, width)),
        width,
        _Schedule(edges, *(given(each, (n_steps,)) for each in by_step), momentum),
        _Correction(given(anchor, shape), given(drift, shape), given(ridge, (shape[0], 1))),
        _Metric(given(root, (size, size)))
        if len(root)
        else _Metric(None, given(means, shape), given(inverse, shape)),
        _Walk(*(changed(each, shape) for each in walk)),
    )
    # Apart from its rows, a step makes some twenty trips through θ, or two through the root.
    step = max(1, WORK_PER_CALL // (20 * size + 2 * root.size))
    for first in range(0, n_steps, step):
        call("descend", X, scaling.for_core(X), *arguments, first, min(step, n_steps - first))


def _width(array: Array) -> int:
    if not sides(array)[1]:
        raise InputError("Expected a matrix with at least one column.")
    return array.shape[1]
