"""Ordinal logit, or proportional odds: logit P(y > k) = w·x - cut_k.

With u and l the log-odds of passing the cuts below and above a case's class, its probability is

    σ(u) - σ(l) = σ(u) σ(-l) (1 - e^-gap),    where gap = u - l is the distance between those cuts.

So a case is two rows of a logistic regression, or one at either end, and each gap has a barrier
that keeps the cuts in order. Nothing is subtracted, so the tails are accurate. The intercept is
minus the first cut, and the gaps are the coefficients of the last columns.

The barrier is the log-partition function of a geometric distribution, whose mean is minus its
slope. While that mean falls by less than half, the divergence is under the step's decrement, as it
is for a logistic row, so the same proofs of a gap hold.
McCullagh (1980), Regression models for ordinal data.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from logitry.datasets import Block
from logitry.errors import InputError
from logitry.families.base import CurvedBlock, Family, largest_ratio
from logitry.families.logit import CurvedLogit, log_probabilities, logit, probabilities
from logitry.matrices import Array, Dense, Scaling, stack

_TINY = np.finfo(float).tiny
# Each gap is a dense column, so memory grows with the rows times the classes.
_MOST_CLASSES = 3_000


@dataclass(frozen=True)
class CurvedOrdinal(CurvedLogit):
    """The logistic rows, and the curvature of each gap's barrier. A sample keeps all of that."""

    barriers: Array
    reaches: Array  # The share by which a unit of each gap changes its barrier's slope.

    def product(self, scaling: Scaling, direction: Array) -> Array:
        product = super().product(scaling, direction)
        product[self._own, 0] += self.barriers * direction[self._own, 0]
        return product

    def hessian(self, scaling: Scaling, dtype: DTypeLike) -> Array:
        hessian = super().hessian(scaling, dtype)
        hessian[self._own, 0, self._own, 0] += self.barriers
        return hessian

    def moments(self, scaling: Scaling) -> Array:
        moments = super().moments(scaling)
        moments[self._own, 1, 0] += self.barriers
        return moments

    def reach(self, scaling: Scaling, step: Array) -> float:
        of_gaps = np.abs(step[self._own, 0]) * self.reaches
        return max(super().reach(scaling, step), of_gaps.max(initial=0))

    def excess_over(self, other: Self) -> float:
        return max(super().excess_over(other), largest_ratio(self.barriers, other.barriers))

    def columns(self, indices: Array) -> Self:
        own = indices[indices >= self.X.shape[1] - len(self.barriers)] - self.X.shape[1]
        kept = super().columns(indices)
        return replace(kept, barriers=self.barriers[own], reaches=self.reaches[own])

    @property
    def _own(self) -> Array:
        return np.arange(-len(self.barriers), 0)


