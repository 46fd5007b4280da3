"""What follows from the coefficients and their covariance alone: odds ratios, contrasts and tests.

A contrast is a weighted sum of coefficients, so its weights are its gradient for the delta method.
"""

import math
from collections.abc import Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
import scipy

from logitry.analysis.reference import joint_tests
from logitry.analysis.tables import (
    containing,
    estimates_of,
    frame,
    labels_of,
    places_of,
    require_errors,
    signs_of,
    wald,
)
from logitry.data.encoding.design import Design
from logitry.data.encoding.predictors import Factor, Numeric, Vector
from logitry.errors import (
    CollinearityWarning,
    DataWarning,
    InputError,
    SeparationWarning,
    listing,
    suggestion,
    warn,
)
from logitry.fitted.estimable import inestimable
from logitry.fitted.fitted import Fitted
from logitry.fitted.prediction import class_position
from logitry.inference import Inference
from logitry.inference.delta import Gradients, wald_statistic
from logitry.matrices import Array

# Hypotheses that agree to this share are one and the same.
REPEATED = 1e-9
_USAGE = "A contrast is a dict from terms to weights, such as {'age': 10}, or a list of those"


def covariance(model: Fitted) -> Array:
    factor, places = require_errors(model, "Covariances")[1], places_of(model)
    rows = factor[places] * signs_of(model)[places[0]]
    has_error = np.isfinite(estimates_of(model)[1][places])
    return np.where(np.outer(has_error, has_error), rows @ rows.T, np.nan)


def odds_ratios(model: Fitted, per: Mapping[str, float] | None, level: float) -> pl.DataFrame:
    terms, classes = places_of(model)
    places = terms[terms > 0], classes[terms > 0]
    estimates, errors = (each[places] for each in per_step(model, per))
    found = wald(estimates, errors, level, model._df)
    with np.errstate(over="ignore"):
        ratio, low, high = (np.exp(found[name]) for name in ("estimate", "ci_low", "ci_high"))
    columns = {"odds_ratio": ratio, "ci_low": low, "ci_high": high, "p_value": found["p_value"]}
    return frame(labels_of(model, places), **columns)


def per_step(model: Fitted, per: Mapping[str, float] | None) -> tuple[Array, Array]:
    """Return the estimates and their errors, when some numbers move by a step other than one."""
    (estimates, errors), steps = estimates_of(model), units(model, per)[:, None]
    with np.errstate(over="ignore"):
        return steps * estimates, np.abs(steps) * errors


def units(model: Fitted, per: Mapping[str, float] | None) -> Array:
    """Return (1 + p,): what those steps multiply each coefficient by."""
    design, steps = model.schema.design, np.ones(len(model._parameters))
    if per is None:
        return steps
    if not isinstance(per, Mapping):
        raise InputError(f"per is a dict such as {{'age': 10}}, not {per!r:.60}.")
    # For each number that has one slope, the terms that it multiplies.
    scaled: dict[str, list[int]] = {}
    if isinstance(design, Design):
        for effect, columns in zip(design.effects, design.variables.values(), strict=True):
            for each in (design.predictors[i] for i in effect.predictors):
                if isinstance(each, Numeric | Vector) and not (each.basis or each.is_flag):
                    scaled.setdefault(each.name, []).extend(columns)
    else:
        scaled = {name: [j] for j, name in enumerate(design.terms)}
    for name, step in per.items():
        if name not in scaled:
            known = name in design.terms or name in design.variables or name in design.inputs
            near = "" if known else suggestion(str(name), scaled)
            choices = f" Those are {listing(scaled)}." if scaled else " This model has none."
            raise InputError(
                f"per names {name!r}, which is not a number with a slope of its own."
                f"{near or choices}{' For levels or a curve, use contrast or margins.' * known}"
            )
        if not _is_number(step) or not step:
            raise InputError(f"per needs a number other than 0 for {name!r}, not {step!r}.")
        steps[1:][scaled[name]] *= float(step)
    return steps


