"""The distribution that a Wald statistic is referred to, for every interval and test.

With `df` degrees of freedom, as a survey design has, it is t, or F for several hypotheses at once.
With None it is their limit: the normal, or chi-squared.
"""

import math
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import scipy

from logitry.errors import InputError
from logitry.matrices import Array


def quantile(level: float, df: Any = None) -> Any:
    """How many standard errors an interval reaches on each side."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    tail = (1 - float(level)) / 2
    return -NormalDist().inv_cdf(tail) if df is None else -scipy.special.stdtrit(df, tail)


def p_values(z: Array, df: Any) -> Array:
    """Two-sided."""
    if df is None:
        return np.array([math.erfc(size) for size in np.abs(z) / math.sqrt(2)])
    return 2 * scipy.special.stdtr(df, -np.abs(z))


def joint_tests(squares: Array, sizes: Array, df: int | None = None) -> dict[str, Array]:
    """The columns for some statistics, each the sum of `sizes` independent squares."""
    squares, sizes = np.where(sizes > 0, squares.clip(0), np.nan), sizes.astype(int)
    if df is None:
        return {"statistic": squares, "df": sizes, "p_value": scipy.special.chdtrc(sizes, squares)}
    return {
        "statistic": squares / sizes,
        "df": sizes,
        "denominator_df": np.full(len(sizes), df),
        "p_value": scipy.special.fdtrc(sizes, df, squares / sizes),
    }
