"""Where the blocks of rows live.

All that a fit asks of its data is a pass: apply a pure function to each block and merge the small
results. Blocks depend on the data alone and are merged in a fixed order, so a fit gives the same
bits on any number of threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from logitry.caching import cached_property
from logitry.datasets.block import Block
from logitry.datasets.resources import ONE_THREAD, Resources
from logitry.datasets.threads import ordered_map
from logitry.matrices import Array, Device, for_fitting, to_numpy

Item = TypeVar("Item")
Result = TypeVar("Result")

# A pass over a block this large outweighs the Python around it.
BLOCK_CELLS = 250_000
# A block is worth a thread from the first size. Blocks grow to the second until there are enough
# to keep many threads busy, and never pass the third, which keeps their activations small.
_SHARED_WORK, _USUAL_WORK, _MOST_WORK, _ENOUGH_BLOCKS = 1e6, 4e6, 16e6, 16
_FEWEST_ROWS = 256


def merge(first: Any, second: Any) -> Any:
    """Merge two blocks' results: numbers and arrays add, lists join, tuples go field by field."""
    if isinstance(first, tuple):
        return tuple(map(merge, first, second))
    return first + second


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


@dataclass(frozen=True)
class _Largest:
    value: Any

    @classmethod
    def of(cls, function: Callable[[Any], Any], block: Any) -> Self:
        return cls(function(block))

    def __add__(self, other: Self) -> "_Largest":
        return _Largest(np.maximum(self.value, other.value))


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(ABC):
    """Blocks of rows. After `transform`, the blocks are whatever its function returned."""

    n_classes: int
    resources: Resources
    blocks: Sequence[Any] = ()  # None are here unless all lie in this process's memory.
    sample_cells: int = 1 << 23  # The most that a sample may hold, once it is gathered.
    known_totals: Totals | None = None
    passes: PassCounter = field(default_factory=PassCounter)

    @abstractmethod
    def reduce(self, function: Callable[[Any], Result]) -> Result:
        """Apply a function to every block, `merge` the results in order, and count a pass."""

    @abstractmethod
    def transform(self, function: Callable[[Any], Any]) -> "Dataset":
        """Return the data set of the function's results, which may be computed again each pass."""

    @abstractmethod
    def head(self) -> Block:
        """Return the first block that has rows, or some rows of it."""

    def largest(self, function: Callable[[Any], Any]) -> Any:
        """Make a pass that keeps the largest of the results, entry by entry."""
        return self.reduce(partial(_Largest.of, function)).value

    def sample(self, draw: Callable[[Block], list[Block]]) -> "Dataset":
        """Return the rows that `draw` picks as a data set of their own, for many quick passes."""
        return self.holding(regroup(self.reduce(draw)))

    def holding(self, blocks: Sequence[Any]) -> "MemoryDataset":
        """Return a data set of other blocks, whose passes count apart."""
        return MemoryDataset(blocks=blocks, n_classes=self.n_classes, resources=self.resources)

    def columns(self, indices: Array) -> "Dataset":
        return self.transform(partial(Block.columns, indices=indices))

    def counted_apart(self) -> Self:
        """Return the same rows with a count of passes of their own, for one fit to report."""
        return replace(self, passes=PassCounter(), known_totals=self.totals)

    @cached_property
    def totals(self) -> Totals:
        """Unless they are known or the blocks are at hand, this takes a pass."""
        if self.known_totals:
            return self.known_totals
        of = partial(Totals.of, n_classes=self.n_classes)
        return Totals(*(merge_all(map(of, self.blocks)) if self.blocks else self.reduce(of)))


class MemoryDataset(Dataset):
    @classmethod
    def of(cls, block: Block, n_classes: int, resources: Resources = ONE_THREAD) -> Self:
        """Split rows into blocks, which share their memory."""
        keep_freed_memory()
        if (tidy := for_fitting(block.X)) is not block.X:
            block = replace(block, X=tidy)
        blocks = [block]
        if (count := _count_blocks(block, n_classes)) > 1:
            starts: Any = [i * len(block) // count for i in range(count)]
            if block.sets is not None:
                starts = np.unique(block.sets.searchsorted(block.sets[starts])).tolist()
            spans = pairwise([*starts, len(block)])
            blocks = [replace(block.rows(slice(*ends)), first_row=ends[0]) for ends in spans]
        return cls(blocks=blocks, n_classes=n_classes, resources=resources)

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        self.passes.count += 1
        return merge_all(ordered_map(function, self.blocks, self.resources.threads))

    def transform(self, function: Callable[[Any], Any]) -> "MemoryDataset":
        self.passes.count += 1
        return self._with(list(ordered_map(function, self.blocks, self.resources.threads)))

    def columns(self, indices: Array) -> "MemoryDataset":
        return self._with(regroup(super().columns(indices).blocks))

    def head(self) -> Block:
        return next(block for block in self.blocks if len(block))

    def _with(self, blocks: list[Any]) -> "MemoryDataset":
        return MemoryDataset(
            blocks=blocks, n_classes=self.n_classes, resources=self.resources, passes=self.passes
        )


def pass_work(n_rows: int, n_cells: int, width: int = 1) -> int:
    """Return the size of a pass. The loss of a row takes about as long as 16 of its cells."""
    return (n_cells + 16 * n_rows) * width


def regroup(blocks: Sequence[Block]) -> list[Block]:
    """Join neighbouring blocks until each is large enough to be worth a call."""
    grouped = groups(blocks, lambda block: pass_work(len(block), block.X.n_cells), BLOCK_CELLS)
    return list(map(Block.join, grouped))


def groups(items: Iterable[Item], size: Callable[[Item], int], least: int) -> Iterator[list[Item]]:
    """Yield runs of items, each as soon as their sizes add up to the least."""
    group, total = list[Item](), 0
    for item in items:
        group.append(item)
        if (total := total + size(item)) >= least:
            yield group
            group, total = [], 0
    if group:
        yield group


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
    wanted = max(
        min(work / _SHARED_WORK, 2), min(work / _USUAL_WORK, _ENOUGH_BLOCKS), work / _MOST_WORK
    )
    # Each block returns a whole gradient, which on wide sparse data can rival the block itself.
    affordable = max(2, cells / (16 * (n_columns + 1)))
    return 1 << (int(max(1, min(wanted, affordable, n_rows / _FEWEST_ROWS))).bit_length() - 1)
