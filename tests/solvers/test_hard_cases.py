"""Kinds of input that trip other libraries, for each solver, storage kind and class count."""

import numpy as np
import pytest
from truth import STORAGE, draw

import logitry


def wild_units(base):
    return base.but(X=base.X * [1e-8, 1e-3, 1e4, 1e9], alpha=0), base.but(alpha=0)


def years_and_timestamps(base):
    tame = base.but(X=base.X * [5, 2e4, 1, 1])
    return tame.but(X=tame.X + np.array([2015, 1.7e9, 0, 0])), tame


def heavy_tails(base):
    return base.but(X=np.exp(3 * base.X)), None


def placeholder(base):
    """One far-out row, on its right side, adds nothing to the optimum but hides it."""
    others = base.but(weights=np.minimum(np.arange(len(base.y)), 1.0))
    others = others.but(alpha=base.alpha * len(base.y) / (len(base.y) - 1))
    slopes = others.solution()[1]
    X, y = base.X.copy(), base.y.copy()
    X[0, 0], y[0] = 99_999_999, slopes.argmax() if len(slopes) > 1 else slopes[0] > 0
    return base.but(X=X, y=y), others


def wild_weights(base):
    return base.but(weights=10 ** np.random.default_rng(0).uniform(-8, 8, len(base.y))), None


def ignored_rows(base):
    weights = np.arange(len(base.y)) % 3.0
    X = base.X * np.where(weights > 0, 1, 1e6)[:, None]
    return base.but(X=X, weights=weights), base.but(weights=weights)


def nearly_equal_columns(base):
    X = base.X.copy()
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    return base.but(X=X, alpha=0), base.but(alpha=0)


def redundant_columns(base):
    extra = [base.X[:, 1], np.full(len(base.y), 7.3), np.zeros(len(base.y))]
    return base.but(X=np.column_stack([base.X, *extra])), None


def more_columns_than_rows(base):
    return draw(1, 15, 30, base.n_classes, alpha=1e-6, l1_ratio=base.l1_ratio), None


def separable(base):
    scores = base.X[:, : base.n_classes]
    return base.but(y=scores.argmax(axis=1), alpha=1e-8), None


def crushing_penalty(base):
    return base.but(alpha=1e8), None


def class_of_one_row(base):
    y = base.y % (base.n_classes - 1)
    y[0] = base.n_classes - 1
    return base.but(y=y, alpha=1e-4), None


def no_intercept(base):
    return base.but(X=base.X + 3, fit_intercept=False), None


def offsets_and_an_unpenalised_column(base):
    offset = np.random.default_rng(0).normal(2, 3, size=(len(base.y), base.width))
    return base.but(offset=offset, factors=np.array([0, 1, 5, 1.0])), None


KINDS = [
    wild_units,
    years_and_timestamps,
    heavy_tails,
    placeholder,
    wild_weights,
    ignored_rows,
    nearly_equal_columns,
    redundant_columns,
    more_columns_than_rows,
    separable,
    crushing_penalty,
    class_of_one_row,
    no_intercept,
    offsets_and_an_unpenalised_column,
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd"])
def test_the_optimum_is_reached(kind, n_classes, solver):
    problem, tame = kind(draw(0, 300, 4, n_classes, alpha=0.003, l1_ratio=float(solver == "cd")))
    optimum = (tame or problem).optimum() * (299 / 300 if kind is placeholder else 1)
    for name, storage in STORAGE.items():
        fitted = problem.fit(storage, n_blocks=2, solver=solver)
        excess = problem.value(fitted.coefficients) / optimum - 1
        assert fitted.report.status == "converged", name
        assert excess < (1e-8 if fitted.report.certified else 1e-6), name


FAMILIES = [
    ([0], {}),
    ([-1, 1], {}),
    ([-1, 1], {"family": "ordinal"}),
    ([0], {"family": "conditional", "within": "set"}),
]


def in_sets(cuts):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 250))
    y = np.digitize(a - b + rng.logistic(size=250), cuts)
    return {"y": y, "a": a, "b": b, "set": np.arange(250) // 4}


@pytest.mark.filterwarnings("ignore:The outcome does not vary")
@pytest.mark.parametrize("group_lasso", [False, True])
@pytest.mark.parametrize(("cuts", "family"), FAMILIES)
def test_a_lasso_as_faint_as_rounding_is_proven_optimal(cuts, family, group_lasso):
    """On a column of such numbers, the penalty is as good as none."""
    data = in_sets(cuts)
    options = family | {"alpha": 1e-3, "l1_ratio": 1, "group_lasso": group_lasso}
    found = logitry.fit(data | {"a": data["a"] * 1e13}, "y ~ a + b", standardize=False, **options)
    wanted = logitry.fit(data, "y ~ a + b", standardize=False, penalty_factor={"a": 0}, **options)
    assert found.report.status == "converged"
    assert found.report.objective == pytest.approx(wanted.report.objective, rel=1e-12)


@pytest.mark.filterwarnings("ignore:The outcome does not vary")
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("a + b", {"offset": "far"}),
        ("a + b", {"offset": "far", "alpha": 1e-24}),
        ("a + b", {"offset": "far", "alpha": 1e-18, "l1_ratio": 1}),
        ("a + b + far", {"limits": {"far": (1, 1)}, "alpha": 1e-18, "l1_ratio": 1}),
    ],
)
@pytest.mark.parametrize(("cuts", "family"), FAMILIES[:1] + FAMILIES[2:])
def test_huge_forced_log_odds_that_a_term_can_undo_change_nothing(cuts, family, terms, options):
    data = in_sets(cuts)
    found = logitry.fit(data | {"far": 1e5 * data["a"]}, f"y ~ {terms}", **family, **options)
    wanted = logitry.fit(data, "y ~ a + b", **family)
    assert found.report.status == "converged"
    assert found.log_likelihood == pytest.approx(wanted.log_likelihood, rel=1e-8)
