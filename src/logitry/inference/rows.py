"""Small views of a block that the passes of this package share. Results are NumPy arrays."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitry.core.passes import median_sizes
from logitry.data.block import Block, linear_map
from logitry.matrices import Array, Dense, Device, Matrix, Scaling
from logitry.matrices.base import to_numpy
from logitry.objective.losses import probabilities

TILE_CELLS = 1 << 20
# Numbers further apart than this cannot both be squared safely.
WIDEST_RANGE = 1e100


def weights_of(block: Block) -> Array:
    return np.ones(len(block)) if block.weights is None else to_numpy(block.weights)


def is_label(block: Block, n_classes: int) -> Array:
    """Return (n, K), true at each row's own class."""
    return to_numpy(block.labels)[:, None] == np.arange(n_classes)


def probabilities_of(block: Block, coefficients: Array) -> Array:
    return probabilities(to_numpy(block.activations(coefficients)))


def per_class(values: Array) -> Array:
    """Turn (n, width, ...) into (n, K, ...): of two classes, the first scores zero."""
    return values if values.shape[1] > 1 else np.concatenate([np.zeros_like(values), values], 1)


def per_activation(values: Array) -> Array:
    """Turn (n, K, ...) into (n, width, ...), dropping the first of two classes."""
    return values[:, 1:] if values.shape[1] == 2 else values


def mapped(X: Matrix, vectors: Array) -> Array:
    """Return (1, X) V for V of shape (1 + p, ...)."""
    flat = to_numpy(linear_map(X, vectors.reshape(len(vectors), -1)))
    return flat.reshape(X.shape[0], *vectors.shape[1:])


def tiles(n_rows: int, row_cells: int) -> Iterator[slice]:
    """Split rows so that work of this many cells a row stays small. No rows give one tile."""
    step = max(64, TILE_CELLS // max(row_cells, 1))
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def on_host(block: Block) -> Block:
    if not isinstance(block.X, Device):
        return block
    moved = {name: getattr(block, name) for name in ("labels", "weights", "offset")}
    moved = {name: None if array is None else to_numpy(array) for name, array in moved.items()}
    return replace(block, X=Dense(block.X.to_dense()), **moved)


def spread_rows(block: Block, n_rows: int) -> Block:
    """Return up to this many rows that have weight, from all over the block."""
    if block.weights is None:
        step = -(-len(block) // n_rows)
        return on_host(block.rows(slice(None, None, step)) if step > 1 else block)
    present = np.flatnonzero(weights_of(block) > 0)
    return on_host(block.rows(present[:: max(1, -(-len(present) // n_rows))]))


def scaled_rows(X: Matrix, scaling: Scaling) -> Array:
    """Return the rows as (1, z)."""
    return np.column_stack([np.ones(X.shape[0]), (X.to_dense() - scaling.center) * scaling.unit])


def typical_sizes(block: Block, scaling: Scaling) -> Array:
    """Return the median size of the entries of (1, z) that are not zero, or one if none is seen."""
    X = spread_rows(block, min(255, 1 + TILE_CELLS // (1 + block.X.shape[1]))).X
    return np.concatenate(([1.0], median_sizes(X.to_dense(), scaling, WIDEST_RANGE)))


def evening_weights(block: Block, scaling: Scaling, sizes: Array) -> Array:
    """Return weights under which every row has about the same say, however far out it lies.

    Rank does not depend on weights, so questions of rank are asked under these.
    """
    squares = to_numpy(block.X.row_squares(scaling, sizes[1:] ** -2.0))
    is_present = 1 if block.weights is None else to_numpy(block.weights) > 0
    return is_present / (1 + squares / len(sizes))
