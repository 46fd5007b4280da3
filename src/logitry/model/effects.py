"""Average marginal effects, and their gradients in the coefficients for the delta method.

A number's effect is the derivative of each probability, through every term that uses the number.
A level's effect is the change in each probability when all rows move to it from the reference.
"""

from typing import Any

import numpy as np

from logitry.data.block import linear_map
from logitry.data.encoding.design import Design
from logitry.data.encoding.predictors import Features
from logitry.data.encoding.schema import Schema
from logitry.data.tables.columns import Label
from logitry.data.tables.table import Table
from logitry.errors import InputError
from logitry.inference.rows import per_activation, per_class
from logitry.matrices import Array, Matrix
from logitry.objective.blockwise import transposed_map
from logitry.objective.losses import probabilities

# An input, and the level that it moves to, or None for a number.
Change = tuple[str, Label | None]


def changes(schema: Schema) -> list[Change]:
    design = schema.design
    if isinstance(design, Design) and any(isinstance(p, Features) for p in design.predictors):
        raise InputError("Marginal effects need named columns, which an svmlight file lacks.")
    return [
        (name, level)
        for name, levels in design.inputs.items()
        for level in ((None,) if levels is None else levels[1:])
    ]


def columns_moved(schema: Schema, name: str) -> list[int]:
    """The columns of the design that depend on an input."""
    design = schema.design
    if not isinstance(design, Design):
        return list(design.variables[name])
    effects = zip(design.sources, design.variables.values(), strict=True)
    return [j for sources, own in effects if name in sources for j in own]


def summed_effects(schema: Schema, parameters: Array, table: Table) -> tuple[float, Array, Array]:
    """Return the rows' weight, and for each change and class its sum and that sum's gradient."""
    table, weights, offset = schema.rows(table)
    weights = np.ones(table.n_rows) if weights is None else weights
    design, sums = schema.design, []

    def predict(rows: Table) -> tuple[Matrix, Array]:
        X = design.matrix(rows)
        return X, probabilities(linear_map(X, parameters) + (0 if offset is None else offset))

    def at_level(name: str, level: Label) -> tuple[Array, Array]:
        X, chances = predict(table.with_value(name, level))
        slopes = (_slopes(chances, k) * weights[:, None] for k in _reported(chances))
        return (weights @ chances)[_reported(chances)], np.array([_back(X, R) for R in slopes])

    X, chances = predict(table)
    for name, levels in design.inputs.items():
        if levels is None:
            sums.append(
                _derivative(X, design.derivative(table, name), chances, parameters, weights)
            )
        else:
            base, *others = (at_level(name, level) for level in levels)
            sums += [(value - base[0], gradient - base[1]) for value, gradient in others]
    values, gradients = (np.array([each[i] for each in sums]) for i in (0, 1))
    return float(weights.sum()), values, gradients


def _derivative(
    X: Matrix, dX: Matrix, chances: Array, parameters: Array, weights: Array
) -> tuple[Array, Array]:
    """With r the rate of each activation less its mean under p, class k's effect is p_k r_k."""
    rates = per_class(dX.dot(parameters[1:]))
    rates = rates - (chances * rates).sum(axis=1, keepdims=True)
    gradients = []
    for k in _reported(chances):
        slopes = _slopes(chances, k) * weights[:, None]
        curving = (
            slopes * rates[:, k : k + 1] - (weights * chances[:, k])[:, None] * chances * rates
        )
        gradient = _back(X, curving)
        gradient[1:] += dX.tdot(per_activation(slopes))
        gradients.append(gradient)
    return (weights @ (chances * rates))[_reported(chances)], np.array(gradients)


def _reported(chances: Array) -> Any:
    """Of two classes only the second, since the first mirrors it."""
    return list(range(chances.shape[1] == 2, chances.shape[1]))


def _slopes(chances: Array, k: int) -> Array:
    """The derivative of p_k in each of the K activations."""
    return chances[:, k : k + 1] * ((np.arange(chances.shape[1]) == k) - chances)


def _back(X: Matrix, slopes: Array) -> Array:
    return transposed_map(X, np.ascontiguousarray(per_activation(slopes)))
