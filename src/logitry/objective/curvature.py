"""The Hessian of the smooth part of the objective at one point, in whichever form is needed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from logitry.data.dataset import Dataset, MemoryDataset, merge_all
from logitry.data.threads import ordered_map
from logitry.matrices import Array, Matrix, Scaling
from logitry.matrices.base import to_numpy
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
        objective, scaling = self.objective, self._scaling
        summed = self.blocks.reduce(
            partial(blockwise.hessian_product, scaling=scaling, direction=direction)
        )
        return objective.mean_gradient(summed, objective.penalty.l2 * direction)

    def matrix(self, dtype: DTypeLike = np.float64, n_rows: int | None = None) -> Array:
        """Return H for θ.ravel(), or an estimate from about `n_rows` of the rows that matter most.

        Coefficients that are not free are included. For softmax, H is singular along shifts
        common to all classes.
        """
        objective, (n_terms, width) = self.objective, self.objective.shape
        size = n_terms * width
        sums = partial(_hessian, scaling=self._scaling, dtype=dtype, plan=self._plan(n_rows))
        hessian = self.blocks.reduce(sums).reshape(size, size)
        hessian /= objective.total_weight
        hessian.flat[:: size + 1] += objective.penalty.l2.repeat(width)
        return hessian

    def class_blocks(self, dtype: DTypeLike, n_rows: int | None = None) -> Iterator[Array]:
        """Yield each class's (1 + p, 1 + p) block of H, or an estimate from about `n_rows` rows."""
        objective, plan = self.objective, self._plan(n_rows)
        sums: Iterable[Array]
        if plan:
            drawn = self.blocks.transform(partial(_draw_by_class, scaling=self._scaling, plan=plan))
            # Rows in memory are gathered a few at a time, and others in a single pass.
            classes = range(objective.shape[1])
            if isinstance(drawn, MemoryDataset):
                samples: Iterable = (map(_gather, drawn.blocks, repeat(k)) for k in classes)
            else:
                samples = zip(*drawn.reduce(partial(_gather_all, classes=classes)), strict=True)
            sums = ordered_map(partial(_gram, scaling=self._scaling, dtype=dtype), samples)
        else:
            sums = list(
                self.blocks.reduce(partial(_class_blocks, scaling=self._scaling, dtype=dtype))
            )
        for block in sums:
            block /= objective.total_weight
            block.flat[:: len(block) + 1] += objective.penalty.l2[:, 0]
            yield block

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of H, shaped like θ."""
        return self._moments[:, 1] + self.objective.penalty.l2

    @cached_property
    def intercept_row(self) -> Array:
        """Each coefficient's entry of H with its own class's intercept, shaped like θ."""
        return np.ascontiguousarray(self._moments[:, 0])

    def restricted(self, columns: Array) -> "Curvature":
        """Return the curvature in the intercept and some columns."""
        blocks = self.blocks.transform(partial(_columns, columns=columns))
        return Curvature(self.objective.on_columns(columns, blocks), blocks)

    def serving(self, objective: "Objective") -> "Curvature":
        """Return this curvature for the same loss, with another penalty or other θ free."""
        other = Curvature(objective, self.blocks)
        other.__dict__.update(_moments=self._moments)
        return other

    def reach(self, step: Array) -> float:
        """Return the largest share by which a step shrinks any row's linearised probability.

        Below one, those probabilities are all still positive. After an exact Newton step they
        are then dual feasible, which proves that the gap is at most the Newton decrement.
        """
        reaches = self.blocks.reduce(partial(blockwise.reach, scaling=self._scaling, step=step))
        return float(np.max(reaches))

    def excess_over(self, other: "Curvature") -> float:
        """Return the largest ratio of a row's curvature to the other's. Both must be in memory."""
        assert isinstance(self.blocks, MemoryDataset) and isinstance(other.blocks, MemoryDataset)
        ratios = [
            to_numpy(own.curvature.values) / np.maximum(to_numpy(new.curvature.values), 1e-320)
            for own, new in zip(self.blocks.blocks, other.blocks.blocks, strict=True)
        ]
        return max(float(each.max(initial=1)) for each in ratios)

    @cached_property
    def _moments(self) -> Array:
        means = self.blocks.reduce(partial(_moments, scaling=self._scaling))
        means /= self.objective.total_weight
        return means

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
    if plan:
        rows, factors = sampling.draw(plan.scores(block, scaling).mean(axis=1))
        block = CurvedBlock(block.X.rows(rows), block.curvature.rows(rows, block.X.beside(factors)))
    return blockwise.hessian(block, scaling, dtype)


def _class_blocks(block: CurvedBlock, scaling: Scaling, dtype: DTypeLike) -> Array:
    return block.X.grams(block.curvature.diagonal(), scaling, dtype)


# A block's matrix, and for each class the rows drawn and their weighted curvature.
_Drawn = tuple[Matrix, list[tuple[Array, Array]]]


def _draw_by_class(block: CurvedBlock, scaling: Scaling, plan: _Importance) -> _Drawn:
    weights = to_numpy(block.curvature.diagonal())
    draws = map(sampling.draw, plan.scores(block, scaling).T)
    return block.X, [(rows, weights[rows, k] * factors) for k, (rows, factors) in enumerate(draws)]


def _gather(drawn: _Drawn, k: int) -> tuple[Matrix, Array]:
    X, (rows, weights) = drawn[0], drawn[1][k]
    return X.rows(rows), weights


def _gather_all(drawn: _Drawn, classes: range) -> list[list[tuple[Matrix, Array]]]:
    return [[_gather(drawn, k) for k in classes]]


def _gram(sample: Iterable[tuple[Matrix, Array]], scaling: Scaling, dtype: DTypeLike) -> Array:
    def of_group(group: list[tuple[Matrix, Array]]) -> Array:
        (first, *rest), weights = zip(*group, strict=True)
        X = first.join(rest)
        return X.grams(X.beside(np.concatenate(weights)[:, None]), scaling, dtype)[0]

    # Pieces are joined until they make an efficient product, and no further.
    return merge_all(map(of_group, sampling.groups(sample, lambda piece: len(piece[1]), 500)))


def _moments(block: CurvedBlock, scaling: Scaling) -> Array:
    return block.X.column_moments(block.curvature.diagonal(), scaling)


def _columns(block: CurvedBlock, columns: Array) -> CurvedBlock:
    return block._replace(X=block.X.columns(columns))
