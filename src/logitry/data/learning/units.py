"""The strata and clusters of a survey's sample, counted a chunk at a time.

A cluster is known by its stratum and its own label, so labels may recur from stratum to stratum.
Without a column of clusters, each row is one.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.predictors import Factor
from logitry.data.encoding.survey import Survey
from logitry.data.learning.variables import add_by_key
from logitry.data.tables.table import Table
from logitry.errors import counted, listing

# A stratum and a cluster, with None for a column that the design lacks.
Key = tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Units:
    """The rows of each key in the whole sample, and among those that an analysis uses.

    The arrays count the rows, and in `used` then add up some values. What is derived from them
    covers the strata that hold a row used, in order.
    """

    survey: Survey
    sampled: dict[Key, np.ndarray]
    used: dict[Key, np.ndarray]

    @staticmethod
    def of(survey: Survey, whole: Table, used: Table, *values: np.ndarray | None) -> "Units":
        """Each of the `values` has a number for each of the rows `used`, or is None for ones."""
        placed = whole.take(whole.complete(filter(None, (survey.strata, survey.cluster))))
        return Units(survey, _by_key(survey, placed), _by_key(survey, used, *values))

    def __add__(self, other: "Units") -> "Units":
        sampled, used = add_by_key(self.sampled, other.sampled), add_by_key(self.used, other.used)
        return Units(self.survey, sampled, used)

    @cached_property
    def keys(self) -> list[Key]:
        return sorted(self.used)

    @cached_property
    def strata(self) -> list[Any]:
        return list(dict.fromkeys(stratum for stratum, _ in self.keys))

    @cached_property
    def stratum_of_key(self) -> np.ndarray:
        places = {stratum: place for place, stratum in enumerate(self.strata)}
        return np.array([places[stratum] for stratum, _ in self.keys])

    @cached_property
    def sums(self) -> np.ndarray:
        """A row for each key, and a column for each of the values."""
        return np.array([self.used[key][1:] for key in self.keys])

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many clusters each stratum has in the whole sample."""
        sizes = self._clusters(self.sampled)
        return np.array([sizes[stratum] for stratum in self.strata])

    @property
    def n_clusters(self) -> int:
        """How many hold a row used."""
        return self._clusters(self.used).total()

    @property
    def df(self) -> int:
        return self.n_clusters - len(self.strata)

    @cached_property
    def numbering(self) -> "Numbering":
        survey, labels = self.survey, [cluster for _, cluster in self.keys]
        places = {label: place for place, label in enumerate(sorted(set(labels)))}
        return Numbering(
            None if survey.strata is None else Factor(survey.strata, tuple(self.strata)),
            None if survey.cluster is None else Factor(survey.cluster, tuple(places)),
            self.stratum_of_key * len(places) + [places[label] for label in labels],
        )

    def obstacle(self) -> str | None:
        """Say why the variance between clusters cannot be measured, if it cannot."""
        survey, unit = self.survey, "row" if self.survey.cluster is None else "cluster"
        lonely = [name for name, size in zip(self.strata, self.sizes, strict=True) if size < 2]
        if lonely and survey.strata is not None:
            return (
                f"Column {survey.strata!r} has only one {unit} in "
                f"{'the strata' if lonely[1:] else 'stratum'} {listing(lonely)}, so the variance "
                "there cannot be measured. Merge such a stratum with a similar one. If rows were "
                "removed to study a part of the sample, keep them and mark the part with subset=."
            )
        if self.df < 1:
            where = "" if survey.strata is None else ", each in a stratum of its own"
            return (
                f"The rows used lie in {counted(self.n_clusters, unit)}{where}, which leaves no "
                f"degrees of freedom. Use rows of more {unit}s{', or merge strata' * bool(where)}."
            )
        return None

    def _clusters(self, tally: dict[Key, np.ndarray]) -> Counter[Any]:
        if self.survey.cluster is None:
            return Counter({stratum: int(sums[0]) for (stratum, _), sums in tally.items()})
        return Counter(stratum for stratum, _ in tally)


@dataclass(frozen=True, eq=False)
class Numbering:
    """Gives rows the places of their strata and keys. `cells` are those of the table of both."""

    of_strata: Factor | None
    of_clusters: Factor | None
    cells: np.ndarray

    def strata(self, table: Table) -> np.ndarray:
        return self.of_strata.codes(table) if self.of_strata else np.zeros(table.n_rows, np.int32)

    def clusters(self, table: Table) -> np.ndarray:
        assert self.of_clusters
        firsts = self.strata(table).astype(np.int64) * self.of_clusters.width
        return self.cells.searchsorted(firsts + self.of_clusters.codes(table))


def _by_key(survey: Survey, table: Table, *values: np.ndarray | None) -> dict[Key, np.ndarray]:
    cells, levels = np.zeros(table.n_rows, np.int64), list[Any]()
    for name in (survey.strata, survey.cluster):
        levels.append([None] if name is None else table[name].labels.levels)
        if name is not None:
            cells = cells * len(levels[-1]) + table[name].labels.codes
    cells, places = np.unique(cells, return_inverse=True)
    sums = np.column_stack([np.bincount(places, each) for each in (None, *values)])
    pairs = (divmod(cell, len(levels[1])) for cell in cells.tolist())
    return {(levels[0][i], levels[1][j]): row for (i, j), row in zip(pairs, sums, strict=True)}
