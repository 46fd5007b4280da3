"""A ridge on far more dense columns than rows, solved in the space that the rows span.

The optimal slopes are a combination of the rows. So if L Lᵀ holds the rows' inner products, the fit
on the columns of L, at most n, is the same fit. Forming L Lᵀ costs digits, so its answer is only a
start, which Newton-CG checks on the rows themselves and finishes if need be.
Hastie and Tibshirani (2004), Efficient quadratic regularization for expression arrays.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitry.datasets import Block, MemoryDataset
from logitry.datasets.dataset import merge_all
from logitry.datasets.threads import ordered_map
from logitry.matrices import Array, Dense, Scaling
from logitry.objective import Objective
from logitry.penalties import ridge
from logitry.solvers.driver import Gap, Iterate, Solver, solve
from logitry.solvers.newton_cg import NewtonCG

# Steps in the rows' space are cheap, so it is solved to this share of tol. That spares dear ones.
BEYOND = 1e-4
COLUMNS_AT_ONCE = 1024


class InRowSpace(Solver):
    """Along a path it keeps the factor, and the last answer in its terms."""

    name, max_iter = NewtonCG.name, NewtonCG.max_iter

    def __init__(self, choose: Callable[[Objective], Solver]) -> None:
        self.choose = choose
        self.space: _RowSpace | None = None

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        if self.space is None:
            first = objective.evaluate(objective.origin() if start is None else start)
            yield Iterate(first, np.inf, partial(Gap, np.inf))
            self.space, start = _RowSpace.of(objective, self.choose), first.theta
        if self.space:
            start = self.space.optimum(objective, BEYOND * tol)
        yield from NewtonCG().iterates(objective, start, tol)


class _RowSpace:
    def __init__(
        self, objective: Objective, products: Array, choose: Callable[[Objective], Solver]
    ) -> None:
        self.l2, self.size = objective.penalty.l2, products.diagonal().mean()
        factor, order, rank, _ = lapack.dpstrf(products / self.size, lower=True)
        self.pivots, self.factor = order[:rank] - 1, np.tril(factor[:, :rank])
        columns, blocks = Dense(self.factor[np.argsort(order)]), objective.dataset.blocks
        rows = Block.join([block.columns(np.arange(0)) for block in blocks])
        dataset = MemoryDataset.of(
            replace(rows, X=columns), objective.dataset.n_classes, objective.dataset.resources
        )
        self.narrow = replace(
            objective,
            dataset=dataset,
            totals=dataset.totals,
            scaling=Scaling.identity(rank),
            penalty=ridge(np.append(0, np.full(rank, 1 / self.size))[:, None]),
            free=None if objective.free is None else objective.free[: 1 + rank],
        )
        self.solver = choose(self.narrow).for_path(polish=False)
        self.theta: Array | None = None

    @classmethod
    def of(cls, objective: Objective, choose: Callable[[Objective], Solver]) -> "_RowSpace | None":
        """Return None if the products overflow, or all rows are alike."""
        columns = np.arange(objective.shape[0] - 1)
        parts = np.array_split(columns, -(-len(columns) // COLUMNS_AT_ONCE))
        threads = objective.dataset.resources.threads
        products = merge_all(ordered_map(partial(_products, objective), parts, threads))
        objective.dataset.passes.count += 1
        return cls(objective, products, choose) if 0 < products.trace() < np.inf else None

    def optimum(self, objective: Objective, tol: float) -> Array:
        """Return θ for a multiple of the first ridge."""
        strength = objective.penalty.l2[1, 0] / self.l2[1, 0]
        narrow = self.narrow.with_penalty(self.narrow.penalty.times(strength))
        self.theta = solve(narrow, self.solver, tol, start=self.theta, verify=False).point.theta
        shares = np.zeros((len(self.factor), objective.shape[1]))
        triangle = self.factor[: len(self.pivots)]
        shares[self.pivots] = solve_triangular(triangle, self.theta[1:], lower=True, trans="T")
        theta = objective.summed(shares / self.size)
        theta[0], theta[1:] = self.theta[0], theta[1:] / self.l2[1:]
        return theta


def _products(objective: Objective, columns: Array) -> Array:
    """The rows' inner products over some columns, in units under which the ridge is one."""
    rows = np.concatenate([b.X.columns(columns).to_dense() for b in objective.dataset.blocks])
    rows -= objective.scaling.center[columns]
    rows *= objective.scaling.unit[columns] / np.sqrt(objective.penalty.l2[1 + columns, 0])
    return rows @ rows.T
