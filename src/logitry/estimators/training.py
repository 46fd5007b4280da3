"""The arguments of `fit`, as a data set."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, MemoryDataset
from logitry.data.design import Design, PlainDesign
from logitry.errors import InputError
from logitry.estimators.features import as_rows, learn_features
from logitry.estimators.labels import class_factors, encode_labels, read_labels, read_weights
from logitry.matrices import Array


@dataclass(frozen=True)
class Training:
    block: Block  # Its weights include the class weights.
    classes: Array
    design: Design | PlainDesign

    @cached_property
    def dataset(self) -> Dataset:
        return MemoryDataset.of(self.block, len(self.classes))


def read_training(estimator: Any, X: Any, y: Any, sample_weight: Any, penalised: bool) -> Training:
    X = as_rows(X)
    classes, labels = encode_labels(read_labels(y, X.shape[0]))
    weights = weigh_rows(estimator.class_weight, classes, labels, sample_weight)
    if weights is not None:
        classes, labels = _without_weightless_classes(classes, labels, weights)
    if len(classes) < 2:
        where = "" if weights is None else " in the rows of non-zero weight"
        raise InputError(
            f"A fit needs samples of at least 2 classes, but y has only one class{where}: "
            f"{classes.tolist()[0]!r}."
        )
    every_level = penalised or not estimator.fit_intercept
    matrix, design = learn_features(estimator, X, weights, every_level)
    return Training(Block(matrix, labels, weights), classes, design)


def weigh_rows(
    class_weight: Any, classes: Array, labels: Array, sample_weight: Any
) -> Array | None:
    weights = read_weights(sample_weight, len(labels))
    if class_weight is not None:
        totals = np.bincount(labels, weights, len(classes))
        factors = class_factors(class_weight, classes, totals)[labels]
        weights = factors if weights is None else factors * weights
    if weights is not None and not weights.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weights


def _without_weightless_classes(
    classes: Array, labels: Array, weights: Array
) -> tuple[Array, Array]:
    """Weight zero is no row, so a class that has only such rows is no class."""
    if weights.min() > 0:
        return classes, labels
    present = np.bincount(labels, weights, len(classes)) > 0
    codes = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)
    return classes[present], labels if present.all() else codes[labels]
