"""A matrix and its labels as a course writes them: `X`, `y`, and one vector of weights `v`."""

from typing import Any, NamedTuple

import numpy as np

from logitry.data.encoding.outcomes import fractions, read_weights
from logitry.data.encoding.predictors import Factor
from logitry.data.tables.columns import Label
from logitry.data.tables.frames import is_frame
from logitry.data.tables.table import OUTCOME, WEIGHTS, as_table
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.families import logit
from logitry.matrices import Array, Matrix


class Examples(NamedTuple):
    block: Block
    classes: tuple[Label, ...]

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any = None) -> "Examples":
        """Labels of 0 and 1 are two classes even if only one of them occurs."""
        matrix = features(X)
        if not matrix.shape[0]:
            raise InputError("X has no rows. Give at least one example.")
        table = as_table((np.empty((matrix.shape[0], 0)), y, weights))
        if OUTCOME not in table.columns:
            raise InputError("y must hold the class of each row of X, not None.")
        table.refuse_missing(table.columns)
        if fractions(table, OUTCOME) is not None:
            raise InputError("y must hold classes, such as 0 and 1, but it holds fractions.")
        labels = table[OUTCOME].labels
        classes = tuple(labels.present() if labels.ordered else sorted(labels.present()))
        if classes in ((0,), (1,)):
            classes = (False, True) if labels.kind == "boolean" else (0, 1)
        if len(classes) < 2:
            raise InputError(f"y holds only the class {classes[0]!r}. At least two are needed.")
        counts = read_weights(table, WEIGHTS)
        if counts is not None and not counts.any():
            raise InputError("Every weight is zero. At least one example must count.")
        return cls(Block(matrix, Factor(OUTCOME, classes).codes(table), counts), classes)

    @property
    def shape(self) -> tuple[int, int]:
        """Of the coefficients: (1 + p, width)."""
        return 1 + self.block.X.shape[1], logit(len(self.classes)).width

    def coefficients(self, v: Any) -> Array:
        """Turn (b, w), or (b_1, w_1, ..., b_K, w_K), into one column per activation."""
        (size, width), v = self.shape, numbers("v", v)
        if v.shape != (size * width,) or not np.isfinite(v).all():
            layout = "(b, w)" if width == 1 else f"(b, w) for each of the {width} classes in turn"
            found = f"its shape is {v.shape}" if np.isfinite(v).all() else "it holds infinity"
            raise InputError(f"v must be {size * width} finite numbers, {layout}, but {found}.")
        return np.ascontiguousarray(v.reshape(width, size).T)


def vector(coefficients: Array) -> Array:
    """Undo `Examples.coefficients`."""
    return coefficients.T.flatten()


def features(X: Any) -> Matrix:
    """Return finite numbers as a matrix. A flat list is a single feature."""
    if is_frame(X):
        table = as_table(X)
        X = np.array([table.numbers(name) for name in table.columns]).T
    if not hasattr(X, "tocsr"):
        X = numbers("X", X)
        X = X[:, None] if X.ndim == 1 else X
    matrix = as_table(X).matrix
    assert matrix is not None
    return matrix


def numbers(name: str, values: Any) -> Array:
    """Return an array of floats, none of them NaN."""
    try:
        if np.iscomplexobj(values) or np.ma.is_masked(values):
            raise ValueError("it has complex or masked cells")
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from None
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN or None. Fill such cells in or leave them out.")
    return array
