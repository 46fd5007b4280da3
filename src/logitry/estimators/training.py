"""The arguments of `fit`, as a data set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.encoding.schema import Schema
from logitry.data.formulas.formula import main_effects
from logitry.data.learning.learn import Reduce
from logitry.data.learning.request import Request
from logitry.data.source import is_dask
from logitry.data.tables.table import OUTCOME
from logitry.datasets import Block, Dataset, MemoryDataset, Resources
from logitry.errors import InputError
from logitry.estimators.features import as_feature_table, as_rows, learn_features
from logitry.estimators.labels import class_factors, encode_labels, read_labels, read_weights
from logitry.estimators.terms import identified
from logitry.fitting.class_weights import weighted
from logitry.fitting.relearning import (
    Relearner,
    design_of,
    fills_or_pools,
    sample_request,
    unencoded,
)
from logitry.matrices import Array, Matrix, to_numpy


class Training(NamedTuple):
    dataset: Dataset  # Its weights include the class weights.
    classes: Array
    design: Design | PlainDesign
    outcome: str = OUTCOME
    given: Dataset | None = None  # The same rows, without the class weights.
    relearner: Callable[[], Relearner[Design] | None] = lambda: None

    def schema(self, classes: tuple[Any, ...], intercept: bool) -> Schema:
        """The schema of one fit. In a reduction, its classes are not the outcome's."""
        outcome = self.outcome if len(classes) == len(self.classes) else OUTCOME
        return Schema(self.design, classes, intercept, outcome)


def read_training(
    estimator: Any, X: Any, y: Any, sample_weight: Any, resources: Resources, penalised: bool
) -> Training:
    """Also set `n_features_in_` and `feature_names_in_`."""
    read = _read_in_memory
    if is_dask(X):
        from logitry.estimators.partitioned import read_partitions

        read = read_partitions
    given, classes, design, encode = read(estimator, X, y, sample_weight, resources, penalised)
    relearner = partial(_relearner, estimator, classes, design, encode)
    dataset, classes = _weighed(given, estimator.class_weight, classes)
    # With the outcome's name, `model_` can take a frame that holds it.
    name = getattr(y, "name", None)
    is_usable = isinstance(name, str) and name and name not in getattr(X, "columns", (name,))
    return Training(dataset, classes, design, str(name) if is_usable else OUTCOME, given, relearner)


def _relearner(
    estimator: Any, classes: Array, whole: Design | PlainDesign, encode: Callable[[Design], Dataset]
) -> Relearner[Design] | None:
    """For folds that fill gaps, and so cannot share the design."""
    if not fills_or_pools(whole):
        return None
    request = sample_request(Request(main_effects(OUTCOME, whole.inputs), missing="indicator"))

    def learn(reduce: Reduce) -> tuple[Design, Design]:
        design = identified(estimator, design_of(reduce, request, lambda name, columns: True))
        return design, design

    def weighed(design: Design) -> Dataset:
        return _weighed(encode(design), estimator.class_weight, classes)[0]

    return Relearner(encode(unencoded(whole)), learn, weighed)


def with_class_weights(dataset: Dataset, class_weight: Any, classes: Array) -> Dataset:
    if class_weight is not None:
        dataset = weighted(
            dataset, class_factors(class_weight, classes, dataset.totals.class_weights)
        )
    if not dataset.totals.class_weights.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return dataset


def _read_in_memory(
    estimator: Any, X: Any, y: Any, sample_weight: Any, resources: Resources, penalised: bool
) -> tuple[Dataset, Array, Design | PlainDesign, Callable[[Design], Dataset]]:
    """Return the rows, the classes, the design, and a way to get the rows under another design."""
    X = as_rows(X)
    classes, labels = encode_labels(read_labels(y, X.shape[0]))
    weights = read_weights(sample_weight, len(labels))
    every_level = penalised or not estimator.fit_intercept
    matrix, design = learn_features(estimator, X, weights, every_level)

    def rows(matrix: Matrix) -> Dataset:
        return MemoryDataset.of(Block(matrix, labels, weights), len(classes), resources)

    return rows(matrix), classes, design, lambda other: rows(other.matrix(as_feature_table(X)))


def _weighed(dataset: Dataset, class_weight: Any, classes: Array) -> tuple[Dataset, Array]:
    """Apply the class weights. Weight zero is no row, so a class of only such rows is no class."""
    dataset = with_class_weights(dataset, class_weight, classes)
    present = dataset.totals.class_weights > 0
    if (n_present := np.count_nonzero(present)) < 2:
        where = "" if present.all() else " in the rows of non-zero weight"
        raise InputError(
            f"A fit needs samples of at least 2 classes, but y has only one class{where}: "
            f"{classes[present].tolist()[0]!r}."
        )
    if n_present == len(classes):
        return dataset, classes
    totals = dataset.totals._replace(class_weights=dataset.totals.class_weights[present])
    recoded = dataset.transform(partial(_recode, np.maximum(np.cumsum(present) - 1, 0)))
    return replace(recoded, n_classes=int(n_present), known_totals=totals), classes[present]


def _recode(codes: Array, block: Block) -> Block:
    return replace(block, labels=codes[to_numpy(block.labels)])
