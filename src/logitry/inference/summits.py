"""The highest maximum of Firth's objective, which need not be concave.

A row far out in some column holds most of the information about it, but only while its probability
stays moderate. So there can be a maximum at a slope near zero, which keeps it so, and another at
the slope that the other rows ask for. A climb from the model without slopes finds the first kind,
and one from a fit that mutes such rows finds the second. Each column may prefer either.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from logitry.data.block import Block
from logitry.inference import rows
from logitry.inference.firth import Firth
from logitry.inference.scoring import Scoring, precision
from logitry.matrices import Array, Scaling
from logitry.objective import Objective
from logitry.objective.costs import Costs
from logitry.solvers import Solution, solve
from logitry.solvers.newton import SAFE_REACH

# A start only has to lie on the right hill: this many standard errors, or this many steps, do.
ROUGHLY, MAX_START_STEPS = 1e-2, 30
# A climb must gain this much penalised log-likelihood to have reached another top.
LEAST_GAIN = 1e-6
# A term has outliers if muting them divides its share of the information by this much.
OUTLYING = 4.0
# Each such term costs up to six climbs, so only the worst are tried one by one.
MAX_OUTLYING = 6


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
            is_cheap = held is None and Costs.of(self.firth).is_small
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
    return replace(block, weights=rows.weights_of(block) * evening)
