"""The columns of a survey design, and what they say of each row."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from logitry.data.encoding.outcomes import read_weights
from logitry.data.tables.spellings import BOOLEANS
from logitry.data.tables.table import Table
from logitry.errors import InputError


@dataclass(frozen=True)
class Survey:
    """Names of columns. One that a table lacks has no effect there.

    The weights are divided by their `mean_weight` in the fit, so nothing later sees their scale.
    """

    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None
    subset: str | None = None
    mean_weight: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.mean_weight < math.inf:
            raise InputError(
                f"The sampling weights in {self.weights!r} are too large. Scale them down."
            )

    @property
    def kinds(self) -> dict[str, str]:
        """How to read each column."""
        labels = dict.fromkeys((self.strata, self.cluster, self.subset), "category")
        kinds = labels | {self.weights: "number"}
        return {name: kind for name, kind in kinds.items() if name is not None}

    def within(self, columns: Collection[str]) -> "Survey":
        """The part of the design that these columns hold."""
        names = self.weights, self.strata, self.cluster, self.subset
        weights, strata, cluster, subset = (name if name in columns else None for name in names)
        return Survey(weights, strata, cluster, subset, self.mean_weight if weights else 1.0)

    def inside(self, table: Table) -> Table:
        """Leave out the rows that are known to be outside the subset, or to have no weight."""
        if self.subset is not None and self.subset in table.columns:
            table = _where(table, ~_is_false(table, self.subset))
        weights = read_weights(table, self.weights)
        return table if weights is None else _where(table, weights != 0)

    def weighed(self, table: Table, cases: np.ndarray | None) -> np.ndarray | None:
        """Multiply the cases in each row, which None says are one, by its sampling weight."""
        if self.weights is None or self.weights not in table.columns:
            return cases
        return table.numbers(self.weights) / self.mean_weight * (1 if cases is None else cases)

    def check(self, table: Table) -> None:
        """A row cannot be dropped from a design, as it can from a model: the errors would move."""
        for name, unit in ((self.strata, "stratum"), (self.cluster, "cluster")):
            if name is not None and (missing := table[name].missing) is not None:
                raise InputError(
                    f"Column {name!r} is missing in {table.where(missing)}, and a survey design "
                    f"needs the {unit} of every row. Fill it in, or remove the rows that were "
                    "not part of the sample."
                )
        if self.weights is not None and table[self.weights].missing is not None:
            rows = self.inside(table)
            rows = rows.take(rows.complete(filter(None, [self.subset])))
            if (missing := rows[self.weights].missing) is not None:
                raise InputError(
                    f"The sampling weight {self.weights!r} is missing in {rows.where(missing)}. "
                    "Fill it in, or leave such rows out with a weight of 0 or with subset=."
                )


def _where(table: Table, mask: np.ndarray) -> Table:
    return table if mask.all() else table.take(mask)


def _is_false(table: Table, name: str) -> np.ndarray:
    labels = table[name].labels
    truths = [BOOLEANS.get(str(level).strip().lower()) for level in labels.levels]
    is_odd = np.array([*(truth is None for truth in truths), False])[labels.codes]
    if is_odd.any():
        raise InputError(
            f"subset= needs a true/false column, but {name!r} is "
            f"{labels.levels[labels.codes[is_odd.argmax()]]!r:.60} in {table.where(is_odd)}. "
            "Add a column that is true in the rows to analyse."
        )
    return np.array([*(truth is False for truth in truths), False])[labels.codes]
