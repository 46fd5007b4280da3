"""Every pair of options, against an independent optimum and covariance.

Each seed draws other cases and rows. LOGITRY_SWEEP=0-100 tries that range of them.
"""

import os
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sweep import cases, reference
from sweep.study import Reference, Study

import logitry

FIRST, _, LAST = os.environ.get("LOGITRY_SWEEP", "0-1").partition("-")
SEEDS = range(int(FIRST), int(LAST))
FITS = [((seed, i), case) for seed in SEEDS for i, case in enumerate(cases.covering(seed))]
# Within these limits its start is so far out that every row is certain.
WILD = "softmax no_intercept lasso monotone model float32 parquet start auto tall tight shifted"
FITS.append(((26, 1), dict(zip(cases.AXES, WILD.split(), strict=True))))
REFUSALS = list(cases.refusals(SEEDS[0]))
ROUNDING = 1e-11


def name(case):
    return "-".join(case.values())


def fitted(study, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", logitry.LogitryWarning)
        return study.fit(folder)


@pytest.mark.parametrize(("case", "reason"), REFUSALS, ids=[name(case) for case, _ in REFUSALS])
def test_a_refusal_gives_its_reason(case, reason, tmp_path):
    with pytest.raises(logitry.InputError, match=reason):
        fitted(Study((0, 0), case), tmp_path)


@pytest.mark.parametrize(("seed", "case"), FITS, ids=[f"{s}.{i}-{name(c)}" for (s, i), c in FITS])
def test_a_fit_is_the_optimum_or_says_how_far_off_it_is(seed, case, tmp_path):
    study = Study(seed, case)
    try:
        model = fitted(study, tmp_path)
    except logitry.InputError as error:
        assert is_excused(study, str(error)), error
        return
    truth = Reference(study, model.terms)
    v, program, report = truth.parameters(model), truth.program, model.report
    assert (program.G @ v <= program.h + 1e-15 * np.abs(program.G) @ np.abs(v)).all()
    assert_allclose(v[~program.free], program.start[~program.free], 1e-14)

    is_short = any("solver stopped" in notice for notice in model.notices)
    assert is_short or report.status in ("converged", "separated")
    is_limited = study.stop == "early" or study.solver in ("gd", "sgd")
    is_absurd = any("far worse than guessing" in notice for notice in model.notices)
    # A solver that follows a separating term within its limits cannot tell how far it has come.
    is_adrift = (
        study.penalty_factor and study.shape != "penalty_factor" and report.status == "separated"
    )
    assert is_limited or is_absurd or is_adrift or not is_short, model.notices
    if study.penalty != "firth":
        check_optimum(study, truth, model, is_limited)
    if study.alpha or is_short:
        return
    places, _, is_estimable = listed(truth, model)
    program.free[places[~is_estimable]] = False
    if study.penalty == "firth":
        assert program.firth(v)[0] - program.firth(program.firth_solution(v))[0] < 1e-7
    if report.status == "converged":
        check_covariance(study, truth, model)
    elif study.data != "wide":  # Those signs take too many programs.
        check_signs(truth, model)


def test_a_damped_step_can_take_an_outlier_far_out(tmp_path):
    axes = "softmax zero_weights lasso limits model float32 dask estimator cd wide loose outlier"
    study = Study((147, 53), dict(zip(cases.AXES, axes.split(), strict=True)))
    model = fitted(study, tmp_path)
    assert model.report.status == "converged" and model.report.passes < 1000
    check_optimum(study, Reference(study, model.terms), model, is_limited=False)


@pytest.mark.parametrize("draw", range(136, 150))
@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("family", ["binary", "softmax"])
def test_uncentred_columns_hide_no_soft_direction(family, solver, draw, tmp_path):
    axes = f"{family} no_intercept ridge free model float64 memory fit {solver} wide loose shifted"
    study = Study((18, draw), dict(zip(cases.AXES, axes.split(), strict=True)))
    model = fitted(study, tmp_path)
    assert model.report.status == "converged" and model.report.passes < 200
    check_optimum(study, Reference(study, model.terms), model, is_limited=False)


@pytest.mark.parametrize(
    ("draw", "axes"),
    [
        ((213, 90), "polars fit dual tall loose collinear"),
        ((347, 143), "dask estimator dual wide tight redundant"),
    ],
)
def test_a_small_residual_hides_no_soft_direction(draw, axes, tmp_path):
    axes = f"binary zero_weights ridge free model float64 {axes}"
    study = Study(draw, dict(zip(cases.AXES, axes.split(), strict=True)))
    model = fitted(study, tmp_path)
    assert model.report.status == "converged"
    check_optimum(study, Reference(study, model.terms), model, is_limited=False)


def test_a_far_row_between_two_classes_keeps_the_digits_of_its_leverage(tmp_path):
    axes = "softmax no_intercept firth free HC3 float64 csv fit auto small loose outlier"
    study = Study((511, 32), dict(zip(cases.AXES, axes.split(), strict=True)))
    model = fitted(study, tmp_path)
    found = np.sqrt(model.covariance().diagonal())
    # The definition, worked to fifty digits at these coefficients. One leverage is 1 - 1e-6.
    exact = [4.983969, 8.161945, 0.3420126, 55.88000, 8.910108, 6.869396, 0.7094869, 59.02485]
    assert_allclose(found, exact, 1e-3)


HARD_CASES = {
    "a survey error far under the model's own": (
        (628, 6),
        "softmax offset none free survey stacked stream start gd tall tight outlier",
    ),
    "an HC0 error far under the model's own, by an outlier": (
        (656, 129),
        "softmax weights none free HC0 float64 dask fit gd tall tight outlier",
    ),
    "an HC0 error far under the model's own, near separation": (
        (646, 138),
        "softmax zero_weights none free HC0 stacked memory fit newton small tight separated",
    ),
    "an HC3 error far under the model's own, near separation": (
        (646, 138),
        "softmax zero_weights none free HC3 stacked dask fit newton tall tight separated",
    ),
    "a coefficient held at a huge limit": (
        (718, 0),
        "ordinal zero_weights group_lasso limits model stacked stream path cd tall tight scaled",
    ),
    "a far row that gains curvature in the last step": (
        (712, 74),
        "softmax no_intercept none monotone HC0 float64 csv fit cd tall loose outlier",
    ),
    "separation by a redundant level within an ordering": (
        (2033, 94),
        "ordinal offset lasso monotone model codes pandas fit cd tall loose wide",
    ),
    "separation behind a tie that bears no load": (
        (1035, 118),
        "softmax weights none monotone model stacked memory fit auto small tight separated",
    ),
}


@pytest.mark.parametrize(("draw", "axes"), HARD_CASES.values(), ids=HARD_CASES)
def test_a_hard_case_meets_the_same_checks(draw, axes, tmp_path):
    case = dict(zip(cases.AXES, axes.split(), strict=True))
    test_a_fit_is_the_optimum_or_says_how_far_off_it_is(draw, case, tmp_path)


@pytest.mark.parametrize(
    ("draw", "axes"),
    [
        ((206, 62), "binary zero_weights ridge codes path dual small separated"),
        ((18, 17), "softmax plain lasso codes path cd wide separated"),
        ((18, 7), "ordinal plain lasso codes path cd wide separated"),
        ((18, 1), "binary plain ridge codes fit newton-cg small redundant"),
        ((18, 3), "softmax plain ridge stacked fit newton-cg small redundant"),
    ],
)
def test_unpenalised_terms_with_no_one_optimum_do_not_run_away(draw, axes, tmp_path):
    names = "family", "rows", "penalty", "storage", "call", "solver", "plan", "data"
    case = {"shape": "penalty_factor", "cov": "model", "source": "memory", "stop": "tight"}
    study = Study(draw, case | dict(zip(names, axes.split(), strict=True)))
    model = fitted(study, tmp_path)
    assert np.abs(model.coef).max() < 1000
    assert not any("solver stopped" in notice for notice in model.notices)
    check_optimum(study, Reference(study, model.terms), model, is_limited=False)


def is_excused(study, message):
    """Whether the rows, and not the options, explain a refusal."""
    is_redundant = study.data in ("wide", "redundant") or (study.in_sets and study.data == "rare")
    n_varied = sum(np.ptp(study.y[study.unit == each]) > 0 for each in set(study.unit))
    n_terms = study.X.shape[1] + sum(map(max, study.factors.values()))
    is_few = study.data == "wide" or (study.in_sets and n_varied <= n_terms)
    is_forced = study.data == "scaled" and study.shape == "limits" and study.storage == "list"
    is_far_out = is_forced or study.data in ("wide", "separated", "outlier")
    reasons = {
        "this process's memory": study.source in ("stream", "dask") or study.storage == "device",
        "exact combination": is_redundant and study.shape != "free",
        "more rows than coefficients": is_few and study.cov == "HC1",
        "only one cluster in stratum": study.in_sets and study.data == "wide",
        "finite estimate share one": study.in_sets and study.data in ("rare", "separated", "wide"),
        "less the leverage": is_far_out and study.cov == "HC3",
    }
    return any(reasons[words] for words in reasons if words in message)


def check_optimum(study, truth, model, is_limited):
    program, report = truth.program, model.report
    value, least = program.value(truth.parameters(model)), program.value(program.solution())
    if report.status == "separated":
        assert program.is_separated()
        assert is_limited or value - least < 1e-7 + study.tol * value
        return
    assert report.status != "converged" or not program.is_separated()
    excess = 1 - least / value
    assert excess > -1e-9 or value < 1e-7, "The reference fell short."
    assert report.objective == pytest.approx(value, rel=1e-9)
    if report.status == "converged":
        assert excess <= 10 * study.tol
    if report.certified:
        assert excess <= report.gap + ROUNDING


def listed(truth, model):
    """Return the place, sign and estimability of each row of the table of coefficients."""
    table, places = model.coefficients(), []
    for label, term in table.select("class", "term").rows():
        k = list(map(str, model.classes)).index(label) if truth.width > 1 else 0
        places.append(truth.places[model.terms.index(term), k] if term in model.terms else k)
    places, signs = np.array(places), np.ones(len(table))
    if truth.study.family == "ordinal":
        is_cut = ~table["term"].is_in(model.terms).to_numpy()
        places[is_cut], signs[is_cut] = range(truth.n_intercepts), -1
    return places, signs, table["estimate"].is_not_null().to_numpy()


def check_signs(truth, model):
    program, (places, signs, _) = truth.program, listed(truth, model)
    effects = np.linalg.inv(truth.to_scaled)[places] * signs[:, None]
    rises, falls = (np.array([program.can_rise(side * e) for e in effects]) for side in (1, -1))
    found = model.coefficients()["estimate"].to_numpy()
    assert np.isinf(found).tolist() == (rises | falls).tolist()
    assert (rises[found == np.inf]).all() and (falls[found == -np.inf]).all()
    n_open = re.search(r"do not determine (\d+) of the signs", " ".join(model.notices))
    assert int(n_open[1] if n_open else 0) == (rises & falls).sum()


def check_covariance(study, truth, model):
    program, v = truth.program, truth.parameters(model)
    is_reached = program.h - program.G @ v <= 1e-15 * np.abs(program.G) @ np.abs(v)
    held = np.vstack([program.G[is_reached], np.eye(len(v))[~program.free]])
    span = linalg.null_space(held) if len(held) else np.eye(len(v))
    if not span.size:
        assert np.isnan(model.covariance()).all()
        return
    if model.inference.covariance_factor is None:  # Limits far out can leave the likelihood flat.
        assert np.linalg.cond(span.T @ program.information(v) @ span) > 1e14
        return
    kind = "HC0" if study.rows == "class_weight" and study.cov == "model" else study.cov
    _, firsts, clusters = np.unique(study.cluster, return_index=True, return_inverse=True)
    weights = truth.counts, truth.importance, clusters[truth.rows], study.stratum[firsts]
    places, signs, _ = listed(truth, model)
    back = linalg.solve_triangular(truth.to_scaled, np.eye(len(v)))[places] * signs[:, None]
    wanted, own = (
        back @ reference.covariance(each, truth.likelihood, v, span, *weights) @ back.T
        for each in (kind, "model")
    )

    found = model.covariance()
    has_error = np.isfinite(found.diagonal())
    moves = np.abs(span).max(axis=1)[places] > 1e-9
    fits_clusters = wanted.diagonal() < 1e-7 * own.diagonal()
    assert ((has_error == moves) | (fits_clusters & ~has_error)).all()
    found, wanted = (each[np.ix_(has_error, has_error)] for each in (found, wanted))
    errors = np.sqrt(wanted.diagonal())
    # On many rows the model's own is from before the last step, which changes it by under 1e-3.
    slack = 1e-5 if kind != "model" or (study.plan == "small" and study.data != "tall") else 2e-3
    assert_allclose(found / np.outer(errors, errors), wanted / np.outer(errors, errors), 0, slack)
