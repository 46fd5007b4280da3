"""From the options that name variables to the settings of each term, for any design."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.formulas.formula import Formula
from logitry.data.learning.variables import Variables
from logitry.fitting.factors import PenaltyFactors
from logitry.fitting.limits import Constraints
from logitry.fitting.options import Options


class TermOptions:
    def __init__(self, options: Options, formula: Formula, plain: PlainDesign | None) -> None:
        self.options, self.formula = options, formula
        given: Any = options.penalty_factor, options.limits, options.monotone
        if plain and plain.names is None:
            given = map(_with_names, given)
        factors, self.limits, self.monotone = given
        self.factors = PenaltyFactors(factors, formula, plain)

    def is_penalised(self, name: str, columns: set[str]) -> bool:
        return bool(self.options.alpha) and self.factors.is_penalised(name, columns)

    def settings(
        self, design: Design | PlainDesign, seen: Variables, absent: Collection[str]
    ) -> dict[str, Any]:
        """Return fields of `Settings`. The options may name what is `absent` from the design."""
        options = self.options
        fields: dict[str, Any] = {
            "penalty_factor": self.factors.per_column(design, absent),
            "standardize": ~design.indicators if options.standardize and options.alpha else None,
            "groups": design.term_variables if options.group_lasso else None,
        }
        if self.limits or self.monotone:
            found = Constraints(design, self.formula, absent)
            found.add_limits(self.limits)
            found.add_monotone(self.monotone, seen)
            fields |= {"limits": found.limits, "relative": found.relative}
            fields["rising"] = tuple(found.rising)
        return fields


def _with_names(given: Any) -> Any:
    """The columns of an array may go by their places."""
    if not hasattr(given, "items"):
        return given
    return {f"x{key}" if isinstance(key, Integral) else key: each for key, each in given.items()}
