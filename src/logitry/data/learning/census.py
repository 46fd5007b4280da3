"""What one pass over the rows must find out before any of them can be encoded.

A census is taken of each chunk and the results are added, so a class or a level may first appear
in the last chunk. Rows of weight zero are no rows at all: they bring no level and no class.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any, TypeVar

import numpy as np

from logitry.data.encoding.bases import Distribution
from logitry.data.encoding.schema import fractions, proportions, read_weights
from logitry.data.formulas.calls import Mention
from logitry.data.learning.extents import Extent
from logitry.data.learning.request import Request
from logitry.data.tables.columns import Kind, Label, Numbers, SparseRows
from logitry.data.tables.table import Table
from logitry.errors import InputError

Key = TypeVar("Key")

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_TRIALS_NAME = re.compile(
    r"(?i)(n|num|number)?[\W_]?(n|m|trials?|total|tested|attempts|at[\W_]?risk|exposed|size)"
)


@dataclass(frozen=True, eq=False)
class Levels:
    """The values seen in a column, and their order if the column has one of its own."""

    seen: Sequence[Label]
    order: Sequence[Label] | None = None

    @staticmethod
    def of(table: Table, name: str) -> Levels:
        labels = table[name].labels
        seen = labels.present()
        if labels.kind == "number" and (np.inf in seen or -np.inf in seen):
            raise InputError(f"Column {name!r} holds an infinity, which cannot be a category.")
        if labels.kind == "text" and _SURROGATE.search("".join(map(str, seen))):
            raise InputError(
                f"Column {name!r} holds broken Unicode. Read it with its own encoding."
            )
        return Levels(seen, labels.order)

    def __add__(self, other: Levels) -> Levels:
        if not self.seen or not other.seen:
            return self if self.seen else other
        seen = list(dict.fromkeys([*self.seen, *other.seen]))
        return Levels(seen, self.order if self.order == other.order else None)

    def in_order(self) -> list[Label]:
        if self.order is None:
            return sorted(self.seen)
        return list(filter(set(self.seen).__contains__, self.order))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The weight and rows of each class. Proportions add weight to the classes 0 and 1."""

    count: int
    weights: dict[Label, float]
    rows: dict[Label, int] = field(default_factory=dict)
    saturated: float = 0.0  # The log-likelihood of giving each row its own shares.

    def __add__(self, other: Outcomes) -> Outcomes:
        weights, rows = _add(self.weights, other.weights), _add(self.rows, other.rows)
        return Outcomes(self.count + other.count, weights, rows, self.saturated + other.saturated)


@dataclass(frozen=True, eq=False)
class Variables:
    """What the predictors need to learn. `categories` are the columns not stored as numbers."""

    kinds: dict[str, Kind]
    categories: frozenset[str]
    levels: dict[str, Levels]
    distributions: dict[Mention, Distribution]

    @staticmethod
    def of(
        table: Table, request: Request, rows: np.ndarray | None, weights: np.ndarray | None
    ) -> Variables:
        """Look at the picked `rows`, whose `weights` these are."""
        if not table.n_rows or (rows is not None and not rows.any()):
            return Variables({}, frozenset(), {}, {})
        kinds = {name: table[name].kind for name in request.formula.predictors}
        categories = frozenset(name for name in kinds if not isinstance(table[name], Numbers))
        levels, distributions = {}, {}
        for mention in request.formula.mentions:
            name, names = mention.expression.column, mention.expression.columns
            if mention.function not in ("", "C"):
                values = mention.expression.evaluate(table.select(names).take(rows))
                distributions[mention] = Distribution.of(values, weights)
            elif name is not None and (name in categories or request.declares(mention)):
                levels[name] = _levels(table.select(names).take(rows), name)
        return Variables(kinds, categories, levels, distributions)

    def __add__(self, other: Variables) -> Variables:
        for name in self.kinds.keys() & other.kinds.keys():
            if self.kinds[name] != other.kinds[name]:
                raise InputError(
                    f"Column {name!r} is of the kind {self.kinds[name]} in some rows and "
                    f"{other.kinds[name]} in others. Give it one type throughout."
                )
        return Variables(
            self.kinds | other.kinds,
            self.categories | other.categories,
            _add(self.levels, other.levels),
            _add(self.distributions, other.distributions),
        )


