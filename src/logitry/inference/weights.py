"""Whether weights look like the counts of rows that standard errors take them for."""

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset
from logitry.inference import rows

# A count that was computed, or stored in float32, may be this share away from a whole number.
ROUNDING = 1e-6
# A table of counts this long has some small cells. Rounded survey weights have none.
LONG_TABLE, SMALL_COUNT, LARGE_MEAN = 100, 10, 100


def unlike_counts(dataset: Dataset) -> str | None:
    """Say what is odd about the weights, if anything is. It takes a pass."""
    n_rows, total, n_fractional, n_small = dataset.reduce(_tally)
    if n_fractional:
        return "some are not whole numbers"
    if n_rows >= LONG_TABLE and not n_small and total >= LARGE_MEAN * n_rows:
        return f"they average {total / n_rows:,.0f} and none is small"
    return None


def _tally(block: Block) -> tuple[int, float, int, int]:
    weights = rows.weights_of(block)
    present = weights > 0
    counts = weights[present] / (1 if block.importance is None else block.importance[present])
    is_fractional = np.abs(counts - counts.round()) > ROUNDING * counts
    return len(counts), counts.sum(), int(is_fractional.sum()), int((counts < SMALL_COUNT).sum())
