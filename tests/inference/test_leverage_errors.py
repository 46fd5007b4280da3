"""HC1 and HC3, against their definitions."""

import numpy as np
import polars as pl
import pytest
from inference import plain
from numpy.random import default_rng
from pytest import approx
from scipy.special import expit

import logitry


def leaving_out(Z, y, v, offset=0):
    """The sum of the squares of the Newton steps that leaving out each row would bring."""
    offset = np.broadcast_to(offset, (len(y), y.max() + 1))
    steps = [
        np.linalg.solve(plain.information(Z[rest], v, offset[rest]), score)
        for rest, score in zip(
            ~np.eye(len(y), dtype=bool), plain.row_scores(Z, y, v, offset), strict=True
        )
    ]
    return np.transpose(steps) @ steps


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weights_count_as_rows(n_classes, tmp_path):
    rng = default_rng(n_classes)
    X, y = plain.draw(rng, 70, 2, n_classes)
    weights, offset = rng.integers(0, 4, 70), rng.normal(size=70)
    rows = np.arange(70).repeat(weights)
    Z, shifts = plain.with_ones(X)[rows], np.outer(offset[rows], np.arange(n_classes) > 0)
    v = plain.newton(Z, y[rows], shifts)
    models = {
        cov: plain.fit(X, y, weights, cov=cov, offset="o", columns={"o": offset})[0]
        for cov in ("HC0", "HC1", "HC3")
    }
    wanted = models["HC0"].covariance() * len(rows) / (len(rows) - len(v))
    assert models["HC1"].covariance() == approx(wanted)
    assert models["HC3"].covariance() == approx(leaving_out(Z, y[rows], v, shifts))
    models["HC3"].save(tmp_path / "model.json")
    assert "HC3" in str(logitry.load(tmp_path / "model.json").summary())


def test_separated_rows_and_redundant_terms_have_no_say():
    X, y = plain.draw(default_rng(0), 60, 1)
    marked = np.isin(np.arange(60), np.flatnonzero(y)[:4])
    found = plain.fit(np.c_[X, marked, 2 * X], y, cov="HC3")[0].covariance()
    assert found[:2, :2] == approx(plain.fit(X[~marked], y[~marked], cov="HC3")[0].covariance())
    assert np.isnan(found[2:]).all()


def test_nearly_collinear_columns_keep_their_digits():
    X, y = plain.draw(default_rng(1), 80, 2)
    found = plain.fit(np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 1]], y, cov="HC3")[0]
    wanted = plain.fit(X, y, cov="HC3")[0]
    assert plain.column(found, "z")[2] == approx(plain.column(wanted, "z")[2], rel=1e-6)


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_a_stream_gives_the_same_errors(cov, tmp_path):
    X, y = plain.draw(default_rng(2), 20_000, 2, 3)
    frame = pl.DataFrame({"a": X[:, 0], "g": X[:, 1].round().clip(-1, 1), "y": y})
    frame.write_parquet(tmp_path / "rows.parquet")
    found = logitry.fit(tmp_path / "rows.parquet", "y ~ a * C(g)", cov=cov, memory_limit="1MB")
    assert found.covariance() == approx(logitry.fit(frame, "y ~ a * C(g)", cov=cov).covariance())


def test_what_is_undefined_is_refused():
    data = {"g": list("aaaab"), "y": [0, 1, 0, 1, 1], "w": [0.2] * 5}
    with pytest.raises(logitry.InputError, match="leverage"):
        logitry.fit(data, "y ~ g", firth=True, cov="HC3")
    with pytest.raises(logitry.InputError, match="more rows than coefficients"):
        logitry.fit(data, "y ~ 1", weights="w", cov="HC1")


def test_a_leverage_near_one_keeps_its_digits_among_many_rows():
    rng = default_rng(2)
    X, y = plain.draw(rng, 30_000, 2)
    X[:, 1] = rng.normal(size=len(y))
    X[0, 1], y[0] = 1e6, 0
    model, Z = plain.fit(X, y, cov="HC3")[0], plain.with_ones(X)
    v = plain.column(model, "estimate")
    V, p = np.linalg.inv(plain.information(Z, v)), expit(Z @ v)
    leverages = p * (1 - p) * (Z @ V * Z).sum(axis=1)
    steps = Z @ V * ((y - p) / (1 - leverages))[:, None]
    assert leverages[0] > 0.9999
    assert plain.column(model, "std_error") == approx(np.linalg.norm(steps, axis=0), rel=1e-6)


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_a_row_far_out_in_two_columns_does_not_swamp_the_others(seed):
    rng = default_rng(seed)
    X = rng.normal(size=(200, 3))
    y = (X[:, 2] + rng.logistic(size=200) > 0) * 1
    X[0, :2] = 1e5
    model = plain.fit(X, y, firth=True, cov="HC3")[0]
    wanted = leaving_out(plain.with_ones(X), y, plain.column(model, "estimate"))
    assert model.covariance().diagonal() == approx(wanted.diagonal(), rel=1e-4)
