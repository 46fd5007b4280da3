"""From probabilities to a decision: the likeliest class, a threshold, or least expected cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from logitry.errors import InputError, suggestion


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


def _cost_matrix(costs: Any, classes: Sequence[Any]) -> np.ndarray:
    """From a matrix, or from {(actual, predicted): cost}, where any other mistake costs 1."""
    size = len(classes)
    usage = (
        f"costs is a {size} by {size} matrix of finite numbers, with a row for each actual class "
        "and a column for each predicted one, or a dict {(actual, predicted): cost}."
    )
    try:
        if isinstance(costs, Mapping):
            matrix = 1 - np.eye(size)
            for (actual, predicted), cost in costs.items():
                matrix[_position(actual, classes), _position(predicted, classes)] = cost
        else:
            matrix = np.array(costs, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(usage) from None
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(usage)
    return matrix


def _position(label: Any, classes: Sequence[Any]) -> int:
    if label in classes:
        return classes.index(label)
    # The command line has only text.
    names = [str(each).lower() if isinstance(each, bool) else str(each) for each in classes]
    for spellings in (names, [str(each) for each in classes]):
        if label in spellings:
            return spellings.index(label)
    raise InputError(f"costs names {label!r}, which is not a class.{suggestion(str(label), names)}")
