"""Columns out of pandas, Polars, Arrow and dicts, without importing a library the user has not."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.data.tables.columns import (
    Column,
    Labels,
    Numbers,
    SparseRows,
    from_codes,
    from_values,
    holds_lists,
    is_one_list,
    unusable,
)
from logitry.data.tables.forks import require_polars
from logitry.datasets.threads import ordered_map
from logitry.errors import InputError

# Below this many rows, a Python loop beats the fixed cost of a library's hash table.
_FEW_ROWS = 64
_FEW_LEVELS = 1000
_MANY_ROWS = 50_000
_COLUMN_TYPES = ("Series", "ChunkedArray")


class Frame(ABC):
    """Named columns in the hands of one library. `of` decides which, so nobody has to ask again."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @staticmethod
    def of(data: Any) -> Frame | None:
        if isinstance(data, Frame):
            return data
        if _is(data, "pandas", "DataFrame"):
            return PandasFrame(data)
        if not is_frame(data):
            return None
        if _library(data) == "pyarrow" and any(map(_is_lost_on_polars, data.schema.types)):
            table = data.read_all() if hasattr(data, "read_all") else data
            return DictFrame({name: table[name] for name in _places(table.schema.names)})
        data = as_frame(data)
        if isinstance(data, Mapping):
            return DictFrame(data)
        return PolarsQuery(data) if _is(data, "polars", "LazyFrame") else PolarsFrame(data)

    @cached_property
    def places(self) -> dict[str, int]:
        """The name of each column, with its position."""
        return _places(self.labels())

    def labels(self) -> Sequence[Any]:
        return list(self.data)

    @abstractmethod
    def columns(self, names: Sequence[str], threads: int) -> tuple[dict[str, Column], int]:
        """Convert the named columns, and count the rows."""

    def numbers(self, others: set[str]) -> tuple[list[str], np.ndarray | None]:
        """All columns but the `others`, by name and by column, if they make one array of floats."""
        return [], None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.data, dtype)


class PandasFrame(Frame):
    def labels(self) -> Sequence[Any]:
        return self.data.columns.tolist()

    def columns(self, names: Sequence[str], threads: int) -> tuple[dict[str, Column], int]:
        # Making a series of a short column takes longer than all that is then done with it.
        values = getattr(self.data, "_get_column_array", lambda place: self.data.iloc[:, place])
        columns = {name: _from_pandas(name, values(self.places[name])) for name in names}
        return columns, len(self.data)

    def numbers(self, others: set[str]) -> tuple[list[str], np.ndarray | None]:
        frame = self.data.loc[:, [name not in others for name in self.places]]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(frame.dtypes)):
            names = [name for name in self.places if name not in others]
            return names, np.asfortranarray(frame.to_numpy(), dtype=float)
        return [], None


class PolarsFrame(Frame):
    def labels(self) -> Sequence[Any]:
        return self.data.columns

    def columns(self, names: Sequence[str], threads: int) -> tuple[dict[str, Column], int]:
        series = {name: self.data.get_column(name) for name in names}
        return _polars_columns(series, threads), len(self.data)

    def numbers(self, others: set[str]) -> tuple[list[str], np.ndarray | None]:
        import polars as pl

        frame = self.data.clone()
        for name in others:
            frame.drop_in_place(name)
        types: set[Any] = set(map(type, frame.dtypes))
        if all(each.is_float() or each.is_integer() for each in types):
            floats = frame if types == {pl.Float64} else frame.cast(pl.Float64)
            return frame.columns, np.asfortranarray(floats.to_numpy())
        return [], None


class PolarsQuery(Frame):
    def labels(self) -> Sequence[Any]:
        return self.data.collect_schema().names()

    def columns(self, names: Sequence[str], threads: int) -> tuple[dict[str, Column], int]:
        import polars as pl

        # By position, because Polars takes a name such as `*` for a pattern.
        selected = self.data.select(pl.nth([self.places[name] for name in names] or 0))
        return PolarsFrame(selected.collect()).columns(names, threads)


class DictFrame(Frame):
    def columns(self, names: Sequence[str], threads: int) -> tuple[dict[str, Column], int]:
        """A single value stands for every row."""
        values = list(self.data.values())
        lists = {key: each for key, each in self.data.items() if not _is_single(each)}
        n_rows = _common_length(lists) if lists else min(len(values), 1)
        columns = {name: values[self.places[name]] for name in names}
        _refuse_shuffled_series(columns)
        return {name: _spread(name, each, n_rows) for name, each in columns.items()}, n_rows

    def with_lists(self, widths: Mapping[str, int]) -> DictFrame:
        """Where a column is known to hold lists, one list of numbers is one row."""
        single = {
            name: [values]
            for name, width in widths.items()
            if not _is_single(values := self.data.get(name)) and is_one_list(values, width)
        }
        return DictFrame({**self.data, **single})


def _is_single(value: Any) -> bool:
    return isinstance(value, str | bytes) or not np.iterable(value)


