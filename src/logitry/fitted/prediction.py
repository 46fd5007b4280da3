"""From activations to predictions and decisions, with a gap where a predictor is missing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from logitry.data.encoding.predictors import Factor, Unknown, checked
from logitry.data.encoding.schema import Schema
from logitry.data.source import Source, is_dask, located
from logitry.data.tables.columns import Label, place_of
from logitry.data.tables.table import Table
from logitry.errors import InputError, listing, suggestion
from logitry.families import Predicting, logit
from logitry.fitted.estimable import Caveats
from logitry.fitted.fitted import Fitted
from logitry.fitted.rows import open_rows
from logitry.fitted.sets import Leaders, Rivals, sets_in
from logitry.matrices import Array, Dense, is_finite, to_numpy

# From (n, width) activations to whatever is predicted.
Finish = Callable[[np.ndarray], np.ndarray]


def predict(
    model: Fitted, data: Any, finish: Finish, unknown: Unknown, read_options: Mapping[str, Any]
) -> Any:
    schema, unknown = model.schema, checked(unknown)
    is_simple = not (read_options or model._redundant or schema.within)
    if is_simple and (activations := _quick_activations(model, data, unknown)) is not None:
        return finish(activations)
    rows = located(data, read_options)
    source = open_rows(schema, rows, labelled=False)
    rivals = None if finish is squeeze else rivals_in(model, source, unknown)
    each = partial(predict_table, schema, model._parameters, finish, unknown, rivals=rivals)
    predictions = source.map(each)
    if not is_dask(rows.data):  # Its predictions are lazy, so nothing may count them.
        warn_of_caveats(model, source, unknown)
    return predictions


def warn_of_caveats(model: Fitted, source: Source, unknown: Unknown) -> None:
    if model._redundant or unknown == "ignore":
        schema = model.schema
        source.reduce(partial(Caveats.of, schema, model._redundant, unknown)).warn(schema)


def rivals_in(model: Fitted, source: Source, unknown: Unknown) -> Rivals | None:
    """A conditional model's prediction for a row depends on the others in its set."""
    if model.schema.within is None:
        return None
    sets = sets_in(model.schema, source)
    parts = source.reduce(partial(_leaders, model.schema, model._parameters, unknown, sets))
    return Rivals(sets, Leaders.among(*map(np.concatenate, zip(*parts, strict=True))))


def _leaders(
    schema: Schema, parameters: np.ndarray, unknown: Unknown, sets: Factor, table: Table
) -> list[Leaders]:
    rows = table.take(schema.complete(table))
    top = _activations(schema, parameters, unknown, rows)[:, 0]
    return [Leaders.among(sets.codes(rows), top, np.full(len(top), -np.inf))]


def _activations(schema: Schema, parameters: np.ndarray, unknown: Unknown, rows: Table) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        activations = schema.design.dot(rows, parameters[1:], unknown) + parameters[0]
        if schema.offset:
            activations += schema.offsets(rows)
    refuse_overflow(activations, partial(overflow_in, rows))
    return activations


def predict_table(
    schema: Schema,
    parameters: np.ndarray,
    finish: Finish,
    unknown: Unknown,
    table: Table,
    rivals: Rivals | None = None,
) -> np.ndarray:
    complete = schema.complete(table)
    rows = table.take(complete)
    activations = _activations(schema, parameters, unknown, rows)
    if rivals and isinstance(finish, Decision) and finish.rule is None:
        activations = rivals.lead(rows, activations) if finish.cut is None else activations
    elif rivals:
        activations = rivals.log_odds(rows, activations)
    result = finish(activations)
    if complete is None:
        return result
    gap = None if isinstance(finish, Decision) else np.nan
    padded = np.full((table.n_rows, *result.shape[1:]), gap)
    padded[complete] = result
    return padded


def refuse_overflow(
    A: Array, complaint: Callable[[Array], str], largest: float | None = None
) -> None:
    """A NaN or an infinity among the rows shows in their activations, which are fewer.

    `complaint` words the error, given a mask of the rows at fault.
    """
    if largest or not is_finite(A):
        is_sound = (np.abs(to_numpy(A)) < (largest or np.inf)).all(axis=1)
        if not is_sound.all():
            raise InputError(complaint(np.logical_not(is_sound)))


def overflow_in(table: Table, rows: Array) -> str:
    return f"The activation overflows in {table.where(rows)}. Look for an enormous value there."


