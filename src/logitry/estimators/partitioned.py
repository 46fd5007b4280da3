"""The arguments of `fit` as a data set, when X is a Dask array or frame.

No one machine sees all of y, so the classes and levels come from a census of the partitions.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitry.data.alignment import with_known_columns
from logitry.data.dask_source import DaskSource, sum_chunks
from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.formulas.calls import Mention
from logitry.data.formulas.formula import Formula
from logitry.data.learning.census import Census
from logitry.data.learning.learn import learn_schema
from logitry.data.learning.request import Request
from logitry.data.tables.columns import Label, Labels, Numbers, as_label
from logitry.data.tables.table import OUTCOME, WEIGHTS, Table
from logitry.datasets import Dataset, Resources
from logitry.errors import InputError
from logitry.estimators import features
from logitry.estimators.labels import encode_labels, read_labels, read_weights
from logitry.estimators.terms import identified
from logitry.matrices import Array, as_matrix


def read_partitions(
    estimator: Any, X: Any, y: Any, sample_weight: Any, resources: Resources, penalised: bool
) -> tuple[Dataset, Array, Design | PlainDesign, Callable[[Design], Dataset]]:
    """As `training._read_in_memory`. Also set the estimator's feature names."""
    sample = _one_row(X)
    features.check_columns(estimator, sample, reset=True)
    fills = estimator.missing == "indicator"
    is_plain = features.as_numbers(sample) is not None and not fills
    read = partial(_as_table, is_plain, fills)
    source = DaskSource(_members(X, y, sample_weight), read, resources)

    columns = () if is_plain else features.as_feature_table(sample).columns
    terms = tuple((Mention.of_column(name),) for name in columns)
    weights = None if sample_weight is None else WEIGHTS
    formula = Formula(Mention.of_column(OUTCOME), terms)
    request = Request(
        formula, weights, categorical=frozenset([OUTCOME]), missing="indicator" if fills else "drop"
    )
    census = source.reduce(partial(Census.of, request=request))

    every_level = penalised or not estimator.fit_intercept
    schema = learn_schema(census, request, lambda name, columns: every_level)
    design = schema.design
    if is_plain:
        names = getattr(estimator, "feature_names_in_", None)
        design = PlainDesign(sample.shape[1], None if names is None else tuple(names))
    elif isinstance(design, Design):
        design = identified(estimator, design)

    def encode(design: Design | PlainDesign) -> Dataset:
        return source.dataset(replace(schema, design=design).encode, len(schema.classes))

    return encode(design), _typed(schema.classes, y), design, encode


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    right, total = sum_chunks(partial(_right_and_total, estimator), _members(X, y, sample_weight))
    if not total:
        raise InputError("There are no rows of non-zero weight to score.")
    return right / total


def scored_rows(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Any]:
    """Fetch the activations, labels and weights, all from one run of the graph."""
    chunks = sum_chunks(partial(_scored, estimator), _members(X, y, sample_weight))
    if not chunks:
        raise InputError("There are no rows to score.")
    activations, labels, *weights = map(np.concatenate, zip(*chunks, strict=True))
    return activations, labels, weights[0] if weights else None


def _members(X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
    if y is None:
        read_labels(y)  # It objects.
    return (X, y) if sample_weight is None else (X, y, sample_weight)


def _scored(estimator: Any, parts: Sequence[Any]) -> list[tuple[Any, ...]]:
    X, y, *weights = parts
    y = read_labels(y, X.shape[0])
    if not len(y):
        return []
    return [(estimator._activations(X), y, *(read_weights(each, len(y)) for each in weights))]


def _right_and_total(estimator: Any, parts: Sequence[Any]) -> tuple[float, float]:
    X, y, *weights = parts
    y = read_labels(y, X.shape[0])
    if not len(y):
        return 0.0, 0.0
    checked = read_weights(weights[0], len(y)) if weights else None
    counts = np.ones(len(y)) if checked is None else checked
    return float(counts @ (estimator.predict(X) == y)), float(counts.sum())


def _one_row(X: Any) -> Any:
    """A made-up row with the columns of X."""
    if hasattr(X, "columns"):
        sample = X._meta_nonempty  # For lists or text, it holds a bare object.
        texts = {name: str for name, dtype in sample.dtypes.items() if dtype == "O"}
        return features.as_rows(sample.astype(texts))
    return features.as_rows(np.zeros((1, *with_known_columns(X).shape[1:])))


def _as_table(is_plain: bool, fills: bool, parts: Sequence[Any]) -> Table:
    X, y, *weights = parts
    n_rows = X.shape[0]
    y = read_labels(y, n_rows)
    classes, codes = encode_labels(y) if n_rows else (y, np.empty(0, np.int32))
    roles: dict[str, Any] = {OUTCOME: Labels(codes, list(map(as_label, classes)), "text")}
    if weights:
        checked = read_weights(weights[0], n_rows) if n_rows else None
        roles[WEIGHTS] = Numbers(np.empty(0) if checked is None else checked)
    if is_plain:
        numbers = features.as_numbers(X) if n_rows else np.empty(X.shape)
        if numbers is None:
            raise InputError(
                "A column holds more than the numbers that the frame's dtypes declare."
            )
        return Table(roles, range(n_rows), as_matrix(numbers))
    table = features.as_feature_table(X)
    table.refuse_missing(() if fills else table.columns)
    return replace(table, columns=table.columns | roles)


def _typed(classes: tuple[Label, ...], y: Any) -> Array:
    """The classes in the type of y, as a fit in memory gives them."""
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return np.array(classes, dtype)
    return np.array(classes, object if isinstance(classes[0], str) else None)
