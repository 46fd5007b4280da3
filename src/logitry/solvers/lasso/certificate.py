"""Which duality gap to compute for a lasso, of those that `objective.duality` can prove.

The plain one costs a pass or two, and needs the gradient to as many digits as `tol` has. The
second-order one needs half as many, which saves most of the steps, but costs a Hessian. On tall
data, that of a few rows will do.
"""

from functools import cached_property

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.costs import Costs
from logitry.objective.duality import Repair, certified_gap, mean_pearson
from logitry.objective.losses import CROSS_ENTROPY
from logitry.objective.moments import column_moments
from logitry.solvers.driver import Gap
from logitry.solvers.lasso.working_set import WorkingSet


class Certifier:
    """Serves one data set, under any penalty."""

    def __init__(self, objective: Objective) -> None:
        self._data = objective

    def shortcut(self, objective: Objective, point: Point, working: WorkingSet) -> Gap:
        """Try the second-order gap that the working set expects, and tell it the outcome."""
        repair = working.repair_at(point.theta[working.rows])
        gap = certified_gap(objective, point, self._column_sizes, repair)
        working.calibrate(gap)
        return _as_gap(objective, gap)

    def gap(
        self,
        objective: Objective,
        point: Point,
        tol: float,
        working: WorkingSet | None,
        thorough: bool,
    ) -> Gap:
        """Compute the plain gap, or if `thorough` first the second-order one from all rows."""
        unpenalised = (objective.penalty.l1 + objective.penalty.l2)[:, 0] == 0
        in_use = np.count_nonzero(point.theta, axis=1) > 0
        if thorough:  # A repair moves every gradient a little, so those near their limit count too.
            slack = self._column_sizes * np.sqrt(tol * point.value) / 2
            in_use |= (np.abs(point.gradient) + slack >= objective.penalty.l1).any(axis=1)
        narrow, rows = objective, np.arange(objective.shape[0])
        if working and in_use[working.rows].sum() == in_use.sum():
            narrow, rows = working.objective, working.rows

        gap, costs = np.inf, Costs.of(objective)
        for repaired in [in_use, unpenalised] if thorough else [unpenalised]:
            if gap > tol * point.value and costs.can_hold((repaired.sum() * costs.width) ** 2):
                # Off memory, the sharper bound is worth another reading only as a last resort.
                is_sharp = costs.in_memory or repaired is unpenalised
                pearson = mean_pearson(narrow, point.theta[rows]) if is_sharp else np.nan
                repair = Repair(narrow, rows, point.theta[rows], repaired[rows])
                gap = min(gap, certified_gap(objective, point, self._column_sizes, repair, pearson))
        return _as_gap(objective, gap)

    @cached_property
    def _column_sizes(self) -> Array:
        return np.sqrt(np.append(1, column_moments(self._data)[1]))[:, None]


def _as_gap(objective: Objective, size: float) -> Gap:
    return Gap(size, size < np.inf and objective.loss is CROSS_ENTROPY)
