"""Where the blocks of rows live.

All that a fit asks of its data is a pass: apply a pure function to each block and merge the small
results. Blocks depend on the data alone and are merged in a fixed order, so a fit gives the same
bits on any number of threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.threads import ordered_map
from logitry.matrices import Array, Device
from logitry.matrices.base import pass_work, to_numpy

Result = TypeVar("Result")


def merge(first: Any, second: Any) -> Any:
    """Merge two blocks' results: numbers and arrays add, lists join, tuples go field by field."""
    if isinstance(first, tuple):
        return tuple(map(merge, first, second))
    return first.merge(second) if hasattr(first, "merge") else first + second


def merge_all(results: Iterable[Any]) -> Any:
    """Merge in order. Once the running total is an array of our own, it grows in place."""
    for count, result in enumerate(results):
        if count == 0:
            total = result
        elif count > 1 and isinstance(total, np.ndarray) and total.dtype == result.dtype:
            total += result
        else:
            total = merge(total, result)
    return total


class Totals(NamedTuple):
    n_rows: int
    n_cells: int
    class_weights: Array  # (K,) summed weights

    @staticmethod
    def of(block: Block, n_classes: int) -> tuple[int, int, Array]:
        weights = None if block.weights is None else to_numpy(block.weights)
        sums = np.bincount(to_numpy(block.labels), weights, minlength=n_classes)
        return len(block), block.X.n_cells, sums.astype(np.float64)


@dataclass
class PassCounter:
    """Shared by a data set and those derived from it."""

    count: int = 0


class Dataset(ABC):
    """Blocks of rows. After `transform`, the blocks are whatever its function returned."""

    in_memory = False
    # The most cells that a sample, gathered in the memory of this process, may hold.
    sample_cells = 1 << 23

    def __init__(self, n_classes: int, passes: PassCounter | None = None) -> None:
        self.n_classes = n_classes
        self.passes = passes or PassCounter()

    @abstractmethod
    def reduce(self, function: Callable[[Any], Result]) -> Result:
        """Apply a function to every block, `merge` the results in order, and count a pass."""

    @abstractmethod
    def transform(self, function: Callable[[Any], Any]) -> "Dataset":
        """Return the data set of the function's results, which may be computed again each pass."""

    @abstractmethod
    def head(self) -> Block:
        """Return the first block that has rows, or some rows of it."""

    def sample(
        self, draw: Callable[[Block], list[Block]], regroup: Callable[[list[Block]], list[Block]]
    ) -> "Dataset":
        """Return the rows that `draw` picks as a data set of their own, for many quick passes."""
        return MemoryDataset(regroup(self.reduce(draw)), self.n_classes)

    @cached_property
    def totals(self) -> Totals:
        """Costs a pass, unless whoever built the data set has assigned it."""
        return Totals(*self.reduce(partial(Totals.of, n_classes=self.n_classes)))

    @property
    def work(self) -> int:
        return pass_work(self.totals.n_rows, self.totals.n_cells, self.width)

    @property
    def width(self) -> int:
        """The number of activations in a row."""
        return 1 if self.n_classes == 2 else self.n_classes


class MemoryDataset(Dataset):
    in_memory = True

    def __init__(self, blocks: list[Any], n_classes: int, passes: PassCounter | None = None):
        super().__init__(n_classes, passes)
        self.blocks = blocks

    @classmethod
    def of(cls, block: Block, n_classes: int) -> "MemoryDataset":
        """Split rows into blocks, which share their memory."""
        keep_freed_memory()
        if (tidy := block.X.for_fitting()) is not block.X:
            block = replace(block, X=tidy)
        if (count := _count_blocks(block, n_classes)) == 1:
            return cls([block], n_classes)
        edges = [i * len(block) // count for i in range(count + 1)]
        parts = (replace(block.rows(slice(*ends)), first_row=ends[0]) for ends in pairwise(edges))
        return cls(list(parts), n_classes)

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        self.passes.count += 1
        return merge_all(ordered_map(function, self.blocks))

    def transform(self, function: Callable[[Any], Any]) -> "MemoryDataset":
        self.passes.count += 1
        return MemoryDataset(list(ordered_map(function, self.blocks)), self.n_classes, self.passes)

    def head(self) -> Block:
        return next(block for block in self.blocks if len(block))

    @cached_property
    def totals(self) -> Totals:
        """Reads only the labels and weights, so it counts as no pass."""
        return Totals(*merge_all(Totals.of(block, self.n_classes) for block in self.blocks))


@cache
def keep_freed_memory() -> None:
    """Spare temporary arrays their page faults, which can take a fifth of a fit.

    glibc hands every large array back to the system, until it has seen a larger one freed.
    """
    np.empty(24 << 20, dtype=np.uint8)


def _count_blocks(block: Block, n_classes: int) -> int:
    """Choose a power of two: enough to share among threads, few enough that merging is cheap."""
    (n_rows, n_columns), cells = block.X.shape, block.X.n_cells
    if isinstance(block.X, Device):
        return 1
    work = cells * max(1, n_classes / 4) + 16 * n_rows * (n_classes - 1)
    wanted = max(min(work / 1e6, 2), min(work / 4e6, 16), work / 16e6)
    # Each block returns a whole gradient, which on wide sparse data can rival the block itself.
    affordable = max(2, cells / (16 * (n_columns + 1)))
    return 1 << (int(max(1, min(wanted, affordable, n_rows / 256))).bit_length() - 1)
