"""Maxima and derivatives of a plainly written likelihood, by differences."""

import numpy as np
from scipy.optimize import minimize


def derivative(function, at, step=1e-5):
    """The last axis is that of the argument."""
    moves = step * np.eye(len(at))
    return np.stack([(function(at + m) - function(at - m)) / (2 * step) for m in moves], axis=-1)


def hessian(function, at):
    return derivative(lambda v: derivative(function, v, 1e-4), at, 1e-4)


def lowest(function, start):
    with np.errstate(all="ignore"):
        options = {"xatol": 1e-8, "fatol": 1e-12, "maxfev": 20_000, "adaptive": True}
        return minimize(function, start, method="Nelder-Mead", options=options)


def sandwich(losses, at, weights, clusters=None):
    """`losses` gives one for each independent unit, and `weights` repeat those."""
    bread = np.linalg.inv(hessian(lambda v: weights @ losses(v), at))
    scores = derivative(losses, at) @ bread
    if clusters is None:
        return scores.T @ (weights[:, None] * scores)
    sums = np.array([weights[clusters == c] @ scores[clusters == c] for c in np.unique(clusters)])
    return sums.T @ sums * len(sums) / (len(sums) - 1)


def profile_drop(function, at, place, value):
    """Twice the rise of the least of a function, once one argument is held at a value."""
    held = lowest(lambda v: function(np.insert(v, place, value)), np.delete(at, place))
    return 2 * (held.fun - function(at))
