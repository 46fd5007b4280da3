"""The check of the columns outside a working set, from a float32 copy of them.

On wide dense rows a path spends most of its time reading all columns to learn that none should
enter. The copy halves that reading. Each gradient is then pushed away from zero by the most that
rounding could have taken from it, so no violation is missed and a gap stays a proven bound.
"""

import numpy as np

from logitry.matrices import Array, Dense
from logitry.objective import Objective, Point


class Screen:
    def __init__(self, objective: Objective, column_sizes: Array) -> None:
        scaling, (n_rows, _, _) = objective.scaling, objective.totals
        copy, first = np.empty((n_rows, len(scaling.unit)), np.float32, order="F"), 0
        for block in objective.dataset.blocks:
            rows, first = copy[first : first + len(block)], first + len(block)
            np.subtract(block.X.values, scaling.center, out=rows)
        copy *= scaling.unit.astype(np.float32)
        self.columns = Dense(copy)
        # No residual exceeds one, so by Cauchy-Schwarz the roundings add up to less than this.
        self.error = 2.0**-22 * column_sizes

    @staticmethod
    def suits(objective: Objective, column_sizes: Array) -> bool:
        (least, most), blocks = objective.plan.screened_cells, objective.dataset.blocks
        return (
            least <= objective.totals.n_cells <= most
            and bool(blocks)
            and all(isinstance(b.X, Dense) and b.X.values.dtype == np.float64 for b in blocks)
            # Under limits, away from zero is not always towards a violation.
            and not objective.penalty.limits
            and objective.family.is_cross_entropy
            # Well within float32's range.
            and np.abs(np.log2(objective.scaling.units)).max() < 60
            and column_sizes.max() < 2.0**30
        )

    def widened(self, objective: Objective, narrow: Objective, rows: Array, point: Point) -> Point:
        """Turn a point of the objective on some rows of θ into one of the whole."""
        coefficients, blocks = narrow.scaling.coefficients(point.theta), narrow.dataset.blocks
        residuals = [narrow.family.evaluate(b.activations(coefficients), b)[1] for b in blocks]
        objective.dataset.passes.count += 1
        gradient = self.columns.taffine(np.concatenate(residuals))
        theta = np.zeros(objective.shape)
        gradient = objective.mean_gradient(gradient, np.copysign(self.error, gradient))
        theta[rows], gradient[rows] = point.theta, point.gradient
        return Point(theta, point.value, gradient, point.loss)
