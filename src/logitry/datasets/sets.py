"""Bring the rows of each set into one block, wherever they lay."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitry.datasets.block import Block
from logitry.datasets.cluster import ClusterDataset, SentPartitions, placed
from logitry.datasets.dataset import Dataset, MemoryDataset, Totals
from logitry.datasets.spill import Spill
from logitry.datasets.stored import StoredDataset
from logitry.matrices import Array


def with_whole_sets(dataset: Dataset) -> Dataset:
    """The sets must rise within each block. Stored rows are sorted through the disk."""
    codes, counts = map(np.concatenate, zip(*dataset.reduce(_counted), strict=True))
    if len(np.unique(codes)) == len(codes):
        return dataset
    if not isinstance(dataset, StoredDataset):
        return MemoryDataset.of(_joined(list(dataset.blocks)), dataset.n_classes, dataset.resources)

    sizes = np.bincount(codes, counts).astype(int)
    homes = (sizes.cumsum() - sizes) // max(dataset.sizes)
    pieces, places = Spill(dataset.resources), dict[int, list[int]]()
    for index in range(len(dataset.sizes)):
        for home, piece in dataset.store.apply(dataset.chain.then(partial(_cut, homes)), index):
            places.setdefault(home, []).append(pieces.append(piece))
    blocks, totals, first_row = Spill(dataset.resources), [], 0
    for home in sorted(places):
        block = _joined([pieces[place] for place in places[home]])
        blocks.append(replace(block, first_row=first_row))
        totals.append(Totals.of(block, dataset.n_classes))
        first_row += len(block)
    pieces.close()
    client = (
        dataset.store.client if isinstance(dataset, ClusterDataset) else dataset.resources.client
    )
    if client is None:
        return StoredDataset.of(blocks, totals, dataset.resources)
    return StoredDataset.of(SentPartitions(client, blocks), totals, dataset.resources, placed)


def _counted(block: Block) -> list[tuple[Array, Array]]:
    assert block.sets is not None
    starts = np.flatnonzero(np.diff(block.sets, prepend=-1))
    return [(block.sets[starts], np.diff(starts, append=len(block)))]


def _cut(homes: Array, block: Block) -> list[tuple[int, Block]]:
    own, starts = np.unique(homes[block.sets], return_index=True)
    spans = map(slice, starts, [*starts[1:], len(block)])
    return [(int(home), block.rows(span)) for home, span in zip(own, spans, strict=False)]


def _joined(blocks: list[Block]) -> Block:
    block = Block.join(blocks)
    assert block.sets is not None
    return block.rows(np.argsort(block.sets, kind="stable"))
