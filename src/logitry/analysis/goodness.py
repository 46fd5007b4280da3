"""Tests of a model as a whole: against no terms at all, and against the rows that it was fitted to.

Hosmer and Lemeshow (1980), Goodness of fit tests for the multiple logistic regression model; for
more than two classes, Fagerland, Hosmer and Bofin (2008), Multinomial goodness-of-fit tests for
logistic regression models.
"""

from functools import partial

import numpy as np
import polars as pl

from logitry.analysis.brant import brant
from logitry.analysis.diagnostics import Cases
from logitry.analysis.likelihood import objective_of, profile_of
from logitry.analysis.tables import AT_LIMIT, chi_square_tests, inference_of
from logitry.data.encoding.bases import Distribution
from logitry.data.source import Located, Source
from logitry.data.tables.table import Table
from logitry.errors import DataWarning, InputError, SeparationWarning, warn
from logitry.fitted.fitted import Fitted
from logitry.fitted.rows import open_training_rows
from logitry.fitted.sets import dataset_of
from logitry.inference import Inference
from logitry.matrices import Array

_GROUPS = 10
# Equal rows must share a group, though products in different chunks may round differently.
_DECIMALS = 10
# With fewer cases in the average row, deviances are far from chi-squared.
_FEWEST_TRIALS = 5


def goodness_of_fit(model: Fitted, data: Located) -> pl.DataFrame:
    inference = inference_of(model, "Tests of fit")
    if reason := model._why_no_likelihood:
        raise InputError(f"Tests of fit trust the likelihood. {reason}")
    if model.report and model.report.status == "max_iter":
        raise InputError("Tests of fit need a fit that reached its optimum. Raise max_iter.")
    source = open_training_rows(model, data)
    tests = {"likelihood_ratio": _likelihood_ratio(model, inference, source)}
    if model.schema.within is None:  # The rows of a set have no probabilities of their own.
        tests |= _against_rows(model, inference, source)
    tests = {name: test for name, test in tests.items() if test[1] > 0}
    statistic, df = np.reshape(list(tests.values()), (-1, 2)).T
    result = chi_square_tests({"test": list(tests)}, statistic, df)
    if inference.separation and tests.keys() - {"likelihood_ratio"}:
        warn(
            "Rows that separation predicts perfectly cannot fit badly, yet add degrees of freedom. "
            "So the tests may miss a poor fit of the other rows.",
            SeparationWarning,
        )
    if model.at_limit and "likelihood_ratio" in tests:
        result[0, "p_value"] = None
        warn(AT_LIMIT, DataWarning)
    if inference.n_clusters:
        result.replace_column(-1, pl.Series("p_value", [None] * len(result), pl.Float64))
        warn(
            "These tests take the rows to be independent, so with clusters their p-values are "
            "null. wald_tests() and contrast(joint=True) allow for the clusters.",
            DataWarning,
        )
    return result


def _against_rows(
    model: Fitted, inference: Inference, source: Source
) -> dict[str, tuple[float, int]]:
    risks, n_groups, n_mixed, deviance, pearson = source.reduce(partial(_first_pass, model))
    if model.schema.ordered and len(model.classes) > 2:
        tests = {"proportional_odds": brant(dataset_of(model.schema, source))}
    else:
        tests = {"hosmer_lemeshow": _hosmer_lemeshow(model, inference, source, risks)}
    # Release 0.1.0 did not store whether the rows were grouped, but their shares tell.
    is_grouped = model.residual_df is not None or n_mixed
    residual_df = n_groups * (len(model.classes) - 1) - inference.n_parameters
    if is_grouped and residual_df > 0 and _has_trials(model, n_groups):
        tests |= {"deviance": (deviance, residual_df), "pearson": (pearson, residual_df)}
    return tests


def _likelihood_ratio(model: Fitted, inference: Inference, source: Source) -> tuple[float, int]:
    schema, gain = model.schema, (model.log_likelihood or 0) - inference.null_log_likelihood
    if model.firth:  # Both fits keep the whole model's correction, as in `lr_tests`.
        profile = profile_of(model, objective_of(schema, source))
        every = np.arange(schema.design.n_columns)
        gain = profile.without(every[:0])[0] - profile.without(every)[0]
    return 2 * max(gain, 0), inference.n_parameters - schema.intercept * (len(schema.classes) - 1)


def _hosmer_lemeshow(
    model: Fitted, inference: Inference, source: Source, risks: Distribution
) -> tuple[float, int]:
    n_others = len(model.classes) - 1
    if len(risks.values) * n_others <= inference.n_parameters:
        return 0, 0  # Each kind of row has a parameter of its own, so nothing can fit badly.
    edges = risks.edges(_GROUPS)
    observed, expected = source.reduce(partial(_by_group, model, edges))
    with np.errstate(all="ignore"):
        parts = np.where(observed == expected, 0, (observed - expected) ** 2 / expected)
        return float(parts.sum()), (len(edges) - 1) * n_others


def _has_trials(model: Fitted, n_groups: int) -> bool:
    """Rows of one case each, or of soft labels, are not groups."""
    trials = model.total_weight / n_groups
    if trials < 1 or np.isclose(trials, 1):
        return False
    if trials < _FEWEST_TRIALS:
        warn(
            f"The rows average {trials:.2g} cases, too few for the p-values of the deviance and "
            "Pearson tests to be trusted. Prefer the Hosmer-Lemeshow test.",
            DataWarning,
        )
    return True


def _first_pass(model: Fitted, table: Table) -> tuple[Distribution, int, int, float, float]:
    """The risks, the rows, those that hold several classes, the deviance and Pearson's sum."""
    cases = Cases.of(model, table)
    counts = len(cases.weights), int((cases.shares.max(axis=1) < 1).sum())
    with np.errstate(over="ignore"):
        sums = float(cases.deviances.sum()), float((cases.pearson**2).sum())
    return Distribution.of(_risks(cases), cases.weights), *counts, *sums


def _by_group(model: Fitted, edges: Array, table: Table) -> Array:
    """Return the observed and the expected cases of each group and class: (2, groups, K)."""
    cases = Cases.of(model, table)
    is_member = edges.searchsorted(_risks(cases)) == np.arange(len(edges) + 1)[:, None]
    return (is_member * cases.weights) @ np.stack([cases.shares, np.exp(cases.log_proba)])


def _risks(cases: Cases) -> Array:
    """The log-odds of any class but the reference."""
    others = np.logaddexp.reduce(cases.log_proba[:, 1:], axis=1)
    return (others - cases.log_proba[:, 0]).round(_DECIMALS)