def _spread(name: str, values: Any, n_rows: int) -> Column:
    if not _is_single(values):
        return as_column(name, values)
    single = values.reshape(1) if isinstance(values, np.ndarray) else [values]
    return as_column(name, single).take(np.zeros(n_rows, np.intp))


def is_frame(data: Any) -> bool:
    return (
        isinstance(data, Frame | Mapping)
        or _is(data, "pandas", "DataFrame")
        or _is(data, "polars", "LazyFrame")
        or (hasattr(data, "__arrow_c_stream__") and type(data).__name__ not in _COLUMN_TYPES)
        or (isinstance(data, list) and len(data) > 0 and isinstance(data[0], Mapping))
        or (isinstance(data, np.ndarray) and data.dtype.names is not None)
    )


def is_one_row(data: Any) -> bool:
    """Whether this is a row of a pandas frame, as `frame.iloc[0]` gives."""
    return _is(data, "pandas", "Series") and data.index.inferred_type == "string"


def as_frame(data: Any) -> Any:
    """Return a pandas frame, a Polars frame or a dict. Arrow data is wrapped, not copied."""
    if isinstance(data, list):
        if not all(isinstance(row, Mapping) for row in data):
            raise InputError("A list of rows must hold only dicts, or only lists of numbers.")
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names or ()}
    if isinstance(data, Mapping) or _is(data, "pandas", "DataFrame"):
        return data
    require_polars()
    if _library(data) == "polars":
        return data
    import polars as pl

    try:
        if _library(data) != "pyarrow":
            return pl.DataFrame(data)
        table = data.read_all() if hasattr(data, "read_all") else data
        ordered = [field.name for field in table.schema if getattr(field.type, "ordered", False)]
        return pl.DataFrame(table).with_columns(
            _arrow_series(table[name]).alias(name) for name in ordered
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The Arrow data cannot be read: {error}") from error


def names_of(frame: Any) -> list[str]:
    """The names of the columns of a frame of pandas, Polars or Dask."""
    return list(_places(frame.columns))


def as_column(name: str, values: Any) -> Column:
    """Convert a series, an array or a list."""
    library = _library(values)
    if len(getattr(values, "shape", ())) == 2:  # A frame of entries, as well as an array.
        return from_values(name, values)
    if library == "pyarrow":
        return _from_arrow(name, values)
    if library == "polars":
        return _from_polars(name, values)
    return _from_pandas(name, values) if library == "pandas" else from_values(name, values)


def _places(labels: Sequence[Any]) -> dict[str, int]:
    names = list(map(str, labels))
    places = dict(zip(names, range(len(names)), strict=True))
    if len(places) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f"More than one column is named {name!r}. Give each its own name.")
    return places


def _common_length(frame: Mapping[Any, Any]) -> int:
    names_by_length = {}
    for name, values in frame.items():
        if isinstance(values, str | Mapping | set) or not hasattr(values, "__len__"):
            raise InputError(f"Column {name!r} must be a list or an array with one value per row.")
        if hasattr(values, "tocsr"):
            raise InputError(
                f"Column {name!r} is a sparse matrix. Pass its toarray(), or fit it with "
                "logitry.LogisticRegression."
            )
        names_by_length[len(values)] = name
    if len(names_by_length) > 1:
        lengths = ", ".join(f"{name!r} has {n:,}" for n, name in names_by_length.items())
        raise InputError(f"The columns differ in length: {lengths}.")
    return next(iter(names_by_length), 0)


def _refuse_shuffled_series(columns: dict[str, Any]) -> None:
    """pandas would pair such rows by label and we by position, so the user has to choose."""
    indexes = [
        (name, each.index) for name, each in columns.items() if _is(each, "pandas", "Series")
    ]
    for (first, one), (second, other) in pairwise(indexes):
        if not one.equals(other) and one.isin(other).all():
            raise InputError(
                f"Columns {first!r} and {second!r} have the same row labels in different orders. "
                "Pass pandas.DataFrame(columns) to pair them by label, or arrays by position."
            )


def _arrow_series(values: Any) -> Any:
    """An ordered dictionary in Polars, which can keep an order only for text."""
    import polars as pl

    series = pl.Series(values)
    if not isinstance(series.dtype, pl.Categorical):
        return series
    levels = _from_arrow("", values).labels.levels
    return series.cast(pl.String).cast(pl.Enum(map(str, levels)))


def _is_lost_on_polars(arrow_type: Any) -> bool:
    """Polars forgets that an Arrow dictionary is ordered, and takes periods for plain counts."""
    return getattr(arrow_type, "ordered", False) or _is_period(arrow_type)


def _is_period(arrow_type: Any) -> bool:
    return getattr(arrow_type, "extension_name", None) == "pandas.period"


def _from_arrow(name: str, values: Any) -> Column:
    if _is_period(values.type):  # Arrow has this type only while pandas is loaded.
        return _from_pandas(name, values.to_pandas())
    if getattr(values.type, "ordered", False):
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        codes = whole.indices.cast("int32").fill_null(-1).to_numpy()
        column = from_codes(name, codes, whole.dictionary.to_pylist(), declared=True)
        return replace(column, ordered=True) if isinstance(column, Labels) else column
    import polars as pl

    return _from_polars(name, pl.Series(values))


