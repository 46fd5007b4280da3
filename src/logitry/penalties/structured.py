"""An elastic net with limits, orderings, or norms over groups of coefficients.

The part with corners is Σ ‖l1 θ‖₂ over the groups, and infinite outside the limits. Without groups
each coefficient is its own, which is the lasso. The arithmetic is in core/structured.cpp.
Yuan and Lin (2006), Model selection and estimation in regression with grouped variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitry.caching import cached_property
from logitry.core import sweeps
from logitry.core.structured import Face, Layout, Net
from logitry.matrices import Array
from logitry.penalties.base import Penalty


@dataclass(frozen=True)
class StructuredNet(Penalty):
    """The rows of one chain have the same limits and strengths, and are in one of the `blocks`."""

    low: Array  # Shaped like θ.
    high: Array
    blocks: Array  # (1 + p,) numbers the rows that enter a model together.
    chains: tuple[Array, ...]  # Rows along which θ may not fall.
    is_grouped: bool  # Whether a block has one norm, over all classes.

    @cached_property
    def smooth_rows(self) -> Array:
        return self._is_open & (self.l1 == 0)

    @property
    def is_separable(self) -> bool:
        return not (self.is_grouped or self.chains)

    @cached_property
    def limits(self) -> sweeps.Limits:
        return None if self._is_open.all() else (self.low, self.high)

    def times(self, factor: float) -> "StructuredNet":
        other = replace(self, l2=self.l2 * factor, l1=self.l1 * factor)
        vars(other).update(_layout=self._layout, _is_open=self._is_open)
        return other

    def narrowed(self, share: float) -> "StructuredNet":
        return replace(self, low=share * self.low, high=share * self.high)

    def rows(self, indices: Array) -> "StructuredNet":
        if len(indices) == len(self.l2) and (indices[1:] > indices[:-1]).all():
            return self
        places = np.full(len(self.l2), -1)
        places[indices] = np.arange(len(indices))
        chains = tuple(places[chain] for chain in self.chains if places[chain[0]] >= 0)
        parts = {name: getattr(self, name)[indices] for name in ("l2", "l1", "low", "high")}
        blocks = np.unique(self.blocks[indices], return_inverse=True)[1]
        return replace(self, **parts, blocks=blocks, chains=chains)

    def whole(self, rows: Array) -> Array:
        return np.bincount(self.blocks, rows)[self.blocks] > 0

    def nearest(self, theta: Array) -> Array:
        return self._net.nearest(theta) if self.limits else theta

    def value(self, theta: Array) -> float:
        return self._net.change(np.zeros(theta.shape), theta)

    def change(self, before: Array, after: Array) -> float:
        return self._net.change(before, after)

    def proximal_step(self, theta: Array, slope: Array, rates: Array) -> Array:
        """A block takes the one rate, in the units of its norm, that none of its own exceeds."""
        return self._net.proximal_step(theta, slope, rates)

    def subgradient(self, theta: Array, slope: Array) -> Array:
        return self._net.subgradient(theta, slope)

    def urgency(self, gradient: Array) -> Array:
        return self._net.urgency(gradient, self.exempt | self.smooth_rows[:, 0])

    def conjugate_gaps(self, theta: Array, gradient: Array, slack: Array) -> list[Sequence[float]]:
        return self._net.gaps(theta, gradient, slack)

    def best_shifts(self, theta: Array, rows: Array) -> Array:
        shifts = theta.mean(axis=1, keepdims=True)
        if not self.is_grouped:
            shifts = np.where(
                self.l1 > 0, sweeps.best_shifts(theta, self.l1, self.l2, rows), shifts
            )
        if self.limits:
            least = (theta - self.high).max(axis=1, keepdims=True)
            shifts = np.clip(shifts, least, (theta - self.low).min(axis=1, keepdims=True))
            shifts[self._layout.chained] = 0
        return shifts * rows

    def face(self, theta: Array, free: Array) -> Face:
        return Face(self._net, theta, free)

    def sums(self, values: Array) -> Array:
        """Give each row the sum over its block."""
        return np.bincount(self.blocks, values.sum(axis=1))[self.blocks, None]

    def turned(self, theta: Array, pull: Array) -> Array:
        """Keep each group's norm, and turn it to where its gradient lies along the pull."""
        aim = np.divide(pull, self.l1**2, np.zeros(pull.shape), where=self.l1 > 0)
        own, other = (self.sums((self.l1 * each) ** 2) for each in (theta, aim))
        return np.divide(aim * np.sqrt(own), np.sqrt(other), theta.copy(), where=other > 0)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.low, self.high, self.blocks, self.chains, self.is_grouped)

    @cached_property
    def _net(self) -> Net:
        return Net(self.l1, self.l2, self._layout)

    @cached_property
    def _is_open(self) -> Array:
        """(1 + p, 1): the rows with neither limits nor an order."""
        is_open = ((self.low == -np.inf) & (self.high == np.inf)).all(axis=1, keepdims=True)
        is_open[self._layout.chained] = False
        return is_open
