"""Hessians estimated from the rows that matter most, for preconditioners.

Rows are drawn half by curvature and half by leverage, which finds tails and rare columns, after
Xu, Yang, Roosta-Khorasani, Ré and Mahoney (2016), Sub-sampled Newton methods with non-uniform
sampling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from logitry.datasets import Dataset, merge_all
from logitry.datasets.dataset import groups
from logitry.datasets.sampling import draw
from logitry.datasets.threads import ordered_map
from logitry.families import CurvedBlock
from logitry.matrices import Array, Matrix, Scaling, to_numpy

# Pieces are joined until this many rows make an efficient product, and no further.
_PRODUCT_ROWS = 1500
# A block's matrix, and for each class the rows drawn and their weighted curvature.
_Drawn = tuple[Matrix, list[tuple[Array, Array]]]


@dataclass(frozen=True)
class Importance:
    n_rows: int
    scaling: Scaling
    masses: Array  # The summed curvature of each class.
    factors: Array  # Turn a row's squares into a leverage whose mean is about one.

    @classmethod
    def of(cls, n_rows: int, scaling: Scaling, diagonal: Array, weight: float) -> "Importance":
        total, spreads = diagonal[0].sum(), diagonal[1:].sum(axis=1)
        factors = np.divide(total, spreads, np.zeros(len(spreads)), where=spreads > 0)
        masses = np.maximum(diagonal[0] * weight, np.finfo(float).tiny)
        return cls(n_rows, scaling, masses, factors / max(len(factors), 1))

    def hessian(self, block: CurvedBlock, dtype: DTypeLike) -> Array:
        rows, factors = draw(self._chances(block).mean(axis=1))
        return block.rows(rows, block.X.to_device(factors)).hessian(self.scaling, dtype)

    def class_blocks(self, curved: Dataset, dtype: DTypeLike) -> Iterator[Array]:
        """Each class draws its own rows. Those in memory are gathered only a few at a time."""
        drawn = curved.transform(self._draw)
        pieces = drawn.blocks or drawn.reduce(_fetched)
        gram = partial(self._gram, pieces, dtype)
        return ordered_map(gram, range(len(self.masses)), curved.resources.threads)

    def _chances(self, block: CurvedBlock) -> Array:
        """Return (n, width), of which each class's sum to about `n_rows`."""
        leverage = to_numpy(block.X.row_squares(self.scaling, self.factors))
        shares = to_numpy(block.diagonal()) / self.masses
        return shares * (self.n_rows * (1 + leverage) / 2)[:, None]

    def _draw(self, block: CurvedBlock) -> _Drawn:
        weights, draws = to_numpy(block.diagonal()), enumerate(map(draw, self._chances(block).T))
        return block.X, [(rows, weights[rows, k] * factors) for k, (rows, factors) in draws]

    def _gram(self, pieces: Sequence[_Drawn], dtype: DTypeLike, k: int) -> Array:
        def of_group(group: list[tuple[Matrix, Array]]) -> Array:
            (first, *rest), weights = zip(*group, strict=True)
            X = first.join(rest)
            return X.grams(X.to_device(np.concatenate(weights)[:, None]), self.scaling, dtype)[0]

        sample = ((X.rows(draws[k][0]), draws[k][1]) for X, draws in pieces)
        return merge_all(map(of_group, groups(sample, lambda each: len(each[1]), _PRODUCT_ROWS)))


def _fetched(drawn: _Drawn) -> list[_Drawn]:
    """Keep only the rows that some class drew."""
    X, draws = drawn
    kept = np.unique(np.concatenate([rows for rows, _ in draws]))
    return [(X.rows(kept), [(kept.searchsorted(rows), weights) for rows, weights in draws])]
