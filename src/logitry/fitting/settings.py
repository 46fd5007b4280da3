"""What a fit is asked for, and what it gives back."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from logitry.datasets import Dataset
from logitry.errors import InputError, require_number
from logitry.families import Family
from logitry.inference import Inference
from logitry.inference.covariance import Covariance
from logitry.matrices import Array
from logitry.objective import PLAN, Objective, Plan
from logitry.solvers import Iterate, Report, Solver


@dataclass(frozen=True)
class Settings:
    alpha: float = 0.0
    l1_ratio: float = 0.0
    penalty_factor: Array | None = None  # (p,)
    standardize: Array | None = None  # (p,) mask: penalise these per standard deviation
    groups: Array | None = None  # (p,) numbers from 0: the columns of a group share one norm
    limits: Array | None = None  # (p, 2): the least and the most, in the data's units
    rising: tuple[Array, ...] = ()  # Levels of one factor, whose coefficients may not fall.
    relative: Array | None = None  # (p,) mask: the reference class has no coefficient for these
    fit_intercept: bool = True
    firth: bool = False
    cov: str | Covariance = "model"
    solver: str | Solver = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    progress: bool = False
    # The outcome is a proportion, so its trials are split into weights that need not be whole.
    proportional: bool = False
    family: Family | None = None  # By default, the cross-entropy of the data's classes.
    plan: Plan = PLAN

    def __post_init__(self) -> None:
        require_number(
            "alpha", self.alpha, Real, lambda x: 0 <= x < np.inf, "a number of at least 0"
        )
        require_number("l1_ratio", self.l1_ratio, Real, lambda x: 0 <= x <= 1, "between 0 and 1")
        require_number("tol", self.tol, Real, lambda x: 0 <= x < np.inf, "a number of at least 0")
        if self.max_iter is not None:
            require_number("max_iter", self.max_iter, Integral, lambda x: x >= 0, "a whole number")
        if self.alpha and (self.firth or self.cov != "model"):
            option = "firth=True" if self.firth else f"cov={self.cov!r}"
            raise InputError(f"{option} applies only to unpenalised fits. Drop it, or set alpha=0.")

    @property
    def is_constrained(self) -> bool:
        return self.limits is not None or bool(self.rising)

    def objective(self, dataset: Dataset) -> Objective:
        """Return the loss alone, with a count of passes of its own."""
        return Objective.of(dataset.counted_apart(), self.fit_intercept, self.family, self.plan)


class Names(NamedTuple):
    """For warnings. `terms` has one name per column, without the intercept."""

    terms: Any
    classes: Any


@dataclass(frozen=True)
class Estimate:
    coefficients: Array  # (1 + p, width), in the data's units, with the intercept first
    report: Report
    log_likelihood: float
    inference: Inference | None = None


def watcher(settings: Settings, solver: Solver) -> Callable[[Iterate], None] | None:
    return partial(_show_progress, solver.name) if settings.progress else None


def _show_progress(solver: str, iterate: Iterate) -> None:
    value = iterate.point.value
    print(
        f"{solver}: objective {value:.10g}, gap about {min(iterate.gap / value, 1):.0e}",
        file=sys.stderr,
    )
