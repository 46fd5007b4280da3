"""Average marginal effects, and their gradients in the coefficients for the delta method.

A number's effect is the derivative of each probability, through every term that uses the number.
A level's effect is the change in each probability when all rows move to it from the reference. So
is a threshold's, such as `I(x > 0)`, whose derivative would be zero.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.encoding.predictors import Features, Numeric, Predictor
from logitry.data.encoding.schema import Rows, Schema
from logitry.data.formulas.expressions import COMPARISONS, Expression
from logitry.data.tables.columns import Label, Numbers
from logitry.errors import InputError
from logitry.families import logit, per_activation, per_class, probabilities
from logitry.fitted.estimable import undetermined
from logitry.fitted.prediction import overflow_in, refuse_overflow
from logitry.inference import Inference
from logitry.matrices import Array, Matrix


class Effects(NamedTuple):
    """The changes whose effects are averaged, and how to add those up over some rows."""

    schema: Schema
    design: Design | PlainDesign  # It reads each threshold from a column of its own.
    thresholds: dict[str, Expression]
    levels_only: bool

    @classmethod
    def of(cls, schema: Schema, levels_only: bool) -> "Effects":
        design = schema.design
        if not isinstance(design, Design):
            return cls(schema, design, {}, levels_only)
        if any(isinstance(p, Features) for p in design.predictors):
            raise InputError("Marginal effects need named columns, which an svmlight file lacks.")
        steps = {
            p.name: p.expression
            for p in design.predictors
            if isinstance(p, Numeric) and _is_threshold(p)
        }
        predictors: tuple[Predictor, ...] = tuple(
            Numeric(p.name, Expression.of_column(p.name)) if p.name in steps else p
            for p in design.predictors
        )
        return cls(schema, replace(design, predictors=predictors), steps, levels_only)

    @property
    def inputs(self) -> dict[str, tuple[Label, ...] | None]:
        """The levels among which each input moves, or None for a number."""
        inputs = self.design.inputs | dict.fromkeys(self.thresholds, (0, 1))
        return {name: levels for name, levels in inputs.items() if levels or not self.levels_only}

    @property
    def changes(self) -> list[tuple[str, bool]]:
        """The name of each change, and whether it is a derivative."""
        return [
            (name if level is None or name in self.thresholds else f"{name}[{level}]", not levels)
            for name, levels in self.inputs.items()
            for level in ((None,) if levels is None else levels[1:])
        ]

    def summed(self, parameters: Array, inference: Inference | None, rows: Rows) -> tuple:
        """Return four arrays with an entry for each change.

        The first holds each class's summed probability before the change, and after it or else its
        derivative. Then come their gradients, the number of rows for which the effect is
        undetermined, and the number in which each column moves. The last two only matter, and are
        only counted, where some coefficient is redundant or infinite.
        """
        table, width = rows.table, self.schema.width
        crossed = {name: Numbers(each.evaluate(table)) for name, each in self.thresholds.items()}
        table = replace(table, columns=table.columns | crossed)
        redundant = inference.redundant if inference else ()
        is_regular = not (redundant or (inference and inference.separation))

        def at_level(name: str, level: Label) -> tuple[Matrix, Array, Array]:
            X = self.design.matrix(table.with_value(name, level))
            chances, gradients = predicted(X, parameters, rows)
            return X, chances[-width:], gradients

        def doubts(X: Matrix, other: Matrix, is_derivative: bool) -> tuple[int, Array]:
            if is_regular:
                return 0, np.ones(X.shape[1], int)
            unsure = undetermined(redundant, X) | undetermined(redundant, other, is_derivative)
            moves = other.to_sparse() - (0 if is_derivative else X.to_sparse())
            return unsure.sum(), np.ravel((moves != 0).sum(axis=0))

        X, sums = self.design.matrix(table), []
        chances = _chances(X, parameters, rows)
        observed = (rows.weights @ chances)[-width:]
        for name, levels in self.inputs.items():
            if levels is None:
                dX = self.design.derivative(table, name)
                slope, gradient = _derivative(X, dX, chances, parameters, rows.weights)
                sums.append(([observed, slope], [0 * gradient, gradient], *doubts(X, dX, True)))
                continue
            base, *before = at_level(name, levels[0])
            for level in levels[1:]:
                moved, *after = at_level(name, level)
                sums.append((*zip(before, after, strict=True), *doubts(base, moved, False)))
        return tuple(np.array([each[i] for each in sums]) for i in range(4))


def predicted(
    X: Matrix, parameters: Array, rows: Rows, with_gradients: bool = True
) -> tuple[Array, Array]:
    """Return the K summed probabilities, and the gradients of those that are reported."""
    chances, weights = _chances(X, parameters, rows), rows.weights
    reported = logit(chances.shape[1]).reported
    if not with_gradients:
        return weights @ chances, np.empty((len(reported), 0, 0))
    gradients = [_back(X, _slopes(chances, k) * weights[:, None]) for k in reported]
    return weights @ chances, np.array(gradients)


def _chances(X: Matrix, parameters: Array, rows: Rows) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        activations = X.affine(parameters) + (0 if rows.offset is None else rows.offset)
    refuse_overflow(activations, partial(overflow_in, rows.table))
    return probabilities(activations)


def _is_threshold(predictor: Numeric) -> bool:
    expression = predictor.expression
    while expression.operation == "I":
        (expression,) = expression.arguments
    return expression.operation in COMPARISONS and predictor.basis is None


def _derivative(
    X: Matrix, dX: Matrix, chances: Array, parameters: Array, weights: Array
) -> tuple[Array, Array]:
    """With r the rate of each activation less its mean under p, class k's effect is p_k r_k."""
    rates = per_class(dX.dot(parameters[1:]))
    rates = rates - (chances * rates).sum(axis=1, keepdims=True)
    gradients, reported = [], logit(chances.shape[1]).reported
    for k in reported:
        slopes = _slopes(chances, k) * weights[:, None]
        curving = (
            slopes * rates[:, k : k + 1] - (weights * chances[:, k])[:, None] * chances * rates
        )
        gradient = _back(X, curving)
        gradient[1:] += dX.tdot(per_activation(slopes))
        gradients.append(gradient)
    return (weights @ (chances * rates))[reported], np.array(gradients)


def _slopes(chances: Array, k: int) -> Array:
    """The derivative of p_k in each of the K activations."""
    return chances[:, k : k + 1] * ((np.arange(chances.shape[1]) == k) - chances)


def _back(X: Matrix, slopes: Array) -> Array:
    return X.taffine(np.ascontiguousarray(per_activation(slopes)))
