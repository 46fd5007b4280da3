"""From whatever the user gave as data to a request and a source of its columns."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from logitry.data.encoding.design import PlainDesign
from logitry.data.learning.request import Request
from logitry.data.learning.wide import is_wide, ordinary_numbers
from logitry.data.source import (
    MemorySource,
    Source,
    column_names,
    fits_in_memory,
    is_files,
    open_source,
)
from logitry.data.tables.frames import Frame, PandasFrame, PolarsFrame
from logitry.data.tables.table import OUTCOME, WEIGHTS, as_table
from logitry.datasets import Resources
from logitry.errors import InputError
from logitry.fitting.options import Options


def refuse_formula_as_data(data: Any, options: Options) -> None:
    """R and statsmodels take the formula first. Here it would pass for the name of a file."""
    if not isinstance(data, str) or options.target is not None:
        return
    if isinstance(options.formula, str) and "~" in options.formula[1:]:
        return
    if "~" in data[1:] and not os.path.exists(data):  # noqa: PTH110  (It allows any length.)
        raise InputError(f"The data comes first, and then the formula: fit(data, {data[:60]!r}).")


def opened(
    data: Any, resources: Resources, options: Options
) -> tuple[Request, Source, PlainDesign | None]:
    """Under `target=`, the ordinary numbers of a wide table go straight to a matrix.

    The request then omits them.
    """
    if isinstance(data, tuple) and options.target == OUTCOME:
        return _open_labelled(data, resources, options)
    by_column = (options.formula, options.weights, options.categorical, options.penalty_factor)
    limits = (options.design, resources.memory_limit, resources.client)
    is_plain = (
        all(each is None for each in (*by_column, *limits)) and options.missing != "indicator"
    )
    rows = data
    if is_plain and is_files(data) and is_wide(data.columns) and fits_in_memory(data, resources):
        kinds = _request(data, options).kinds()
        rows = Frame.of(data.read(list(kinds), kinds))
    if is_plain and isinstance(rows, PandasFrame | PolarsFrame) and is_wide(rows.places):
        request = Request.of(column_names(data) or [], vars(options), with_predictors=False)
        if numbers := ordinary_numbers(rows, {*request.columns, *request.exclude} & {*rows.places}):
            names, matrix = numbers
            table = replace(as_table(rows, request.columns), matrix=matrix)
            return request, MemorySource(table, resources), PlainDesign(len(names), tuple(names))
    request = _request(data, options)
    return request, open_source(rows, request.kinds(), resources), None


def _open_labelled(
    data: tuple[Any, ...], resources: Resources, options: Options
) -> tuple[Request, Source, PlainDesign | None]:
    """Open (X, y) or (X, y, weights)."""
    roles, names = [OUTCOME, WEIGHTS][: len(data) - 1], column_names(data[0])
    request = Request.of([*(names or ()), *roles], vars(options), with_predictors=bool(names))
    source = open_source(data, request.kinds(), resources)
    if not names and options.missing == "indicator":
        raise InputError("missing='indicator' needs named columns. Give X as a data frame.")
    return request, source, None if names else PlainDesign(np.shape(data[0])[1])


def _request(data: Any, options: Options) -> Request:
    columns = column_names(data)
    if columns is None or isinstance(data, tuple):
        raise InputError(
            "fit needs named columns: a data frame, a dict of columns or a path, not this "
            f"{type(data).__name__}. For arrays, use logitry.LogisticRegression."
        )
    return Request.of(columns, vars(options))
