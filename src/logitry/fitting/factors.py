"""`penalty_factor`, from the variables that the user names to the columns that a solver sees."""

import math
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any

import numpy as np

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.formulas.calls import Mention, read_mention
from logitry.data.formulas.formula import Formula
from logitry.data.formulas.tokens import Tokens
from logitry.errors import InputError, listing, suggestion


class PenaltyFactors:
    """Multiples of the penalty, by variable: `age`, `log(income)`, `age:race`.

    The name of a column also covers the terms that use that column alone, such as `log(income)`.
    """

    def __init__(self, given: Any, formula: Formula, plain: PlainDesign | None = None) -> None:
        self.given: dict[str, Any] = {}
        if hasattr(given, "items"):
            self.given = respelled(checked_factors(given, ()), formula, "penalty_factor")
        elif given is not None:
            names = plain.terms if plain else list(_spellings(formula).values())
            self.given = checked_factors(given, names, f"variables: {listing(names)}")

    def is_penalised(self, name: str, columns: set[str]) -> bool:
        return self.given.get(self._key(name, columns), 1) > 0

    def per_column(
        self, design: Design | PlainDesign, left_out: Collection[str]
    ) -> np.ndarray | None:
        if not self.given:
            return None
        factors, used = np.ones(design.n_columns), set(left_out)
        for (name, span), columns in zip(design.variables.items(), design.sources, strict=True):
            used.add(key := self._key(name, columns))
            factors[span.start : span.stop] = self.given.get(key, 1)
        if idle := self.given.keys() - used:
            name = min(idle)
            raise InputError(
                f"penalty_factor names {name!r}, which is not a variable of the model."
                + (suggestion(name, design.variables) or f" It has {listing(design.variables)}.")
            )
        return factors

    def _key(self, name: str, columns: set[str]) -> str:
        return name if name in self.given or len(columns) > 1 else min(columns)


def checked_factors(given: Any, keys: Sequence[Any], what: str = "features") -> dict[Any, Any]:
    """Read a dict, or a list with a number for each of the keys."""
    if hasattr(given, "items"):
        factors = dict(given.items())
    elif np.array(given, dtype=object).shape == (len(keys),):
        factors = dict(zip(keys, given, strict=True))
    else:
        raise InputError(
            "penalty_factor is a dict such as {'age': 0}, or a list with one number for each of "
            f"the {len(keys):,} {what}."
        )
    for key, factor in factors.items():
        if not (isinstance(factor, Real | np.bool_) and 0 <= float(factor) < math.inf):
            raise InputError(
                f"The penalty_factor of {key!r} must be finite and at least 0, not {factor!r}."
            )
    return factors


def respelled(given: Any, formula: Formula, option: str) -> dict[str, Any]:
    """Read a dict whose keys may be spelled in any way that a formula allows."""
    mentions, spelled = set(formula.mentions), _spellings(formula)
    exact = {*spelled.values(), *formula.predictors}
    keys = [
        key if key in exact else spelled.get(_members(key, mentions), key)
        for key in map(str, given.keys())
    ]
    if len(set(keys)) < len(keys):
        raise InputError(f"{option} names one variable twice, in two spellings.")
    return dict(zip(keys, (value for _, value in given.items()), strict=True))


def _spellings(formula: Formula) -> dict[frozenset[str], str]:
    mentions = set(formula.mentions)
    terms = ([_name(mention, mentions) for mention in term] for term in formula.terms)
    return {frozenset(members): ":".join(members) for members in terms}


def _members(key: str, mentions: set[Mention]) -> frozenset[str]:
    """The names in an interaction such as `C(race):log(age+1)`, or none if it is not one."""
    try:
        tokens = Tokens(key)
        members = [read_mention(tokens)]
        while tokens.accept(":"):
            members.append(read_mention(tokens))
        tokens.expect_end()
    except InputError:
        return frozenset()
    return frozenset(_name(member, mentions) for member in members)


def _name(mention: Mention, mentions: set[Mention]) -> str:
    is_column = mention.function == "C" and mention.expression.column is not None
    is_used_both_ways = is_column and Mention(mention.expression) in mentions
    return f"C({mention.name})" if is_used_both_ways else mention.name
