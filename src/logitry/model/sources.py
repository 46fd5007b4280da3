"""Open the user's rows in the way that a fitted schema says they must be read."""

from dataclasses import replace
from math import prod
from typing import Any

from logitry.data.encoding.design import PlainDesign
from logitry.data.encoding.predictors import Numeric
from logitry.data.encoding.schema import Schema
from logitry.data.source import Source, column_names, is_files, locate, open_source
from logitry.data.tables.frames import is_one_row
from logitry.data.tables.table import Table, is_labelled
from logitry.errors import DataWarning, warn
from logitry.model.cells import AsFitted


def open_rows(schema: Schema, data: Any, labelled: bool) -> Source:
    """The columns that predictions need and, if `labelled`, the outcomes and weights too."""
    data = locate_as_fitted(schema, data)
    names = column_names(data)
    if names is None:
        return _open(schema, data, {})
    if isinstance(schema.design, PlainDesign):
        schema.design.require_names_or_array(names)
    if not labelled or is_labelled(data):
        return _open(schema, data, schema.kinds(), keep_empty_rows=not labelled)
    if schema.weights is not None and schema.weights not in names:
        warn(f"The weights {schema.weights!r} are absent, so each row counts once.", DataWarning)
        schema = replace(schema, weights=None)
    if schema.cluster is not None and schema.cluster not in names:
        schema = replace(schema, cluster=None)
    return _open(schema, data, schema.kinds(labelled=True))


def open_rows_to_average(schema: Schema, data: Any) -> Source:
    """The outcome, weights and clusters pick and weigh rows as in the fit, where they are given."""
    data = locate_as_fitted(schema, data)
    names = column_names(data)
    if names is None or is_labelled(data):
        return open_rows(schema, data, labelled=True)
    needed, kinds = schema.kinds(), schema.kinds(labelled=True)
    return _open(schema, data, {n: kind for n, kind in kinds.items() if n in needed or n in names})


def locate_as_fitted(schema: Schema, data: Any) -> Any:
    """`locate` data, so that files are read with the options of the fit."""
    data = locate(dict(data) if is_one_row(data) else data)
    if is_files(data):
        data.read_as_fitted(schema)
    return data


def row_bytes(schema: Schema) -> int:
    """Roughly what one row takes once it is encoded, with a number for each class."""
    design = schema.design
    if isinstance(design, PlainDesign):
        return 8 * (design.n_columns + len(schema.classes))
    # A factor is one code, however many levels it has.
    widths = [each.width if isinstance(each, Numeric) else 1 for each in design.predictors]
    cells = sum(prod(widths[i] for i in effect.predictors) for effect in design.effects)
    return 8 * (cells + len(schema.classes))


def _open(
    schema: Schema, data: Any, kinds: dict[str, Any], keep_empty_rows: bool = False
) -> Source:
    source = open_source(data, kinds, keep_empty_rows, row_bytes(schema))
    # A table is a chunk that a reader has made, with options that may differ from the fit's.
    return source if is_files(data) or isinstance(data, Table) else AsFitted(schema, source)
