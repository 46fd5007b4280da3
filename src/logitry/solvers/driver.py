"""The one loop that owns the limits, the history, the stopping rule and the status.

A solver only proposes iterates, each with a cheap estimate of its gap to the optimum. When that
estimate is within `tol`, the driver asks for a careful one, and stops only if it agrees.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.costs import Costs

Status = Literal["converged", "separated", "max_iter", "stalled"]

# Polishing stops at this gap, where the coefficients have about eight digits.
FINEST_POLISH = 1e-16


class Gap(NamedTuple):
    """Objective minus optimum: a proven bound, an estimate, or infinite if it cannot be told."""

    size: float
    certified: bool = False


class Iterate(NamedTuple):
    point: Point
    gap: float
    verify: Callable[[], Gap]


class Stalled(Exception):
    """Raised by a solver that cannot go on. The message says why, and what would help."""


class Solver(ABC):
    name: ClassVar[str]
    max_iter: ClassVar[int]
    handles_l1: ClassVar[bool] = False
    # The driver gives up after this many iterations that improve neither value nor gap.
    patience: ClassVar[int] = 20
    # Newton's last step squares its gap. A slower method may ask to go as far on a small problem.
    wants_polish: bool = False

    @abstractmethod
    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        """Yield the starting point, then one iterate per step. `tol` only guides the effort."""

    def for_path(self, polish: bool = True) -> "Solver":
        """Return a solver for one penalty after another on the same data, which may keep state.

        Without `polish` it takes no step beyond `tol`, however cheap.
        """
        return self


@dataclass(frozen=True)
class Report:
    """How a fit ended."""

    status: Status
    objective: float
    gap: float  # (objective - optimum) / objective
    certified: bool  # Whether `gap` is a proven bound, and not an estimate.
    solver: str
    iterations: int
    passes: int  # Sweeps over the rows.
    history: tuple[float, ...] = field(
        repr=False
    )  # The objective at the start and after each step.


@dataclass(frozen=True)
class Solution:
    point: Point
    report: Report
    shortfall: str | None  # What to tell the user, if the fit did not converge.


def solve(
    objective: Objective,
    solver: Solver,
    tol: float = 1e-8,
    max_iter: int | None = None,
    start: Array | None = None,
    watch: Callable[[Iterate], bool | None] | None = None,
    verify: bool = True,
) -> Solution:
    """Minimise the objective. `watch` sees each unfinished iterate, and returns True to give up.

    A result that is only a starting point for another fit need not be verified.
    """
    if not (objective.penalty.is_smooth or solver.handles_l1):
        raise InputError(
            f"solver={solver.name!r} needs a smooth objective, and l1_ratio > 0 gives it corners. "
            f"Use solver='auto' or 'cd'."
        )
    max_iter = solver.max_iter if max_iter is None else max_iter
    aim = tol
    if verify and solver.wants_polish and Costs.of(objective).is_small:
        aim = min(tol, max(tol**2, FINEST_POLISH))
    history: list[float] = []
    status: Status = "stalled"
    reason = "Rounding errors hide any further progress. Raise tol, or add a penalty."
    best_value, best_gap, last_gain = np.inf, np.inf, 0
    with np.errstate(all="ignore"):  # Trial steps may overflow, and are then rejected.
        try:
            for iteration, iterate in enumerate(solver.iterates(objective, start, aim)):
                point, gap = iterate.point, None
                history.append(float(point.value))
                if iterate.gap <= aim * point.value:
                    gap = iterate.verify() if verify else Gap(iterate.gap)
                    if gap.size <= aim * point.value:
                        break
                if point.value < best_value * (1 - 1e-14) or iterate.gap < best_gap / 2:
                    best_value, best_gap, last_gain = point.value, iterate.gap, iteration
                if iteration >= max_iter:
                    status, reason = "max_iter", f"Raise max_iter above {max_iter}."
                    break
                if (watch and watch(iterate)) or iteration - last_gain >= solver.patience:
                    break
        except Stalled as stall:
            reason = str(stall)
        gap = gap or iterate.verify()
    if gap.size <= tol * point.value < np.inf:
        status = "converged"

    # The optimum is not negative, so the relative gap is at most one.
    relative = float(gap.size / point.value) if 0 < gap.size < point.value else float(gap.size != 0)
    passes = objective.dataset.passes.count
    report = Report(
        status, history[-1], relative, gap.certified, solver.name, iteration, passes, tuple(history)
    )
    return Solution(
        point, report, None if status == "converged" else shortfall(report, tol, reason)
    )


def shortfall(report: Report, tol: float, reason: str) -> str:
    if report.gap < 1:
        distance = f"{'at most' if report.certified else 'about'} {report.gap:.1e}"
    else:
        distance = "an unknown distance"
    return (
        f"The {report.solver} solver stopped after {report.iterations} iterations, with the "
        f"objective {distance} (relative) above its optimum; tol is {tol:g}. {reason}"
    )
