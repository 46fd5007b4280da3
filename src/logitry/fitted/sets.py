"""The sets of a conditional model among the user's rows, which may lie anywhere in them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitry.data.encoding.predictors import Factor
from logitry.data.encoding.schema import Schema
from logitry.data.learning.variables import Levels
from logitry.data.source import Source
from logitry.data.tables.table import Table
from logitry.datasets import Block, Dataset
from logitry.datasets.sets import with_whole_sets
from logitry.errors import InputError
from logitry.matrices import Array


def dataset_of(schema: Schema, source: Source, **encoding: Any) -> Dataset:
    """Encode labelled rows. Each set is then whole in a block, and is a cluster unless in one."""
    n_classes = len(schema.classes)
    if schema.within is None:
        return source.dataset(partial(schema.encode, **encoding), n_classes)
    sets = sets_in(schema, source)
    dataset = with_whole_sets(source.dataset(partial(_encode, schema, sets, encoding), n_classes))
    for role, code in dataset.reduce(_uneven)[:1]:
        raise InputError(
            f"The {role} must be the same in all rows of a set, but set {sets.levels[code]!r} of "
            f"{schema.within!r} has more than one. A weight repeats a whole set, and a cluster, "
            "stratum or fold holds whole sets."
        )
    return dataset


def sets_in(schema: Schema, source: Source) -> Factor:
    """Number the sets, for one use: a model keeps no trace of them."""
    assert schema.within is not None
    levels = source.reduce(partial(_levels, schema.within)).in_order()
    return Factor(schema.within, tuple(levels or [0]))  # Even no rows have a prediction.


def by_set(sets: Factor, table: Table) -> tuple[Table, Array]:
    """Sort complete rows by their sets, and return the codes of those."""
    codes = sets.codes(table)
    if (codes[1:] >= codes[:-1]).all():
        return table, codes
    order = np.argsort(codes, kind="stable")
    return table.take(order), codes[order]


def _levels(name: str, table: Table) -> Levels:
    if name not in table.columns:
        raise InputError(f"A conditional model needs named columns, with {name!r} for the sets.")
    return Levels.of(table[name], name)


def _encode(schema: Schema, sets: Factor, encoding: dict[str, Any], table: Table) -> Block:
    table, codes = by_set(sets, schema.rows(table).table)
    block = schema.encode(table, **encoding)
    if len(block) != len(codes):
        raise InputError("A conditional model needs a row for each case, and not counts or shares.")
    return replace(block, sets=codes, clusters=codes if block.clusters is None else block.clusters)


def _uneven(block: Block) -> list[tuple[str, int]]:
    assert block.sets is not None
    goes_on = block.sets[1:] == block.sets[:-1]
    roles = {"weight": block.weights, "cluster or fold": block.clusters, "stratum": block.strata}
    return [
        (role, code)
        for role, values in roles.items()
        if values is not None
        for code in block.sets[1:][goes_on & (values[1:] != values[:-1])][:1].tolist()
    ]


class Leaders(NamedTuple):
    """For some sets, the top activation, and the logarithm of the summed e^a of the other rows."""

    codes: Array
    top: Array
    rest: Array

    @classmethod
    def among(cls, codes: Array, top: Array, rest: Array) -> "Leaders":
        """Merge the parts of each set. A single row is a part whose rest is -∞."""
        order = np.lexsort((-top, codes))
        codes, top, rest = codes[order], top[order], rest[order]
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        whole = np.logaddexp(top, rest)
        whole[starts] = rest[starts]
        return cls(codes[starts], top[starts], np.logaddexp.reduceat(whole, starts))


@dataclass(frozen=True)
class Rivals:
    """Turns a row's activation into the log-odds that it is the one chosen in its set."""

    sets: Factor
    leaders: Leaders

    def log_odds(self, table: Table, activations: Array) -> Array:
        top, rest = self._of(table)
        behind = np.minimum(activations - top, 0)
        others = np.log1p(np.maximum(np.exp(rest - top) - np.exp(behind), 0))
        return np.where(behind == 0, top - rest, behind - others)

    def lead(self, table: Table, activations: Array) -> Array:
        """Positive for the rows that no other in their set exceeds."""
        return np.where(activations >= self._of(table)[0], 1.0, -1.0)

    def _of(self, table: Table) -> tuple[Array, Array]:
        places = self.leaders.codes.searchsorted(self.sets.codes(table, "ignore"))[:, None]
        return self.leaders.top[places], self.leaders.rest[places]
