"""The one loop that owns the limits, the history, the stopping rule and the status.

A solver only proposes iterates, each with a cheap estimate of its gap to the optimum. When that
estimate is within `tol`, the driver asks for a careful one, and stops only if it agrees.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from logitry.caching import cached_property
from logitry.errors import ConvergenceWarning, InputError, warn
from logitry.matrices import Array
from logitry.objective import Objective, Point

Status = Literal["converged", "separated", "max_iter", "stalled"]

# Polishing stops at this gap, where the coefficients have about eight digits.
FINEST_POLISH = 1e-16
# A value must fall by more than this share to count as progress.
LEAST_PROGRESS = 1e-14
ROUNDING = "Rounding errors hide any further progress. Raise tol, or add a penalty."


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
    handles_corners: ClassVar[bool] = False
    # The driver gives up after this many iterations that improve neither value nor gap.
    patience: ClassVar[int] = 20
    # Newton's last step squares its gap. A slower method may ask to go as far on a small problem.
    wants_polish: bool = False

    @abstractmethod
    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        """Yield the starting point, then one iterate per step. `tol` only guides the effort."""

    def for_path(self, polish: bool = True) -> "Solver":
        """Return a solver for one penalty after another on the same data, which may keep state.

        Without `polish` it takes no step beyond `tol`, however cheap, and may estimate gaps.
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
    history: tuple[float, ...] = field(repr=False)  # The objective at the start and at each step.


def report_update(solver: str, count: int, passes: int, *history: float) -> Report:
    """For a step of a fit that goes on for as long as rows arrive, and so knows no gap."""
    return Report("max_iter", history[-1], 1.0, False, solver, count, passes, history)


@dataclass(frozen=True)
class Solution:
    """Where a run ended. Whoever learns more of that point replaces the facts, never the status."""

    point: Point
    gap: Gap
    tol: float
    solver: str
    history: tuple[float, ...]
    passes: int
    obstacle: str | None  # Why it could go no further, or None if it ran out of iterations.
    is_separated: bool = False

    @property
    def status(self) -> Status:
        if self.is_separated:
            return "separated"
        if self.gap.size <= self.tol * self.history[-1] < np.inf:
            return "converged"
        return "stalled" if self.obstacle else "max_iter"

    @cached_property
    def report(self) -> Report:
        (size, certified), value, steps = self.gap, self.history[-1], len(self.history) - 1
        # The optimum is not negative, so the relative gap is at most one.
        gap = float(size / value) if 0 < size < value else float(size != 0)
        facts = self.solver, steps, self.passes, self.history
        return Report(self.status, value, gap, certified, *facts)

    @property
    def shortfall(self) -> str | None:
        """What to tell the user, if the run stopped short of an optimum."""
        if self.status in ("converged", "separated"):
            return None
        gap, steps = self.report.gap, self.report.iterations
        distance = f"{'at most' if self.gap.certified else 'about'} {gap:.1e}"
        return (
            f"The {self.solver} solver stopped after {steps} iterations, with the objective "
            f"{distance if gap < 1 else 'an unknown distance'} (relative) above its optimum; tol "
            f"is {self.tol:g}. {self.obstacle or f'Raise max_iter above {steps}.'}"
        )

    def warn_if_short(self) -> None:
        if self.shortfall:
            warn(self.shortfall, ConvergenceWarning)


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
    if not (objective.penalty.is_smooth or solver.handles_corners):
        raise InputError(
            f"solver={solver.name!r} needs a smooth objective, and l1_ratio > 0 gives it corners, "
            "as do limits and monotone. Use solver='auto' or 'cd'."
        )
    max_iter = solver.max_iter if max_iter is None else max_iter
    aim = tol
    if verify and solver.wants_polish and objective.costs.is_small:
        aim = min(tol, max(tol**2, FINEST_POLISH))
    history: list[float] = []
    obstacle: str | None = ROUNDING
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
                if point.value < best_value * (1 - LEAST_PROGRESS) or iterate.gap < best_gap / 2:
                    best_value, best_gap, last_gain = point.value, iterate.gap, iteration
                if iteration >= max_iter:
                    obstacle = None
                    break
                if (watch and watch(iterate)) or iteration - last_gain >= solver.patience:
                    break
        except Stalled as stall:
            obstacle = str(stall)
        gap = gap or iterate.verify()
    passes = objective.dataset.passes.count
    return Solution(point, gap, tol, solver.name, tuple(history), passes, obstacle)
