"""The user's rows, read in the way that a fitted schema says they must be.

A file's reader deals with markers and other spellings of a level. Rows from anywhere else get the
same rules here, so that one model has one answer for a row.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.encoding.predictors import Factor, Numeric, Vector
from logitry.data.encoding.schema import Schema
from logitry.data.source import Located, Source, column_names, is_files, locate, open_source
from logitry.data.tables.columns import Column, Labels, Numbers, recode
from logitry.data.tables.frames import DictFrame, is_one_row
from logitry.data.tables.table import OUTCOME, Table, is_labelled
from logitry.datasets import Block, Dataset, Resources
from logitry.datasets.stored import Chain
from logitry.errors import DataWarning, InputError, listing, warn
from logitry.fitted.fingerprint import block_fingerprint, same_rows
from logitry.fitted.fitted import Fitted
from logitry.fitted.unseen import respelled

Result = TypeVar("Result")


def open_rows(
    schema: Schema, rows: Located, labelled: bool = True, numbered: bool = False
) -> Source:
    """The columns that predictions need and, if `labelled`, the outcomes and weights too.

    Labelled rows keep their places among a file's empty ones only if they are to be `numbered`.
    """
    data, _ = rows = rows._replace(data=locate_as_fitted(schema, rows.data))
    names = column_names(data)
    if names is None:
        return _open(schema, rows, {})
    if isinstance(schema.design, PlainDesign):
        schema.design.require_names_or_array(names)
    if not labelled or is_labelled(data):
        return _open(schema, rows, schema.kinds(), keep_empty_rows=numbered or not labelled)
    if schema.weights is not None and schema.weights not in names:
        warn(f"The weights {schema.weights!r} are absent, so each row counts once.", DataWarning)
        schema = replace(schema, weights=None)
    if schema.cluster is not None and schema.cluster not in names:
        schema = replace(schema, cluster=None)
    if schema.survey and (absent := [name for name in schema.survey.kinds if name not in names]):
        warn(
            f"The rows lack {listing(absent)} of the survey design, so these figures do not allow "
            "for that part of it.",
            DataWarning,
        )
        schema = replace(schema, survey=schema.survey.within(names))
    return _open(schema, rows, schema.kinds(labelled=True), keep_empty_rows=numbered)


def open_training_rows(model: Fitted, rows: Located) -> Source:
    """Refuse any other rows. Only an unpenalised fit can tell them apart."""
    source = open_rows(model.schema, rows, numbered=True)
    if model.fingerprint is None:
        raise InputError("This needs a model that was fitted without a penalty.")
    found = source.reduce(
        Chain((model.schema.encode, partial(block_fingerprint, model._parameters)))
    )
    if not same_rows(model.fingerprint, found):
        raise InputError(
            f"These are not the {model.n_rows:,} rows that the model was fitted on. "
            "Pass the training data, unchanged; its order does not matter."
        )
    return source


def open_rows_to_average(
    schema: Schema, rows: Located, by: Collection[str] = (), fixed: Collection[str] = ()
) -> Source:
    """The outcome, weights and clusters pick and weigh rows as in the fit, where they are given.

    The columns `by` are read too, and those that will be `fixed` may be absent.
    """
    data, _ = rows = rows._replace(data=locate_as_fitted(schema, rows.data))
    names = column_names(data)
    if names is None:
        return open_rows(schema, rows)
    needed = schema.kinds().keys() - set(fixed)
    kinds = schema.kinds(labelled=not is_labelled(data))
    kinds = {name: kind for name, kind in kinds.items() if name in needed or name in names}
    return _open(schema, rows, dict.fromkeys(by) | kinds)


def locate_as_fitted(schema: Schema, data: Any) -> Any:
    """`locate` data, so that files are read with the options of the fit."""
    if isinstance(design := schema.design, Design):
        data = (design.named(data[0]), *data[1:]) if is_labelled(data) else design.named(data)
    data = locate([dict(data)] if is_one_row(data) else data)
    if isinstance(data, DictFrame) and (vectors := design.vectors):
        return data.with_lists({name: each.width for name, each in vectors.items()})
    if is_files(data):
        data.read_as_fitted(schema)
    return data


def row_bytes(schema: Schema) -> int:
    """Roughly what one row takes once it is encoded, with a number for each class."""
    design = schema.design
    if isinstance(design, PlainDesign):
        return 8 * (design.n_columns + len(schema.classes))
    # A factor is one code, however many levels it has.
    widths = [each.width if isinstance(each, Numeric | Vector) else 1 for each in design.predictors]
    cells = sum(prod(widths[i] for i in effect.predictors) for effect in design.effects)
    return 8 * (cells + len(schema.classes))


def _open(
    schema: Schema, rows: Located, kinds: dict[str, Any], keep_empty_rows: bool = False
) -> Source:
    data, resources = rows
    source = open_source(data, kinds, resources, keep_empty_rows, row_bytes(schema))
    # A table is a chunk that a reader has made, with options that may differ from the fit's.
    return source if is_files(data) or isinstance(data, Table) else AsFitted(schema, source)


@dataclass(frozen=True)
class AsFitted:
    """A source whose tables are read as the files of a fit were."""

    schema: Schema
    source: Source

    @property
    def resources(self) -> Resources:
        return self.source.resources

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return self.source.reduce(self._read.then(function))

    def map(self, function: Callable[[Table], np.ndarray]) -> Any:
        return self.source.map(self._read.then(function))

    def tables(self) -> Iterator[Table]:
        return map(self._read, self.source.tables())

    def dataset(self, encode: Callable[[Table], Block], n_classes: int) -> Dataset:
        return self.source.dataset(self._read.then(encode), n_classes)

    @property
    def _read(self) -> Chain:
        return Chain((partial(_as_fitted, self.schema),))


def _as_fitted(schema: Schema, table: Table) -> Table:
    if markers := schema.markers:
        table = _with_names(schema, table)
        columns = {name: _without(markers, column) for name, column in table.columns.items()}
        table = replace(table, columns=columns)
    outcome = OUTCOME if OUTCOME in table.columns else schema.outcome
    labelled = [Factor(outcome, schema.classes)] if outcome in table.columns else []
    for factor in (*schema.design.factors.values(), *labelled):
        table = respelled(table, factor, schema.text_markers)
    return table


def _with_names(schema: Schema, table: Table) -> Table:
    """A matrix has no way to hold a gap, so it becomes columns."""
    matrix, design = table.matrix, schema.design
    if matrix is None or not design.is_plain or matrix.shape[1] != design.n_columns:
        return table
    columns = dict(zip(design.terms, map(Numbers, matrix.to_dense().T), strict=True))
    return replace(table, columns=table.columns | columns, matrix=None)


def _without(markers: list[float], column: Column) -> Column:
    """Make a gap of each number that is a marker."""
    if column.kind != "number":
        return column
    if isinstance(column, Labels):
        places = [-1 if level in markers else i for i, level in enumerate(column.levels)]
        return replace(column, codes=recode(column.codes, places))
    assert isinstance(column, Numbers)
    # A Python float is compared in the column's precision. No float32 is exactly -999.9.
    is_marker = np.logical_or.reduce([column.values == marker for marker in markers])
    if not is_marker.any():
        return column
    is_float = column.values.dtype.kind == "f" and column.exact is None
    exact: Any = None if is_float else _without(markers, column.labels)
    return Numbers(np.where(is_marker, np.nan, column.values), exact)
