"""The record of a cross-validation, which a model keeps so that it can be plotted."""

from dataclasses import dataclass

import numpy as np

from logitry.errors import InputError


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    """The held-out cross-entropy at each of the `alphas`, and its standard error over the folds.

    `best` is the alpha of least loss; `one_se` is the largest within one standard error of it.
    """

    alphas: np.ndarray
    mean_loss: np.ndarray
    std_error: np.ndarray
    best: float
    one_se: float

    def __post_init__(self) -> None:
        shapes = {np.shape(each) for each in (self.alphas, self.mean_loss, self.std_error)}
        if len(shapes) > 1 or np.ndim(self.alphas) != 1:
            raise InputError("A validation curve needs one loss and one error for each alpha.")