def _from_categories(name: str, codes: np.ndarray, levels: Any, ordered: bool) -> Column:
    """`levels` is an index or a series. Converting a million of them must not delay one row."""
    declared, codes = None, codes.astype(np.int32)
    if len(levels) > len(codes) + _FEW_LEVELS:
        used = np.union1d([0], codes.clip(0))  # The first shows the kind, if no row does.
        codes = np.where(codes < 0, codes, used.searchsorted(codes).astype(np.int32))
        declared, levels = levels if ordered else None, levels[used]
    column = from_codes(name, codes, levels.to_list(), declared=True)
    if not isinstance(column, Labels):
        return column
    return replace(column, ordered=ordered, declared=declared)


def _from_pandas(name: str, values: Any) -> Column:
    """Convert a series or an index, or the array inside one."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return from_values(name, np.asarray(values))
    if dtype.kind == "f":
        return Numbers(values.to_numpy(dtype=float, na_value=np.nan))
    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        array = getattr(values, "array", values)
        return _from_categories(name, array.codes, array.categories, dtype.ordered)
    if _is_lost_on_polars(getattr(dtype, "pyarrow_dtype", None)):
        return _from_arrow(name, getattr(values, "array", values).__arrow_array__())
    if isinstance(dtype, pd.StringDtype) and dtype.storage == "pyarrow":
        return _from_arrow_text(name, getattr(values, "array", values).__arrow_array__())
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "value_field"):  # Lists.
        return _from_arrow(name, getattr(values, "array", values).__arrow_array__())
    if len(values) < _FEW_ROWS or (dtype == np.dtype(object) and holds_lists(values)):
        return from_values(name, values.tolist())
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise unusable(name, "lists or other containers") from None
    return from_codes(name, codes.astype(np.int32), distinct.tolist())


def _from_arrow_text(name: str, chunks: Any) -> Column:
    """Arrow itself is quicker than pandas over it."""
    encoded = chunks.dictionary_encode().combine_chunks()
    indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return from_codes(name, indices.to_numpy(), encoded.dictionary.to_pylist())


def _polars_columns(series: dict[str, Any], threads: int) -> dict[str, Column]:
    """Long columns of numbers that must be copied anyway go into one array, fit to be a matrix."""
    import polars as pl

    if not any(len(each) >= _MANY_ROWS for each in series.values()):
        return {name: _from_polars(name, each) for name, each in series.items()}
    copied = {
        name: each.cast(pl.Float64)
        for name, each in series.items()
        if each.n_chunks() > 1
        and (each.dtype == pl.Float64 or (each.dtype.is_integer() and _fits_floats(each)))
    }
    others = [name for name in series if name not in copied]
    converted = ordered_map(lambda name: _from_polars(name, series[name]), others, threads)
    columns = dict(zip(others, converted, strict=True))
    if copied:
        values = pl.DataFrame(copied).to_numpy(order="fortran")
        columns |= zip(copied, map(Numbers, values.T), strict=True)
    return {name: columns[name] for name in series}


def _from_polars(name: str, series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and dtype != pl.Int128 and not series.has_nulls()):
        return Numbers(series.to_numpy())
    if (dtype.is_decimal() or dtype.is_integer()) and _fits_floats(series):
        return Numbers(series.cast(pl.Float64).to_numpy())
    if dtype == pl.Enum:
        return _from_categories(name, _codes(series.to_physical()), dtype.categories, True)
    if dtype.is_nested():
        from logitry.data.tables.lists import from_polars_lists
        from logitry.data.tables.sparse_rows import SPARSE, to_csr

        return SparseRows(to_csr(series)) if dtype == SPARSE else from_polars_lists(name, series)
    if len(series) < _FEW_ROWS or dtype in (pl.Object, pl.Null):
        return from_values(name, series.to_list())
    if isinstance(dtype, pl.String | pl.Categorical):
        return _from_text(name, series)
    distinct = series.drop_nulls().unique().sort()
    return from_codes(name, _codes(series.rank("dense") - 1), distinct.to_list())


def _from_text(name: str, series: Any) -> Column:
    import polars as pl

    # A dictionary that other columns share may hold anything. One of its own is filled in one pass.
    if series.dtype == pl.String or (series.to_physical().max() or 0) > len(series) // 16:
        series = series.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    codes = _codes(series.to_physical())
    return from_codes(name, codes, list(islice(series.dtype.categories, codes.max() + 1)))


def _fits_floats(integers: Any) -> bool:
    return max(-(integers.min() or 0), integers.max() or 0) <= 2**53


def _codes(series: Any) -> np.ndarray:
    import polars as pl

    return series.cast(pl.Int32).fill_null(-1).to_numpy()


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _is(data: Any, library: str, name: str) -> bool:
    """A library that nobody has imported has no instances."""
    return isinstance(data, getattr(sys.modules.get(library), name, ()))
