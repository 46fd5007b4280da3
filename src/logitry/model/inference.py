"""The tables of a fitted model: coefficients, intervals, tests and effects. Null means no value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from logitry.data.encoding.design import Design
from logitry.data.encoding.schema import Schema
from logitry.data.tables.table import Table
from logitry.errors import InputError
from logitry.inference import MAX_COEFFICIENTS, Inference, rows, wording
from logitry.inference.collinearity import Basis
from logitry.inference.refits import Profile, reduced_fit
from logitry.inference.result import FEW_CLUSTERS
from logitry.matrices import Array
from logitry.model.effects import Effects
from logitry.model.estimable import undetermined
from logitry.model.sources import open_rows_to_average

if TYPE_CHECKING:
    from logitry.model.model import Model

PENALISED = (
    "The penalty shrinks the estimates by an unknown amount, so the usual standard errors, "
    "p-values and intervals would mislead. For those, fit with alpha=0 or firth=True."
)
# An error under this share of the errors of its terms is only rounding.
CANCELLED = 1e-8


def coefficients(model: Model, level: float) -> pl.DataFrame:
    estimates, errors = _estimates(model)
    places = _places(model)
    columns = _wald(estimates[places], errors[places], level)
    with np.errstate(over="ignore"):
        return _frame(_labels(model, places), **columns, odds_ratio=np.exp(estimates[places]))


def profile_intervals(model: Model, data: Any, level: float) -> pl.DataFrame:
    z, inference = _quantile(level), _likelihood_based(model, "Profile intervals")
    _factor(model, "Profile intervals")
    profile, (estimates, errors) = _profile(model, data), _estimates(model)
    separation, places, bounds = inference.separation, _places(model), []
    for place in zip(*places, strict=True):
        index, estimate = int(np.ravel_multi_index(place, estimates.shape)), estimates[place]
        if np.isnan(estimate):
            bounds.append([np.nan, np.nan])
        elif separation and separation.undetermined[place]:
            known = np.inf if separation.signs_checked else np.nan
            bounds.append([-known, known])
        elif np.isinf(estimate):
            trial = model._parameters[place] - np.sign(estimate) * abs(model._parameters[place])
            bounds.append(sorted([estimate, profile.bound(index, trial, z)]))
        else:
            trials = estimate + z * errors[place] * np.array([-1, 1])
            bounds.append([profile.bound(index, trial, z) for trial in trials])
    low, high = np.reshape(bounds, (-1, 2)).T
    return _frame(_labels(model, places), ci_low=low, ci_high=high)


def lr_tests(model: Model, data: Any) -> pl.DataFrame:
    """Test each variable in the model that lacks the interactions which contain it."""
    from scipy.special import chdtrc

    _likelihood_based(model, "Likelihood-ratio tests")
    design = model.schema.design
    profile = _profile(model, data) if model.firth else None
    dataset = model._training_dataset(data) if profile is None else profile.objective.dataset

    @cache
    def without(names: tuple[str, ...]) -> tuple[float, int]:
        columns = np.array([j for name in names for j in design.variables[name]], dtype=int)
        if profile:
            return profile.without(columns)
        kept = np.setdiff1d(np.arange(design.n_columns), columns)
        return reduced_fit(dataset, kept, model.schema.intercept)

    differences = [
        np.subtract(without(wider), without((*wider, name)))
        for name, wider in _containing(model.schema).items()
    ]
    gains, df = np.reshape(differences, (-1, 2)).T
    statistic = np.where(df > 0, 2 * gains.clip(0), np.nan)
    names = {"variable": list(design.variables)}
    return _frame(names, statistic=statistic, df=df.astype(int), p_value=chdtrc(df, statistic))


def marginal_effects(model: Model, data: Any, level: float) -> pl.DataFrame:
    _quantile(level)
    schema, inference, effects = model.schema, model.inference, Effects.of(model.schema)
    changes, classes = effects.changes, model.classes[schema.width == 1 :]
    if len(changes) * len(classes) * model._parameters.size > 4 * MAX_COEFFICIENTS**2:
        raise InputError("This model has too many terms for marginal effects. Use fewer.")
    summed = partial(effects.summed, model._parameters, inference)
    source = open_rows_to_average(schema, data)
    weight, sums, gradients, n_undetermined, n_moving = source.reduce(summed)
    if not weight > 0:
        raise InputError("There is no complete row to average the effects over.")
    estimates = sums.reshape(len(changes), len(classes)) / weight
    errors = np.full(estimates.shape, np.nan)
    if changes and inference and inference.covariance_factor is not None:
        spreads = np.tensordot(gradients / weight, inference.covariance_factor)
        errors = _lengths(spreads)
        if _may_vanish(inference):
            parts = np.tensordot(np.abs(gradients) / weight, _lengths(inference.covariance_factor))
            errors[errors <= CANCELLED * parts] = np.nan
    slopes = _estimates(model)[0][1:]
    for i, (_, is_derivative) in enumerate(changes):
        moved = slopes[n_moving[i] > 0]
        if np.isinf(moved).any():
            errors[i] = np.nan
        if n_undetermined[i] or np.isnan(moved).all() or (np.isinf(moved).any() and is_derivative):
            estimates[i] = errors[i] = np.nan
    terms = [name for name, _ in changes]
    labels = {"class": [str(c) for c in classes for _ in terms], "term": terms * len(classes)}
    return _frame(labels, **_wald(estimates.T.ravel(), errors.T.ravel(), level))


def probability_intervals(model: Model, data: Any, level: float) -> pl.DataFrame:
    """Wald intervals for each class's log-odds against the rest, mapped back to probabilities."""
    from scipy.special import expit

    z, factor = _quantile(level), _factor(model, "Intervals for probabilities")
    assert model.inference is not None
    odds = partial(_log_odds, model.schema, model._parameters, factor, model.inference)
    found = np.asarray(model._source(data, labelled=False).map(odds))
    classes = [str(label) for label in model.classes[model.schema.width == 1 :]]
    center, errors = found.reshape(-1, 2).T
    return _frame(
        {},
        row=np.arange(len(found)).repeat(len(classes)),
        **{"class": pl.Series(classes).gather(np.tile(np.arange(len(classes)), len(found)))},
        probability=expit(center),
        ci_low=expit(center - z * errors),
        ci_high=expit(center + z * errors),
    )


