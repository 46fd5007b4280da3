"""The best preconditioner that a problem can afford, and what building it costs."""

from dataclasses import dataclass
from typing import Literal

from logitry.matrices import Array
from logitry.objective import Objective
from logitry.objective.costs import Costs
from logitry.objective.preconditioners import (
    CentredDiagonal,
    ClassBlocks,
    Preconditioner,
    WholeHessian,
)

# The most passes that one build may cost.
AFFORDABLE = 40
# Choosing rows by leverage takes about this many passes itself.
SAMPLING = 4


@dataclass(frozen=True)
class Plan:
    kind: Literal["whole", "blocks", "diagonal"]
    n_rows: int | None  # None for all of them.
    passes: float

    @classmethod
    def of(cls, objective: Objective, effort: int = 1) -> "Plan":
        """Plan a build. A larger effort draws that many times more rows."""
        costs = Costs.of(objective)
        whole = ("whole", costs.hessian, costs.n_coefficients**2, 10 * costs.n_coefficients)
        blocks = ("blocks", costs.class_blocks, costs.size * costs.n_coefficients, 4 * costs.size)
        for kind, cost, n_numbers, n_rows in (whole, blocks):
            n_rows = max(n_rows, 2000)
            least = cost(min(n_rows, costs.n_rows))
            if costs.can_hold(n_numbers) and least <= AFFORDABLE * costs.one_pass:
                full = 1 + cost(costs.n_rows) / costs.one_pass
                sampled = 1 + SAMPLING + cost(effort * n_rows) / costs.one_pass
                chosen = (None, full) if full < 1.5 * sampled else (effort * n_rows, sampled)
                return cls(kind, *chosen)  # type: ignore[arg-type]
        return cls("diagonal", None, 4)

    def build(self, objective: Objective, theta: Array) -> Preconditioner:
        curvature = objective.curvature(theta)
        if self.kind == "whole":
            return WholeHessian(curvature, rough=True, n_rows=self.n_rows)
        if self.kind == "blocks":
            return ClassBlocks(curvature, self.n_rows)
        return CentredDiagonal(curvature)
