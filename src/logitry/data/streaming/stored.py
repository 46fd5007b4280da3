"""A data set whose blocks are kept outside this process's memory: on disk, or on workers.

The stored blocks never change. A transform is only noted, and each later pass applies it to a block
just before its own function, so it takes no pass and no room.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, Totals, merge_all
from logitry.matrices import Sparse
from logitry.matrices.dense import SCALING_ROWS

Result = TypeVar("Result")


class Store(Protocol):
    def apply(self, function: Callable[[Any], Result], index: int) -> Result:
        """Apply a function to one item."""

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        """Apply a function to every item, and merge the results in a fixed order."""


@dataclass(frozen=True)
class Chain:
    """Functions applied one after another. Unlike a closure, it can be pickled."""

    steps: tuple[Callable[[Any], Any], ...] = ()

    def then(self, function: Callable[[Any], Any]) -> "Chain":
        return Chain((*self.steps, function))

    def __call__(self, item: Any) -> Any:
        for step in self.steps:
            item = step(item)
        return item


class StoredDataset(Dataset):
    def __init__(
        self, store: Store, totals: Sequence[Any], sample_cells: int, chain: Chain | None = None
    ) -> None:
        """`totals` are those of each block, and `chain` turns a stored item into that block."""
        self.totals = Totals(*merge_all(totals))
        super().__init__(len(self.totals.class_weights))
        self.store, self.sample_cells, self._chain = store, sample_cells, chain or Chain()
        self._sizes = [n_rows for n_rows, _, _ in totals]

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        self.passes.count += 1
        return self.store.reduce(self._chain.then(function))

    def transform(self, function: Callable[[Any], Any]) -> Self:
        result = copy(self)
        result._chain = self._chain.then(function)
        vars(result).pop("totals", None)
        return result

    def head(self) -> Block:
        """A few weighted rows of the largest block, since the first may hold only one or two."""
        largest_first = np.argsort(self._sizes, kind="stable")[::-1].tolist()
        heads = map(partial(self.store.apply, self._chain.then(_few_rows)), largest_first)
        return next(head for head in heads if len(head))


def for_storing(block: Block) -> Block:
    """Add up duplicate sparse entries. Unlike `for_fitting`, this lays out every block alike."""
    if not isinstance(block.X, Sparse) or block.X.to_sparse().has_canonical_format:
        return block
    tidy = block.X.to_sparse().copy()
    tidy.sum_duplicates()
    return replace(block, X=Sparse(tidy))


def footprint(block: Block, n_classes: int) -> int:
    """Roughly the bytes of a block, with the activations that a pass makes of it."""
    return 8 * (block.X.n_cells + n_classes * len(block))


def _few_rows(block: Block) -> Block:
    rows = np.arange(len(block)) if block.weights is None else np.flatnonzero(block.weights)
    return block.rows(rows[:: len(rows) // SCALING_ROWS + 1])
