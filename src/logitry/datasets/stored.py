"""A data set whose blocks are kept outside this process's memory: on disk, or on workers.

The stored blocks never change. A transform is only noted, and each later pass applies it to a block
just before its own function, so it takes no pass and no room.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from logitry.caching import cached_property
from logitry.datasets.block import Block
from logitry.datasets.dataset import Dataset, Totals, merge_all
from logitry.datasets.resources import Resources
from logitry.matrices import SCALING_ROWS, Sparse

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


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredDataset(Dataset):
    store: Store
    chain: Chain  # Turns a stored item into its block.
    sizes: Sequence[int]  # The rows of each block.

    @classmethod
    def of(cls, store: Store, totals: Sequence[Any], resources: Resources, *steps: Any) -> Self:
        """`totals` are those of each block."""
        summed = Totals(*merge_all(totals))
        return cls(
            store=store,
            chain=Chain(steps),
            sizes=[n_rows for n_rows, _, _ in totals],
            n_classes=len(summed.class_weights),
            resources=resources,
            sample_cells=resources.sample_cells,
            known_totals=summed,
        )

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        self.passes.count += 1
        return self.store.reduce(self.chain.then(function))

    def transform(self, function: Callable[[Any], Any]) -> Self:
        return replace(self, chain=self.chain.then(function), known_totals=None)

    def counted_apart(self) -> Self:
        vars(other := super().counted_apart())["_head"] = self._head  # Fetching it is dear.
        return other

    def head(self) -> Block:
        return self._head

    @cached_property
    def _head(self) -> Block:
        """A few weighted rows of the largest block, since the first may hold only one or two."""
        largest_first = np.argsort(self.sizes, kind="stable")[::-1].tolist()
        few = self.chain.then(partial(Block.spread, most=SCALING_ROWS))
        return next(
            head for head in map(partial(self.store.apply, few), largest_first) if len(head)
        )


def for_storing(block: Block) -> Block:
    """Add up duplicate sparse entries. Unlike `for_fitting`, this lays out every block alike."""
    return replace(block, X=block.X.without_duplicates()) if isinstance(block.X, Sparse) else block


def footprint(block: Block, n_classes: int) -> int:
    """Roughly the bytes of a block, with the activations that a pass makes of it."""
    return 8 * (block.X.n_cells + n_classes * len(block))
