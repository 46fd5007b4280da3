"""Fits under limits and orderings.

With a penalty they are one more kind of corner. Without one, the fit still owes its verdict on
separation and its standard errors. So the coefficients at their limits are held there, and the
others get the usual exact Newton steps, until none crosses a limit and no limit holds one back
needlessly: the active-set method of Lawson and Hanson (1974), Solving Least Squares Problems.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitry.datasets import Block
from logitry.errors import InputError, listing
from logitry.families import against_reference
from logitry.fitting.settings import Settings, watcher
from logitry.inference import rows
from logitry.inference.collinearity import Basis, mixed
from logitry.inference.maximum import settle
from logitry.inference.separation.limit import Maximum, within_limits
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.penalties import StructuredNet
from logitry.solvers import Solution, choose_solver, solve
from logitry.solvers.starts import beats_origin
from logitry.solvers.tempering import tempered

# The search for the limits that bind runs under this ridge, in case the classes are separated.
FAINT_RIDGE = 1e-9
# A pull away from a limit under this share of the column's size is rounding.
NO_PULL = 1e-9


def structured_net(objective: Objective, settings: Settings, l2: Array, l1: Array) -> StructuredNet:
    """Add the settings' groups, limits and orderings to an elastic net, in θ's coordinates."""
    size, width = objective.shape
    terms, blocks = slice(1, size - objective.family.n_own), np.arange(size)
    low, high = np.full((size, width), -np.inf), np.full((size, width), np.inf)
    if settings.limits is not None:  # Units are powers of two, so the limits stay exact.
        low[terms], high[terms] = np.hsplit(settings.limits / objective.scaling.units[terms], 2)
    if settings.relative is not None and objective.family.shift_invariant:
        low[terms][settings.relative, 0] = high[terms][settings.relative, 0] = 0
    chains = tuple(1 + chain for chain in settings.rising)
    for chain in chains:
        blocks[chain] = chain[0]
    if settings.groups is not None:
        blocks[terms] = size + settings.groups
        l1 = l1 * np.sqrt(np.bincount(blocks)[blocks, None])
    return StructuredNet(l2, l1, low, high, blocks, chains, settings.groups is not None)


def at_limit(settings: Settings, slopes: Array) -> Array:
    """Mark the rows of (p, width) slopes that reach a limit, or are tied to a neighbour."""
    is_held: Array = np.zeros(slopes.shape, bool)
    if settings.limits is not None:
        is_held = (slopes == settings.limits[:, :1]) | (slopes == settings.limits[:, 1:])
    for chain in settings.rising:
        is_tied = np.diff(slopes[chain], axis=0) == 0
        is_held[chain[1:]] |= is_tied
        is_held[chain[:-1]] |= is_tied
    if slopes.shape[1] > 1 and (not settings.alpha or settings.relative is not None):
        is_held[settings.relative if settings.alpha else slice(None), 0] = False  # The reference.
    return np.any(is_held, axis=1)


class Face(NamedTuple):
    basis: Basis  # Of the coefficients that are not held. The others are in its offset.
    held: Array  # The θ of those others.


@dataclass(frozen=True)
class Box:
    """The likelihood in a basis of increments, where an ordering is only a set of limits."""

    basis: Basis
    low: Array
    high: Array

    @classmethod
    def of(
        cls, objective: Objective, screened: Basis, settings: Settings, terms: Sequence[str]
    ) -> "Box":
        size = objective.shape[0]
        limits = np.full((size, 2), [-np.inf, np.inf])
        if settings.limits is not None:
            limits[1 : 1 + len(settings.limits)] = settings.limits
        is_open = np.isinf(limits).all(axis=1)
        for chain in settings.rising:
            is_open[1 + chain] = False
        _refuse_redundant(screened, is_open, terms)

        mixing, kept = np.eye(size), screened.free[:, -1]
        if screened.mixing is not None:  # A residual can replace only a column without limits.
            mixing = np.where(is_open & is_open[:, None], screened.mixing, mixing)
        for chain in (each[kept[1 + each]] + 1 for each in settings.rising):
            if (np.isfinite(limits[chain]) & (limits[chain] != 0)).any():
                raise InputError(
                    f"Without a penalty, {terms[chain[0] - 1]} and the other levels of its factor "
                    "cannot have both limits and monotone. Drop one, or set a small alpha."
                )
            sums = np.tri(len(chain))
            if (limits[chain, 1] == 0).all():  # These lead up to the reference level.
                mixing[np.ix_(chain, chain)] = sums.T
            else:
                mixing[np.ix_(chain, chain)], limits[chain[1:], 0] = sums, 0
        objective = mixed(objective, mixing).with_free(screened.free)
        sizes = rows.typical_sizes(objective.dataset.head(), objective.scaling)
        ends = (
            np.where(screened.free, each[:, None] / objective.scaling.units, 0) for each in limits.T
        )
        return cls(Basis(objective, sizes, screened.redundant, mixing), *ends)

    def approach(self, settings: Settings, start: Array | None) -> Solution:
        objective, size = self.basis.objective, len(self.low)
        ridge = np.zeros((size, 1))
        ridge[1 : size - objective.family.n_own] = FAINT_RIDGE
        penalty = StructuredNet(ridge, 0 * ridge, self.low, self.high, np.arange(size), (), False)
        objective = objective.with_penalty(penalty)
        solver = choose_solver(settings.solver, objective)
        theta = None
        if start is not None:
            given = against_reference(self.basis.theta(start)) * self.basis.free
            theta = given if beats_origin(objective, given) else None
        watch, theta = watcher(settings, solver), tempered(objective, theta)
        return solve(objective, solver, settings.tol, settings.max_iter, theta, watch, verify=False)

    def settle(self, theta: Array, tol: float) -> tuple[Face, Maximum]:
        """From near the maximum, reach it or else its limit."""
        is_held, tried = self.reached(theta), set[bytes]()
        finite: tuple[Face, Maximum] | None = None
        while True:
            face = self.face(theta, is_held)
            start = face.basis.objective.evaluate(theta - face.held)
            best = settle(face.basis, start, tol)
            target = face.held + best.theta
            if best.direction:
                target = self._carried_in(target, best.direction.theta)
            stops = np.minimum(np.maximum(target, self.low), self.high)
            if (is_out := stops != target).any():
                shares = (stops - theta)[is_out] / (target - theta)[is_out]
                first = np.flatnonzero(is_out)[shares.argmin()]
                theta = np.clip(theta + shares.min() * (target - theta), self.low, self.high)
                theta.flat[first], is_held.flat[first] = stops.flat[first], True
                continue
            if best.heading is not None and (stop := self._far_limit(best.heading)):
                theta = target
                theta[stop[0]], is_held[stop[0]] = stop[1], True
                continue
            theta, gradient = target, self.basis.objective.evaluate(target).gradient
            pulls = np.maximum(gradient * (theta > self.low), -gradient * (theta < self.high))
            pulls *= is_held / self.basis.sizes[:, None]
            # To come back to a face is to have gained nothing but rounding by leaving it.
            sides = (is_held * (1 + (theta > self.low))).tobytes()
            is_new = sides not in tried
            tried.add(sides)
            if is_new and pulls.max() > NO_PULL:
                is_held.flat[pulls.argmax()] = False
                continue
            if best.separation:
                return self._released(theta, face, best)
            # A limit that bears no load may yet bar the way to infinity, so it is let go on trial.
            finite = finite or (face, best)
            is_idle = np.abs(gradient) <= NO_PULL * self.basis.sizes[:, None]
            is_idle &= is_held & (self.low < self.high)
            if not (is_new and is_idle.any()):
                return finite
            is_held &= ~is_idle

    def _carried_in(self, theta: Array, direction: Array) -> Array:
        """Going on along a separating direction costs nothing, and may bring θ within limits."""
        short = np.clip(theta, self.low, self.high) - theta
        distances = np.divide(short, direction, np.zeros(theta.shape), where=direction != 0)
        return theta + 2 * distances.max(initial=0) * direction

    def _far_limit(self, heading: Array) -> tuple[tuple[int, int], float] | None:
        """Return a coefficient that is on its way to infinity, and the limit that will stop it."""
        ends = np.where(heading > 0, self.high, self.low)
        is_stopped = (heading != 0) & np.isfinite(ends)
        return next((((j, k), ends[j, k]) for j, k in np.argwhere(is_stopped)), None)

    def _released(self, theta: Array, face: Face, best: Maximum) -> tuple[Face, Maximum]:
        """Under separation, a coefficient may be as well off at infinity as at its limit."""
        assert best.separation
        theta, found = within_limits(self.basis, theta, best.separation, self.low, self.high)
        face = self.face(theta, self.reached(theta) & ~face.basis.free)
        return face, replace(best, theta=theta - face.held, separation=found)

    def reached(self, theta: Array) -> Array:
        return (theta <= self.low) | (theta >= self.high)

    def face(self, theta: Array, is_held: Array) -> Face:
        objective, held = self.basis.objective.with_free(~is_held), theta * is_held
        if held.any():
            offset = partial(_with_offset, objective.scaling.coefficients(held))
            objective = replace(objective, dataset=objective.dataset.transform(offset))
        return Face(replace(self.basis, objective=objective), held)


def _with_offset(coefficients: Array, block: Block) -> Block:
    block = block.on_host()
    return replace(block, offset=block.activations(coefficients))


def _refuse_redundant(basis: Basis, is_open: Array, terms: Sequence[str]) -> None:
    """Dropping such a term would tighten the limits, since it can do what they forbid."""
    for each in basis.redundant:
        if limited := [terms[j - 1] for j in each.depends_on if not is_open[j]]:
            raise InputError(
                f"{terms[each.term - 1]} is an exact combination of other terms, so the limits on "
                f"{listing(limited)} have no one meaning. Drop one of these terms, merge any "
                "empty level with its neighbour, or set a small alpha."
            )
