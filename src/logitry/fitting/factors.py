"""`penalty_factor`, from the variables that the user names to the columns that a solver sees."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from logitry.data.design import Design, PlainDesign
from logitry.errors import InputError, suggestion


class PenaltyFactors:
    """A dict from variables (`age`, `log(income)`, `age:race`) to multiples of the penalty.

    The name of a column also covers the terms that use that column alone, such as `log(income)`.
    """

    def __init__(self, given: Any) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise InputError(
                "penalty_factor is a dict from variables to numbers, as in {'age': 0}."
            )
        self.given = {str(name): factor for name, factor in (given or {}).items()}
        for name, factor in self.given.items():
            if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
                raise InputError(
                    f"The penalty_factor of {name!r} must be finite and at least 0, not {factor!r}."
                )

    def is_penalised(self, name: str, columns: set[str]) -> bool:
        return self.given.get(self._key(name, columns), 1) > 0

    def per_column(self, design: Design | PlainDesign) -> np.ndarray | None:
        if not self.given:
            return None
        factors, used = np.ones(design.n_columns), set()
        for (name, span), columns in zip(design.variables.items(), design.sources, strict=True):
            used.add(key := self._key(name, columns))
            factors[span.start : span.stop] = self.given.get(key, 1)
        if idle := self.given.keys() - used:
            name = min(idle)
            raise InputError(
                f"penalty_factor names {name!r}, which is not a variable of the model."
                + suggestion(name, design.variables)
            )
        return factors

    def _key(self, name: str, columns: set[str]) -> str:
        return name if name in self.given or len(columns) > 1 else min(columns)