@dataclass(frozen=True)
class Ordinal(Family):
    """A row's label is twice its cut, plus one if the case passes that cut."""

    unbounded: tuple[int, ...] = ()  # The gaps that separation has taken to infinity.

    name = "ordinal"
    is_exponential = True

    @property
    def width(self) -> int:
        return 1

    @property
    def n_own(self) -> int:
        return self.n_classes - 2

    @property
    def n_labels(self) -> int:
        return 2 * self.n_classes - 2

    def cases(self, label_weights: Array) -> Array:
        return np.append(label_weights[::2], label_weights[-1])

    def arranged(self, block: Block) -> Block:
        if self.n_classes > _MOST_CLASSES:
            raise InputError(
                f"The outcome has {self.n_classes:,} classes, and an ordinal fit takes at most "
                f"{_MOST_CLASSES:,}. Round it, or merge neighbouring classes."
            )
        labels = np.column_stack([2 * block.labels - 1, 2 * block.labels]).ravel()
        places = np.flatnonzero((labels >= 0) & (labels < self.n_labels))
        cases, labels = places // 2, labels[places]
        rows = block.rows(cases)
        gaps = Dense(np.where(labels // 2 > np.arange(self.n_own)[:, None], -1.0, 0.0).T)
        return replace(
            rows,
            X=stack([rows.X, gaps]),
            labels=labels,
            offset=None if rows.offset is None else rows.offset[:, :1],
            sets=block.first_row + cases if rows.sets is None else rows.sets,
        )

    def start(self, size: int, label_weights: Array) -> Array:
        """Every row gets each class's share."""
        weights = self.cases(label_weights)
        weights = np.maximum(weights, 1e-12 * weights.sum())
        below, above = np.cumsum(weights)[:-1], np.cumsum(weights[::-1])[-2::-1]
        theta = np.zeros((size, 1))
        theta[0] = np.log(above[0] / below[0])
        gaps = np.log1p(weights[1:-1] / below[:-1]) + np.log1p(weights[1:-1] / above[1:])
        theta[size - self.n_own :, 0] = gaps
        return theta

    def loss_and_gradient(
        self, block: Block, scaling: Scaling, theta: Array
    ) -> tuple[float, Array]:
        loss, gradient = logit(2).loss_and_gradient(self.pairs(block), scaling, theta)
        weights, gaps = self._barriers(block, theta)
        if not (gaps > 0).all():
            return np.inf, gradient
        gradient[len(theta) - self.n_own :, 0] -= weights * _slopes(gaps)
        return loss - float(weights @ _log_widths(gaps)), gradient

    def curved(self, block: Block, scaling: Scaling, theta: Array) -> CurvedBlock:
        values = logit(2).curved(block, scaling, theta).values
        weights, gaps = self._barriers(block, theta)
        slopes = _slopes(gaps)
        reaches = (1 + slopes) * (weights > 0)
        return CurvedOrdinal(block.X, values, block.weights, weights * slopes * reaches, reaches)

    def residuals(self, block: Block, coefficients: Array) -> Array:
        """The two rows of a case differ only in its gap's column, so they can carry its barrier."""
        slopes, by_label = _slopes(self._barriers(block, coefficients)[1]), np.zeros(self.n_labels)
        by_label[1:-1:2], by_label[2::2] = -slopes, slopes
        return logit(2).residuals(self.pairs(block), coefficients) + by_label[block.labels, None]

    def _barriers(self, block: Block, theta: Array) -> tuple[Array, Array]:
        """Return the weight of each class between two cuts, and its gap."""
        gaps = theta[len(theta) - self.n_own :, 0].copy()
        gaps[list(self.unbounded)] = np.inf
        return np.bincount(block.labels, block.weights, self.n_labels)[2::2], gaps

    # From θ to the model and back.

    @property
    def n_activations(self) -> int:
        return self.n_classes - 1

    def widened(self, compact: Array) -> Array:
        size = len(compact) - self.n_own
        wide = compact[:size].repeat(self.n_activations, axis=1)
        wide[0, 1:] -= compact[size:, 0].cumsum(axis=0)
        return wide

    def compact(self, wide: Array) -> Array:
        return np.concatenate([wide[:, :1], -np.diff(wide[0])[:, None]])

    # Separation.

    def pairs(self, block: Block) -> Block:
        return replace(block, labels=block.labels & 1)

    def beyond(self, direction: Array) -> Self:
        gaps = direction[len(direction) - self.n_own :, 0]
        return replace(self, unbounded=tuple(np.flatnonzero(gaps > 0).tolist()))

    def certain(self, block: Block, closed: Array) -> tuple[Array, int]:
        is_middle = (block.labels & 1 == 1) & (block.labels < self.n_labels - 1)
        is_first = ~np.append(False, is_middle)[:-1]
        other = np.where(is_middle, np.roll(closed, -1), closed)
        perfect = (block.labels[is_first & closed & other] + 1) // 2
        return np.bincount(perfect, minlength=self.n_classes), int(
            (is_first & (closed ^ other)).sum()
        )

    # Prediction, from (n, K - 1) log-odds of passing each cut.

    def log_probabilities(self, A: Array) -> Array:
        stays, passes = log_probabilities(A.reshape(-1, 1)).T.reshape(2, *A.shape)
        logs = np.zeros((len(A), self.n_classes))
        logs[:, :-1] += stays
        logs[:, 1:] += passes
        logs[:, 1:-1] += _log_widths(_gaps(A))
        return logs

    def probabilities(self, A: Array) -> Array:
        return np.exp(self.log_probabilities(A))

    def likeliest(self, A: Array, cut: float = 0.0) -> Array:
        is_binary = self.n_classes == 2
        return logit(2).likeliest(A, cut) if is_binary else self.log_probabilities(A).argmax(axis=1)

    def slopes(self, chances: Array, k: int) -> Array:
        below, above = _tails(chances)
        cuts = np.arange(self.n_activations)
        return below * above * ((cuts == k - 1) * 1.0 - (cuts == k))

    def curving(self, chances: Array, k: int, rates: Array) -> Array:
        below, above = _tails(chances)
        return self.slopes(chances, k) * (below - above) * rates

    def log_odds(self, A: Array) -> tuple[Array, Array]:
        logs, (stays, passes) = self.log_probabilities(A), probabilities(A.reshape(-1, 1)).T
        barriers, cuts = _slopes(_gaps(A)), np.arange(self.n_activations)
        rest = -np.expm1(logs[:, 1:-1])
        slopes = np.zeros((len(A), self.n_classes, self.n_activations))
        slopes[:, 0, 0], slopes[:, -1, -1] = -1, 1
        slopes[:, cuts[1:], cuts[:-1]] = (stays.reshape(A.shape)[:, :-1] + barriers) / rest
        slopes[:, cuts[1:], cuts[1:]] = -(passes.reshape(A.shape)[:, 1:] + barriers) / rest
        odds = np.column_stack([-A[:, 0], logs[:, 1:-1] - np.log(rest), A[:, -1]])
        return odds[:, self.reported], slopes[:, self.reported]


def _gaps(A: Array) -> Array:
    return np.maximum(A[:, :-1] - A[:, 1:], _TINY)


def _log_widths(gaps: Array) -> Array:
    """log(1 - e^-gap), accurate for any gap."""
    with np.errstate(divide="ignore"):
        return np.where(gaps < 1, np.log(-np.expm1(-gaps)), np.log1p(-np.exp(-gaps)))


def _slopes(gaps: Array) -> Array:
    """The derivative of that."""
    return np.exp(-gaps) / -np.expm1(-gaps)


def _tails(chances: Array) -> tuple[Array, Array]:
    """The probabilities of staying under each cut, and of passing it."""
    return chances.cumsum(axis=1)[:, :-1], chances[:, ::-1].cumsum(axis=1)[:, -2::-1]