def _quick_activations(model: Fitted, data: Any, unknown: Unknown) -> np.ndarray | None:
    """Those of one ordinary row or of a plain array of finite floats, or else None."""
    if type(data) is dict:
        return model._one_row.activations(data, unknown)
    schema, design = model.schema, model.schema.design
    if type(data) is not np.ndarray or data.dtype != float or schema.offset or schema.na:
        return None
    if data.shape[1:] != (design.n_columns,) or not design.is_plain:
        return None
    activations = Dense(data).affine(model._parameters)
    return activations if is_finite(activations) else None


def squeeze(activations: np.ndarray) -> np.ndarray:
    return activations[:, 0] if activations.shape[1] == 1 else activations


@dataclass(frozen=True)
class Rule:
    """A checked way to decide. `costs[i, j]` is the cost of deciding j when the truth is i."""

    threshold: float | None = None
    costs: np.ndarray | None = None

    @classmethod
    def of(cls, classes: Sequence[Any], threshold: float | None, costs: Any) -> "Rule":
        if threshold is None:
            return cls(costs=None if costs is None else _cost_matrix(costs, classes))
        if costs is not None:
            raise InputError(
                "Give a threshold or costs, not both: costs imply their own threshold."
            )
        if len(classes) != 2:
            raise InputError(
                f"A threshold needs two classes, and this model has {len(classes)}. "
                "Use costs to favour a class."
            )
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"threshold is a probability from 0 to 1, not {threshold!r}.")
        return cls(threshold=float(threshold))

    def decide(self, log_proba: np.ndarray) -> np.ndarray:
        """The position of the class for each row. A tie goes to the earlier class."""
        if self.costs is not None:
            return np.argmin(np.exp(log_proba) @ self.costs, axis=1)
        if log_proba.shape[1] > 2:
            return np.argmax(log_proba, axis=1)
        # On the log-odds, which do not round to 0 or 1 as probabilities do.
        threshold = 0.5 if self.threshold is None else self.threshold
        with np.errstate(divide="ignore"):
            cut = np.log(threshold) - np.log(1 - threshold)
        return (log_proba[:, 1] - log_proba[:, 0] > cut).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Decision:
    """Picks a class from the activations. A tie goes to the earlier class."""

    labels: np.ndarray
    family: Predicting
    rule: Rule | None
    cut: float | None = None

    @staticmethod
    def of(
        classes: tuple[Label, ...],
        threshold: Any,
        on: str,
        costs: Any,
        family: Predicting | None = None,
    ) -> "Decision":
        family = family or logit(len(classes))
        labels = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        if on not in ("probability", "activation"):
            raise InputError(f"on is 'probability' or 'activation', not {on!r}.")
        if threshold is None and costs is None:
            return Decision(labels, family, None)
        if on == "probability" or threshold is None:
            return Decision(labels, family, Rule.of(classes, threshold, costs))
        Rule.of(classes, 0.5, costs)  # The same objections hold for either kind of threshold.
        if not isinstance(threshold, Real) or np.isnan(float(threshold)):
            raise InputError(f"threshold must be a number, not {threshold!r}.")
        return Decision(labels, family, None, float(threshold))

    def __call__(self, activations: np.ndarray) -> np.ndarray:
        if self.rule is not None:
            return self.labels[self.rule.decide(self.family.log_probabilities(activations))]
        return self.labels.take(self.family.likeliest(activations, self.cut or 0.0))


def _cost_matrix(costs: Any, classes: Sequence[Any]) -> np.ndarray:
    """From a matrix, or from {(actual, predicted): cost}, where any other mistake costs 1."""
    size = len(classes)
    usage = (
        f"costs is a {size} by {size} matrix of finite numbers, with a row for each actual class "
        "and a column for each predicted one, or a dict {(actual, predicted): cost}."
    )
    for labels in map(list, getattr(costs, "axes", ())):  # Of a pandas frame.
        if set(labels) == set(classes) and labels not in (list(classes), list(range(size))):
            raise InputError(f"Put the rows and columns of costs in the order {listing(classes)}.")
    try:
        if isinstance(costs, Mapping):
            matrix = 1 - np.eye(size)
            for (actual, predicted), cost in costs.items():
                row, column = (class_position(c, classes, "costs") for c in (actual, predicted))
                matrix[row, column] = cost
        else:
            matrix = np.array(costs, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(usage) from None
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(usage)
    return matrix


def class_position(label: Any, classes: Sequence[Any], subject: str) -> int:
    if (place := place_of(label, classes)) is None:
        near = suggestion(str(label), map(str, classes))
        raise InputError(f"{subject} names {label!r}, which is not a class.{near}")
    return place
