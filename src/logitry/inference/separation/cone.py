"""The cone of separating directions, explored by linear programs over a few of the pairs.

The search starts from a subspace known to hold the cone. A linear program maximises the least
margin of the pairs in a working set. If that is zero, the dual solution names pairs that tie in
every separating direction, and the subspace shrinks to where they do. Otherwise one pass looks
for pairs that the direction fails, and they join the working set. In the end, every pair either
has a positive margin or ties throughout the subspace.
Konis (2007), Linear programming algorithms for detecting separated data in binary logistic
regression models.

Directions here are θ.ravel() times the typical sizes, so that all entries are comparable.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from logitry.datasets import Block
from logitry.errors import LogitryError
from logitry.families import per_activation
from logitry.inference import rows
from logitry.inference.algebra import NullSpace, null_space, product, without_specks
from logitry.inference.separation.pairs import TIE, Direction, doubts
from logitry.inference.separation.programs import linear_program
from logitry.matrices import Array, to_numpy
from logitry.objective import Objective

MAX_ROUNDS = 500
# A θ this large has wandered along flat directions. Where programs are quick, theirs is tidier.
WANDERED, SMALL_SPAN = 1e4, 50
# Checking signs may take about this many ns, as counted from sizes. It stops early if it could not
# finish even with each program settling this many of them.
SIGN_BUDGET, SIGNS_PER_PROGRAM = 5e9, 10
# Looking for the shortest way to certainty may take about this many ns, and this many passes.
SHORTENING_BUDGET, MAX_SHORTENINGS = 5e8, 30
# It aims this many log-odds further, so that a program's rounding leaves no pair short.
SPARE = 1e-3


class Cone:
    def __init__(self, objective: Objective, sizes: Array, span: NullSpace) -> None:
        self.objective, self.pins = objective, span.pins
        self.sizes = sizes.repeat(objective.shape[1])
        self.span = without_specks(span.vectors * self.sizes[:, None] / self.sizes[self.pins], TIE)
        self.working = np.zeros((0, len(self.pins)))  # Margins per unit of each vector of the span.
        self.inside = np.zeros(len(self.pins))  # In those units: it separates all that can be.
        self.work = 0.0

    def confine(self, walls: Array) -> None:
        """Allow only directions that make no row of `walls` negative, as if it were a pair."""
        self.working = _distinct(product(walls / self.sizes, self.span, TIE))

    def explore(self, guess: Array) -> bool:
        """Say whether the data is separated, trying first the direction of a diverging θ."""
        self.inside = (guess.ravel() * self.sizes)[self.pins]
        if len(self.pins) <= SMALL_SPAN and np.abs(self.inside).max(initial=0) > WANDERED:
            self.inside[:] = 0
        for _ in range(MAX_ROUNDS):
            while len(self.working) and not self._widen_margin():
                pass
            if not len(self.pins) or not self._add_failures(self.inside, strictly=True):
                return bool(len(self.pins))
        raise _undecided()

    def direction(self, amounts: Array) -> Direction:
        vector = product(self.span, without_specks(amounts, TIE), TIE) / self.sizes
        return Direction(vector.reshape(self.objective.shape), self.objective.scaling)

    def unpinned(self, theta: Array) -> Array:
        """Return the θ that is zero at the pins, and differs from this one only along the span."""
        along = self.span @ (theta.ravel() * self.sizes)[self.pins] / self.sizes
        return theta - along.reshape(theta.shape)

    @property
    def drift(self) -> Direction:
        """A direction that moves whatever any direction in the span moves."""
        return self.direction(np.random.default_rng(0).uniform(1, 2, len(self.pins)))

    def just_certain(self, theta: Array) -> Array:
        """Move θ within the cone until the closed pairs are certain, by the least sum of margins.

        Along any one direction, the slowest pair would set the distance for all the others. θ comes
        back unmoved if that is the only way, or if the programs are too large.
        """
        coefficients = self.objective.scaling.coefficients(theta)
        amounts, work = np.zeros(len(self.pins)), 0.0
        margins, needs = np.zeros((0, len(self.pins))), np.zeros(0)
        for _ in range(MAX_SHORTENINGS if len(self.pins) > 1 else 0):
            move = self.direction(amounts)
            lacking = partial(_lacking, coefficients, move, self.drift, self._most_pairs)
            worst = self.objective.dataset.reduce(lacking)
            if not len(worst.pairs):
                return theta + move.theta
            found = product(worst.pairs / self.sizes, self.span, TIE)
            margins = np.concatenate([margins, found])
            needs = np.concatenate([needs, found @ amounts + worst.shortfalls + SPARE])
            work += _price(margins)
            if work > SHORTENING_BUDGET:
                break
            result = linear_program(margins.sum(axis=0), -margins, -needs, bounds=(None, None))
            if not result.success:
                break
            amounts = result.x
        return theta

    def check_signs(self, effects: Array) -> tuple[Array, bool]:
        """Say which rows of `effects` keep their sign all over the cone, and if all were tried."""
        effects = effects / np.abs(effects).max(axis=1, keepdims=True)
        signed = effects * np.sign(product(effects, self.inside, TIE))[:, None]
        possible, certain = signed.any(axis=1), np.zeros(len(effects), dtype=bool)
        # No margin may be negative, and the effect of a rare level is often itself a margin.
        self._add_failures(np.zeros(len(self.pins)), strictly=True)
        certain |= possible & _are_among(signed, self.working)
        self.work = 0.0
        while len(pending := np.flatnonzero(possible & ~certain)):
            if (
                self.work + _price(self.working) * (1 + len(pending) // SIGNS_PER_PROGRAM)
                > SIGN_BUDGET
            ):
                break
            amounts = self._solve(signed[pending[0]], self.working).x
            reversed_ = signed @ amounts < -100 * TIE
            if not reversed_[pending[0]]:
                certain[pending[0]] = True
            elif self._add_failures(amounts, strictly=False):
                certain |= possible & _are_among(signed, self.working)
            else:
                possible &= ~reversed_
        return certain, not len(pending)

    @property
    def _most_pairs(self) -> int:
        """How many pairs one pass may bring back."""
        return 100 + 2 * min(len(self.pins), rows.TILE_CELLS // len(self.sizes))

    def _add_failures(self, amounts: Array, strictly: bool) -> bool:
        """Make one pass. Pairs fail with a negative margin or, `strictly`, with one of zero."""
        worst = partial(_failures, self.direction(amounts), self.drift, strictly, self._most_pairs)
        found = product(self.objective.dataset.reduce(worst).pairs / self.sizes, self.span, TIE)
        self.work += 10 * self.objective.totals.n_cells * self.objective.shape[1]
        n_known = len(self.working)
        self.working = _distinct(np.concatenate([self.working, found]))
        return len(self.working) > n_known

    def _widen_margin(self) -> bool:
        """Separate the working pairs. If that cannot be done, shrink the span and return False."""
        least_margin = np.append(np.zeros(len(self.pins)), -1)
        result = self._solve(least_margin, np.c_[self.working, -np.ones(len(self.working))])
        self.inside = result.x[:-1]
        if result.x[-1] > 10 * TIE:
            return True
        blame = -result.ineqlin.marginals
        vectors, kept = null_space(self.working[blame > 1e-3 * blame.max()], 10 * TIE)
        vectors = without_specks(vectors, TIE)
        self.span, self.pins = product(self.span, vectors, TIE), self.pins[kept]
        self.working = _distinct(product(self.working, vectors, 10 * TIE))
        self.inside = self.inside[kept]
        return False

    def _solve(self, costs: Array, margins: Array) -> Any:
        """Minimise a linear function over a box, keeping the margins from going negative."""
        self.work += _price(margins)
        precise = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        for method, options in (("highs-ds", precise), ("highs-ipm", {})):
            result = linear_program(
                costs,
                -margins,
                np.zeros(len(margins)),
                bounds=(-1, 1),
                method=method,
                options=options,
            )
            if result.success:
                return result
        raise _undecided()


def _price(margins: Array) -> float:
    """Return roughly how many ns a program on these margins takes."""
    return 3e6 + 10 * margins.size + 20 * np.count_nonzero(margins) * margins.shape[1]


def _are_among(wanted: Array, margins: Array) -> Array:
    """Say which rows are rows of `margins` too, but for rounding. Each peaks at a size of one."""
    known = {row.tobytes() for row in margins.round(10) + 0.0}
    return np.array([row.tobytes() in known for row in wanted.round(10) + 0.0])


def _undecided() -> LogitryError:
    return LogitryError(
        "The classes are separated or very nearly so, and rounding errors hide which. "
        "Use a penalty such as alpha=0.01."
    )


def _distinct(margins: Array) -> Array:
    margins = margins[margins.any(axis=1)]
    margins = margins / np.abs(margins).max(axis=1, keepdims=True, initial=0)
    return margins[list({row.tobytes(): i for i, row in enumerate(margins)}.values())]


@dataclass(frozen=True)
class _Worst:
    """The pairs that fail by the most. Each row of `pairs` turns a θ.ravel() into a margin."""

    shortfalls: Array
    marks: Array  # Pairs with the same mark have the same margins throughout the span.
    pairs: Array
    most: int

    def __add__(self, other: "_Worst") -> "_Worst":
        shortfalls, marks, pairs = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("shortfalls", "marks", "pairs")
        )
        chosen = _choose(shortfalls, marks, self.most)
        return _Worst(shortfalls[chosen], marks[chosen], pairs[chosen], self.most)


def _choose(shortfalls: Array, marks: Array, most: int) -> Array:
    """Index the worst pair of each mark, worst first."""
    order = np.argsort(-shortfalls, kind="stable")
    return order[np.sort(np.unique(marks[order], return_index=True)[1])[:most]]


def _failures(
    tried: Direction, drift: Direction, strictly: bool, most: int, block: Block
) -> _Worst:
    margins, marks = tried.margins(block), drift.margins(block)
    failing = ((margins <= 0) if strictly else (margins < 0)) & (marks != 0)
    shortfalls = -margins[failing] / drift.noise(block).max(axis=1)[failing.nonzero()[0]]
    return _worst(block, failing, shortfalls, marks, drift, most)


def _lacking(
    coefficients: Array, move: Direction, drift: Direction, most: int, block: Block
) -> _Worst:
    """Find the closed pairs that a move leaves uncertain, or takes the wrong way."""
    shortfalls = doubts(block, coefficients).clip(0) - move.margins(block)
    marks = drift.margins(block)
    failing = (shortfalls > 0) & (marks != 0)
    return _worst(block, failing, shortfalls[failing], marks, drift, most)


def _worst(
    block: Block, failing: Array, shortfalls: Array, marks: Array, drift: Direction, most: int
) -> _Worst:
    places, rivals = failing.nonzero()
    marks = marks[places, rivals].astype(np.float32)
    chosen = _choose(shortfalls, marks, most)
    places, classes = places[chosen], np.eye(failing.shape[1])
    contrasts = classes[to_numpy(block.labels)[places]] - classes[rivals[chosen]]
    Z = rows.scaled_rows(block.X.rows(places), drift.scaling)
    pairs = Z[:, :, None] * per_activation(contrasts)[:, None, :]
    return _Worst(shortfalls[chosen], marks[chosen], pairs.reshape(-1, drift.theta.size), most)
