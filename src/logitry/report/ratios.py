"""Odds ratios as the table of models and the forest plot both state them."""

import numpy as np

from logitry.analysis.contrasts import per_step
from logitry.analysis.tables import wald
from logitry.fitted.fitted import Fitted
from logitry.matrices import Array
from logitry.report import layout
from logitry.report.outline import Steps

REFERENCE = "1 (reference)"


def log_odds_ratios(model: Fitted, level: float, per: Steps | None) -> dict[int, Array]:
    """For each class that has them, (p, 4): the low end, estimate, high end and p-value.

    NaN is no value. An estimate that could be infinite either way has only its two infinite ends.
    """
    estimates, errors = (each[1:, model._slopes].T for each in per_step(model, per))
    columns = wald(estimates.ravel(), errors.ravel(), level, model._df)
    found = np.column_stack([columns[n] for n in ("ci_low", "estimate", "ci_high", "p_value")])
    found = found.reshape(*estimates.shape, 4)
    if model.inference and (separation := model.inference.separation):
        found[separation.undetermined[1:, model._slopes].T] = -np.inf, np.nan, np.inf, np.nan
    return dict(enumerate(found, len(model.classes) - len(found)))


def in_figures(interval: Array) -> str:
    """An odds ratio and its interval, from the logarithms of the low end, itself and the high."""
    low, estimate, high = layout.short_ratios(interval.tolist())
    if not estimate:
        return "undetermined" if low else "not estimable"
    return f"{estimate} ({low} to {high})" if low else estimate