def contrast(model: Fitted, weights: Any, level: float, joint: bool) -> pl.DataFrame:
    inference, factor = require_errors(model, "Contrasts")
    if not isinstance(joint, bool | np.bool_):
        raise InputError(f"joint is True or False, not {joint!r}.")
    listed = weights if isinstance(weights, list | tuple) and weights else [weights]
    places = dict.fromkeys(model._intercept_names, 0)
    places |= {name: j for j, name in enumerate(model.terms, 1)}
    L = np.array([_weights(model, places, each) for each in listed])
    estimates, errors = _sums(model, inference, L), Gradients(L).standard_errors(inference)
    errors[~np.isfinite(estimates) | (errors == 0)] = np.nan
    columns = wald(estimates, errors, level, inference.df)
    if not joint:
        with np.errstate(over="ignore"):
            return frame({}, **columns, odds_ratio=np.exp(estimates))
    sizes = _sizes(L)
    distinct = scipy.linalg.orth(_unit_rows((L / sizes).reshape(len(L), -1)).T, REPEATED)
    L, statistic = distinct.T.reshape(-1, *sizes.shape) * sizes, np.nan
    if np.isfinite(estimates).all():
        statistic = wald_statistic(L, model._parameters, factor, inference.cluster_df)
        if np.isnan(statistic):
            warn(_singular("The joint test"), DataWarning)
    return frame({}, **joint_tests(np.array([statistic]), np.array([len(L)]), inference.df))


def _sums(model: Fitted, inference: Inference, L: Array) -> Array:
    """Return the estimate of each contrast, which is NaN where the data leave it open."""
    estimates, found = np.tensordot(L, model._parameters), inference.separation
    if found and (is_infinite := Gradients(L).moved_by(found.drift)).any():
        warn(_infinite("A contrast"), SeparationWarning)
        # The sum has a limit only if all its infinite terms are known to pull one way.
        pulls, is_open = L * found.signs, L * found.undetermined != 0
        up, down = (((side * pulls > 0) | is_open).any(axis=(1, 2)) for side in (1, -1))
        estimates[is_infinite] = np.select([up == down, up], [np.nan, np.inf], -np.inf)[is_infinite]
    by_slopes = L.sum(axis=2, keepdims=True) if model.schema.ordered else L
    if (is_unknown := inestimable(inference.redundant, by_slopes)).any():
        warn(
            "A contrast is null, since it would change with the choice of which redundant term "
            "to drop. Remove the redundant terms, or weigh them as some row of the data would.",
            CollinearityWarning,
        )
    return np.where(is_unknown, np.nan, estimates)


def wald_tests(model: Fitted) -> pl.DataFrame:
    """What each variable adds to the statistic of the interactions that contain it: type II."""
    inference, factor = require_errors(model, "Wald tests")
    variables, width = model.schema.design.variables, model.schema.width
    classes = np.eye(width)[model._slopes]

    @cache
    def without(names: tuple[str, ...]) -> tuple[float, int, bool]:
        """Return the statistic, its degrees of freedom, and whether it has an infinite term."""
        terms, hypotheses = _testable(model, [1 + j for name in names for j in variables[name]])
        L = np.einsum("hj,ck->hcjk", hypotheses, classes)
        L = L.reshape(len(hypotheses) * len(classes), len(terms), width)
        if inference.separation and Gradients(L).moved_by(inference.separation.drift[terms]).any():
            return np.nan, len(L), True
        if model.at_limit:
            L = _unsettled(L, model._parameters[terms], factor[terms])
        statistic = wald_statistic(L, model._parameters[terms], factor[terms], inference.cluster_df)
        return statistic, len(L), False

    wider = containing(model.schema).items()
    own = np.reshape([without((*others, name)) for name, others in wider], (-1, 3)).T
    statistic, df, _ = own - np.reshape([without(others) for _, others in wider], (-1, 3)).T
    names, is_infinite = np.array(list(variables), object), own[2] > 0
    if is_infinite.any():
        warn(_infinite(f"The test of {listing(names[is_infinite])}"), SeparationWarning)
    if (is_singular := np.isnan(statistic) & (df > 0) & ~is_infinite).any():
        warn(_singular(f"The test of {listing(names[is_singular])}"), DataWarning)
    return frame({"variable": list(variables)}, **joint_tests(statistic, df, inference.df))


