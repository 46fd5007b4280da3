"""Fit on some rows and test on others: the one engine behind cross-validation and the bootstrap.

A training set is the whole data set with the held-out rows weighted zero, so nothing is copied, and
whatever a fit learns from weights, such as the scaling, is learned inside the fold.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from typing import TypeVar

import numpy as np

from logitry.datasets import Block, Dataset, pass_work
from logitry.datasets.convoy import in_convoy
from logitry.datasets.stored import StoredDataset
from logitry.datasets.threads import n_cores, ordered_map
from logitry.families import logit
from logitry.matrices import Array, to_numpy
from logitry.objective import PLAN, Plan

Learned = TypeVar("Learned")
Result = TypeVar("Result")
# For a block: how many times each row is trained on, and the places of the rows held out.
Split = Callable[[Block], tuple[Array, Array]]

# The share of their weight that held-out rows keep if training has no other rows of their class.
# It gives the class a finite intercept and a negligible probability, and moves nothing else.
TRACE = 1e-10


@dataclass(frozen=True)
class HeldOut:
    """Rows to test on. Once the work on a split has returned, make them anew with `of`."""

    places: Dataset  # Of each block, with the places of these rows in it.
    absent: Array  # A mask of the classes that training lacks.

    @classmethod
    def of(cls, dataset: Dataset, split: Split, absent: Array) -> "HeldOut":
        return cls(dataset.transform(partial(_held_out, split)), absent)

    def reduce(self, function: Callable[[Block], Result]) -> Result:
        """The rows are taken out one block at a time, so that no copy of them lasts."""
        return self.places.reduce(partial(_on_rows, function))


def resample(
    work: Callable[[Dataset, HeldOut, Learned | None], Result],
    dataset: Dataset,
    splits: Sequence[Split],
    progress: bool = False,
    plan: Plan = PLAN,
    relearn: Callable[[Split], tuple[Dataset, Learned] | None] | None = None,
    wording: str = "cross-validation: {} of {} folds done",
) -> list[Result]:
    """Do the work for each split: side by side where that pays, or sharing each pass.

    `relearn` may give a split the same rows in columns of its own, and what it learned for those.
    """

    def task(split: Split, rows: Dataset) -> Result:
        rows, learned = (relearn and relearn(split)) or (rows, None)
        training = rows.transform(partial(_training, split, None))
        if (absent := training.totals.class_weights == 0).any():
            training = rows.transform(partial(_training, split, absent))
        result = work(training, HeldOut.of(rows, split, absent), learned)
        if progress:
            print(wording.format(next(done), len(splits)), file=sys.stderr)
        return result

    done, tasks = count(1), [partial(task, split) for split in splits]
    if relearn and (dataset.resources.memory_limit or not dataset.blocks):
        return [each(dataset) for each in tasks]  # So that only one has a copy of the rows.
    if isinstance(dataset, StoredDataset):
        batches = (tasks[i : i + plan.convoy] for i in range(0, len(tasks), plan.convoy))
        return [result for batch in batches for result in in_convoy(dataset, batch)]
    least, most = plan.parallel_folds
    size = pass_work(*dataset.totals[:2], logit(dataset.n_classes).width)
    threads = dataset.resources.threads if least <= size <= most else 1
    return list(ordered_map(lambda each: each(dataset), tasks, threads))


def bootstrap_splits(units: Array, sizes: Array | None, n_samples: int, seed: int) -> list[Split]:
    """Draw with replacement. `units` numbers the rows from 0, alike for those that stay together.

    If `sizes` says how many cases each unit stands for, it is the cases that are drawn.
    """
    n_units = int(units.max()) + 1

    def draw(random: np.random.Generator) -> Array:
        if sizes is None:
            return np.bincount(random.integers(n_units, size=n_units), minlength=n_units)[units]
        return (random.multinomial(round(sizes.sum()), sizes / sizes.sum()) / sizes)[units]

    return _splits(draw, n_samples, seed)


def survey_splits(
    units: Array, strata: Array, sizes: Array, n_samples: int, seed: int
) -> list[Split]:
    """Draw n - 1 of each stratum's n clusters, and scale them up: Rao, Wu and Yue (1992).

    `units` and `strata` number the rows. `sizes` also counts the clusters that hold none of them.
    """
    pairs, places = np.unique(np.column_stack([strata, units]), axis=0, return_inverse=True)
    own, firsts = pairs[:, 0], np.cumsum(sizes) - sizes
    numbers = (firsts[own] + np.arange(len(own)) - own.searchsorted(own))[places.ravel()]
    lows, highs = (np.repeat(each, sizes - 1) for each in (firsts, firsts + sizes))

    def draw(random: np.random.Generator) -> Array:
        times = np.bincount(random.integers(lows, highs), minlength=sizes.sum())
        return times[numbers] * (sizes / (sizes - 1))[strata]

    return _splits(draw, n_samples, seed)


def _splits(draw: Callable[[np.random.Generator], Array], n_samples: int, seed: int) -> list[Split]:
    @lru_cache(maxsize=n_cores())  # Each block asks in turn, and not every sample need be kept.
    def drawn(sample: int) -> Array:
        return draw(np.random.default_rng([seed, sample]))

    def split(sample: int, block: Block) -> tuple[Array, Array]:
        times = drawn(sample)[block.first_row : block.first_row + len(block)]
        return times, np.flatnonzero(times == 0)

    return [partial(split, sample) for sample in range(n_samples)]


def by_row_numbers(training: Array, held_out: Array, block: Block) -> tuple[Array, Array]:
    """A split by two rising lists of rows of the whole data set."""
    ends = [block.first_row, block.first_row + len(block)]
    trained, held = (
        rows[slice(*rows.searchsorted(ends))] - ends[0] for rows in (training, held_out)
    )
    return np.bincount(trained, minlength=len(block)), held


def _training(split: Split, absent: Array | None, block: Block) -> Block:
    counts = split(block)[0]
    if absent is not None:
        counts = np.where(absent[to_numpy(block.labels)], TRACE, counts)
    return replace(block, weights=counts * block.frequencies)


def _held_out(split: Split, block: Block) -> tuple[Block, Array]:
    return block, split(block)[1]


def _on_rows(function: Callable[[Block], Result], held_out: tuple[Block, Array]) -> Result:
    block, places = held_out
    return function(block.rows(places))
