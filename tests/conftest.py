import os
from importlib.metadata import version

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which the limit below must find.
from threadpoolctl import threadpool_limits

from logitry.core import library

# With array-api-compat installed, this release cannot import its own estimator checks otherwise.
if version("scikit-learn").startswith("1.6."):
    os.environ.setdefault("SCIPY_ARRAY_API", "1")

# The tests run side by side, where BLAS's spinning threads would nearly double their time.
threadpool_limits(1, "blas")


@pytest.fixture
def threaded_blas():
    with threadpool_limits(2, "blas"):
        yield


@pytest.fixture(params=library.usable_instruction_sets())
def instruction_set(request, monkeypatch):
    """Run on each build of the core that this processor can."""
    monkeypatch.setattr(library, "active", library.load(request.param))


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
