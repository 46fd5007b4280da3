"""Textbook answers, written without any of the library's own machinery."""

import warnings

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.special import log_softmax, softmax

import logitry


def fit(X, y, weights=None, **options):
    """Fit the columns of an array. Return the model and the categories of its warnings."""
    data = {f"x{j}": column for j, column in enumerate(np.asarray(X, float).T)}
    formula = "y ~ " + " + ".join(data or "1") + options.pop("suffix", "")
    data |= {"y": y} | options.pop("columns", {})
    if weights is not None:
        data["w"], options["weights"] = weights, "w"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = logitry.fit(data, formula, **options)
    return model, [each.category for each in caught]


def column(model, name):
    return model.coefficients()[name].to_numpy()


def draw(rng, n_rows, n_columns, n_classes=2, scale=0.7):
    X = rng.normal(size=(n_rows, n_columns))
    scores = X @ rng.normal(scale=scale, size=(n_columns, n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def scores_of(Z, v):
    """`v` holds each class but the first in turn, as the table of coefficients does."""
    return np.column_stack([np.zeros(len(Z)), Z @ v.reshape(-1, Z.shape[1]).T])


def log_likelihood(Z, y, v, offset=0):
    return log_softmax(scores_of(Z, v) + offset, axis=1)[np.arange(len(y)), y].sum()


def information(Z, v, offset=0):
    P = softmax(scores_of(Z, v) + offset, axis=1)[:, 1:]
    W = P[:, :, None] * (np.eye(P.shape[1]) - P[:, None, :])
    return np.einsum("nkl,ni,nj->kilj", W, Z, Z).reshape(len(v), len(v))


def row_scores(Z, y, v, offset=0):
    P = softmax(scores_of(Z, v) + offset, axis=1)
    return ((np.eye(P.shape[1])[y] - P)[:, 1:, None] * Z[:, None, :]).reshape(len(Z), -1)


def newton(Z, y, offset=0):
    v = np.zeros(Z.shape[1] * y.max())
    for _ in range(300):
        gradient = row_scores(Z, y, v, offset).sum(axis=0)
        step = np.linalg.lstsq(information(Z, v, offset), gradient)[0]
        v += step / max(1, np.abs(scores_of(Z, step)).max() / 5)
        if gradient @ step < 1e-22:
            break
    return v


def separation(Z, y):
    """Return which (row, class) pairs can be separated, and each coefficient's possible signs."""
    classes = np.eye(y.max() + 1)[:, 1:]
    rows, rivals = np.nonzero(y[:, None] != np.arange(len(classes)))
    A = ((classes[y[rows]] - classes[rivals])[:, :, None] * Z[rows, None]).reshape(len(rows), -1)
    n, size = A.shape
    bounds = [(None, None)] * size + [(0, 1)] * n
    best = linprog(
        np.r_[np.zeros(size), -np.ones(n)], np.c_[-A, np.eye(n)], np.zeros(n), bounds=bounds
    )
    closed = np.zeros((len(y), len(classes)), dtype=bool)
    closed[rows, rivals] = best.x[size:] > 0.5
    signs = [set() for _ in range(size)]
    if closed.any():
        loose = null_space(np.r_[A[~closed[rows, rivals]], np.zeros((1, size))], rcond=1e-10)
        for j in np.flatnonzero(np.abs(loose).max(axis=1) > 1e-9):
            for sign in (-1, 1):
                if linprog(-sign * np.eye(size)[j], -A, np.zeros(n), bounds=(-1, 1)).fun < -1e-9:
                    signs[j].add(sign)
    return closed, signs
