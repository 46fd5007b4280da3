"""Seeded samples of rows, most of them reweighted so that their sums estimate those of all rows.

Samples only ever supply a starting point, a preconditioner or a looser bound. A poor one costs
time, not accuracy.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np

from logitry.datasets.block import Block
from logitry.datasets.dataset import BLOCK_CELLS, Dataset, Totals
from logitry.matrices import Array, to_numpy

# Runs of rows are a fair sample if there are so many, and no class is under this share of the mean.
_FEWEST_RUNS, _MOST_RUNS, _RAREST_CLASS = 16, 64, 0.3
# Rows are shuffled by copying them. In memory, a copy may hold at least this share.
_SHARE_COPIED = 1 / 16


def stratified(dataset: Dataset, totals: Totals, n_rows: int) -> Dataset:
    """Return about this many rows, reweighted. Rare classes are favoured."""
    if runs := _runs(dataset, totals, n_rows):
        return dataset.holding(runs)
    roots = np.sqrt(totals.class_weights)
    rates = np.divide(n_rows / roots.sum(), roots, out=np.zeros(len(roots)), where=roots > 0)
    return dataset.sample(partial(_by_class, rates=rates))


def thinned(dataset: Dataset, share: float) -> Dataset:
    """Return this share of the rows, at their own weights."""
    return dataset.sample(partial(_thin, share=share))


def shuffled(
    dataset: Dataset, totals: Totals, share: float, seed: tuple[int, ...]
) -> Iterator[Block]:
    """Yield a random share of the rows in random order, in blocks that are each a fair sample.

    So the order in which rows are stored is of no account. Each block costs a pass, so a data set
    that is not in memory gives only one.
    """
    n_rows, n_cells, class_weights = totals
    most = dataset.sample_cells / (n_cells + n_rows)
    if dataset.blocks:
        edges = np.linspace(0, share, 1 + ceil(share / max(most, _SHARE_COPIED)))
    else:
        edges = np.array([0, min(share, most)])
    pick = partial(_in_turn, seed=seed, mean_weight=float(class_weights.sum()) / n_rows)
    for part, ends in enumerate(pairwise(edges)):
        block = Block.join(dataset.reduce(partial(pick, ends=ends)))
        if len(block):
            yield block.rows(np.random.default_rng([*seed, part]).permutation(len(block)))


def draw(chances: Array) -> tuple[Array, Array]:
    """Keep each row with its chance. Return the rows kept, and the factors that undo the draw."""
    rows = np.flatnonzero(np.random.default_rng(len(chances)).random(len(chances)) < chances)
    return rows, 1 / np.minimum(chances[rows], 1)


def _by_class(block: Block, rates: Array) -> list[Block]:
    weights = None if block.weights is None else to_numpy(block.weights)
    chances = rates.take(to_numpy(block.labels))
    rows, factors = draw(chances if weights is None else chances * weights)
    return [
        replace(block.rows(rows), weights=factors if weights is None else factors * weights[rows])
    ]


def _thin(block: Block, share: float) -> list[Block]:
    return [block.rows(draw(np.full(len(block), share))[0])]


def _runs(dataset: Dataset, totals: Totals, n_rows: int) -> list[Block]:
    """Return evenly spread runs of rows, which need no copy, if those would be a fair sample."""
    share, shares = n_rows / totals.n_rows, totals.class_weights / totals.class_weights.mean()
    n_runs = min(int(share * totals.n_cells / BLOCK_CELLS), _MOST_RUNS)
    is_fair = n_runs >= _FEWEST_RUNS and shares.min() >= _RAREST_CLASS
    if not (is_fair and dataset.blocks and dataset.head().weights is None):
        return []
    runs, each = [], max(1, n_runs // len(dataset.blocks))
    for block in dataset.blocks:
        stride = len(block) // each
        starts = range(int(stride * (1 - share) / 2), stride * each, max(stride, 1))
        runs += [block.rows(slice(start, start + ceil(share * stride))) for start in starts]
    return runs


def _in_turn(
    block: Block, ends: tuple[float, float], seed: tuple[int, ...], mean_weight: float
) -> list[Block]:
    """Return the rows whose turn falls between the ends, in an epoch that runs from 0 to 1.

    A heavy row has several turns, each with a part of its weight, so that no step is violent.
    """
    phases = np.random.default_rng([*seed, len(block)]).random(len(block))
    if block.weights is None:
        return [block.rows(np.flatnonzero((ends[0] <= phases) & (phases < ends[1])))]
    weights = to_numpy(block.weights)
    turns = np.where(weights > 0, np.maximum(np.round(weights / mean_weight), 1), 0)
    counts = np.floor(phases + turns * ends[1]) - np.floor(phases + turns * ends[0])
    rows = np.repeat(np.arange(len(block)), counts.astype(int))
    return [replace(block.rows(rows), weights=weights[rows] / turns[rows])]
