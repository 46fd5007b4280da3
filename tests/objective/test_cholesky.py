"""A factor that is altered must solve as one made afresh does."""

import numpy as np
from numpy.testing import assert_allclose

from logitry.objective.cholesky import SubsetCholesky


def test_coordinates_come_and_go_and_the_matrix_changes(monkeypatch):
    rng = np.random.default_rng(0)
    units = np.geomspace(1e-6, 1e6, 40)
    root = rng.normal(size=(60, 40)) * units
    cholesky, chosen = SubsetCholesky(root.T @ root), rng.random(40) < 0.6
    expected = root.T @ root
    cholesky.solve(chosen, units)
    monkeypatch.setattr(cholesky, "_factorize", None)  # It must not be needed again.
    for row in range(30):
        chosen[rng.choice(40, 2, replace=False)] ^= True
        gained, lost = rng.normal(size=40) * units, root[row] / 2
        cholesky.exchange(gained, lost)
        expected += np.outer(gained, gained) - np.outer(lost, lost)
        gradient = rng.normal(size=40) * units
        step = cholesky.solve(chosen, gradient)
        assert not step[~chosen].any()
        assert_allclose((expected @ step / units)[chosen], (gradient / units)[chosen], atol=1e-10)


def test_a_repeated_column_can_join_and_leave():
    root = np.random.default_rng(1).normal(size=(20, 5))
    root[:, 4] = root[:, 0]
    matrix, gradient = root.T @ root, root.T @ np.arange(20.0)
    cholesky = SubsetCholesky(matrix)
    for members in ([0, 1, 2], [0, 1, 2, 4], [1, 2, 4], []):
        chosen = np.isin(np.arange(5), members)
        assert_allclose((matrix @ cholesky.solve(chosen, gradient))[chosen], gradient[chosen])
