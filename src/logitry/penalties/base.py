"""What a penalty must supply.

A penalty is a ridge Σ l2 θ² / 2 plus a convex part with corners. The ridge belongs to the smooth
part of the objective, so every gradient and slope here includes it, and the methods are about the
corners alone. Arrays are shaped like θ, and strengths are (1 + p, 1).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from logitry.caching import cached_property
from logitry.core.storage import SparsePart
from logitry.matrices import Array


class Kinks(NamedTuple):
    """Where each coefficient meets a corner along a step."""

    lengths: Array  # As a share of the step, or infinite.
    places: Array | float  # The coefficient's value there.
    jumps: Array  # The rise in the slope along the step on passing it.


@dataclass(frozen=True)
class Penalty(ABC):
    l2: Array

    # Between its corners such a penalty is only a tilt, so Newton's method can cross a whole face.
    is_piecewise_linear: ClassVar[bool] = False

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

    def change(self, before: Array, after: Array) -> float:
        """The last digits of a fit need a way to do this that loses less to rounding."""
        return self.value(after) - self.value(before)

    def signs(self, theta: Array) -> Array:
        """Number the smooth pieces in which the coefficients lie, with zero for a corner."""
        return np.sign(theta)

    def violation(self, theta: Array, slope: Array, curvature: Array) -> float:
        """Return the squared size of `subgradient`, in units of the curvature."""
        return float((self.subgradient(theta, slope) ** 2 / curvature)[curvature > 0].sum())

    def kinks(self, theta: Array, step: Array) -> Kinks:
        raise NotImplementedError("Only a piecewise linear penalty is asked.")

    def best_shifts(self, theta: Array, rows: Array) -> Array | float:
        """Return what is best taken from all classes alike, in the rows that a mask allows."""
        return 0.0

    def sweep_columns(self, columns: SparsePart, rows: Any, model: Any, theta: Array) -> bool:
        """Improve θ in place by coordinate descent, if the core can for this kind, from the rows'
        curvature and a (diagonal, slope) pair."""
        return False

    @cached_property
    def is_smooth(self) -> bool:
        return np.count_nonzero(self.smooth_rows) == len(self.l2)

    @cached_property
    def exempt(self) -> Array:
        """A (1 + p,) mask of the rows of θ that are not penalised."""
        return (self.smooth_rows & (self.l2 == 0))[:, 0]

    @property
    def strength(self) -> float:
        """A number that is proportional to `alpha` along a path."""
        return self.l2.max()