@dataclass(frozen=True, eq=False)
class Census:
    """`top_shares` has the outcome's greatest share of each column that might count its trials."""

    n_rows: int
    n_dropped: int
    missing: dict[str, int]
    kept: Outcomes
    dropped: Outcomes
    classes: Levels
    proportional: bool
    clusters: Levels
    variables: Variables
    has_numeric_outcome: bool
    top_shares: dict[str, float]
    extents: dict[str, Extent]

    @staticmethod
    def of(table: Table, request: Request) -> Census:
        weights = read_weights(table, request.weights)
        n_rows = table.n_rows
        if weights is not None and not weights.all():
            table, weights = table.take(weights != 0), weights[weights != 0]
        if not request.drop_missing:
            table.refuse_missing(request.columns, ', or pass missing="drop"')
        masks = {name: table[name].missing for name in request.columns}
        missing = {name: int(mask.sum()) for name, mask in masks.items() if mask is not None}
        complete = table.complete(missing)

        names = (request.outcome, request.weights, request.cluster)
        roles = table.select(name for name in names if name is not None)
        kept = roles.take(complete)
        proportional = _is_proportional(kept, request)
        classes = Levels([0, 1]) if proportional else Levels.of(kept, request.outcome)
        is_numeric = kept.n_rows > 0 and isinstance(kept[request.outcome], Numbers)
        return Census(
            n_rows=n_rows - (table.n_rows - kept.n_rows),
            n_dropped=table.n_rows - kept.n_rows,
            missing=missing,
            kept=_outcomes(kept, request, proportional),
            dropped=Outcomes(0, {}) if complete is None else _dropped(roles, ~complete, request),
            classes=classes,
            proportional=proportional,
            clusters=Levels([]) if request.cluster is None else Levels.of(kept, request.cluster),
            variables=Variables.of(table, request, complete, read_weights(kept, request.weights)),
            has_numeric_outcome=is_numeric,
            top_shares=_top_shares(table, request, complete) if is_numeric else {},
            extents=_extents(table, request),
        )

    def __add__(self, other: Census) -> Census:
        return Census(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            _add(self.missing, other.missing),
            self.kept + other.kept,
            self.dropped + other.dropped,
            self.classes + other.classes,
            self.proportional or other.proportional,
            self.clusters + other.clusters,
            self.variables + other.variables,
            self.has_numeric_outcome or other.has_numeric_outcome,
            _add(self.top_shares, other.top_shares, max),
            _add(self.extents, other.extents),
        )


def _extents(table: Table, request: Request) -> dict[str, Extent]:
    """Those of the predictors that are taken as numbers."""
    return {
        name: Extent.of(name, column)
        for name in request.formula.predictors
        if isinstance(column := table[name], Numbers) and name not in request.declared
    }


def _top_shares(table: Table, request: Request, rows: np.ndarray | None) -> dict[str, float]:
    """A column that cannot hold the trials gets infinity."""
    shares = {}
    for name in request.columns[1:]:
        if name == request.weights or _TRIALS_NAME.fullmatch(name):
            shares[name] = np.inf
            if table[name].kind == "number":
                pair = table.select((request.outcome, name)).take(rows)
                successes, trials = pair.numbers(request.outcome), pair.numbers(name)
                if successes.min() >= 0 and trials.min() > 0 and (np.floor(trials) == trials).all():
                    shares[name] = float((successes / trials).max())
    return shares


def _levels(table: Table, name: str) -> Levels:
    column = table[name]
    if isinstance(column, SparseRows):
        return Levels(np.unique(column.matrix.indices).tolist())
    return Levels.of(table, name)


def _is_proportional(table: Table, request: Request) -> bool:
    """Whether the outcome holds proportions. Any other continuous outcome is refused."""
    name = request.outcome
    fractional = None if request.declares(request.formula.outcome) else fractions(table, name)
    if fractional is None:
        return False
    in_range = proportions(table, name) is not None
    if in_range and request.weights is not None:
        return True
    remedy = (
        "If it is a proportion, name the column that holds the number of trials with weights=."
        if in_range
        else "Logistic regression predicts classes, or proportions from 0 to 1 with weights=, and "
        "not a quantity."
    )
    raise InputError(
        f"The outcome {name!r} is continuous: it is {table.numbers(name)[fractional][0]:g} in "
        f"{table.where(fractional)}. {remedy} "
        "If its values are classes, list it in categorical=."
    )


def _dropped(roles: Table, rows: np.ndarray, request: Request) -> Outcomes:
    """Those of some incomplete rows that still have an outcome and a weight."""
    table = roles.take(rows)
    table = table.take(table.complete(roles.columns.keys() - {request.cluster}))
    return _outcomes(table, request, _is_proportional(table, request))


def _outcomes(table: Table, request: Request, proportional: bool) -> Outcomes:
    weights = read_weights(table, request.weights)
    if proportional and weights is not None:
        share = table.numbers(request.outcome)
        shares = np.column_stack([1 - share, share])
        saturated = weights @ (shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)
        return Outcomes(table.n_rows, dict(enumerate((weights @ shares).tolist())), {}, saturated)
    labels = table[request.outcome].labels
    totals, rows = (
        {label: total for label, total in zip(labels.levels, each.tolist(), strict=True) if total}
        for each in (labels.totals(weights), labels.totals())
    )
    return Outcomes(table.n_rows, totals, rows)


def _add(
    first: dict[Key, Any], second: dict[Key, Any], join: Callable[[Any, Any], Any] = add
) -> dict[Key, Any]:
    return first | {
        key: join(first[key], value) if key in first else value for key, value in second.items()
    }
