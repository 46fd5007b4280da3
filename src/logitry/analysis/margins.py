"""Predicted probabilities, their averages and the average effects, with delta-method errors.

Graubard and Korn (1999), Predictive margins with survey data. The rows are taken as fixed.
"""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import scipy

from logitry.analysis.effects import Effects, predicted
from logitry.analysis.grid import Grid, Weighted
from logitry.analysis.reference import quantile
from logitry.analysis.sweep import Sweep
from logitry.analysis.tables import (
    activations_in,
    estimates_of,
    frame,
    reported_classes,
    require_errors,
    wald,
)
from logitry.data.encoding.schema import Schema
from logitry.data.source import Located
from logitry.data.tables.table import Table
from logitry.errors import CollinearityWarning, InputError, SeparationWarning, warn
from logitry.families import Predicting
from logitry.fitted.estimable import undetermined
from logitry.fitted.fitted import Fitted
from logitry.fitted.rows import open_rows
from logitry.inference import Inference, Redundancy
from logitry.inference.delta import Gradients
from logitry.inference.rows import tiles
from logitry.matrices import Array

# Under separation, a mean probability this close to 0 or 1 is on its way there.
CERTAIN = 1e-7
NO_BASELINE = (
    "which estimates no baseline for a set, and so no risk for a row by itself. Use odds_ratios or "
    "contrast, or predict_proba on whole sets."
)


def margins(model: Fitted, data: Located, at: Any, by: Any, level: float) -> pl.DataFrame:
    """Intervals are those of the log-odds mapped back, as for one row's probability."""
    z, schema, inference = quantile(level, model._df), model.schema, model.inference
    model._refuse_family("Margins", conditional=NO_BASELINE)
    family, reported = schema.family, schema.family.reported
    has_errors = inference is not None and inference.covariance_factor is not None
    drift = inference.separation.drift if inference and inference.separation else None
    grid = Grid.of(schema, at, by, len(reported) * (model._parameters.size if has_errors else 1))
    sweep = Sweep.of(model, grid.at)
    summed = partial(_summed, family, sweep, model._parameters, has_errors, model._redundant, drift)
    cells = grid.average(data, summed, sweep.names)
    chances, gradients, unknown, drifting = cells.values
    own = chances[:, reported]
    rest = (chances @ (1 - np.eye(len(model.classes))))[:, reported]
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
        ends = _within_unit_interval(np.log(own / rest).ravel(), z * (errors / own / rest).ravel())
    labels = {"class": reported_classes(model) * len(own)}
    return cells.label(frame(labels, probability=own.ravel(), std_error=errors.ravel(), **ends))


def _summed(
    family: Predicting,
    sweep: Sweep,
    parameters: Array,
    has_errors: bool,
    redundant: tuple[Redundancy, ...],
    drift: Array | None,
    rows: Weighted,
) -> tuple[Array, ...]:
    """The probabilities, their gradients, and the number of undetermined and of drifting rows."""
    X, scales = sweep.design.matrix(rows.table), sweep.scales
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = scales[..., None] * parameters[:, None]
        chances, gradients = predicted(family, X, scaled, rows, has_errors)
    if has_errors:
        gradients *= scales.T[:, None, :, None]
    n_drifting, width = 0, parameters.shape[1]
    if drift is not None:
        activations = np.broadcast_to(np.eye(width), (X.shape[0], width, width))
        n_drifting = Gradients(activations, X).moved_by(drift).any(axis=1).sum()
    counts = undetermined(redundant, X).sum(), n_drifting
    return chances, gradients, *(np.full(len(chances), count) for count in counts)


def marginal_effects(
    model: Fitted, data: Located, level: float, at: Any, by: Any, scale: str
) -> pl.DataFrame:
    """A ratio is tested, and has its interval, on the log scale."""
    quantile(level)
    model._refuse_family("Marginal effects", conditional=NO_BASELINE)
    if not isinstance(scale, str) or scale not in ("difference", "ratio"):
        raise InputError(f"scale is 'difference' or 'ratio', not {scale!r}.")
    schema, effects = model.schema, Effects.of(model.schema, is_ratio=scale == "ratio")
    terms, classes = [name for name, _ in effects.changes], reported_classes(model)
    if effects.is_ratio and not terms:
        raise InputError(
            "Risk ratios compare levels, and this model has only numbers. Write a 0/1 column as "
            "C(x), or compare the margins at two values."
        )
    grid = Grid.of(schema, at, by, len(terms) * len(classes) * model._parameters.size)
    cells = grid.average(
        data, partial(effects.summed, model._parameters, model.inference, bool(model.at_limit))
    )
    found = _effects(model, effects, *cells.values) if terms else np.empty((2, 0, 0, 0))
    estimates, errors = found.swapaxes(2, 3).reshape(2, -1)
    columns = wald(estimates, errors, level, model._df)
    if effects.is_ratio:
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[name]) for name in ("estimate", "ci_low", "ci_high")}
        columns["std_error"] = columns["std_error"] * columns["estimate"]
    n_cells = len(cells.values[0])
    labels = {
        "class": [str(label) for label in classes for _ in terms] * n_cells,
        "term": terms * (n_cells * len(classes)),
    }
    return cells.label(frame(labels, **columns))


