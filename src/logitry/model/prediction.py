"""Pure functions from one table to one entry per row, with a gap where a predictor is missing."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from logitry.data.encoding.predictors import Unknown
from logitry.data.encoding.schema import Schema
from logitry.data.tables.columns import Label
from logitry.data.tables.table import Table
from logitry.errors import InputError
from logitry.matrices import Dense
from logitry.matrices.base import is_finite
from logitry.model.decisions import Rule
from logitry.objective.losses import log_probabilities

# From (n, width) activations to whatever is predicted.
Finish = Callable[[np.ndarray], np.ndarray]


def predict_table(
    schema: Schema, parameters: np.ndarray, finish: Finish, unknown: Unknown, table: Table
) -> np.ndarray:
    complete = schema.complete(table)
    rows = table.take(complete)
    with np.errstate(over="ignore", invalid="ignore"):
        activations = schema.design.dot(rows, parameters[1:], unknown) + parameters[0]
        if schema.offset:
            activations += schema.offsets(rows)
    if not np.isfinite(activations).all():
        where = rows.where(~np.isfinite(activations).all(axis=1))
        raise InputError(f"The activation overflows in {where}. Look for an enormous value there.")
    result = finish(activations)
    if complete is None:
        return result
    gap = None if isinstance(finish, Decision) else np.nan
    padded = np.full((table.n_rows, *result.shape[1:]), gap)
    padded[complete] = result
    return padded


def quick_activations(schema: Schema, parameters: np.ndarray, data: Any) -> np.ndarray | None:
    """The activations of a plain array of finite floats, or None if `data` is anything else."""
    design = schema.design
    if type(data) is not np.ndarray or data.dtype != float or schema.offset:
        return None
    if data.shape[1:] != (design.n_columns,) or not design.is_plain:
        return None
    activations = Dense(data).dot(parameters[1:], parameters[0])
    # A NaN or an infinity among the rows shows in the activations, which are fewer.
    return activations if is_finite(activations) else None


def squeeze(activations: np.ndarray) -> np.ndarray:
    return activations[:, 0] if activations.shape[1] == 1 else activations


@dataclass(frozen=True, eq=False)
class Decision:
    """Picks a class from the activations. A tie goes to the earlier class."""

    labels: np.ndarray
    rule: Rule | None
    cut: float = 0.0

    @staticmethod
    def of(classes: tuple[Label, ...], threshold: Any, on: str, costs: Any) -> "Decision":
        labels = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        if on not in ("probability", "activation"):
            raise InputError(f"on is 'probability' or 'activation', not {on!r}.")
        if threshold is None and costs is None:
            return Decision(labels, None)
        if on == "probability" or threshold is None:
            return Decision(labels, Rule.of(classes, threshold, costs))
        Rule.of(classes, 0.5, costs)  # The same objections hold for either kind of threshold.
        if not isinstance(threshold, Real) or np.isnan(float(threshold)):
            raise InputError(f"threshold must be a number, not {threshold!r}.")
        return Decision(labels, None, float(threshold))

    def __call__(self, activations: np.ndarray) -> np.ndarray:
        if self.rule is not None:
            return self.labels[self.rule.decide(log_probabilities(activations))]
        if activations.shape[1] == 1:
            return self.labels.take(activations[:, 0] > self.cut)
        return self.labels[activations.argmax(axis=1)]
