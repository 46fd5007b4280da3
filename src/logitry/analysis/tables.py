"""The table of coefficients, and the parts that every other table is made of. Null is no value."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.reference import joint_tests, p_values, quantile
from logitry.data.encoding.design import Design
from logitry.data.encoding.schema import Schema
from logitry.data.tables.table import Table
from logitry.errors import InputError
from logitry.fitted.fitted import Fitted
from logitry.fitted.prediction import overflow_in, refuse_overflow
from logitry.inference import Inference
from logitry.inference.delta import lengths
from logitry.matrices import Array, Matrix

AT_LIMIT = (
    "Where a limit binds, a likelihood ratio is not chi-squared on the degrees of freedom that are "
    "left, so its p-value is null."
)


def coefficients(model: Fitted, level: float) -> pl.DataFrame:
    places = places_of(model)
    estimates, errors = (each[places] for each in estimates_of(model))
    columns = wald(estimates, errors, level, model._df)
    with np.errstate(over="ignore"):
        return frame(labels_of(model, places), **columns, odds_ratio=np.exp(estimates))


def estimates_of(model: Fitted) -> tuple[Array, Array]:
    """Return the coefficients as reported and their standard errors, with NaN for no value."""
    estimates, inference = model._parameters.copy(), model.inference
    errors = np.full(estimates.shape, np.nan)
    if inference is not None:
        if inference.covariance_factor is not None:
            errors = lengths(inference.covariance_factor)
        if inference.separation is not None:
            signs = inference.separation.signs
            estimates[signs != 0] = np.inf * signs[signs != 0]
        for each in inference.redundant:
            estimates[each.term] = np.nan
    errors = np.where(np.isfinite(estimates) & (errors > 0), errors, np.nan)
    return estimates * signs_of(model), errors


def signs_of(model: Fitted) -> Array:
    """Return (1 + p, 1), which turns parameters into estimates: a cut is minus an intercept."""
    signs = np.ones((len(model._parameters), 1))
    signs[0] = -1 if model.schema.ordered else 1
    return signs


def reported_classes(model: Fitted) -> list[str]:
    return [str(model.classes[k]) for k in model.schema.family.reported]


def places_of(model: Fitted) -> tuple[Array, Array]:
    """Index the coefficients that are reported, class by class."""
    size, width = model._parameters.shape
    if model.schema.ordered:  # The cut-points, and then the slopes that they share.
        places = np.arange(size + width - 1)
        return (places - width + 1).clip(0), places * (places < width)
    is_reported = np.zeros((width, size), dtype=bool)
    is_reported[model._slopes.start :, not model.schema.intercept :] = True
    classes, terms = is_reported.nonzero()
    return terms, classes


def labels_of(model: Fitted, places: tuple[Array, Array]) -> dict[str, Sequence[Any]]:
    terms, classes = ("Intercept", *model.terms), reported_classes(model)
    if model.schema.ordered:  # Its coefficients belong to no one class.
        cuts = model._intercept_names
        names = [terms[j] if j else cuts[k] for j, k in zip(*places, strict=True)]
        return {"class": [None] * len(names), "term": names}
    return {"class": [classes[k] for k in places[1]], "term": [terms[j] for j in places[0]]}


def wald(estimates: Array, errors: Array, level: float, df: int | None) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        z, margins = estimates / errors, quantile(level, df) * errors
        return {
            "estimate": estimates,
            "std_error": errors,
            "z": z,
            "p_value": p_values(z, df),
            "ci_low": estimates - margins,
            "ci_high": estimates + margins,
        }


def activations_in(table: Table, X: Matrix, parameters: Array, offset: Array | None) -> Array:
    """Those of a table's encoded rows, which are refused wherever `predict` refuses them."""
    with np.errstate(over="ignore", invalid="ignore"):
        activations = X.mapped(parameters) + (0 if offset is None else offset)
    refuse_overflow(activations, partial(overflow_in, table))
    return activations


def chi_square_tests(labels: dict[str, Any], statistic: Array, df: Array) -> pl.DataFrame:
    return frame(labels, **joint_tests(statistic, df))


def frame(labels: dict[str, Any], **columns: Any) -> pl.DataFrame:
    texts = [pl.Series(name, values, pl.String) for name, values in labels.items()]
    return pl.DataFrame(texts + [pl.Series(*each, nan_to_null=True) for each in columns.items()])


def penalty_note(model: Fitted) -> str:
    takes_firth = model.family == "auto" and model.at_limit is None
    return (
        "The penalty shrinks the estimates by an unknown amount, so the usual standard errors, "
        "p-values and intervals would mislead. For those, fit with alpha=0"
        f"{' or firth=True' * takes_firth}."
    )


def inference_of(model: Fitted, what: str) -> Inference:
    if model.inference is None:
        given = "This one was not fitted by maximum likelihood."
        reason = penalty_note(model) if model.alpha else given
        raise InputError(f"{what} need a model fitted without a penalty. {reason}")
    return model.inference


def require_errors(model: Fitted, what: str) -> tuple[Inference, Array]:
    """Return the inference, and the factor of its covariance."""
    inference = inference_of(model, what)
    if inference.covariance_factor is None:
        raise InputError(f"{what} need standard errors, and summary() says why there are none.")
    return inference, inference.covariance_factor


def containing(schema: Schema) -> dict[str, tuple[str, ...]]:
    """For each variable, the interactions that it is part of."""
    design = schema.design
    if not isinstance(design, Design):
        return dict.fromkeys(design.variables, ())
    parts = dict(zip(design.variables, (set(e.predictors) for e in design.effects), strict=True))
    return {name: tuple(n for n in parts if own < parts[n]) for name, own in parts.items()}