def _effects(
    model: Fitted, effects: Effects, means: Array, gradients: Array, unsure: Array, moving: Array
) -> Array:
    """From the averages of `Effects.summed` to estimates and errors, (2, cells, changes, width)."""
    inference, before, after = model.inference, means[:, :, 0], means[:, :, 1]
    is_derivative = np.array([each for _, each in effects.changes])[:, None]
    is_certain = np.zeros(before.shape, bool)
    if inference and inference.separation:
        is_near = np.minimum(means, 1 - means) < CERTAIN
        is_certain = is_near[:, :, 0] | (is_near[:, :, 1] & ~is_derivative)
        if effects.is_ratio:
            means[means < CERTAIN] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if effects.is_ratio:
            estimates = np.log(after / before)
            gradients = np.diff(gradients / means[..., None, None], axis=2)
        else:
            estimates = after - before * ~is_derivative
        errors = Gradients(gradients[:, :, 0]).standard_errors(inference)

    def moves(is_such: Array) -> Any:
        return ((moving > 0) & is_such.any(axis=1)).any(axis=2, keepdims=True)

    slopes, own_errors = (each[1:] for each in estimates_of(model))
    is_infinite = moves(np.isinf(slopes))
    is_unknown = (unsure > 0)[..., None] | ~moves(~np.isnan(slopes)) | (is_infinite & is_derivative)
    is_held = ~moves(own_errors > 0) & bool(model.at_limit)  # By limits, and not by the data.
    errors[is_infinite | is_certain | is_held] = np.nan
    return np.where(is_unknown, np.nan, [estimates, errors])


def probability_intervals(model: Fitted, data: Located, level: float) -> pl.DataFrame:
    """Wald intervals for each class's log-odds against the rest, mapped back to probabilities."""
    z = quantile(level, model._df)
    model._refuse_family("Intervals for probabilities", conditional=NO_BASELINE)
    inference, _ = require_errors(model, "Intervals for probabilities")
    odds = partial(_log_odds, model.schema, model._parameters, inference)
    found = np.asarray(open_rows(model.schema, data, labelled=False).map(odds))
    classes = reported_classes(model)
    center, errors = found.reshape(-1, 2).T
    return frame(
        {},
        row=np.arange(len(found)).repeat(len(classes)),
        **{"class": pl.Series(classes).gather(np.tile(np.arange(len(classes)), len(found)))},
        probability=scipy.special.expit(center),
        **_within_unit_interval(center, z * errors),
    )


def _log_odds(schema: Schema, parameters: Array, inference: Inference, table: Table) -> Array:
    """Return (n, m, 2): each reported class's log-odds and its standard error."""
    complete, n_reported = schema.complete(table), len(schema.family.reported)
    result = np.full((table.n_rows, n_reported, 2), np.nan)
    places = np.arange(table.n_rows) if complete is None else np.flatnonzero(complete)
    table = table.take(complete)
    X = schema.design.matrix(table)
    activations = activations_in(table, X, parameters, schema.offsets(table))
    for tile in tiles(len(places), parameters.size * n_reported):
        centers, slopes = schema.family.log_odds(activations[tile])
        gradients = Gradients(slopes, X.rows(tile))
        errors = gradients.standard_errors(inference)
        if inference.separation is not None:
            errors[gradients.moved_by(inference.separation.drift)] = np.nan
        result[places[tile]] = np.stack([centers, errors], axis=2)
    result[places[undetermined(inference.redundant, X)]] = np.nan
    return result


def _within_unit_interval(log_odds: Array, margins: Array) -> dict[str, Array]:
    low, high = scipy.special.expit([log_odds - margins, log_odds + margins])
    return {"ci_low": low, "ci_high": high}
