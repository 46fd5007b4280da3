"""Conditional logit: the likelihood of which rows of a set are its cases, given how many are.

Whatever all rows of a set share cancels, so each row is taken less the set's first case. A column
that is constant within every set then becomes zero, and is found redundant like any other.
Breslow and Day (1980), Statistical Methods in Cancer Research, volume 1, chapter 7; McFadden
(1974), Conditional logit analysis of qualitative choice behavior.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from logitry.core.sets import CONTROL, FIRST_CASE, Chances, conditional_loss, conditional_product
from logitry.datasets import Block, merge_all
from logitry.errors import InputError, LogitryError
from logitry.families.base import CurvedBlock, Family, weigh
from logitry.families.logit import Binomial
from logitry.matrices import Array, Scaling, row_differences

# The Hessian is formed from dense tiles of about this many cells, which stay in the cache.
_TILE_CELLS = 1 << 16
# The pairs of a case and a control in one block may have this many cells.
_MOST_PAIR_CELLS = 300_000_000
# A set's rows times its cases, or its controls if fewer. At this size a fit takes a minute or so.
_MOST_SET_WORK = 100_000_000


@dataclass(frozen=True)
class CurvedSets(CurvedBlock):
    """`values` is the variance of each row's being a case. The rows of a set pull on each other."""

    labels: Array
    chances: Chances
    activations: Array

    def times(self, D: Array) -> Array:
        return conditional_product(self.labels, self.weights, self.chances, D)

    def hessian(self, scaling: Scaling, dtype: DTypeLike) -> Array:
        (n_rows, n_columns), starts = self.X.shape, _starts(self.labels)
        wanted = np.arange(0, n_rows, max(_TILE_CELLS // (1 + n_columns), 4 * n_columns))
        firsts = np.unique(starts[starts.searchsorted(wanted, "right") - 1])
        hessian = np.zeros((1 + n_columns, 1) * 2)
        if n_rows:
            tiles = map(slice, firsts, [*firsts[1:], n_rows])
            hessian[1:, 0, 1:, 0] = merge_all(map(partial(self._of_tile, scaling), tiles))
        return hessian

    def _of_tile(self, scaling: Scaling, tile: slice) -> Array:
        Z = np.multiply(self.X.rows(tile).to_dense(), scaling.unit, order="C")
        weights = None if self.weights is None else self.weights[tile]
        chances = Chances(*(each[:, tile] for each in self.chances))
        products = Z.T @ conditional_product(self.labels[tile], weights, chances, Z)
        return (products + products.T) / 2

    def reach(self, scaling: Scaling, step: Array) -> float:
        moves = self.X.affine(scaling.coefficients(step))[:, 0]
        if not np.isfinite(moves).all():
            return np.inf
        moves[self.diagonal()[:, 0] == 0] = np.nan
        return self._widest(moves)

    def excess_over(self, other: Self) -> float:
        return float(np.exp(self._widest((self.activations - other.activations)[:, 0])))

    def _widest(self, moves: Array) -> float:
        """Bound how far moves of the rows, where not NaN, part any two choices of a set's cases.

        Those differ in no more rows than there are cases, or controls.
        """
        if not len(starts := _starts(self.labels)):
            return 0
        spans = np.fmax.reduceat(moves, starts) - np.fmin.reduceat(moves, starts)
        return float(np.fmax.reduce(spans * np.minimum(*_counts(self.labels)), initial=0))


@dataclass(frozen=True)
class Conditional(Binomial):
    """A softmax over the ways to choose a set's cases. Rows are labelled as in the core.

    It predicts from the log-odds of being chosen.
    """

    name = "conditional"
    is_cross_entropy = False
    # A row's covariances with the others of its set are negative, and add up to minus its variance.
    most_curvature = 1 / 2
    in_sets = True

    @property
    def n_labels(self) -> int:
        return 3

    def cases(self, label_weights: Array) -> Array:
        """A set is one case, whatever its size."""
        return label_weights[FIRST_CASE:]

    def arranged(self, block: Block) -> Block:
        """Sets of cases alone, or of controls alone, say nothing, and are left out."""
        rows, labels, firsts = _by_set(block.sets, block.labels == 1)
        _refuse_huge_sets(labels)
        offset = None if block.offset is None else block.offset[rows] - block.offset[firsts]
        taken = block.columns(np.arange(0)).rows(rows)
        X = row_differences(block.X, rows, firsts)
        return replace(taken, X=X, labels=labels, offset=offset)

    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        loss, chances = conditional_loss(block.labels, block.weights, A)
        residuals = np.where(block.labels == CONTROL, chances.given[1], -chances.given[0])
        return loss, weigh(residuals[:, None], block.weights)

    def curvature(self, A: Array, block: Block) -> CurvedBlock:
        chances = conditional_loss(block.labels, None, A)[1]
        variances = (chances.given[0] * chances.given[1])[:, None]
        return CurvedSets(block.X, variances, block.weights, block.labels, chances, A)

    start, loss_and_gradient, curved = Family.start, Family.loss_and_gradient, Family.curved

    # Testing, on whole sets as they were given.

    def misses(self, block: Block, A: Array) -> Array:
        """Weigh the sets, those where some control ranks as high as a case, and those by chance."""
        rows, labels, _ = _by_set(block.sets, block.labels == 1)
        if not len(starts := _starts(labels)):
            return np.zeros(3)
        scores, (n_cases, n_controls) = A[rows, 0], _counts(labels)
        worst = np.minimum.reduceat(np.where(labels == CONTROL, np.inf, scores), starts)
        rival = np.maximum.reduceat(np.where(labels == CONTROL, scores, -np.inf), starts)
        factorials = np.append(0, np.log(1 + np.arange(len(labels))).cumsum())
        lucky = np.exp(
            factorials[n_cases] + factorials[n_controls] - factorials[n_cases + n_controls]
        )
        return (
            np.array([np.ones(len(starts)), rival >= worst, 1 - lucky])
            @ block.frequencies[rows[starts]]
        )

    def tested(self, block: Block, A: Array) -> tuple[Array, float, Array, Array]:
        """Return the rows of the sets that vary, and their loss. Given the number of cases in its
        set, each row also gets its log-probabilities, and whether it ranks among that many."""
        rows, labels, _ = _by_set(block.sets, block.labels == 1)
        loss, chances = conditional_loss(labels, block.frequencies[rows], A[rows])
        is_top = np.empty(len(rows), np.intp)
        ranks = np.lexsort((labels, -A[rows, 0], np.cumsum(labels == FIRST_CASE)))
        is_top[ranks] = labels != CONTROL
        return rows, loss, np.log(chances.given.T.clip(np.finfo(float).tiny)), is_top

    # Separation.

    def pairs(self, block: Block) -> Block:
        """Each control less each case of its set, which should score below zero."""
        cases, controls = _pairs(block)
        offset = None if block.offset is None else block.offset[controls] - block.offset[cases]
        weights = None if block.weights is None else block.weights[cases]
        X = row_differences(block.X, controls, cases)
        return Block(X, np.zeros(len(cases), np.int32), weights, offset)

    def closing(self, block: Block, closed: Array) -> Block:
        """A row all of whose pairs are closed is certain, so the others make a set without it."""
        is_open, starts = _is_open(block, closed), block.labels == FIRST_CASE
        kept = np.flatnonzero(is_open)
        rows, labels, _ = _by_set(starts.cumsum()[kept], block.labels[kept] != CONTROL)
        return replace(block.rows(kept[rows]), labels=labels)

    def certain(self, block: Block, closed: Array) -> tuple[Array, int]:
        is_case = block.labels[~_is_open(block, closed)] != CONTROL
        return np.bincount(is_case, minlength=2), 0


def count_sets(block: Block) -> tuple[int, int]:
    """Count the sets whose outcome varies, and the others."""
    varies = _sizes(block.sets, block.labels == 1)[2]
    return int(varies.sum()), int((~varies).sum())


def _sizes(sets: Any, is_case: Array) -> tuple[Array, Array, Array]:
    """Number each row's set from zero. Return that, and the sets' sizes and whether each varies."""
    numbers = np.cumsum(np.diff(sets, prepend=-1) != 0) - 1
    sizes, n_cases = np.bincount(numbers), np.bincount(numbers, is_case)
    return numbers, sizes, (n_cases > 0) & (n_cases < sizes)


def _by_set(sets: Any, is_case: Array) -> tuple[Array, Array, Array]:
    """Order the rows of the sets that vary. Return them, their labels, and their first cases."""
    numbers, sizes, varies = _sizes(sets, is_case)
    rows = np.argsort(2 * numbers - is_case, kind="stable")
    rows, sizes = rows if varies.all() else rows[varies[numbers]], sizes[varies]
    labels, starts = is_case[rows].astype(np.int32), np.cumsum(sizes) - sizes
    labels[starts] = FIRST_CASE
    return rows, labels, rows[starts].repeat(sizes)


def _starts(labels: Array) -> Array:
    return np.flatnonzero(labels == FIRST_CASE)


def _counts(labels: Array) -> tuple[Array, Array]:
    """The cases and the controls of each set."""
    starts = _starts(labels)
    n_controls = np.add.reduceat(labels == CONTROL, starts, dtype=np.intp)
    return np.diff(starts, append=len(labels)) - n_controls, n_controls


def _refuse_huge_sets(labels: Array) -> None:
    if len(labels) ** 2 <= _MOST_SET_WORK:
        return
    sizes = np.add(*(counts := _counts(labels)))
    if (work := sizes * np.minimum(*counts)).max() > _MOST_SET_WORK:
        raise InputError(
            f"A set of {sizes[work.argmax()]:,} rows has too many cases and controls for the exact "
            "conditional likelihood. With sets this large, put a factor for them in a plain fit."
        )


def _pairs(block: Block) -> tuple[Array, Array]:
    if not len(block):
        return np.arange(0), np.arange(0)
    n_cases, n_controls = _counts(block.labels)
    n_pairs = n_cases * n_controls
    if n_pairs.sum() * (1 + block.X.n_cells / len(block)) > _MOST_PAIR_CELLS:
        raise LogitryError(
            "The cases seem to be separated from the controls, but the sets are too large to check "
            "that. Use a penalty such as alpha=0.01 or, with sets this large, a factor for them."
        )
    owner = np.arange(len(n_pairs)).repeat(n_pairs)
    places = np.arange(len(owner)) - (n_pairs.cumsum() - n_pairs)[owner]
    case, control = np.divmod(places, n_controls[owner])
    starts = _starts(block.labels)[owner]
    return starts + case, starts + n_cases[owner] + control


def _is_open(block: Block, closed: Array) -> Array:
    is_open = np.zeros(len(block), bool)
    for rows in _pairs(block):
        is_open[rows[~closed]] = True
    return is_open
