"""`limits` and `monotone`, from the names that the user gives to the columns that a solver sees."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.design import Design, Effect, PlainDesign
from logitry.data.encoding.predictors import Factor, Numeric, Predictor, columns_used
from logitry.data.formulas.expressions import Expression
from logitry.data.formulas.formula import Formula
from logitry.data.learning.variables import Variables
from logitry.data.tables.table import Table
from logitry.errors import InputError, is_number, listing, suggestion
from logitry.fitting.factors import respelled
from logitry.matrices import Array

# These never fall as their first argument rises.
_RISING = ("I", "log", "log2", "log10", "log1p", "exp", "sqrt", "clip", "cut")


def checked_limits(given: Any) -> dict[Any, tuple[float, float]]:
    return {
        key: interval(pair, f"The limits of {key!r}")
        for key, pair in _as_dict("limits", given, "{'age': (0, None)}").items()
    }


def interval(pair: Any, subject: str) -> tuple[float, float]:
    is_pair = np.array(pair, object).shape == (2,)
    if not is_pair or not all(
        end is None or (is_number(end) and not math.isnan(end)) for end in pair
    ):
        raise InputError(
            f"{subject} must be (low, high), with None for no limit, not {pair!r:.60}."
        )
    low, high = (
        side if end is None else float(end)
        for end, side in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if low > high or low == math.inf or high == -math.inf:
        raise InputError(
            f"{subject} cross: no number is at least {low:g} and at most {high:g}. Give "
            "them as (low, high)."
        )
    return low, high


def checked_monotone(given: Any) -> dict[Any, int]:
    given = _as_dict("monotone", given, "{'age': -1}")
    for key, sign in given.items():
        if not (is_number(sign) and sign in (-1, 0, 1)):
            raise InputError(
                f"monotone for {key!r} is 1 for an effect that only rises, or -1 for one that only "
                f"falls, not {sign!r:.60}."
            )
    return {key: int(sign) for key, sign in given.items() if sign}


class Constraints:
    """Gathers the `limits`, `rising` and `relative` of `Settings`.

    Names among the `absent` are passed over: their columns or levels are not in these rows.
    """

    def __init__(
        self, design: Design | PlainDesign, formula: Formula, absent: Collection[str]
    ) -> None:
        self.design, self.formula, self.absent = design, formula, absent
        self.limits = np.full((design.n_columns, 2), [-np.inf, np.inf])
        self.relative = np.zeros(design.n_columns, bool)
        self.rising: list[Array] = []

    def add_limits(self, given: Mapping[Any, tuple[float, float]]) -> None:
        """A term's own limits take the place of its variable's."""
        design = self.design
        terms = {term: range(j, j + 1) for j, term in enumerate(design.terms)} if given else {}
        found = []
        for key, pair in respelled(given, self.formula, "limits").items():
            if key in terms or key in design.variables:
                found.append(
                    (2 if key in terms else 1, [terms.get(key) or design.variables[key]], pair)
                )
            else:
                spans = [span for name, span in self._using(key).items() if self._is_alone(name)]
                self._require(spans, "limits", key, [*design.variables, *design.terms])
                found.append((0, spans, pair))
        for _, spans, pair in sorted(found, key=lambda each: each[0]):
            for span in spans:
                self.limits[span.start : span.stop] = pair

    def add_monotone(self, given: Mapping[Any, int], seen: Variables) -> None:
        """A column's name covers every variable that uses it. A variable's covers that alone."""
        design, signs = self.design, dict[str, int]()
        for key, sign in respelled(given, self.formula, "monotone").items():
            using = self._using(key)
            names = using or design.variables.keys() & {key}
            self._require(names, "monotone", key, [*design.inputs, *design.variables])
            for name in names:
                own = self._direction(name, key, bool(using)) * sign
                if signs.setdefault(name, own) != own:
                    raise InputError(f"monotone asks {name} both to rise and to fall. Keep one.")
        for name, sign in signs.items():
            span, member = design.variables[name], self._members(name)[0]
            self.relative[span.start : span.stop] = True
            if isinstance(member, Factor):
                self._order(member, span, _low_to_high(member, seen)[::sign])
            else:
                self._narrow(np.array(span), sign)

    def _direction(self, name: str, key: str, is_column: bool) -> int:
        """Whether a variable rises or falls with what the key names."""
        member, *others = self._members(name)
        if others:
            raise InputError(
                f"monotone cannot hold for {key!r}, whose effect depends on others through {name}. "
                "Drop the interaction, or bound single terms with limits=."
            )
        if not isinstance(member, Factor | Numeric) or getattr(member, "basis", None):
            raise InputError(
                f"monotone takes a number, its bins or an ordered factor, and {name} is none of "
                "those. Bins such as cut(x, 10) can follow a curve."
            )
        trend = _trend(member.expression, key) if is_column and member.expression else 1
        if not trend:
            raise InputError(
                f"monotone cannot hold for {key!r}, since {name} may both rise and fall with it. "
                f"Use bins such as cut({key}, 10), or bound single terms with limits=."
            )
        return trend

    def _order(self, factor: Factor, span: range, levels: list[Any]) -> None:
        """The levels for missing and for rare values have no place in the order, and stay free."""
        places = {level: place for place, level in enumerate(factor.levels)}
        n_omitted = factor.width - len(span)
        columns = (
            np.array([places[level] for level in levels if level in places])
            + span.start
            - n_omitted
        )
        if len(np.unique(self.limits[columns[columns >= span.start]], axis=0)) > 1:
            raise InputError(
                f"The levels of {factor.name} are monotone, so they take the same limits. Give "
                f"limits for {factor.name!r} as a whole."
            )
        chains = [columns]
        if n_omitted:  # The reference level is zero, which parts those below from those above.
            zero = int(columns.argmin())
            chains = [columns[:zero], columns[zero + 1 :]]
            self._narrow(chains[0], -1)
            self._narrow(chains[1], 1)
        self.rising += [chain for chain in chains if len(chain) > 1]

    def _narrow(self, columns: Array, sign: int) -> None:
        side = int(sign < 0)
        self.limits[columns, side] = sign * np.maximum(sign * self.limits[columns, side], 0) + 0.0
        for j in columns[self.limits[columns, 0] > self.limits[columns, 1]]:
            raise InputError(
                f"The limits of {self.design.terms[j]} cross what monotone asks, which is that it "
                f"be at {'most' if side else 'least'} 0. Drop one of the two."
            )

    def _using(self, column: str) -> dict[str, range]:
        """The variables that depend on a column's value. The flag for its gaps does not."""
        design = self.design
        if column not in design.inputs:
            return {}
        names = design.variables if isinstance(design, Design) else [column]
        return {
            name: design.variables[name]
            for name in names
            if any(
                column in columns_used(p) and not getattr(p, "is_flag", False)
                for p in self._members(name)
            )
        }

    def _is_alone(self, name: str) -> bool:
        return len({column for p in self._members(name) for column in columns_used(p)}) == 1

    def _members(self, name: str) -> list[Predictor]:
        design = self.design
        if isinstance(design, PlainDesign):
            return [Numeric(name, Expression.of_column(name))]
        return [design.predictors[i] for i in self._effects[name].predictors]

    @cached_property
    def _effects(self) -> dict[str, Effect]:
        assert isinstance(self.design, Design)
        return dict(zip(self.design.variables, self.design.effects, strict=True))

    def _require(self, found: Collection[Any], option: str, key: str, known: list[str]) -> None:
        if found or key in self.absent:
            return
        known = list(dict.fromkeys(known))
        if key == "Intercept":
            raise InputError(f"{option} cannot bound the intercept. To fix it, use an offset.")
        if key in self.design.terms:
            raise InputError(f"{option} takes a whole variable, and {key!r} is one of its terms.")
        raise InputError(
            f"{option} names {key!r}, which is not a term or a variable of the model."
            + (suggestion(key, known[:1000]) or f" It has {listing(known)}.")
        )


