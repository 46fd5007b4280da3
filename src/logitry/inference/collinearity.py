"""Columns that others explain: exactly, so that they are dropped, or nearly, so that they are not.

Sums of squares cannot tell the two apart, because squaring turns agreement to eight digits into
agreement to sixteen. So they only name suspects. Each suspect is then replaced by its residual,
computed from the rows themselves. If nothing but rounding is left, the column is redundant.
Otherwise the fit uses the residual in its place, which spans the same models and is well
conditioned, and the coefficients are mapped back afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.inference import rows
from logitry.inference.algebra import NullSpace, gram_null_space
from logitry.inference.result import Redundancy
from logitry.matrices import Array, Dense, Matrix, Scaling, stack
from logitry.objective import Cholesky, Objective

# A column is suspect when earlier ones explain all but this share of its sum of squares.
SUSPECT = 1e-6
# It is redundant when its residual is under this share of the terms that cancelled to give it.
ROUNDING = 1e-12
MAX_ROUNDS = 12
# The quick screen reads this many rows, and a few more for each column.
SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Basis:
    """An objective on well-conditioned columns, and the way from its θ to the data's own units."""

    objective: Objective  # Redundant columns are not free.
    sizes: Array  # (1 + p,) the typical size of the numbers that each row of θ multiplies
    redundant: tuple[Redundancy, ...] = ()
    mixing: Array | None = None  # The objective's columns are (1, X) times this.

    @classmethod
    def of(cls, objective: Objective, terms: Sequence[str] = ()) -> "Basis":
        """Screen the columns, if there are not too many. `terms` names them in an error."""
        head, size = objective.dataset.head(), objective.shape[0]
        basis = cls(objective, rows.typical_sizes(head, objective.scaling))
        _refuse_extremes(basis.sizes <= 1 / rows.WIDEST_RANGE, terms)
        if size > objective.plan.inference_coefficients:
            return basis
        # Columns that are independent on some rows are so on all, and this usually spares a pass.
        is_clear = _has_no_suspect(basis, head.spread(SAMPLE_ROWS + 8 * size))
        return basis if is_clear else _Search(basis, terms).run()

    @cached_property
    def free(self) -> Array:
        """Which entries of θ are estimated, when the reference class is held at zero."""
        shape, free = self.objective.shape, self.objective.free
        free = np.ones(shape, dtype=bool) if free is None else free.copy()
        if self.objective.family.shift_invariant:
            free[:, 0] = False
        return free

    @cached_property
    def anchored(self) -> Objective:
        """The objective with the reference class held at zero, so that its optimum is unique."""
        return self.objective.with_free(self.free)

    def coefficients(self, theta: Array) -> Array:
        """Map θ, or any (1 + p, ...) stack of directions, to the data's own units."""
        plain = self.objective.scaling.coefficients(theta)
        if self.mixing is None:
            return self.objective.family.widened(plain.copy())
        # A sparse product sums every row in one order, so that tied coefficients stay equal.
        summed = scipy.sparse.csr_array(self.mixing) @ plain.reshape(len(plain), -1)
        return self.objective.family.widened(summed.reshape(plain.shape))

    def theta(self, coefficients: Array) -> Array:
        """Undo `coefficients`."""
        coefficients = self.objective.family.compact(coefficients)
        if self.mixing is not None:
            coefficients = np.linalg.solve(self.mixing, coefficients)
        return self.objective.scaling.theta(coefficients)

    def matrix(self) -> Array:
        """Return `coefficients` as a matrix that acts on θ.ravel()."""
        size, width = self.objective.shape
        directions = np.eye(size * width).reshape(size, width, -1)
        return self.coefficients(directions).reshape(-1, size * width)


def mixed(objective: Objective, mixing: Array) -> Objective:
    """Return the loss on the columns (1, X) times a matrix, which leaves most as they are."""
    terms = np.flatnonzero((mixing != np.eye(len(mixing))).any(axis=0))
    if not len(terms):
        return objective
    swap = partial(_with_residuals, terms=terms, mixtures=mixing[:, terms])
    dataset = replace(objective.dataset.transform(swap), known_totals=objective.totals)
    return replace(objective.anew(dataset, has_intercept(objective)), given=objective.given)


def has_intercept(objective: Objective) -> bool:
    return objective.free is None or bool(objective.free[0].any())


def _refuse_extremes(is_extreme: Array, terms: Sequence[str]) -> None:
    for j in is_extreme[1:].nonzero()[0].tolist():
        raise InputError(
            f"{terms[j] if len(terms) else 'A column'} has a value over {rows.WIDEST_RANGE:g} "
            "times its usual size. If that is a placeholder, mark it as missing."
        )


def _has_no_suspect(basis: Basis, block: Block) -> bool:
    """Say whether every column stands well clear both of the others and of its own rounding."""
    scaling, n_terms = basis.objective.scaling, len(basis.sizes) - basis.objective.family.n_own
    gram = _gram(block, scaling, basis.sizes)[:n_terms, :n_terms]
    # Even the least share that the pivots allow must outweigh the rounding of a column's centre.
    floors = gram[0, 0] * (2 * ROUNDING * scaling.center * scaling.unit)[: n_terms - 1] ** 2
    varies = bool((SUSPECT * gram.diagonal()[1:] > floors).all())
    return varies and Cholesky(gram, basis.free[:n_terms, -1]).smallest_pivot > SUSPECT


