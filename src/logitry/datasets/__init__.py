"""Rows of numbers, and where they live: in memory, on disk or on a Dask cluster."""

from logitry.datasets.block import Block
from logitry.datasets.dataset import Dataset, MemoryDataset, Totals, merge_all, pass_work
from logitry.datasets.resources import ONE_THREAD, Resources
