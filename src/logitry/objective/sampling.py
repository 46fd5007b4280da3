"""Seeded samples of rows, most of them reweighted so that their sums estimate those of all rows.

Samples only ever supply a starting point, a preconditioner or a looser bound. A poor one costs
time, not accuracy.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import ceil
from typing import TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, MemoryDataset, Totals
from logitry.matrices import Array
from logitry.matrices.base import pass_work, to_numpy

Item = TypeVar("Item")

# A pass over a block this large outweighs the Python around it.
BLOCK_CELLS = 250_000


def draw(chances: Array) -> tuple[Array, Array]:
    """Keep each row with its chance. Return the rows kept, and the factors that undo the draw."""
    rows = np.flatnonzero(np.random.default_rng(len(chances)).random(len(chances)) < chances)
    return rows, 1 / np.minimum(chances[rows], 1)


def class_rates(class_weights: Array, n_rows: int) -> Array:
    """Return the chance per unit of weight in each class. Rare classes are favoured."""
    roots = np.sqrt(class_weights)
    return np.divide(n_rows / roots.sum(), roots, out=np.zeros(len(roots)), where=roots > 0)


def sample_by_class(block: Block, rates: Array) -> list[Block]:
    weights = None if block.weights is None else to_numpy(block.weights)
    chances = rates.take(to_numpy(block.labels))
    rows, factors = draw(chances if weights is None else chances * weights)
    return [
        replace(block.rows(rows), weights=factors if weights is None else factors * weights[rows])
    ]


def thin(block: Block, share: float) -> list[Block]:
    return [block.rows(draw(np.full(len(block), share))[0])]


def runs_of_rows(dataset: Dataset, totals: Totals, n_rows: int) -> Dataset | None:
    """Return evenly spread runs of rows, which need no copy, if those would be a fair sample."""
    share, shares = n_rows / totals.n_rows, totals.class_weights / totals.class_weights.mean()
    n_runs = min(int(share * totals.n_cells / BLOCK_CELLS), 64)
    if not isinstance(dataset, MemoryDataset) or n_runs < 16 or shares.min() < 0.3:
        return None
    if dataset.head().weights is not None:
        return None
    runs, each = [], max(1, n_runs // len(dataset.blocks))
    for block in dataset.blocks:
        stride = len(block) // each
        starts = range(int(stride * (1 - share) / 2), stride * each, max(stride, 1))
        runs += [block.rows(slice(start, start + ceil(share * stride))) for start in starts]
    return MemoryDataset(runs, dataset.n_classes)


def regroup(blocks: list[Block]) -> list[Block]:
    """Join neighbouring blocks until each is large enough to be worth a call."""
    grouped = groups(blocks, lambda block: pass_work(len(block), block.X.n_cells), BLOCK_CELLS)
    return list(map(Block.join, grouped))


def groups(items: Iterable[Item], size: Callable[[Item], int], least: int) -> Iterator[list[Item]]:
    """Yield runs of items, each as soon as their sizes add up to the least."""
    group: list[Item] = []
    for item in items:
        group.append(item)
        if sum(map(size, group)) >= least:
            yield group
            group = []
    if group:
        yield group
