"""A penalised interaction has terms only for the combinations of levels that occur."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitry

rng = np.random.default_rng(0)
F, G = rng.integers(6, size=(2, 400))
KEPT = (F + 2 * G) % 3 > 0
ROWS = pl.DataFrame({"f": F, "g": G, "x": rng.normal(size=400), "y": rng.integers(2, size=400)})
SEEN = ROWS.filter(KEPT)


@pytest.mark.parametrize("formula", ["y ~ C(f):C(g)", "y ~ C(f) + C(g):x:C(f)"])
@pytest.mark.parametrize("options", [{}, {"memory_limit": "2kB"}])
def test_the_fit_is_that_of_all_cells(formula, options, tmp_path):
    model = logitry.fit(SEEN, formula, alpha=0.01, tol=1e-14, standardize=False, **options)
    # Rows of no weight make no cell. Rows of nearly none give every cell a term that stays at zero.
    weights = pl.Series("w", np.where(KEPT, 1, 1e-30))
    whole = logitry.fit(
        ROWS.with_columns(weights), formula, alpha=0.01, weights="w", tol=1e-14, standardize=False
    )
    plain = logitry.fit(
        ROWS.with_columns(weights.round()),
        formula,
        alpha=0.01,
        weights="w",
        tol=1e-14,
        standardize=False,
    )
    assert model.terms == plain.terms
    assert len(model.terms) < len(whole.terms)
    by_name = dict(zip(whole.terms, whole.coef[0], strict=True))
    assert_allclose(model.coef[0], [by_name[term] for term in model.terms], atol=1e-7)
    assert_allclose(model.predict_proba(ROWS), whole.predict_proba(ROWS), atol=1e-7)
    model.save(tmp_path / "model.json")
    for again in (logitry.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (again.predict_proba(ROWS) == model.predict_proba(ROWS)).all()


def test_each_term_is_named_after_its_own_cell():
    model = logitry.fit(SEEN, "y ~ C(g):x:C(f)", alpha=0.01)
    coef = dict(zip(model.terms, model.coef[0], strict=True))
    expected = [x * coef.get(f"g[{g}]:x:f[{f}]", 0) for f, g, x, _ in ROWS.rows()]
    assert_allclose(model.activations(ROWS) - model.intercept, expected, atol=1e-12)


def test_forty_million_cells_cost_only_those_seen():
    site, ad = np.arange(16_000) % 8000, rng.permutation(16_000) % 5000
    rows = {"site": site, "ad": ad, "y": rng.integers(2, size=16_000)}
    model = logitry.fit(rows, "y ~ C(site):C(ad)", alpha=0.01)
    assert len(model.terms) == len(set(zip(site, ad, strict=True)))