class _Search:
    """Replaces suspects by their residuals, round after round, until none is left."""

    def __init__(self, plain: Basis, names: Sequence[str]) -> None:
        self.names = names
        self.plain, self.scaling = plain, plain.objective.scaling
        self.kept = plain.free[:, -1].copy()
        self.mixing = np.eye(len(self.kept))
        self.replaced = np.zeros(len(self.kept), dtype=bool)
        self.units = plain.objective.scaling.units[:, 0]
        self.spreads = self.magnitudes = np.zeros(0)

    def run(self) -> Basis:
        objective, wanted = self.plain.objective, self.kept.copy()
        for _ in range(MAX_ROUNDS):
            (vectors, pins), is_rounding = self._suspects()
            self.kept[pins[is_rounding]] = False
            self._replace(pins, vectors)
            if is_rounding.all():
                break
        dropped = np.flatnonzero(wanted & ~self.kept)
        redundant = tuple(map(self._redundancy, dropped.tolist()))
        near, mixing = np.flatnonzero(self.replaced & self.kept), None
        if len(near):
            mixing = np.where(self.kept, self.mixing, np.eye(len(self.kept)))
            objective = mixed(objective, mixing)
        if len(dropped):
            objective = replace(objective, free=self.kept[:, None].repeat(objective.shape[1], 1))
        sizes = rows.typical_sizes(objective.dataset.head(), objective.scaling)
        return Basis(objective, sizes, redundant, mixing)

    def _suspects(self) -> tuple[NullSpace, Array]:
        """Make one pass. Return the suspects, and which of them are no larger than rounding."""
        terms = np.flatnonzero(self.replaced & self.kept)
        gram = self.plain.objective.dataset.reduce(
            partial(
                _gram,
                scaling=self.scaling,
                sizes=self.plain.sizes,
                terms=terms,
                mixtures=self.mixing[:, terms],
            )
        )
        if not np.isfinite(gram).all():
            objective = self.plain.objective
            objective.evaluate(objective.origin())  # This names a NaN in the data, if there is one.
            _refuse_extremes(~np.isfinite(gram.diagonal()), self.names)
        gram /= max(gram[0, 0], 1e-300)
        if not len(terms):
            self.spreads = np.sqrt(gram.diagonal()) / self.units
            self.magnitudes = np.hypot(self.spreads, np.append(0, self.scaling.center))
        floors = np.minimum(ROUNDING * (self.magnitudes @ np.abs(self.mixing)) * self.units, 1e150)
        is_term = np.arange(len(gram)) < len(gram) - self.plain.objective.family.n_own
        found = gram_null_space(gram, self.kept & is_term, SUSPECT, floors**2)
        return found, (np.sqrt(gram.diagonal()) <= floors)[found.pins]

    def _replace(self, terms: Array, vectors: Array) -> None:
        vectors = vectors * self.units[:, None] / self.units[terms]
        vectors[0] -= np.where(self.replaced[1:], 0, self.scaling.center) @ vectors[1:]
        self.mixing[:, terms] = self.mixing @ vectors
        self.replaced[terms] = True

    def _redundancy(self, term: int) -> Redundancy:
        shares = np.abs(self.mixing[:, term])
        least_spread = 1e-6 * (shares * self.spreads)[1:].max()
        least_constant = 1e-9 * (shares @ self.magnitudes)
        matters = shares * self.spreads > least_spread
        matters[0] = shares[0] > least_constant
        sources = np.flatnonzero(matters[:term])
        factors = tuple((-self.mixing[sources, term]).tolist())
        # The slack covers the sources too slight to name, even in a row that lies well out.
        slack = float(100 * least_spread + 2 * least_constant)
        return Redundancy(term, tuple(sources.tolist()), factors, slack)


def _gram(
    block: Block, scaling: Scaling, sizes: Array, terms: Any = (), mixtures: Any = None
) -> Array:
    """Return the sums of products of the columns, with residuals in the places of `terms`."""
    block = block.on_host()
    with np.errstate(all="ignore"):
        weights = rows.evening_weights(block, scaling, sizes)[:, None]
        if not len(terms):
            return block.X.grams(weights, scaling)[0]
        center, unit = scaling.center.copy(), scaling.unit
        center[terms - 1] = 0
        gram = np.zeros((len(sizes), len(sizes)))
        for tile in rows.tiles(len(block), len(terms) // 4):
            X = _swapped(block.X.rows(tile), terms, mixtures)
            gram += X.grams(weights[tile], Scaling(center, unit))[0]
    return gram


def _with_residuals(block: Block, terms: Array, mixtures: Array) -> Block:
    block = block.on_host()
    return replace(block, X=_swapped(block.X, terms, mixtures))


def _swapped(X: Matrix, terms: Array, mixtures: Array) -> Matrix:
    others = np.setdiff1d(np.arange(X.shape[1]), terms - 1)
    parts = [X.columns(others), Dense(X.mapped(mixtures))]
    return stack(parts, np.argsort(np.concatenate([others, terms - 1])))
