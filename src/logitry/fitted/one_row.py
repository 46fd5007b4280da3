"""The activations of one row from a dict, for a server that scores requests one by one.

Making columns and matrices of ten cells takes several times as long as using them. So numbers,
lists and levels come straight from the dict, and only transforms see a table. Whatever is out of
the ordinary, such as a misspelled level, is left to the general route and its messages.
"""

from functools import reduce
from math import isfinite
from typing import Any

import numpy as np

from logitry.data.encoding.design import Design
from logitry.data.encoding.predictors import (
    Factor,
    Numeric,
    Predictor,
    Unknown,
    Vector,
    columns_used,
)
from logitry.data.encoding.schema import Schema
from logitry.data.tables.columns import Numbers
from logitry.data.tables.table import Table
from logitry.fitted.unseen import warn_of_ignored

_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
_PLAIN = {str, np.str_, *_NUMBERS}


class Unusual(LookupError):
    """The row needs the general route."""


class OneRow:
    def __init__(self, schema: Schema, parameters: np.ndarray) -> None:
        self.schema, self.parameters = schema, parameters
        self.design = design = schema.design if isinstance(schema.design, Design) else None
        # Each predictor, with the column that it takes as it stands, if it does.
        self.sources = [(p, _source(p)) for p in schema.design.predictors]
        computed = (
            name for p, column in self.sources if column is None for name in columns_used(p)
        )
        self.tabled = tuple(dict.fromkeys([*computed, *schema.offset]))
        self.vectors = schema.design.vectors
        # A gap in any other column has no prediction, draws a notice, or may be part of a list.
        self.flagged = schema.filled.difference(
            design.never_missing if design else (), self.vectors
        )

    def activations(self, data: dict[Any, Any], unknown: Unknown) -> np.ndarray | None:
        """(1, width), or None unless `data` is one ordinary row."""
        row = {name: v[0] if type(v) is list and len(v) == 1 else v for name, v in data.items()}
        unseen: list[Factor] = []
        try:
            lists = {name: _entries(data[name], each) for name, each in self.vectors.items()}
            for name in lists:
                del row[name]
            kinds = set(map(type, row.values())) - _PLAIN
            if not data or any(hasattr(kind, "__iter__") for kind in kinds):
                return None
            with np.errstate(all="ignore"):
                result = self._score(row | lists if lists else row, unseen)
        except (LookupError, OverflowError, TypeError, ValueError):
            return None
        if not isfinite(sum(result[0].tolist())):
            return None
        if unseen:
            ignored = {factor.column: 1 for factor in unseen if factor.unseen is None}
            if ignored and unknown == "error":
                return None
            for factor in unseen:
                factor.warn_of_stand_in()
            warn_of_ignored(self.schema, ignored)
        return result

    def _score(self, row: dict[Any, Any], unseen: list[Factor]) -> np.ndarray:
        """Factors whose label is new are added to `unseen`."""
        gaps = {name for name in self.flagged if row[name] is None or row[name] != row[name]}
        numbers = {name: self._number(row[name]) for name in self.tabled if name not in gaps}
        table = Table({name: Numbers(np.array([x])) for name, x in numbers.items()}, range(1))
        if self.design is None:
            values = [1.0, *(self._number(row[name]) for name in self.schema.design.terms)]
            result = np.dot([values], self.parameters)
        else:
            found = {
                id(p): _filled(p)
                if gaps and not gaps.isdisjoint(columns_used(p))
                else self._read(p, column, row, table, unseen)
                for p, column in self.sources
            }
            result = self._sum(self.design, found)
        return result + self.schema.offsets(table) if self.schema.offset else result

    def _number(self, cell: Any) -> float:
        is_number = type(cell) in _NUMBERS and isfinite(cell)
        if not is_number or any(cell == marker for marker in self.schema.markers):
            raise Unusual
        return float(cell)

    def _read(
        self,
        p: Predictor,
        column: str | None,
        row: dict[Any, Any],
        table: Table,
        unseen: list[Factor],
    ) -> Any:
        """The code of a factor's level, or the curves of a number or a list."""
        if isinstance(p, Numeric):
            if column is None:
                return p.values(table)[0].tolist()
            return [0.0 if p.is_flag else self._number(row[column])]
        if isinstance(p, Vector):
            return row[column]
        if not isinstance(p, Factor):
            raise Unusual
        if column is None:
            labels = p.read(table)
            return p.places[labels.levels[labels.codes[0]]]
        if (code := p.places.get(label := row[column])) is not None:
            return code
        if not isinstance(p.levels[0], str):
            self._number(label)
        elif not isinstance(label, str) or p.meaning(label, self.schema.text_markers) != label:
            raise Unusual
        unseen.append(p)
        return -1 if p.unseen is None else p.unseen

    def _sum(self, design: Design, found: dict[int, Any]) -> np.ndarray:
        """Short terms are gathered for one product. Those of a list have a product of their own."""
        places, values, of_lists = [0], [1.0], []
        for product, start in zip(design.products, design.starts, strict=False):
            if (cell := product.cell(found) if product.factors else 0) < 0:
                continue
            first, end = 1 + start + cell, 1 + start + product.width
            if self.vectors and any(isinstance(each, Vector) for each in product.numbers):
                slowest_first = [found[id(each)] for each in reversed(product.numbers)]
                entries = reduce(np.multiply.outer, slowest_first).ravel()
                of_lists.append(entries @ self.parameters[first : end : product.n_cells])
                continue
            curves = [1.0]
            for member in product.numbers:
                curves = [fast * slow for slow in found[id(member)] for fast in curves]
            places += range(first, end, product.n_cells)
            values += curves
        return sum(of_lists, np.dot([values], self.parameters.take(places, axis=0)))


def _entries(cell: Any, vector: Vector) -> np.ndarray:
    """One list of finite numbers, which may be the only row of a column."""
    entries = np.asarray(cell if type(cell) in (list, tuple, np.ndarray) else None)
    is_one_row = entries.shape in ((vector.width,), (1, vector.width))
    if not (is_one_row and entries.dtype.kind in "biuf" and np.isfinite(entries).all()):
        raise Unusual
    return entries.ravel().astype(float, copy=False)


def _filled(predictor: Predictor) -> Any:
    """What `_read` gives for a gap."""
    if isinstance(predictor, Factor):
        return predictor.missing
    if not isinstance(predictor, Numeric):
        raise Unusual
    fill = 1.0 if predictor.is_flag else predictor.fill
    return predictor.basis(np.array([fill]))[0].tolist() if predictor.basis else [fill]


def _source(predictor: Predictor) -> str | None:
    if isinstance(predictor, Numeric):
        is_direct = predictor.is_flag or (predictor.expression.column and not predictor.basis)
        return predictor.expression.columns[0] if is_direct else None
    return None if isinstance(predictor, Factor) and predictor.expression else predictor.column
