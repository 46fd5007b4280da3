"""Any frame as a grid of text. The columns that our own tables share are known by name."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from logitry.report import layout
from logitry.report.layout import Grid

_PLAIN = (
    "class term variable test model row contrast estimate statistic probability odds_ratio "
    "residual pearson leverage figure apparent training optimism corrected weight precision recall "
    "f1 actual predicted observed threshold net_benefit treat_all false_positive_rate "
    "true_positive_rate calibration_slope calibration_intercept"
)
_HEADINGS = {
    **{name: name.replace("_", " ").capitalize() for name in _PLAIN.split()},
    **{name: name.upper() for name in ("aic", "bic", "auc", "ks", "gvif", "fmi")},
    "std_error": "Std. error",
    "denominator_df": "Denominator df",
    "p_value": "p",
    "ci_low": "CI low",
    "ci_high": "CI high",
    "or_low": "OR low",
    "or_high": "OR high",
    "cooks_distance": "Cook's distance",
    "log_likelihood": "Log-likelihood",
    "n_parameters": "Parameters",
    "n_samples": "Samples",
}
_RATIOS = ("odds_ratio", "or_low", "or_high")
_ESTIMATES = ("estimate", "std_error", "p_value", "ci_low", "ci_high", *_RATIOS)
_MOST_DECIMALS = 4


def grid_of(frame: pl.DataFrame, labels: Mapping[str, str]) -> Grid:
    """`labels` replace the names of columns, and the text of cells."""
    if frame.columns[:2] == ["class", "term"] and 0 < frame["class"].null_count() == len(frame):
        frame = pl.DataFrame(frame.get_columns()[1:])  # An ordinal model's terms have no class.
    header = tuple(labels.get(name, _HEADINGS.get(name, name)) for name in frame.columns)
    # Whatever stands before the last column of words says which row this is, as they do.
    n_labels = max((i + 1 for i, kind in enumerate(frame.dtypes) if _is_words(kind)), default=0)
    # Anywhere but before a p-value, z or t is the name of a user's column.
    statistics = {name for name, after in pairwise(frame.columns) if after == "p_value"}
    columns = [_cells(each, labels, each.name in statistics & {"z", "t"}) for each in frame]
    return Grid(header, tuple(zip(*columns, strict=True)), n_labels)


def names_in(frame: pl.DataFrame) -> dict[str, None]:
    """All that a label can name: a column, a cell's text, or a value as in `smoke[1]`."""
    cells = [(each.name, v) for each in frame if not each.dtype.is_float() for v in each.to_list()]
    return dict.fromkeys([*frame.columns, *(t for n, v in cells for t in (str(v), f"{n}[{v}]"))])


def _is_words(kind: Any) -> bool:
    return not (kind.is_numeric() or kind == pl.Null)


def _cells(column: pl.Series, labels: Mapping[str, str], is_statistic: bool) -> list[str]:
    values = column.to_list()
    if not column.dtype.is_float():
        named = (labels.get(f"{column.name}[{v}]", labels.get(str(v), str(v))) for v in values)
        return ["" if value is None else text for value, text in zip(values, named, strict=True)]
    if column.dtype == pl.Float32:  # Its shortest spelling, without the digits of a double.
        values = [value and float(str(np.float32(value))) for value in values]
    if is_statistic:
        return [*map(_statistic, values)]
    if column.name not in _ESTIMATES:
        # Measurements keep the digits that they were recorded with.
        for places in range(_MOST_DECIMALS + 1):
            if all(abs(v) < 1e15 and round(v, places) == v for v in values if v is not None):
                return ["" if value is None else f"{value:z.{places}f}" for value in values]
    return [_number(column.name, value) for value in values]


def _statistic(value: float | None) -> str:
    is_usual = value is not None and abs(value) < 1e6
    return f"{value:z.2f}" if is_usual else _number("estimate", value)


def _number(column: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "" if value is None else "NaN"
    if column in _RATIOS:
        return layout.ratio(value)
    if column not in _ESTIMATES and 1e5 <= abs(value) < 1e15:
        return f"{value:.2f}"  # Large AICs differ only in their last digits.
    return layout.p_value(value) if column == "p_value" else layout.number(value)