def _unsettled(L: Array, parameters: Array, factor: Array) -> Array:
    """Drop the hypotheses that limits have made true: those of a term held at zero, and all but one
    of those of tied levels."""
    values, spreads = np.tensordot(L, parameters, 2), np.tensordot(L, factor, 2)
    _, first = np.unique(np.column_stack([values, spreads]), axis=0, return_index=True)
    return L[[h for h in np.sort(first) if values[h] or spreads[h].any()]]


def _testable(model: Fitted, terms: list[int]) -> tuple[list[int], Array]:
    """Return those terms that were estimated, and a basis of their estimable sums.

    What a redundant term outside them could take over is not lost when they are dropped.
    """
    inside, redundant = set(terms), {each.term: each for each in model._redundant}
    terms = [term for term in terms if term not in redundant]
    ties = [
        e for t, e in redundant.items() if t not in inside and inside.intersection(e.depends_on)
    ]
    if not (ties and terms):
        return terms, np.eye(len(terms))
    equations = np.zeros((len(ties), len(model._parameters)))
    for equation, each in zip(equations, ties, strict=True):
        if each.factors is None:
            raise InputError(
                "This stored model lacks the factors of its redundant terms. Refit it."
            )
        equation[list(each.depends_on)] = each.factors
    sizes = _sizes(equations[:, terms])
    return terms, scipy.linalg.null_space(
        _unit_rows(equations[:, terms] / sizes), REPEATED
    ).T / sizes


def _weights(model: Fitted, places: dict[str, int], weights: Any) -> Array:
    """Read one contrast into the shape of the coefficients."""
    if not isinstance(weights, Mapping) or not weights:
        raise InputError(f"{_USAGE}, not {weights!r:.60}.")
    classes = model.classes
    L = np.zeros((len(model._parameters), len(classes)))
    for key, weight in weights.items():
        has_class = isinstance(key, tuple) and len(key) == 2
        label, term = key if has_class else (classes[1], key)
        if term not in places:
            raise InputError(f"The model has no term {term!r}.{_nearest(model, places, term)}")
        if model.schema.ordered and has_class:
            raise InputError(f"An ordinal model's classes share their slopes. Give {term!r} alone.")
        if model.schema.family.width > 1 and not has_class:
            raise InputError(
                f"Each class but the reference has a coefficient for {term!r}. Say which, with a "
                f"key such as {(label, term)!r}."
            )
        if not _is_number(weight):
            raise InputError(f"The weight of {key!r} must be a finite number, not {weight!r}.")
        if model.schema.ordered and not places[term]:
            L[0, 1 + model._intercept_names.index(term)] -= float(weight)
        else:
            L[places[term], class_position(label, classes, "The contrast")] += float(weight)
    L[:, 0] = 0
    if not L.any():
        raise InputError(
            "This contrast is zero whatever the data: it has no weight, or only on the reference "
            f"class {classes[0]!r}."
        )
    return L[:, -model.schema.width :]


def _nearest(model: Fitted, places: dict[str, int], term: Any) -> str:
    design, parts = model.schema.design, str(term).split(":")
    if term in design.variables:
        own = [model.terms[j] for j in design.variables[term]]
        return f" That variable's terms are {listing(own)}."
    for each in getattr(design, "predictors", ()):
        if isinstance(each, Factor) and (first := each.names[0]) in parts and first not in places:
            return f" {first} is the reference level, whose coefficient is zero, so leave it out."
    reordered = [name for name in places if sorted(name.split(":")) == sorted(parts)]
    if reordered:
        return f" Did you mean {reordered[0]!r}?"
    return suggestion(str(term), places) or f" Its terms are {listing(places)}."


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _sizes(rows: Array) -> Array:
    """The size of each column, so that a rank does not depend on the units of the terms."""
    largest = np.abs(rows).max(axis=0)
    return np.where(largest > 0, largest, 1)


def _unit_rows(rows: Array) -> Array:
    return rows / _sizes(rows.T)[:, None]


def _infinite(subject: str) -> str:
    return (
        f"{subject} rests on a term with no finite estimate, so it has no Wald statistic. "
        "Use lr_tests, or fit with firth=True."
    )


def _singular(subject: str) -> str:
    return (
        f"{subject} is null, since the covariance of what it tests is singular, as with too few "
        "clusters or a term at its limit. Test fewer terms at once."
    )
