import numpy as np
import pytest


@pytest.fixture
def make_rows():
    """Overlapping classes 0, 1, ... on columns of unequal centres and spreads."""

    def make(n_classes=2, n_rows=240, n_columns=4, seed=0):
        rng = np.random.default_rng(seed)
        Z = rng.normal(size=(n_rows, n_columns))
        scores = Z @ rng.normal(size=(n_columns, n_classes)) * 1.5 / np.sqrt(n_columns)
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        return Z * np.linspace(0.5, 3, n_columns) + np.linspace(-1, 2, n_columns), y

    return make


@pytest.fixture
def their_estimator():
    """scikit-learn's own ridge, solved to the last digits."""
    from sklearn.linear_model import LogisticRegression

    return lambda **options: LogisticRegression(solver="newton-cg", tol=1e-10, **options)
