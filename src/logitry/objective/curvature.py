"""The Hessian of the smooth part of the objective at one point, in whichever form is needed."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from logitry.data.block import linear_map
from logitry.data.dataset import Dataset
from logitry.matrices import Array, Scaling
from logitry.matrices.base import namespace, take_rows, to_numpy
from logitry.objective import blockwise, sampling
from logitry.objective.blockwise import CurvedBlock

if TYPE_CHECKING:
    from logitry.objective.objective import Objective


@dataclass(frozen=True)
class Curvature:
    objective: "Objective"
    blocks: Dataset  # of CurvedBlock

    def product(self, direction: Array) -> Array:
        """Return H times a direction, without forming H."""
        objective = self.objective
        in_data_units = objective.coordinates.coefficients(direction)
        summed = self.blocks.reduce(partial(blockwise.hessian_product, direction=in_data_units))
        return objective.mean_gradient(summed, objective.penalty.l2 * direction)

    def matrix(self, dtype: DTypeLike = np.float64, n_rows: int | None = None) -> Array:
        """Return H for θ.ravel(), or an estimate from about `n_rows` of the rows that matter most.

        Coefficients that are not free are included. For softmax, H is singular along shifts
        common to all classes.
        """
        objective, size = self.objective, int(np.prod(self.objective.shape))
        sums = partial(_hessian, scaling=self._scaling, dtype=dtype, plan=self._plan(n_rows))
        hessian = self.blocks.reduce(sums).reshape(size, size)
        hessian /= objective.total_weight
        hessian.flat[:: size + 1] += np.repeat(objective.penalty.l2, objective.shape[1])
        return hessian

    def class_blocks(self, dtype: DTypeLike = np.float64, n_rows: int | None = None) -> Array:
        """Return the (width, 1 + p, 1 + p) diagonal blocks of H, each from about `n_rows` rows."""
        sums = partial(_class_blocks, scaling=self._scaling, dtype=dtype, plan=self._plan(n_rows))
        blocks = self.blocks.reduce(sums)
        blocks /= self.objective.total_weight
        places = np.arange(self.objective.shape[0])
        blocks[:, places, places] += self.objective.penalty.l2.T
        return blocks

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of H, shaped like θ."""
        squares = self.blocks.reduce(partial(_column_squares, scaling=self._scaling))
        return squares / self.objective.total_weight + self.objective.penalty.l2

    @cached_property
    def intercept_row(self) -> Array:
        """Each coefficient's entry of H with its own class's intercept, shaped like θ."""
        sums = self.objective.coordinates.gradient(self.blocks.reduce(_column_sums))
        return sums / self.objective.total_weight

    def holding(self, objective: "Objective") -> "Curvature":
        """Return this curvature for an objective that differs only in which coefficients are free."""
        other = Curvature(objective, self.blocks)
        other.__dict__.update(diagonal=self.diagonal, intercept_row=self.intercept_row)
        return other

    def reach(self, step: Array) -> float:
        """Return the largest share by which a step shrinks any row's linearised probability.

        Below one, those probabilities are all still positive. After an exact Newton step they
        are then dual feasible, which proves that the gap is at most the Newton decrement.
        """
        in_data_units = self.objective.coordinates.coefficients(step)
        return float(np.max(self.blocks.reduce(partial(_reach, step=in_data_units))))

    @property
    def _scaling(self) -> Scaling:
        return self.objective.coordinates.scaling

    def _plan(self, n_rows: int | None) -> "_Importance | None":
        if n_rows is None:
            return None
        weight = self.objective.total_weight
        spreads = self.diagonal.sum(axis=1)
        factors = np.divide(
            spreads[0], spreads[1:], np.zeros(len(spreads) - 1), where=spreads[1:] > 0
        )
        masses = np.maximum(self.diagonal[0] * weight, np.finfo(float).tiny)
        return _Importance(n_rows, masses, factors / max(len(factors), 1))


@dataclass(frozen=True)
class _Importance:
    """Rows are drawn half by curvature and half by leverage, which finds tails and rare columns."""

    n_rows: int
    masses: Array  # The summed curvature of each class.
    factors: Array  # Turn a row's squares into a leverage whose mean is about one.

    def scores(self, block: CurvedBlock, scaling: Scaling) -> Array:
        """Return (n, width) scores, of which each class's sum to about `n_rows`."""
        leverage = to_numpy(block.X.row_squares(scaling, self.factors))
        shares = to_numpy(block.curvature.diagonal()) / self.masses
        return shares * (self.n_rows * (1 + leverage) / 2)[:, None]


def _hessian(
    block: CurvedBlock, scaling: Scaling, dtype: DTypeLike, plan: _Importance | None
) -> Array:
    X, curvature = block
    if plan:
        rows, factors = sampling.draw(plan.scores(block, scaling).mean(axis=1))
        X, curvature = X.rows(rows), curvature.rows(rows, X.beside(factors))
    return curvature.hessian(X, scaling, dtype)


def _class_blocks(
    block: CurvedBlock, scaling: Scaling, dtype: DTypeLike, plan: _Importance | None
) -> Array:
    X, weights = block.X, block.curvature.diagonal()
    if not plan:
        return X.grams(weights, scaling, dtype)
    blocks = np.empty((weights.shape[1], 1 + X.shape[1], 1 + X.shape[1]))
    for k, scores in enumerate(plan.scores(block, scaling).T):
        rows, factors = sampling.draw(scores)
        drawn = take_rows(weights[:, k : k + 1], rows) * X.beside(factors[:, None])
        blocks[k] = X.rows(rows).grams(drawn, scaling, dtype)[0]
    return blocks


def _column_squares(block: CurvedBlock, scaling: Scaling) -> Array:
    weights = block.curvature.diagonal()
    sums = to_numpy(namespace(weights).sum(weights, axis=0, keepdims=True))
    return np.concatenate([sums, block.X.column_squares(weights, scaling)])


def _column_sums(block: CurvedBlock) -> Array:
    return blockwise.transposed_map(block.X, block.curvature.diagonal())


def _reach(block: CurvedBlock, step: Array) -> list[float]:
    return [block.curvature.reach(linear_map(block.X, step))]
