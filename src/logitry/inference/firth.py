"""Firth's correction: add half the log-determinant of the information to the log-likelihood.

That removes the first-order bias of the estimates. It also keeps them finite, because the
information vanishes wherever a coefficient diverges.

Let V be the inverse information, and s_k the variance under V of a row's k-th activation less its
mean under p. The log-determinant then changes with that activation at the rate w p_k (s_k - Σ p s).
With two classes this is the familiar leverage times 1 - 2p.
"""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from logitry.data.block import Block
from logitry.inference import rows
from logitry.inference.covariance import in_data_units, inverse_factor
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.blockwise import transposed_map
from logitry.objective.preconditioners import Cholesky, WholeHessian


@dataclass(frozen=True)
class Firth(Objective):
    """The mean loss less the correction. Its `curvature` stays that of the loss alone."""

    # The log-determinant when all classes are equally likely. No other is larger, so measuring
    # from it keeps the objective positive and free of the columns' units.
    ceiling: float = 0.0

    @classmethod
    def on(cls, objective: Objective) -> "Firth":
        bare = replace(objective, dataset=objective.dataset.transform(_without_offset))
        cholesky = WholeHessian(bare.curvature(np.zeros(objective.shape))).cholesky
        return cls(**_parts(objective), ceiling=_log_determinant(cholesky))

    def uncorrected(self) -> Objective:
        return Objective(**_parts(self))

    def evaluate(self, theta: Array) -> Point:
        point = super().evaluate(theta)
        cholesky = WholeHessian(self.curvature(theta)).cholesky
        if not (cholesky.smallest_pivot > 0 and np.isfinite(point.value)):
            return point._replace(value=np.inf)
        factor = in_data_units(self.coordinates, inverse_factor(cholesky, self.shape))
        summed = self.dataset.reduce(partial(_rates, self.coordinates.coefficients(theta), factor))
        pull = self.coordinates.gradient(-summed / (2 * self.total_weight))
        gradient = self.mean_gradient(pull, point.gradient)
        correction = (self.ceiling - _log_determinant(cholesky)) / (2 * self.total_weight)
        return Point(theta, point.loss + correction, gradient, point.loss)

    def log_likelihood(self, point: Point) -> float:
        """Return the penalised log-likelihood, with the information taken in the data's units."""
        assert self.free is not None
        scales = np.log(self.total_weight) - 2 * np.log(self.coordinates.units)
        ceiling = self.ceiling + float((scales * self.free).sum())
        return ceiling / 2 - point.value * self.total_weight


def _parts(objective: Objective) -> dict[str, Any]:
    return {each.name: getattr(objective, each.name) for each in fields(Objective)}


def _without_offset(block: Block) -> Block:
    return replace(block, offset=None)


def _log_determinant(cholesky: Cholesky) -> float:
    used = cholesky.unit > 0
    return 2 * float(np.log(cholesky.factor.diagonal()[used] / cholesky.unit[used]).sum())


def _rates(coefficients: Array, factor: Array, block: Block) -> Array:
    chances = rows.probabilities_of(block, coefficients)
    variances = np.empty(chances.shape)
    for tile in rows.tiles(len(block), 8 * factor[0].size):
        errors = rows.mapped(block.X.rows(tile), factor)
        if errors.shape[1] == 1:
            variances[tile] = np.einsum("nkr,nkr->nk", errors, errors) * chances[tile, ::-1] ** 2
        else:
            errors -= chances[tile, None, :] @ errors
            variances[tile] = np.einsum("nkr,nkr->nk", errors, errors)
    rates = chances * (variances - (chances * variances).sum(axis=1, keepdims=True))
    weighted = rows.per_activation(rates) * rows.weights_of(block)[:, None]
    return transposed_map(block.X, block.X.beside(weighted))
