"""Average predicted probabilities, and the average effects on them, with delta-method errors.

Graubard and Korn (1999), Predictive margins with survey data. The rows are taken as fixed.
"""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.effects import Effects, predicted
from logitry.analysis.grid import Grid
from logitry.analysis.tables import estimates_of, frame, quantile, wald, within_unit_interval
from logitry.data.encoding.schema import Rows, Schema
from logitry.data.source import Located
from logitry.errors import CollinearityWarning, InputError, SeparationWarning, warn
from logitry.fitted.estimable import undetermined
from logitry.fitted.fitted import Fitted
from logitry.inference import Redundancy
from logitry.inference.delta import Gradients
from logitry.matrices import Array

# Under separation, a mean probability this close to 0 or 1 is on its way there.
CERTAIN = 1e-7


def margins(model: Fitted, data: Located, at: Any, by: Any, level: float) -> pl.DataFrame:
    """Intervals are those of the log-odds mapped back, as for one row's probability."""
    z, schema, inference = quantile(level), model.schema, model.inference
    has_errors = inference is not None and inference.covariance_factor is not None
    drift = inference.separation.drift if inference and inference.separation else None
    summed = partial(_summed, schema, model._parameters, has_errors, model._redundant, drift)
    grid = Grid.of(schema, at, by, schema.width * (model._parameters.size if has_errors else 1))
    cells = grid.average(data, summed)
    chances, gradients, unknown, drifting = cells.values
    own = chances[:, -schema.width :]
    rest = (chances @ (1 - np.eye(len(model.classes))))[:, -schema.width :]
    errors = Gradients(gradients).standard_errors(inference)
    own[unknown > 0] = errors[(unknown > 0) | (drifting > 0)] = np.nan
    if unknown.any():
        warn(
            "Some margins are null, since they combine values in a way that no training row did, "
            "and so would change with the order of the terms. Average over fewer rows, drop the "
            "redundant terms, or fit with alpha > 0.",
            CollinearityWarning,
        )
    if drifting.any():
        warn(
            "Some margins have no interval, since they rest on a term with no finite estimate. "
            "Fit with firth=True.",
            SeparationWarning,
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = within_unit_interval(np.log(own / rest).ravel(), z * (errors / own / rest).ravel())
    labels = {"class": [str(each) for each in model.classes[-schema.width :]] * len(own)}
    return cells.label(frame(labels, probability=own.ravel(), std_error=errors.ravel(), **ends))


def _summed(
    schema: Schema,
    parameters: Array,
    has_errors: bool,
    redundant: tuple[Redundancy, ...],
    drift: Array | None,
    rows: Rows,
) -> tuple:
    """The probabilities, their gradients, and the weight of the undetermined and drifting rows."""
    X, weights = schema.design.matrix(rows.table), rows.weights
    chances, gradients = predicted(X, parameters, rows, has_errors)
    unknown = weights[undetermined(redundant, X)].sum() if redundant else 0.0
    drifting = 0.0
    if drift is not None:
        activations = np.broadcast_to(np.eye(schema.width), (len(weights), *[schema.width] * 2))
        drifting = weights[Gradients(activations, X).moved_by(drift).any(axis=1)].sum()
    return chances, gradients, unknown, drifting


def marginal_effects(
    model: Fitted, data: Located, level: float, at: Any, by: Any, scale: str
) -> pl.DataFrame:
    quantile(level)
    if not isinstance(scale, str) or scale not in ("difference", "ratio"):
        raise InputError(f"scale is 'difference' or 'ratio', not {scale!r}.")
    schema, inference, is_ratio = model.schema, model.inference, scale == "ratio"
    effects = Effects.of(schema, levels_only=is_ratio)
    changes, classes = effects.changes, model.classes[-schema.width :]
    if is_ratio and not changes:
        raise InputError(
            "Risk ratios compare levels, and this model has only numbers. Write a 0/1 column as "
            "C(x), or compare the margins at two values."
        )
    grid = Grid.of(schema, at, by, len(changes) * len(classes) * model._parameters.size)
    cells = grid.average(data, partial(effects.summed, model._parameters, inference))
    shape = (len(cells.values[0]), len(changes), 2, len(classes))
    means = cells.values[0].reshape(shape)
    gradients = cells.values[1].reshape(*shape, *model._parameters.shape)
    (base, moved), (base_gradient, gradient) = (
        np.moveaxis(each, 2, 0) for each in (means, gradients)
    )
    is_derivative = np.array([each for _, each in changes], bool)[:, None]

    is_certain = np.zeros(base.shape, bool)
    if inference and inference.separation:
        for mean, is_chance in ((base, True), (moved, ~is_derivative)):
            is_certain |= is_chance & (np.minimum(mean, 1 - mean) < CERTAIN)
            if is_ratio:
                mean[mean < CERTAIN] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_ratio:
            estimates = np.log(moved / base)
            gradient = gradient / moved[..., None, None] - base_gradient / base[..., None, None]
        else:
            estimates, gradient = moved - base * ~is_derivative, gradient - base_gradient
        errors = Gradients(gradient).standard_errors(inference)

    slopes = estimates_of(model)[0][1:]
    is_moving = cells.values[3].reshape(*shape[:2], len(slopes)) > 0
    is_infinite = (is_moving & np.isinf(slopes).any(axis=1)).any(axis=2, keepdims=True)
    is_dropped = ~(is_moving & ~np.isnan(slopes).all(axis=1)).any(axis=2, keepdims=True)
    is_unknown = (cells.values[2] > 0)[..., None] | (is_infinite & is_derivative)
    if model._redundant:
        is_unknown |= is_dropped
    estimates = np.where(is_unknown, np.nan, estimates)
    errors = np.where(is_unknown | is_infinite | is_certain, np.nan, errors)

    columns = wald(*(each.transpose(0, 2, 1).ravel() for each in (estimates, errors)), level)
    if is_ratio:
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[name]) for name in ("estimate", "ci_low", "ci_high")}
        columns["std_error"] = columns["std_error"] * columns["estimate"]
    labels = {
        "class": [str(label) for label in classes for _ in changes] * shape[0],
        "term": [name for name, _ in changes] * (shape[0] * len(classes)),
    }
    return cells.label(frame(labels, **columns))
