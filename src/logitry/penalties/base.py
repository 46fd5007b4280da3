"""What a penalty must supply.

A penalty is a ridge Σ l2 θ² / 2 plus a convex part with corners. The ridge belongs to the smooth
part of the objective, so every gradient and slope here includes it, and the methods are about the
corners alone. Arrays are shaped like θ, and strengths are (1 + p, 1).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from logitry.caching import cached_property
from logitry.core.structured import Face
from logitry.core.sweeps import Limits
from logitry.matrices import Array


@dataclass(frozen=True)
class Penalty(ABC):
    l2: Array
    l1: Array  # Of each row's absolute values, or of its part in a norm.

    @property
    @abstractmethod
    def smooth_rows(self) -> Array:
        """A (1 + p, 1) mask of the rows of θ that meet no corner."""

    @abstractmethod
    def times(self, factor: float) -> Self: ...

    @abstractmethod
    def rows(self, indices: Array) -> Self:
        """Return the penalty on some rows of θ, the others being zero."""

    @abstractmethod
    def value(self, theta: Array) -> float: ...

    @abstractmethod
    def proximal_step(self, theta: Array, slope: Array, rates: Array) -> Array:
        """Minimise the slope's line, plus the penalty, plus Σ (move² / rate) / 2."""

    @abstractmethod
    def subgradient(self, theta: Array, slope: Array) -> Array:
        """Return the least sum of the slope and a subgradient. It is zero at an optimum."""

    @abstractmethod
    def urgency(self, gradient: Array) -> Array:
        """Return (1 + p,): the multiple of the penalty that would just hold each row at zero."""

    @abstractmethod
    def conjugate_gaps(self, theta: Array, gradient: Array, slack: Array) -> list[Sequence[float]]:
        """Return pairs: a factor s that puts -s g where the whole penalty P has a finite conjugate,
        and P(θ) + P*(-s g) + s θ·g. Here g is the gradient less the ridge's part, give or take the
        slack."""

    @abstractmethod
    def change(self, before: Array, after: Array) -> float:
        """Subtract two values in a way that loses little to rounding."""

    @abstractmethod
    def best_shifts(self, theta: Array, rows: Array) -> Array:
        """Return what is best taken from all classes alike, in the rows that a mask allows."""

    def face(self, theta: Array, free: Array) -> Face:
        """Return the smooth piece that θ lies in."""
        raise NotImplementedError("The core knows the faces of a plain lasso by itself.")

    def nearest(self, theta: Array) -> Array:
        """Return the nearest θ that is not forbidden. The other methods are asked of no other."""
        return theta

    def narrowed(self, share: float) -> Self:
        """Return the penalty with this share of each limit."""
        return self

    def whole(self, rows: Array) -> Array:
        """Widen a mask of rows to all that must be solved for together with them."""
        return rows

    def violation(self, theta: Array, slope: Array, curvature: Array) -> float:
        """Return the squared size of `subgradient`, in units of the curvature."""
        return float((self.subgradient(theta, slope) ** 2 / curvature)[curvature > 0].sum())

    @cached_property
    def is_smooth(self) -> bool:
        return np.count_nonzero(self.smooth_rows) == len(self.l2)

    @property
    def is_separable(self) -> bool:
        """Whether it is only l1 |θ| within `limits`, so that each coefficient can move alone."""
        return False

    @property
    def limits(self) -> Limits:
        """None unless some θ is forbidden."""
        return None

    @cached_property
    def exempt(self) -> Array:
        """A (1 + p,) mask of the rows of θ that are not penalised."""
        return ((self.l1 == 0) & (self.l2 == 0))[:, 0]

    @cached_property
    def strength(self) -> float:
        """A number that is proportional to `alpha` along a path."""
        return self.l1.max() or self.l2.max()