def _log_odds(
    schema: Schema, parameters: Array, factor: Array, inference: Inference, table: Table
) -> Array:
    """Return (n, width, 2): each class's log-odds and its standard error."""
    from scipy.special import logsumexp, softmax

    complete = schema.complete(table)
    result = np.full((table.n_rows, schema.width, 2), np.nan)
    places = np.arange(table.n_rows) if complete is None else np.flatnonzero(complete)
    table = table.take(complete)
    X, offset = schema.design.matrix(table), schema.offsets(table)
    scores = rows.per_class(rows.mapped(X, parameters) + (0 if offset is None else offset))
    for tile in rows.tiles(len(places), factor[0].size):
        spreads = rows.per_class(rows.mapped(X.rows(tile), factor))
        for k in range(schema.width == 1, len(schema.classes)):
            rivals = np.where(np.arange(scores.shape[1]) == k, -np.inf, scores[tile])
            slopes = -softmax(rivals, axis=1)
            slopes[:, k] = 1
            errors = _lengths(np.einsum("nk,nkr->nr", slopes, spreads))
            if _may_vanish(inference):
                parts = rows.per_class(_magnitudes(X.rows(tile), _lengths(factor)))
                errors[errors <= CANCELLED * (np.abs(slopes) * parts).sum(axis=1)] = np.nan
            if inference.separation is not None:
                errors[_drifts(X.rows(tile), slopes, inference.separation.drift)] = np.nan
            center = scores[tile, k] - logsumexp(rivals, axis=1)
            result[places[tile], k - (schema.width == 1)] = np.column_stack([center, errors])
    result[places[undetermined(inference.redundant, X)]] = np.nan
    return result


def _drifts(X: Any, slopes: Array, drift: Array) -> Array:
    """Say which rows' log-odds hang on a sum of coefficients that has no finite estimate."""
    moves = np.abs((slopes * rows.per_class(rows.mapped(X, drift))).sum(axis=1))
    return moves > 1e-7 * _magnitudes(X, np.abs(drift)).max(axis=1)


def _magnitudes(X: Any, sizes: Array) -> Array:
    """Return what activations would be if no terms cancelled."""
    return sizes[0] + abs(X.to_sparse()) @ sizes[1:]


