"""Which rows a model fits badly, which rows it leans on, and which variables inflate its errors.

A row is judged whole, with all the cases that its weight or counts stand for, as in R.
Pregibon (1981), Logistic regression diagnostics; for more than two classes, Lesaffre and Albert
(1989), Multiple-group logistic regression diagnostics; Fox and Monette (1992), Generalized
collinearity diagnostics.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from logitry.analysis.likelihood import objective_of
from logitry.analysis.tables import activations_in, frame, require_errors
from logitry.data.source import Located, Source
from logitry.data.tables.table import Table
from logitry.errors import (
    CollinearityWarning,
    DataWarning,
    InputError,
    LogitryWarning,
    SeparationWarning,
    listing,
    warn,
)
from logitry.fitted.fitted import Fitted
from logitry.fitted.rows import open_rows, open_training_rows
from logitry.inference import Inference
from logitry.inference.collinearity import Basis
from logitry.inference.covariance import inverse_factor
from logitry.inference.delta import Gradients, lengths
from logitry.inference.maximum import settle
from logitry.inference.rows import tiles
from logitry.matrices import Array, Matrix
from logitry.objective import WholeHessian

_COLUMNS = ("probability", "residual", "pearson", "leverage", "cooks_distance")
# A row whose leverage is this near 1 has a parameter to itself.
_ALONE = 1e-7
# Under separation, a row that is predicted perfectly has at least this probability.
_CERTAIN = 1 - 1e-4
# The root of a sandwich has half the digits, so a pivot under this may well be zero.
_SINGULAR = 1e-7


class Cases(NamedTuple):
    """The rows that count, with what was observed and what the model expects."""

    places: Array  # (n,) within the table
    X: Matrix
    weights: Array  # (n,)
    shares: Array  # (n, K), observed
    log_proba: Array  # (n, K)

    @classmethod
    def of(cls, model: Fitted, table: Table) -> "Cases":
        schema = model.schema
        rows, weights, offset = schema.rows(table)
        X, shares = schema.design.matrix(rows), schema.observed(rows)
        if shares.ndim == 1:
            shares = (shares[:, None] == np.arange(len(schema.classes))).astype(float)
        activations = activations_in(rows, X, model._parameters, offset)
        places = np.searchsorted(table.positions, rows.positions)
        weights = np.ones(len(places)) if weights is None else weights
        return cls(places, X, weights, shares, schema.family.log_probabilities(activations))

    @property
    def deviances(self) -> Array:
        logs = np.log(np.where(self.shares > 0, self.shares, 1))
        return 2 * self.weights * (self.shares * (logs - self.log_proba)).sum(axis=1).clip(0)

    @property
    def pearson(self) -> Array:
        """(observed - expected) / √expected for each class, which holds at any probability."""
        with np.errstate(over="ignore"):
            inverse_roots = np.exp(np.where(self.shares > 0, -self.log_proba / 2, 0))
            gaps = self.shares * inverse_roots - np.exp(self.log_proba / 2)
            return np.sqrt(self.weights)[:, None] * gaps


def diagnostics(model: Fitted, data: Located) -> pl.DataFrame:
    model._refuse_family(
        "Residuals and leverage",
        ordinal="whose rows have one for each cut. Diagnose a logistic fit of I(y > k) at each.",
        conditional="whose rows share one likelihood with their set. Use predict_proba.",
    )
    inference, factor = model.inference, None
    if inference is None or inference.class_weighted:
        source = open_rows(model.schema, data, numbered=True)
    else:
        source = open_training_rows(model, data)
        factor = _own_factor(model, inference, source)
    chunks, first, places = source.reduce(partial(_of_table, model, factor)), 0, []
    for n_rows, found, _ in chunks:
        places.append(first + found)
        first += n_rows
    values = np.concatenate([each for _, _, each in chunks])
    if not len(values):
        raise InputError("There is no complete row to diagnose.")
    _explain_gaps(model, factor, values)
    return frame({}, row=np.concatenate(places), **dict(zip(_COLUMNS, values.T, strict=True)))


def _own_factor(model: Fitted, inference: Inference, source: Source) -> Array | None:
    """The factor of the inverse information, which a sandwich does not keep."""
    if inference.cov == "model" or inference.covariance_factor is None:
        return inference.covariance_factor
    if model.at_limit:
        return None
    basis = Basis.of(objective_of(model.schema, source))
    objective, theta = basis.anchored, basis.anchored.project(basis.theta(model._parameters))
    if inference.separation:
        limit = settle(basis, basis.objective.evaluate(theta))
        objective, theta = limit.objective, limit.step.theta
    cholesky = WholeHessian(objective.curvature(theta)).cholesky
    if not cholesky.smallest_pivot > 0:
        return None
    factor = inverse_factor(cholesky, objective.shape) / np.sqrt(objective.total_weight)
    return basis.coefficients(factor)


def _of_table(model: Fitted, factor: Array | None, table: Table) -> list[tuple[int, Array, Array]]:
    cases = Cases.of(model, table)
    chances, pearson = np.exp(cases.log_proba), cases.pearson
    own = (cases.shares * chances).sum(axis=1)
    values = np.full((len(own), len(_COLUMNS)), np.nan)
    with np.errstate(over="ignore"):
        values[:, 1:3] = np.sqrt(np.column_stack([cases.deviances, (pearson**2).sum(axis=1)]))
    if model.schema.width == 1:
        values[:, 0] = chances[:, 1]
        values[:, 1:3] *= np.sign(pearson[:, 1:] - pearson[:, :1])
    else:
        values[:, 0] = own
    if factor is not None and (inference := model.inference):
        for tile in tiles(len(own), len(model.classes) * (factor.shape[2] + len(model.classes))):
            spread = cases.X.rows(tile).mapped(factor)
            parts = (each[tile] for each in (cases.shares, chances, cases.weights))
            values[tile, 3:] = _influence(spread, *parts)
        values[:, 4] /= inference.n_parameters or np.nan
        if inference.separation:
            directions = np.tile(np.eye(model.schema.width), (len(own), 1, 1))
            moved = Gradients(directions, cases.X).moved_by(inference.separation.drift)
            values[moved.any(axis=1) & (own > _CERTAIN), 3:] = np.nan
    return [(table.n_rows, cases.places, values)]


def _influence(spread: Array, shares: Array, chances: Array, weights: Array) -> Array:
    """Return the leverage, and the squared Newton step that would leave the row out.

    `spread` is a factor of the covariance of each row's activations. In its coordinates, the row
    has the score u and the information RᵀR, so the step is (I - RᵀR)⁻¹ u. The eigenvalues h of RRᵀ,
    the row's block of the hat matrix, give that in closed form. Pearson residuals would too, but
    they overflow in a row that the model all but rules out.
    """
    if spread.shape[1] == 1:
        squares = (spread**2).sum(axis=2)
        hats = (weights * chances.prod(axis=1))[:, None] * squares
        residuals = weights * (shares[:, 1] * chances[:, 0] - shares[:, 0] * chances[:, 1])
        scores = residuals**2 * squares[:, 0]
        along = scores[:, None] * hats
    else:
        centred = spread - chances[:, None] @ spread
        R = np.sqrt(weights[:, None] * chances)[..., None] * centred
        hats, axes = np.linalg.eigh(R @ R.transpose(0, 2, 1))
        u = (weights[:, None] * shares)[:, None] @ centred
        scores, along = (u**2).sum(axis=(1, 2)), (u @ R.transpose(0, 2, 1) @ axes)[:, 0] ** 2
    hats = hats.clip(0, 1)
    room = np.where(hats < 1 - _ALONE, 1 - hats, np.nan)
    return np.column_stack([hats.sum(axis=1), scores + (along * (1 + room) / room**2).sum(axis=1)])


def _explain_gaps(model: Fitted, factor: Array | None, values: Array) -> None:
    n_perfect, n_either = np.isnan(values[:, 3:]).sum(axis=0)
    if factor is None:
        inference = model.inference
        need = "the standard errors, and summary() says why there are none"
        if inference is None or inference.class_weighted:
            need = "a model fitted without a penalty or class weights"
        elif model.at_limit and inference.cov != "model":
            need = "the default covariance, in a fit that reaches its limits"
        warn(f"Leverage and Cook's distance are null. They need {need}.", LogitryWarning)
    elif n_perfect:
        warn(
            f"Leverage and Cook's distance are null in {n_perfect:,} of the rows, which separation "
            "predicts perfectly.",
            SeparationWarning,
        )
    if n_either > n_perfect and model.n_parameters:
        warn(
            f"Cook's distance is null in {n_either - n_perfect:,} of the rows, each of which "
            "alone determines a coefficient.",
            DataWarning,
        )


def vif(model: Fitted) -> pl.DataFrame:
    """With R the correlations of the slopes, a variable's factor is det(R₁₁) det((R⁻¹)₁₁)."""
    inference, factor = require_errors(model, "Variance inflation factors")
    if model.at_limit:
        raise InputError(
            f"Variance inflation factors need every term to vary freely, and "
            f"{listing(model.at_limit)} cannot. Fit without limits and monotone for them."
        )
    variables = model.schema.design.variables
    if not model.schema.intercept and model.schema.within is None:
        warn("Without an intercept, variance inflation also grows with the means.", DataWarning)
    factor = factor[1:, model._slopes]
    errors = lengths(factor)
    is_free = errors > 0
    root = _triangle((factor[is_free] / errors[is_free, None]).T)
    rank = np.sum(np.abs(root.diagonal()) > _SINGULAR * (inference.cov != "model"))
    if min(rank, inference.cluster_df or np.inf) < is_free.sum():
        kind = "a survey's" if inference.n_strata else f"cov={inference.cov!r}"
        remedy = "without the design" if inference.n_strata else "with the default covariance"
        raise InputError(
            f"The covariance of the slopes is singular, as {kind} is with too few clusters or "
            f"rows. For variance inflation factors, fit {remedy}."
        )
    inverse = scipy.linalg.solve_triangular(root, np.eye(len(root)))
    starts = np.append(0, is_free.sum(axis=1).cumsum())
    is_unsound, factors = _unsound_terms(inference, is_free), []
    for span in variables.values():
        own = slice(starts[span.start], starts[span.stop])
        log_factor = _log_volume(root[:, own]) + _log_volume(inverse[own].T)
        factors.append(np.nan if is_unsound[span].any() else np.exp(2 * log_factor))
    if nulls := [name for name, each in zip(variables, factors, strict=True) if np.isnan(each)]:
        warn(
            f"There is no variance inflation factor for {listing(nulls)}, since some of the terms "
            "are exactly collinear, or have no finite estimate or no error.",
            CollinearityWarning,
        )
    df = np.array([len(span) * is_free.shape[1] for span in variables.values()], dtype=int)
    return frame({"variable": list(variables)}, gvif=np.array(factors, dtype=float), df=df)


def _unsound_terms(inference: Inference, is_free: Array) -> Array:
    """A term that others explain exactly inflates their errors too, and without bound."""
    is_unsound = np.append(False, ~is_free.all(axis=1))
    for each in inference.redundant:
        is_unsound[[each.term, *each.depends_on]] = True
    if inference.separation:
        is_unsound |= inference.separation.signs.any(axis=1)
    return is_unsound[1:]


def _log_volume(vectors: Array) -> float:
    return float(np.log(np.abs(_triangle(vectors).diagonal())).sum())


def _triangle(vectors: Array) -> Array:
    return np.asarray(np.linalg.qr(vectors, mode="r"))
