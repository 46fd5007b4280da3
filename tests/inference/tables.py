"""Small random tables, about half of them separated, and a full check of the verdict on each."""

import numpy as np
from inference import plain
from pytest import approx
from scipy.linalg import orth

import logitry


def random_table(seed):
    rng = np.random.default_rng(seed)
    while True:
        n_classes, n_columns = rng.choice([2, 2, 3, 4]), rng.integers(1, 5)
        n_rows = rng.integers(3, 14) * n_classes + n_columns
        kinds = [
            rng.normal(size=(n_rows, n_columns)),
            rng.integers(-2, 3, (n_rows, n_columns)),
            rng.random((n_rows, n_columns)) < rng.choice([0.15, 0.5, 0.85]),
        ]
        X = np.choose(rng.integers(0, 3, n_columns), kinds).astype(float)
        scores = X @ rng.normal(scale=rng.choice([0.3, 1, 3]), size=(n_columns, n_classes))
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        if len(set(y)) == n_classes and np.linalg.matrix_rank(plain.with_ones(X)) > n_columns:
            units = 2.0 ** rng.integers(-20, 20, n_columns) if seed % 3 == 0 else np.ones(n_columns)
            return X + rng.choice([0, 0, 0, 20], n_columns), y, units


def check_table(seed):
    """Compare verdict, rows, signs, finite estimates and their errors. Say if it was separated."""
    X, y, units = random_table(seed)
    Z = plain.with_ones(X)
    closed, signs = plain.separation(Z, y)
    model, warned = plain.fit(X * units, y)
    assert warned == [logitry.SeparationWarning] * int(closed.any())
    assert model.report.status == ("separated" if closed.any() else "converged")
    if not closed.any():
        return False

    found, units = model.inference.separation, np.tile(np.r_[1, units], y.max())
    perfect = closed.sum(axis=1) == y.max()
    assert found.perfect_rows == tuple(np.bincount(y[perfect], minlength=y.max() + 1))
    assert found.partial_rows == (closed.any(axis=1) & ~perfect).sum()
    estimates, errors = (plain.column(model, name) * units for name in ("estimate", "std_error"))
    either = found.undetermined[:, -y.max() :].T.ravel()
    ours = [
        {-1, 1} if e else {np.sign(v)} if np.isinf(v) else set()
        for v, e in zip(estimates, either, strict=True)
    ]
    assert ours == signs

    offset, finite = -1000.0 * closed, np.isfinite(estimates)
    limit = plain.newton(Z, y, offset)
    seen = orth(plain.information(Z, 0 * limit, offset), rcond=1e-12)
    inverse = np.linalg.inv(seen.T @ plain.information(Z, limit, offset) @ seen)
    wanted = np.sqrt((seen @ inverse @ seen.T).diagonal()[finite])
    # Past this size the textbook arithmetic has too few digits left to judge by.
    sound = wanted < 1e4
    assert errors[finite][sound] == approx(wanted[sound], rel=1e-4)
    assert (np.abs(estimates[finite] - limit[finite]) <= 1e-4 * wanted).all()
    assert model.log_likelihood == approx(plain.log_likelihood(Z, y, limit, offset), abs=1e-7)
    predicted = np.log(model.predict_proba(X * units[1 : Z.shape[1]])[np.arange(len(y)), y])
    assert predicted.sum() == approx(model.log_likelihood, abs=1e-6)
    return True
