"""Build the matrix of a design, or its derivative, from one table.

The numbers in an effect multiply. Its factors combine into one code per row, and are never expanded
into indicator columns. All the effects without a factor share one dense array.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from logitry.data.encoding.predictors import (
    Factor,
    Features,
    Numeric,
    Predictor,
    Unknown,
    Vector,
    columns_used,
)
from logitry.data.tables.table import Table
from logitry.datasets.resources import free_memory
from logitry.errors import InputError
from logitry.matrices import Codes, Dense, Matrix, Sparse

MAX_CELLS = 2**62  # Combinations of levels are numbered in 64 bits.
_SURELY_FITS = 100_000_000
_IGNORE_UNKNOWN = ' To give such a level no effect, pass unknown="ignore".'


class Product(NamedTuple):
    """An effect's predictors by kind. Each factor comes with whether it omits its reference.

    A *cell* is a combination of the factors' levels, numbered with the first varying fastest. Each
    product of curves has a term for every cell, so the terms of one cell lie `n_cells` apart.
    """

    numbers: list[Numeric | Vector]
    factors: list[tuple[Factor, bool]]
    features: list[Features]
    width: int
    # The pickles of 0.1.0 give only the fields above, in a cache that is no longer read.
    n_cells: int = 1
    kept: np.ndarray | None = None  # The cells that have terms, if not all do.

    @staticmethod
    def of(members: Sequence[Predictor], omits: Sequence[bool]) -> "Product":
        factors = [(p, o) for p, o in zip(members, omits, strict=True) if isinstance(p, Factor)]
        return Product(
            [p for p in members if isinstance(p, Numeric | Vector)],
            factors,
            [p for p in members if isinstance(p, Features)],
            prod(p.width - o for p, o in zip(members, omits, strict=True)),
            prod(factor.width - o for factor, o in factors),
        )

    @property
    def is_dense(self) -> bool:
        return not self.factors and not self.features

    def only(self, cells: Sequence[int]) -> "Product":
        is_rising = all(a < b for a, b in pairwise((-1, *cells, self.n_cells)))
        if not (cells and self.factors and is_rising and self.width <= MAX_CELLS):
            raise InputError(
                "The cells of an interaction must be some of its own, in rising order."
            )
        width = self.width // self.n_cells * len(cells)
        return self._replace(n_cells=len(cells), width=width, kept=np.array(cells))

    def cell(self, codes: Mapping[int, Any]) -> Any:
        """A row's place among the cells with terms, which is negative if its own has none.

        `codes` has, under the `id` of each factor, the code of one row or an array of them.
        """
        cell: Any = None
        stride = 1
        for factor, omits in self.factors:
            code = codes[id(factor)] - omits
            if cell is not None:
                code = (cell + np.int64(stride) * code + 1) * ((cell >= 0) & (code >= 0)) - 1
            cell, stride = code, stride * (factor.width - omits)
        if self.kept is None:
            return cell
        place = self.kept[:-1].searchsorted(cell)
        return (place + 1) * (self.kept[place] == cell) - 1

    def codes(self) -> np.ndarray:
        """Undo `cell`: a row for each cell with terms, and a column for each factor."""
        cells = np.arange(self.n_cells) if self.kept is None else self.kept
        if not self.factors:
            return np.empty((1, 0), int)
        sizes = [factor.width - omits for factor, omits in self.factors]
        return np.transpose(np.unravel_index(cells, sizes, "F")) + [o for _, o in self.factors]


def cells_in(table: Table, factors: Sequence[Factor]) -> np.ndarray:
    """The combinations of known levels that some row holds."""
    product = Product.of(factors, [False] * len(factors))
    cells = np.unique(_Encoder(table, "ignore").cells(product))
    return cells[cells >= 0]


def encode(
    products: Sequence[Product], table: Table, unknown: Unknown, by: str | None = None
) -> list[Matrix]:
    """The dense columns, then the rest in order. With `by`, their derivatives by that column."""
    _require_room(products, table.n_rows)
    encoder = _Encoder(table, unknown)
    others: list[Matrix] = []
    for product in products:
        if product.factors:
            numbers, cells = encoder.numbers(product.numbers, by), encoder.cells(product)
            scales = [None] if numbers is None else np.ascontiguousarray(numbers.T, float)
            others += [Codes(cells, product.n_cells, values) for values in scales]
        elif product.features:
            features = product.features[0].values(table)
            others.append(Sparse(features if by is None else 0 * features))
    dense = [product for product in products if product.is_dense]
    if by is None and all(len(p.numbers) == 1 and p.numbers[0].is_bare for p in dense):
        names = [columns_used(p.numbers[0])[0] for p in dense]
        return [Dense(table.side_by_side(names)), *others]
    has_lists = any(isinstance(each, Vector) for p in dense for each in p.numbers)
    if has_lists and len(dense) == 1:
        return [Dense(encoder.numbers(dense[0].numbers, by)), *others]
    # Lists lie row by row, and turning them would take longer than all else here.
    shape, filled = (table.n_rows, sum(p.width for p in dense)), 0
    values = np.empty(shape, order="C" if has_lists else "F")
    for product in dense:
        values[:, filled : filled + product.width] = encoder.numbers(product.numbers, by)
        filled += product.width
    return [Dense(values), *others]


def _require_room(products: Sequence[Product], n_rows: int) -> None:
    """A short formula can ask for more numbers than any machine holds. Say so before trying."""
    per_row = sum(prod(member.width for member in product.numbers) for product in products)
    if (size := 8 * n_rows * per_row) < _SURELY_FITS:
        return
    try:
        np.empty(size, np.uint8)  # Reserves addresses only, which finds a limit on the process.
        fits = size < free_memory()
    except (MemoryError, ValueError):
        fits = False
    if not fits:
        raise InputError(
            f"The formula makes {per_row:,} numbers for each of {n_rows:,} rows, and their "
            f"{size / 1e9:,.1f} GB do not fit in memory. Use fewer interactions or knots."
        )


class _Encoder:
    """Works out each factor and basis once, however many effects use it."""

    def __init__(self, table: Table, unknown: Unknown) -> None:
        self._table, self._unknown = table, unknown
        self._known: dict[int, np.ndarray] = {}

    def numbers(self, members: list[Numeric | Vector], by: str | None) -> Any:
        """Every product of one curve from each member, or its derivative. None stands for ones."""
        if not members:
            return None if by is None else np.zeros((self._table.n_rows, 1))
        if by is None and len(members) == 1 and not members[0].basis:
            return members[0].values(self._table)
        with np.errstate(all="ignore"):
            values = [self._values(member) for member in members]
            result = reduce(_row_products, values)
            if by is not None:
                result = np.zeros_like(result)
                for k, member in enumerate(members):
                    if (slope := member.derivative(self._table, by)) is not None:
                        result += reduce(_row_products, [*values[:k], slope, *values[k + 1 :]])
        if not np.isfinite(result).all():
            name = ":".join(member.name for member in members)
            where = self._table.where(~np.isfinite(result).all(axis=1))
            raise InputError(f"{name} overflows in {where}. Correct or rescale its columns.")
        return result

    def cells(self, product: Product) -> np.ndarray:
        """Each row's cell, or -1."""
        for factor, _ in product.factors:
            if id(factor) not in self._known:
                self._known[id(factor)] = factor.codes(self._table, self._unknown, _IGNORE_UNKNOWN)
        return np.maximum(product.cell(self._known), -1)

    def _values(self, member: Numeric | Vector) -> np.ndarray:
        if not member.basis:  # Cheap to redo, and keeping it could double the table.
            return member.values(self._table).astype(float, copy=False)
        if id(member) not in self._known:
            self._known[id(member)] = member.values(self._table)
        return self._known[id(member)]


def _row_products(fast: np.ndarray, slow: np.ndarray) -> np.ndarray:
    return (slow[:, :, None] * fast[:, None, :]).reshape(len(fast), fast.shape[1] * slow.shape[1])
