"""How often a fit is wrong on its own rows, measured while they are still at hand."""

from functools import partial

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset


def training_figures(dataset: Dataset, parameters: np.ndarray) -> dict[str, float]:
    """The model's fields for its error rate, and for that of always predicting the majority."""
    weights = dataset.totals.class_weights
    return {
        "training_error_rate": float(
            dataset.reduce(partial(_mistakes, parameters)) / weights.sum()
        ),
        "baseline_error_rate": float(np.sort(weights)[:-1].sum() / weights.sum()),
    }


def _mistakes(parameters: np.ndarray, block: Block) -> float:
    activations = block.activations(parameters)
    binary = activations.shape[1] == 1
    wrong = block.labels != (activations[:, 0] > 0 if binary else activations.argmax(axis=1))
    return float(wrong.sum() if block.weights is None else block.weights @ wrong)