def _may_vanish(inference: Inference) -> bool:
    """With few clusters, some sums of coefficients fit them exactly, and so have no error."""
    return inference.n_clusters is not None and inference.n_clusters < FEW_CLUSTERS


def _estimates(model: Model) -> tuple[Array, Array]:
    """Return the coefficients as reported and their standard errors, with NaN for no value."""
    estimates, inference = model._parameters.copy(), model.inference
    errors = np.full(estimates.shape, np.nan)
    if inference is not None:
        if inference.covariance_factor is not None:
            errors = _lengths(inference.covariance_factor)
        if inference.separation is not None:
            signs = inference.separation.signs
            estimates[signs != 0] = np.inf * signs[signs != 0]
        estimates[[each.term for each in inference.redundant]] = np.nan
    return estimates, np.where(np.isfinite(estimates) & (errors > 0), errors, np.nan)


def _lengths(vectors: Array) -> Array:
    """Euclidean lengths along the last axis, which neither overflow nor underflow."""
    largest = np.abs(vectors).max(axis=-1, initial=1e-300)
    return largest * np.linalg.norm(vectors / largest[..., None], axis=-1)


def _places(model: Model) -> tuple[Array, Array]:
    """Index the coefficients that are reported, class by class."""
    size, width = model._parameters.shape
    terms = np.arange(not model.schema.intercept, size)
    classes = np.arange(width > 1 and model.inference is not None, width)
    return np.tile(terms, len(classes)), classes.repeat(len(terms))


def _labels(model: Model, places: tuple[Array, Array]) -> dict[str, Sequence[str]]:
    terms = ("Intercept", *model.terms)
    classes = [str(label) for label in model.classes[model.schema.width == 1 :]]
    return {"class": [classes[k] for k in places[1]], "term": [terms[j] for j in places[0]]}


def _wald(estimates: Array, errors: Array, level: float) -> dict[str, Array]:
    margins = _quantile(level) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimates / errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "z": z,
        "p_value": np.array([math.erfc(size) for size in np.abs(z) / math.sqrt(2)]),
        "ci_low": estimates - margins,
        "ci_high": estimates + margins,
    }


def _frame(labels: dict[str, Any], **columns: Any) -> pl.DataFrame:
    texts = [pl.Series(name, values, pl.String) for name, values in labels.items()]
    return pl.DataFrame(texts + [pl.Series(*each, nan_to_null=True) for each in columns.items()])


def _quantile(level: float) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def _inference(model: Model, what: str) -> Inference:
    if model.inference is None:
        reason = PENALISED if model.alpha else "This one was not fitted by maximum likelihood."
        raise InputError(f"{what} need a model fitted without a penalty. {reason}")
    return model.inference


def _factor(model: Model, what: str) -> Array:
    factor = _inference(model, what).covariance_factor
    if factor is None:
        raise InputError(f"{what} need standard errors, and summary() says why there are none.")
    return factor


def _likelihood_based(model: Model, what: str) -> Inference:
    inference = _inference(model, what)
    if inference.class_weighted:
        raise InputError(
            f"{what} trust the likelihood. {wording.CLASS_WEIGHTED} Use the Wald results of "
            "coefficients()."
        )
    if inference.cov != "model":
        raise InputError(
            f"{what} trust the likelihood, which cov={inference.cov!r} does not. Use the Wald "
            "results of coefficients(), or fit with cov='model'."
        )
    if model.report and model.report.status == "max_iter":
        raise InputError(f"{what} need a fit that reached its optimum. Raise max_iter.")
    return inference


def _profile(model: Model, data: Any) -> Profile:
    assert model.inference is not None
    basis = Basis.of(model._training_dataset(data), model.schema.intercept)
    return Profile.of(basis, model._parameters, model.firth, bool(model.inference.separation))


def _containing(schema: Schema) -> dict[str, tuple[str, ...]]:
    """For each variable, the interactions that it is part of."""
    design = schema.design
    if not isinstance(design, Design):
        return dict.fromkeys(design.variables, ())
    parts = dict(zip(design.variables, (set(e.predictors) for e in design.effects), strict=True))
    return {name: tuple(n for n in parts if own < parts[n]) for name, own in parts.items()}
