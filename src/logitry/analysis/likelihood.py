"""Intervals and tests that refit the model, and so need its training rows again."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import polars as pl

from logitry.analysis.reference import quantile
from logitry.analysis.tables import (
    chi_square_tests,
    containing,
    estimates_of,
    frame,
    inference_of,
    labels_of,
    places_of,
    require_errors,
    signs_of,
)
from logitry.data.encoding.schema import Schema
from logitry.data.source import Located, Source
from logitry.errors import InputError
from logitry.fitted.fitted import Fitted
from logitry.fitted.rows import open_training_rows
from logitry.fitted.sets import dataset_of
from logitry.inference import Inference
from logitry.inference.collinearity import Basis
from logitry.inference.refits import Profile, reduced_fit
from logitry.objective import Objective


def profile_intervals(model: Fitted, data: Located, level: float) -> pl.DataFrame:
    z, inference = quantile(level), _likelihood_based(model, "Profile intervals")
    require_errors(model, "Profile intervals")
    estimates, errors = estimates_of(model)
    separation, places, signs = inference.separation, places_of(model), signs_of(model)

    def ends(profile: Profile, place: tuple[int, int]) -> list[float]:
        index, estimate = int(np.ravel_multi_index(place, estimates.shape)), estimates[place]
        if np.isnan(estimate):
            return [np.nan, np.nan]
        if separation and separation.undetermined[place]:
            return [-np.inf, np.inf] if separation.signs_checked else [np.nan, np.nan]
        estimate *= signs[place[0], 0]
        if np.isinf(estimate):
            trial = model._parameters[place] - np.sign(estimate) * abs(model._parameters[place])
            return sorted([estimate, profile.bound(index, trial, z)])
        return [profile.bound(index, estimate + side * errors[place], z) for side in (-z, z)]

    with training_objective(model, data) as objective:
        profile = profile_of(model, objective)
        bounds = [ends(profile, place) for place in zip(*places, strict=True)]
    low, high = np.sort(np.reshape(bounds, (-1, 2)) * signs[places[0]]).T
    return frame(labels_of(model, places), ci_low=low, ci_high=high)


def lr_tests(model: Fitted, data: Located) -> pl.DataFrame:
    """Test each variable in the model that lacks the interactions which contain it."""
    _likelihood_based(model, "Likelihood-ratio tests")
    design = model.schema.design

    @cache
    def without(names: tuple[str, ...]) -> tuple[float, int]:
        columns = np.array([j for name in names for j in design.variables[name]], dtype=int)
        if profile:
            return profile.without(columns)
        kept = np.setdiff1d(np.arange(design.n_columns), columns)
        return reduced_fit(objective, kept, model.schema.intercept)

    with training_objective(model, data) as objective:
        profile = profile_of(model, objective) if model.firth else None
        differences = [
            np.subtract(without(wider), without((*wider, name)))
            for name, wider in containing(model.schema).items()
        ]
    gains, df = np.reshape(differences, (-1, 2)).T
    return chi_square_tests({"variable": list(design.variables)}, 2 * gains, df)


def _likelihood_based(model: Fitted, what: str) -> Inference:
    inference = inference_of(model, what)
    if reason := model._why_no_likelihood:
        raise InputError(
            f"{what} trust the likelihood. {reason} Use the Wald results of coefficients() and "
            "wald_tests()."
        )
    if model.at_limit is not None:
        raise InputError(
            f"{what} refit the model, and under limits their usual distribution does not hold. "
            "Use the Wald results of coefficients(), or fit without limits and monotone."
        )
    if inference.cov != "model":
        raise InputError(
            f"{what} trust the likelihood, which cov={inference.cov!r} does not. Use the Wald "
            "results of coefficients(), or fit with cov='model'."
        )
    if model.report and model.report.status == "max_iter":
        raise InputError(f"{what} need a fit that reached its optimum. Raise max_iter.")
    return inference


@contextmanager
def training_objective(model: Fitted, rows: Located) -> Iterator[Objective]:
    """Check that these are the rows of the fit, and hold the threads that refits run on."""
    with rows.resources.claimed() as resources:
        yield objective_of(model.schema, open_training_rows(model, Located(rows.data, resources)))


def objective_of(schema: Schema, source: Source) -> Objective:
    return Objective.of(dataset_of(schema, source), schema.intercept, schema.family)


def profile_of(model: Fitted, objective: Objective) -> Profile:
    is_separated = bool(model.inference and model.inference.separation)
    return Profile.of(Basis.of(objective), model._parameters, model.firth, is_separated)
