"""One view of a `Model` or a fitted estimator: its classes and its linear functions."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.examples import features, numbers
from logitry.data.source import column_names, locate
from logitry.data.tables.columns import as_label
from logitry.data.tables.frames import Frame, is_one_row
from logitry.errors import InputError, listing, suggestion
from logitry.fitted.prediction import Decision
from logitry.matrices import Array
from logitry.model import Model

On = Literal["probability", "activation"]


@dataclass(frozen=True)
class Classifier:
    fitted: Any
    classes: tuple[Any, ...]
    design: Design | PlainDesign
    parameters: Array  # (1 + p, m): a column for each activation, with the intercept first
    strategy: str = "multinomial"
    cut: float = 0.0  # The activation above which the second of two classes wins.

    @classmethod
    def of(
        cls, fitted: Any, threshold: float | None = None, on: On = "probability"
    ) -> "Classifier":
        if isinstance(fitted, Model):
            fitted._refuse_family(
                "A softmax's boundaries",
                ordinal="whose classes share one direction. Use plot.effect or predict.",
                conditional="which decides among the rows of a set. Use predict.",
            )
            cut = _cut(fitted.classes, threshold, on)
            return cls(fitted, fitted.classes, fitted.schema.design, fitted._parameters, cut=cut)
        if not all(hasattr(fitted, name) for name in ("classes_", "coef_", "intercept_")):
            raise InputError(
                f"This needs a Model or a fitted estimator, not this {type(fitted).__name__}. "
                "Fit it first; from a pipeline or a search, take the estimator inside."
            )
        coef = fitted.coef_.toarray() if hasattr(fitted.coef_, "toarray") else fitted.coef_
        coef, classes = np.atleast_2d(coef), tuple(map(as_label, fitted.classes_))
        parameters = np.vstack([np.broadcast_to(fitted.intercept_, len(coef)), coef.T])
        names = getattr(fitted, "feature_names_in_", None)
        design = getattr(fitted, "_design", None) or PlainDesign(coef.shape[1], names)
        strategy = getattr(fitted, "_strategy", "multinomial")
        cut = _cut(classes, threshold, on)
        return cls(fitted, classes, design, parameters.astype(float), strategy, cut)

    def position(self, label: Any) -> int:
        if np.ndim(label) or label not in self.classes:
            hint = suggestion(str(label), [each for each in self.classes if isinstance(each, str)])
            hint = hint or f" The classes are {listing(self.classes)}."
            raise InputError(f"There is no class {label!r}.{hint}")
        return self.classes.index(label)

    def is_named_point(self, x: Any) -> bool:
        """Whether `x` is a row of a pandas frame, whose labels can be matched with the model's."""
        return is_one_row(x) and getattr(self.design, "names", ()) is not None

    def activations(self, X: Any) -> Array:
        """Return (n, m), or (m,) for a single point. A table is encoded; an array holds terms."""
        if self.is_named_point(X):
            return self.activations(X.to_frame().T.infer_objects())[0]
        if column_names(table := locate(X)) is not None:
            X = table.data if isinstance(table, Frame) else X  # A stream has now been read.
            names = ("activations", "_activations", "decision_function")
            method = next(getattr(self.fitted, n) for n in names if hasattr(self.fitted, n))
            return np.asarray(method(X)).reshape(-1, self.parameters.shape[1])
        rows = X if hasattr(X, "tocsr") else numbers("X", X)
        matrix = features(rows.reshape(1, -1) if rows.ndim < 2 else rows)
        if matrix.shape[1] != self.design.n_columns:
            raise InputError(
                f"A point has one coordinate for each of the model's {self.design.n_columns:,} "
                f"terms, but X has the shape {rows.shape}."
            )
        A = matrix.affine(self.parameters)
        return A[0] if rows.ndim < 2 else A

    def scores(self, A: Array, constant: Any = 1.0) -> Array:
        """Return one score per class from the activations, or likewise from their coefficients.

        `constant` is one for activations, and for coefficients it marks the intercept.
        """
        if self.strategy == "ovo":
            raise InputError(
                "One-versus-one decides by votes, so a class's region need not be an intersection "
                "of half-spaces. Use boundaries for its hyperplanes, or fit another multi_class."
            )
        zero = np.zeros_like(A[..., :1])
        if self.strategy == "ovr-last":
            return np.concatenate([A, zero], axis=-1)
        return np.concatenate([zero + self.cut * constant, A], -1) if A.shape[-1] == 1 else A

    def leads(self, A: Array, constant: Any = 1.0) -> Array:
        """Return by how much the second class of each pair leads the first."""
        if self.strategy == "ovo":
            return A
        scores, (first, second) = self.scores(A, constant), np.triu_indices(len(self.classes), 1)
        return scores[..., second] - scores[..., first]

    @property
    def intercept_mark(self) -> Array:
        return np.eye(len(self.parameters), 1)


def _cut(classes: tuple[Any, ...], threshold: float | None, on: On) -> float:
    Decision.of(classes, threshold, on, None)  # It refuses whatever `predict` would.
    if threshold is None:
        return 0.0
    with np.errstate(divide="ignore"):
        cut = threshold if on == "activation" else np.log(threshold) - np.log1p(-threshold)
    if not np.isfinite(cut):
        raise InputError(f"At threshold={threshold} one class wins everywhere, with no boundary.")
    return float(cut)
