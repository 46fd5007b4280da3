"""Seeded, stratified folds that need neither a copy of the rows nor all of them in one place.

The rows of each class are dealt to the folds like cards, each round starting at a random fold. A
row's fold depends only on its rank within its class, so a block can work out its own folds, and
they are the same however the rows are split into blocks. With clusters, the clusters are dealt.
Under a survey design, each class is dealt one stratum after another, in a seeded order.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitry.datasets import Block, Dataset
from logitry.errors import InputError
from logitry.fitting.resampling import Split
from logitry.matrices import Array, to_numpy


@dataclass(frozen=True)
class Folds:
    """Tells the folds of the rows of any block of one data set."""

    count: int
    seed: int
    piles: Array  # (K, strata): the place in the deal of each class in each stratum
    sizes: Array  # The rows in each pile.
    earlier: dict[int, Array]  # By a block's first row: the rows of each pile before it.
    of_cluster: Array | None = None

    @classmethod
    def of(cls, dataset: Dataset, most: int, seed: int) -> "Folds":
        """Make `most` folds, or one for each row or cluster if there are fewer of those."""
        n_strata = 1 if dataset.head().strata is None else 1 + int(dataset.largest(_last_stratum))
        order = np.random.default_rng(seed).permutation(n_strata)
        piles = n_strata * np.arange(dataset.n_classes)[:, None] + order
        tallies = dataset.reduce(partial(_tally, piles))
        first_rows, counts, cells = zip(*tallies, strict=True)
        running = np.cumsum(counts, axis=0)
        earlier = dict(zip(first_rows, running - counts, strict=True))
        if cells[0] is None:
            return cls(min(most, int(running[-1].sum())), seed, piles, running[-1], earlier)
        clusters, held = np.divmod(np.unique(np.concatenate(cells)), piles.size)
        strata, place = _cluster_strata(held // n_strata, clusters)
        strata[place] = strata[place] * n_strata + held % n_strata
        count, sizes = min(most, len(strata)), np.bincount(strata)
        of_cluster = np.zeros(clusters[-1] + 1, np.int32)
        of_cluster[clusters] = _deal(strata, np.zeros_like(sizes), sizes, count, seed)[place]
        return cls(count, seed, piles, running[-1], {}, of_cluster)

    @classmethod
    def exactly(cls, dataset: Dataset, count: int, seed: int) -> "Folds":
        if (folds := cls.of(dataset, count, seed)).count < count:
            units = "rows" if folds.of_cluster is None else "clusters"
            raise InputError(
                f"{folds.count:,} {units} cannot fill {count:,} folds. Use fewer folds."
            )
        return folds

    @classmethod
    def of_clusters(cls, dataset: Dataset) -> "Folds":
        """Make a fold of each cluster."""
        return cls.of(dataset, dataset.totals.n_rows, seed=0)

    def dealt(self, dataset: Dataset) -> Dataset:
        """Return the rows with their folds, which every split can then read."""
        return replace(dataset.transform(self._onto), known_totals=dataset.totals)

    def like(self, dataset: Dataset) -> "Folds":
        """Return the same folds, for the same rows in other blocks."""
        if self.of_cluster is not None:
            return self
        return Folds.of(dataset, self.count, self.seed)

    def _onto(self, block: Block) -> Block:
        return replace(block, folds=self(block).astype(np.int32))

    def splits(self) -> list[Split]:
        return [partial(holding_out, fold) for fold in np.arange(self.count)[:, None]]

    def __call__(self, block: Block) -> Array:
        if not len(block):
            return np.zeros(0, np.int32)
        if self.of_cluster is not None:
            return self.of_cluster[block.clusters]
        earlier = self.earlier[block.first_row]
        return _deal(_piles_of(self.piles, block), earlier, self.sizes, self.count, self.seed)


def holding_out(folds: Array, block: Block) -> tuple[Array, Array]:
    """Split a dealt block, given the folds to hold out."""
    assert block.folds is not None
    held = np.isin(block.folds, folds)
    return ~held, np.flatnonzero(held)


def _last_stratum(block: Block) -> int:
    return to_numpy(block.strata).max(initial=0)


def _piles_of(piles: Array, block: Block) -> Array:
    return piles[to_numpy(block.labels), 0 if block.strata is None else block.strata]


def _tally(piles: Array, block: Block) -> list[tuple[int, Array, Array | None]]:
    if not len(block):
        return []
    own, cells = _piles_of(piles, block), None
    if block.clusters is not None:
        cells = np.unique(block.clusters.astype(np.int64) * piles.size + own)
    return [(block.first_row, np.bincount(own, minlength=piles.size), cells)]


def _cluster_strata(labels: Array, clusters: Array) -> tuple[Array, Array]:
    """Return the class that fewest clusters share, for each cluster, and each row's cluster."""
    distinct, place = np.unique(clusters, return_inverse=True)
    holders, held = np.divmod(np.unique(place * (labels.max() + 1) + labels), labels.max() + 1)
    commonness = np.argsort(np.argsort(np.bincount(held), kind="stable"))
    strata = np.full(len(distinct), len(commonness))
    np.minimum.at(strata, holders, commonness[held])
    return strata, place


def _deal(strata: Array, earlier: Array, sizes: Array, n_folds: int, seed: int) -> Array:
    counts = np.bincount(strata, minlength=len(sizes))
    ranks = np.empty(len(strata), np.int64)
    narrow = strata.astype(np.min_scalar_type(len(sizes)))  # Up to 16 bits sort in linear time.
    ranks[np.argsort(narrow, kind="stable")] = np.arange(len(strata))
    rounds, seats = np.divmod(ranks + (earlier + counts - np.cumsum(counts))[strata], n_folds)
    # The unfinished last rounds follow on from each other, which keeps the folds' sizes even.
    spare = sizes % n_folds
    last_starts = (np.cumsum(spare) - spare + seed % n_folds)[strata]
    starts = _scramble(rounds * len(sizes) + strata, seed)
    return (seats + np.where(rounds < (sizes // n_folds)[strata], starts, last_starts)) % n_folds


def _scramble(numbers: Array, seed: int) -> Array:
    """Return a seeded hash of each number, from 0 to 2³²."""
    bits = numbers.astype(np.uint64)
    for key in np.random.default_rng(seed).integers(2**63, 2**64, 3, dtype=np.uint64):
        bits = ((bits ^ (bits >> 32)) + key) * (key | np.uint64(1))
    return (bits >> 32).astype(np.int64)
