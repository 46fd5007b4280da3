"""Firth's correction: add half the log-determinant of the information to the log-likelihood.

That removes the first-order bias of the estimates. It also keeps them finite, because the
information vanishes wherever a coefficient diverges.

Let V be the inverse information, and s_k the variance under V of a row's k-th activation less its
mean under p. The log-determinant then changes with that activation at the rate w p_k (s_k - Σ p s).
With two classes this is the familiar leverage times 1 - 2p.

The result need not be concave. A row far out in some column holds most of the information about it,
but only while its probability stays moderate. So there can be a maximum at a slope near zero, which
keeps it so, and another at the slope that the other rows ask for. A climb from the model without
slopes finds the first kind, and one from a fit that mutes such rows finds the second. Each column
may prefer either.

Firth (1993), Bias reduction of maximum likelihood estimates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from logitry.datasets import Block
from logitry.families import per_activation
from logitry.inference import rows
from logitry.inference.covariance import inverse_factor
from logitry.inference.scoring import Scoring, precision
from logitry.matrices import Array, Scaling
from logitry.objective import Cholesky, Objective, Point, WholeHessian
from logitry.solvers import Solution, solve
from logitry.solvers.newton import SAFE_REACH

# Secant pairs for what the information lacks of the curvature.
SECANTS = 12
# A start only has to lie on the right hill: this many standard errors, or this many steps, do.
ROUGHLY, MAX_START_STEPS = 1e-2, 30
# A climb must gain this much penalised log-likelihood to have reached another top.
LEAST_GAIN = 1e-6
# A term has outliers if muting them divides its share of the information by this much.
OUTLYING = 4.0
# Each such term costs up to six climbs, so only the worst are tried one by one.
MAX_OUTLYING = 6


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
        factor = self.scaling.coefficients(inverse_factor(cholesky, self.shape))
        summed = self.dataset.reduce(partial(_rates, self.scaling.coefficients(theta), factor))
        pull = self.scaling.gradient(-summed / (2 * self.total_weight))
        gradient = self.mean_gradient(pull, point.gradient)
        correction = (self.ceiling - _log_determinant(cholesky)) / (2 * self.total_weight)
        return Point(theta, point.loss + correction, gradient, point.loss)

    def log_likelihood(self, point: Point) -> float:
        """Return the penalised log-likelihood, with the information taken in the data's units."""
        assert self.free is not None
        scales = np.log(self.total_weight) - 2 * np.log(self.scaling.units)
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
        errors = block.X.rows(tile).mapped(factor)
        if errors.shape[1] == 1:
            variances[tile] = np.einsum("nkr,nkr->nk", errors, errors) * chances[tile, ::-1] ** 2
        else:
            errors -= chances[tile, None, :] @ errors
            variances[tile] = np.einsum("nkr,nkr->nk", errors, errors)
    rates = chances * (variances - (chances * variances).sum(axis=1, keepdims=True))
    weighted = per_activation(rates) * block.frequencies[:, None]
    return block.X.taffine(block.X.to_device(weighted))


class Summits:
    """Starts for further climbs. What they share is kept for the many refits of a profile."""

    def __init__(self, firth: Firth, sizes: Array) -> None:
        self.firth, self.sizes, self.plain = firth, sizes, firth.uncorrected()
        dataset = firth.dataset.transform(partial(_muted, firth.scaling, sizes))
        self.muted = replace(self.plain, dataset=dataset, totals=dataset.totals)
        curvature = self.muted.curvature(firth.origin())
        self.information = curvature.matrix()
        whole, left = (
            each.diagonal.sum(axis=1)[1:] for each in (firth.curvature(firth.origin()), curvature)
        )
        assert firth.free is not None
        ratios = whole / np.maximum(left, 1e-300) * firth.free[1:, -1]
        worst = np.argsort(-ratios)[:MAX_OUTLYING]
        self.outlying = 1 + worst[ratios[worst] > OUTLYING]

    def highest(
        self, first: Solution, climb: Callable[[Array], Solution], held: Array | None = None
    ) -> Solution:
        """Climb from other starts too. The rows of `held`, times θ, stay as they are in `first`."""
        best, theta, has_rivals = first, first.point.theta, False

        def attempt(start: Array) -> None:
            nonlocal best, has_rivals
            start, top = _held_as(theta, start, held), best.point
            is_near = self.firth.curvature(top.theta).reach(start - top.theta) < SAFE_REACH
            if not is_near and np.isfinite(self.firth.evaluate(start).value):
                other = climb(start)
                gain = (top.value - other.point.value) * self.firth.total_weight
                has_rivals |= bool(abs(gain) > LEAST_GAIN)
                if gain > LEAST_GAIN:
                    best = other

        with np.errstate(all="ignore"):  # A start may overflow, and is then passed over.
            attempt(self._roughly(self.plain, theta, held))
            if not len(self.outlying):
                return best
            flat = _held_as(theta, self.firth.origin(), held)
            if held is not None:
                attempt(flat)
            attempt(self._roughly(self.muted, flat, held))
            # Many more climbs are worth it once a second top is known, or if they cost little.
            is_cheap = held is None and self.firth.costs.is_small
            for term in self.outlying if has_rivals or is_cheap else ():
                for start in self._with_other_slopes(term, theta, best.point.theta):
                    attempt(start)
        return best

    def _roughly(self, objective: Objective, start: Array, held: Array | None) -> Array:
        solver, tol = Scoring(held, damping=self.information), precision(objective, ROUGHLY)
        return solve(objective, solver, tol, MAX_START_STEPS, start).point.theta

    def _with_other_slopes(self, term: int, first: Array, best: Array) -> Iterator[Array]:
        """Vary one term: no slope, or a unit of log-odds for a typical value, in either sense."""
        assert self.firth.free is not None
        for theta in (first,) if best is first else (first, best):
            for slope in (0, 1, -1):
                start = theta.copy()
                start[term] = slope / self.sizes[term] * self.firth.free[term]
                yield start


def _held_as(model: Array, theta: Array, held: Array | None) -> Array:
    """Return the nearest point to θ at which what is held has the values that it has in `model`."""
    if held is None:
        return theta
    change = np.linalg.lstsq(held, held @ (model - theta).ravel())[0]
    return theta + change.reshape(theta.shape)


def _muted(scaling: Scaling, sizes: Array, block: Block) -> Block:
    evening = rows.evening_weights(block, scaling, sizes)
    return replace(block, weights=block.frequencies * evening)
