"""Small views of a block that the passes of this package share. Results are NumPy arrays."""

from collections.abc import Iterator

import numpy as np

from logitry.core.passes import median_sizes
from logitry.datasets import Block
from logitry.families import probabilities
from logitry.matrices import Array, Matrix, Scaling, to_numpy

TILE_CELLS = 1 << 20  # Work on this many cells at a time stays small.
_SIZE_ROWS = 255  # Enough for a median.
# Numbers further apart than this cannot both be squared safely.
WIDEST_RANGE = 1e100


def probabilities_of(block: Block, coefficients: Array) -> Array:
    return probabilities(to_numpy(block.activations(coefficients)))


def tiles(n_rows: int, row_cells: int) -> Iterator[slice]:
    """Split rows so that work of this many cells a row stays small. No rows give one tile."""
    step = max(64, TILE_CELLS // max(row_cells, 1))
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def scaled_rows(X: Matrix, scaling: Scaling) -> Array:
    """Return the rows as (1, z)."""
    return np.column_stack([np.ones(X.shape[0]), (X.to_dense() - scaling.center) * scaling.unit])


def typical_sizes(block: Block, scaling: Scaling) -> Array:
    """Return the median size of the entries of (1, z) that are not zero, or one if none is seen."""
    X = block.spread(min(_SIZE_ROWS, 1 + TILE_CELLS // (1 + block.X.shape[1]))).X
    return np.concatenate(([1.0], median_sizes(X.to_dense(), scaling, WIDEST_RANGE)))


def evening_weights(block: Block, scaling: Scaling, sizes: Array) -> Array:
    """Return weights under which every row has about the same say, however far out it lies.

    Rank does not depend on weights, so questions of rank are asked under these.
    """
    squares = to_numpy(block.X.row_squares(scaling, sizes[1:] ** -2.0))
    is_present = 1 if block.weights is None else to_numpy(block.weights) > 0
    return is_present / (1 + squares / len(sizes))