def _low_to_high(factor: Factor, seen: Variables) -> list[Any]:
    if factor.expression and factor.expression.operation == "cut":
        return list(factor.expression.value.of(np.empty(0)).levels)
    if not factor.expression and seen.levels[factor.column].order is not None:
        return seen.levels[factor.column].in_order()
    if isinstance(factor.levels[0], str):
        raise InputError(
            f"monotone needs an order, and {factor.column!r} is an unordered factor: "
            f"{listing(factor.levels)}. Make it an ordered categorical or an Enum, or code its "
            "levels as numbers and use C()."
        )
    return sorted(factor.levels)


def _trend(expression: Expression, column: str) -> int | None:
    """1 if it never falls as the column rises, -1 if it never rises, 0 if constant, or None."""
    operation, parts = expression.operation, expression.arguments
    if column not in expression.columns or not parts:
        return int(column in expression.columns)
    trends = [_trend(part, column) for part in parts]
    known = [trend for trend in trends if trend is not None]
    first, last = _constant(parts[0]), _constant(parts[-1])
    weights: Any = {"negate": [-1], "+": [1, 1], "-": [1, -1], "&": [1, 1], "|": [1, 1]}
    weights |= {">": [1, -1], ">=": [1, -1], "<": [-1, 1], "<=": [-1, 1]}
    weights |= dict.fromkeys(_RISING, (1, 0, 0))
    if last is not None:
        weights |= dict.fromkeys("*/", (np.sign(last), 0))
        # A fractional power takes no negative number.
        weights["^"] = (1, 0) if last > 0 and last % 2 else None
    elif first is not None:
        weights["*"] = (0, np.sign(first))
    if len(known) < len(trends) or not weights.get(operation):
        return None
    signs = {
        int(weight * trend) for weight, trend in zip(weights[operation], known, strict=False)
    } - {0}
    return signs.pop() if len(signs) == 1 else None


def _constant(expression: Expression) -> float | None:
    is_number = not expression.columns and expression.operation != "text"
    return expression._value(Table({}, range(0))) if is_number else None


def _as_dict(option: str, given: Any, example: str) -> dict[Any, Any]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{option} is a dict such as {example}, not {given!r:.60}.")
    return {} if given is None else dict(given.items())
