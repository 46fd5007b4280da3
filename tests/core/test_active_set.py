"""A factor that is altered must solve as a fresh one does, and a lasso step must be exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logitry.core.active_set import LassoModel
from logitry.core.cholesky import SubsetCholesky
from logitry.core.sweeps import best_shifts


def model_of(matrix, l1):
    size = len(matrix)
    model = LassoModel(SubsetCholesky(matrix), np.ones((size, 1), bool), np.zeros((size, 1), bool))
    model.price(l1, 0 * l1)
    return model


@pytest.mark.parametrize("size", [40, 131])
def test_coordinates_come_and_go_and_the_matrix_learns(size):
    rng = np.random.default_rng(0)
    units = np.geomspace(1e-6, 1e6, size)
    root = rng.normal(size=(2 * size, size)) * units
    expected, chosen = root.T @ root, rng.random(size) < 0.6
    model, origin = model_of(expected.copy(), np.zeros((size, 1))), np.zeros((size, 1))
    for _ in range(30):
        chosen[rng.choice(size, 2, replace=False)] ^= True
        s = rng.normal(size=size) / units
        y = root.T @ (rng.uniform(0.5, 2, len(root)) * (root @ s))
        model.learn((origin, origin), (s[:, None], y[:, None]), 1.0)
        foreseen = expected @ s
        expected += np.outer(y, y) / (s @ y) - np.outer(foreseen, foreseen) / (s @ foreseen)
        gradient = rng.normal(size=size) * units
        step = model.hessian.solve(chosen, gradient)
        assert not step[~chosen].any()
        assert_allclose((expected @ step / units)[chosen], (gradient / units)[chosen], atol=1e-10)


@pytest.mark.parametrize("seed", range(30))
def test_the_minimum_meets_the_optimality_conditions(seed):
    """With more columns than rows, repeats among them, and any start."""
    rng = np.random.default_rng(seed)
    n_rows, size = rng.integers(5, 80, 2)
    root = rng.normal(size=(n_rows, size)) + rng.normal(size=(n_rows, 1)) * rng.choice([0, 10])
    root[:, -1] = root[:, 1]
    matrix, pull = root.T @ root, root.T @ rng.normal(size=(n_rows, 1))
    l1 = np.full((size, 1), np.abs(pull).max() * 10 ** rng.uniform(-4, 0))
    l1[0] = 0
    model, theta = model_of(matrix.copy(), l1), rng.normal(size=(size, 1)) * (seed % 2)
    for _ in range(4):  # Each call leaves at most 1e-4 of the violation.
        theta = model.minimize(theta, matrix @ theta - pull, None)
    slope = matrix @ theta - pull
    assert (np.abs(slope) <= l1 + 1e-6 * l1[1]).all()
    assert_allclose(slope[theta != 0], -(l1 * np.sign(theta))[theta != 0], atol=1e-6 * l1[1, 0])


@pytest.mark.parametrize("l2", [0, 0.7])
@pytest.mark.parametrize("width", [3, 4, 9])
def test_no_shift_of_all_classes_has_a_lower_penalty(width, l2):
    rng, ones = np.random.default_rng(0), np.ones((200, 1))
    theta = rng.normal(size=(200, width)) * (rng.random((200, width)) < 0.7)
    best = theta - best_shifts(theta, ones, l2 * ones, ones > 0)
    shifted = best[:, None] + np.array([0, -0.1, 0.1, -1e-6, 1e-6])[:, None]
    penalties = (np.abs(shifted) + l2 * shifted**2 / 2).sum(axis=2)
    assert (penalties[:, :1] <= penalties + 1e-14).all()


def test_a_repeated_column_can_join_and_leave():
    root = np.random.default_rng(1).normal(size=(20, 5))
    root[:, 4] = root[:, 0]
    matrix, gradient = root.T @ root, root.T @ np.arange(20.0)
    cholesky = SubsetCholesky(matrix)
    for members in ([0, 1, 2], [0, 1, 2, 4], [1, 2, 4], []):
        chosen = np.isin(np.arange(5), members)
        assert_allclose((matrix @ cholesky.solve(chosen, gradient))[chosen], gradient[chosen])
