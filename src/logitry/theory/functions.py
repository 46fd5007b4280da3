"""Activation functions and per-row losses. Every loss takes the prediction, then the target."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from logitry.data.examples import numbers
from logitry.errors import InputError
from logitry.families import log_probabilities, probabilities
from logitry.matrices import Array


def logistic(a: ArrayLike) -> Array:
    """Return σ(a) = 1 / (1 + e^-a) for each element."""
    a = numbers("a", a)
    return probabilities(a.reshape(-1, 1))[:, 1].reshape(a.shape)[()]


def softmax(a: ArrayLike, scale: float = 1) -> Array:
    """Return e^(scale a_k) / Σ e^(scale a_l) along the last axis.

    A scale of zero gives equal shares. As it grows, `a · softmax(a, scale)` tends to `max(a)`.
    """
    a = numbers("a", a)
    if not isinstance(scale, Real) or scale != scale:
        raise InputError(f"scale must be a number, not {scale!r}.")
    if not a.ndim or not a.shape[-1]:
        raise InputError("softmax needs one activation per class. For a single one, use logistic.")
    if a.shape[-1] == 1 or scale == 0:
        return np.full(a.shape, 1 / a.shape[-1])
    gaps = _below_top(np.sign(scale) * a.reshape(-1, a.shape[-1]), abs(scale))
    return probabilities(gaps).reshape(a.shape)


def one_hot(y: ArrayLike, n_classes: int | None = None) -> Array:
    """Return for each class number, counted from 0, a row with a one in that place."""
    codes = numbers("y", y)
    if not (np.isfinite(codes) & (codes >= 0) & (codes == np.floor(codes))).all():
        raise InputError("Class numbers must be whole and count from 0.")
    needed = int(codes.max(initial=-1)) + 1
    if n_classes is not None and not (isinstance(n_classes, Integral) and n_classes >= needed):
        raise InputError(
            f"Classes count from 0, so these need at least {needed} of them, not {n_classes!r}."
        )
    return (codes[..., None] == np.arange(needed if n_classes is None else n_classes)).astype(float)


def zero_one_loss(predicted: ArrayLike, target: ArrayLike) -> Array:
    """Return 1 where the predicted class is not the target, and 0 where it is."""
    predicted, target = _paired(np.asarray(predicted), np.asarray(target))
    if predicted.dtype.kind == "f" and (predicted != np.round(predicted)).any():
        raise InputError(
            "zero_one_loss compares classes, and these predictions are not classes. "
            "Decide first, as in zero_one_loss(a > 0, t) or zero_one_loss(p > 0.5, t)."
        )
    kinds = {predicted.dtype.kind, target.dtype.kind}
    if kinds & set("US") and kinds & set("biuf"):
        raise InputError("Text never equals a number. Give both sets of classes in the same form.")
    return np.not_equal(predicted, target).astype(float)


def squared_loss(y: ArrayLike, target: ArrayLike) -> Array:
    """Return ½(y - t)². `y` may be the activation, or its logistic function."""
    y, target = _paired(numbers("y", y), numbers("target", target))
    return (y - target) ** 2 / 2


def cross_entropy(p: ArrayLike, target: ArrayLike) -> Array:
    """Return -t log p - (1 - t) log(1 - p), or -Σ q_k log p_k for each row of an (n, K) array.

    The targets of K classes are class numbers, or rows q that sum to one. A probability that has
    rounded to 0 or 1 gives infinity, which `cross_entropy_from_activations` avoids.
    """
    p, q = _with_targets(_shares("p", p), target)
    with np.errstate(divide="ignore"):
        if p.ndim < q.ndim:
            return _expected_loss(q, np.stack([np.log1p(-p), np.log(p)], axis=-1))
        return _expected_loss(q, np.log(_distributions("p", p)))


def cross_entropy_from_activations(a: ArrayLike, target: ArrayLike) -> Array:
    """Return the cross-entropy of `logistic(a)`, or of `softmax(a)` for an (n, K) array.

    No probability is formed on the way, so it is accurate at any activation.
    """
    a, q = _with_targets(numbers("a", a), target)
    scores = np.stack([np.zeros(a.shape), a], axis=-1) if a.ndim < q.ndim else a
    gaps = _below_top(scores.reshape(-1, scores.shape[-1]))
    return _expected_loss(q, log_probabilities(gaps).reshape(scores.shape))


def _below_top(A: Array, scale: Any = 1) -> Array:
    """Return scale (A - its row's maximum), which can overflow only to a harmless -inf."""
    top = A.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(top == A, 0, (A / 2 - top / 2) * scale * 2)


def _with_targets(values: Array, target: ArrayLike) -> tuple[Array, Array]:
    """Return the values, and the targets as distributions. Two classes gain an axis that way."""
    target = numbers("target", target)
    if values.ndim < 2 or values.shape[-1] == 1:
        values, t = _paired(values, _shares("target", target))
        return values, np.stack([1 - t, t], axis=-1)
    q = one_hot(target, values.shape[-1]) if target.ndim < values.ndim else target
    q = _distributions("target", _shares("target", q))
    return _paired(values, np.broadcast_to(q, values.shape) if not target.ndim else q)


def _expected_loss(q: Array, log_p: Array) -> Array:
    return 0.0 - (q * np.where(q > 0, log_p, 0)).sum(axis=-1)


def _shares(name: str, values: ArrayLike) -> Array:
    shares = numbers(name, values)
    if (outside := (shares < 0) | (shares > 1)).any():
        raise InputError(f"{name} must lie from 0 to 1, but it holds {shares[outside][0]:g}.")
    return shares


def _distributions(name: str, rows: Array) -> Array:
    if not np.allclose(rows.sum(axis=-1), 1):
        raise InputError(
            f"Each row of {name} is a distribution over the classes, and must sum to one. "
            "For two classes, a flat array of the second one's probabilities will do."
        )
    return rows


def _paired(first: Array, second: Array) -> tuple[Array, Array]:
    """Let a single value stand for all rows, but never cross a column with a row."""
    if first.ndim and second.ndim and first.shape != second.shape:
        raise InputError(
            f"The predictions have the shape {first.shape} and the targets {second.shape}. "
            "Give one target for each prediction."
        )
    first, second = np.broadcast_arrays(first, second)
    return first, second
