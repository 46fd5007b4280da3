"""The mean loss as a function of the weights: the solvers' own objective, in the data's units."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from logitry.data.examples import Examples, features, vector
from logitry.datasets import ONE_THREAD, MemoryDataset, Resources
from logitry.errors import InputError, suggestion
from logitry.families import Family, likeliest, logit
from logitry.families.squares import LogisticSquared, Squared
from logitry.matrices import Array, Matrix, Scaling
from logitry.objective import Objective
from logitry.penalties import ridge

LOSSES: dict[str, Callable[[int], Family] | None] = {
    "cross_entropy": logit,
    "zero_one": None,
    "squared": Squared,
    "logistic_squared": LogisticSquared,
}


class Risk:
    """The mean loss on some examples, plus `alpha / 2 * |w|²`, as a function of `v`.

    `v` is `(b, w)` for two classes, and `(b_1, w_1, ..., b_K, w_K)` for more.

    X: (n, p) numbers, dense or sparse. A flat list is a single feature.
    y: the class of each row. The second of two, in sorted order, has the target 1.
    loss: "cross_entropy", "zero_one", "squared" for ½(a - t)², or "logistic_squared" for
        ½(σ(a) - t)². With K > 2 the squared losses add up over one-hot targets.
    weights: how many times each row counts.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        loss: Literal["cross_entropy", "zero_one", "squared", "logistic_squared"] = "cross_entropy",
        *,
        weights: ArrayLike | None = None,
        alpha: float = 0.0,
    ) -> None:
        if not isinstance(loss, str) or loss not in LOSSES:
            raise InputError(
                f"loss must be one of {', '.join(LOSSES)}, not {loss!r}."
                + suggestion(str(loss), LOSSES)
            )
        if not (isinstance(alpha, int | float | np.number) and 0 <= float(alpha) < np.inf):
            raise InputError(f"alpha must be a number of at least 0, not {alpha!r}.")
        self._examples = Examples.of(X, y, weights)
        self._loss, self._alpha = loss, float(alpha)
        self._dataset = MemoryDataset.of(self._examples.block, len(self.classes))

    @property
    def classes(self) -> tuple[Any, ...]:
        return self._examples.classes

    @property
    def size(self) -> int:
        """The length of `v`."""
        return int(np.prod(self._examples.shape))

    def value(self, v: ArrayLike) -> float:
        theta, block = self._examples.coefficients(v), self._examples.block
        if self._loss != "zero_one":
            return float(self._objective().evaluate(theta).value)
        errors = np.average(self._decide(block.X, theta) != block.labels, weights=block.weights)
        return float(errors + self._alpha / 2 * np.sum(theta[1:] ** 2))

    def gradient(self, v: ArrayLike) -> Array:
        return vector(self._objective().evaluate(self._examples.coefficients(v)).gradient)

    def hessian(self, v: ArrayLike) -> Array:
        objective = self._objective()
        if self._loss == "logistic_squared":
            objective = replace(objective, family=LogisticSquared(len(self.classes), exact=True))
        hessian = objective.curvature(self._examples.coefficients(v)).matrix()
        order = vector(np.arange(self.size).reshape(objective.shape))
        return hessian[np.ix_(order, order)]

    def predict(self, v: ArrayLike, X: Any = None) -> Array:
        """Return the class of each example, or of each row of `X`.

        The highest activation wins. The second of two classes wins above 0, or above ½ under the
        squared loss, whose activation imitates the target.
        """
        theta = self._examples.coefficients(v)
        matrix = self._examples.block.X if X is None else features(X)
        if matrix.shape[1] != len(theta) - 1:
            raise InputError(f"X has {matrix.shape[1]} features, but v is for {len(theta) - 1}.")
        return np.array(self.classes)[self._decide(matrix, theta)]

    def __repr__(self) -> str:
        n_rows, n_classes = len(self._examples.block), len(self.classes)
        return f"<Risk: {self._loss}; {n_rows:,} rows; {n_classes} classes; v of {self.size}>"

    def _decide(self, X: Matrix, theta: Array) -> Array:
        return likeliest(X.affine(theta), 0.5 if self._loss == "squared" else 0.0)

    def _objective(self, resources: Resources = ONE_THREAD) -> Objective:
        """Return a new objective, so that each run counts its own passes."""
        if (family := LOSSES[self._loss]) is None:
            raise InputError(
                "The 0-1 loss cannot be trained. It is a step function of v, so its gradient is "
                "zero wherever it exists and never says which way to go. Train the cross-entropy "
                "in its place, and judge the result with this risk's value(v)."
            )
        size, _ = self._examples.shape
        dataset = replace(self._dataset.counted_apart(), resources=resources)
        penalty = ridge(self._alpha * (np.arange(size) > 0)[:, None])
        scaling = Scaling.identity(size - 1)
        return Objective(dataset, dataset.totals, scaling, penalty, family(len(self.classes)))
