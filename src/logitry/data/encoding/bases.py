"""Polynomial and spline bases, equal to R's `poly`, `bs` and `ns`.

A basis learns a few numbers from the distribution of the training values and keeps them, so that
new rows get the same curves.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.data.formulas.calls import Mention
from logitry.errors import InputError
from logitry.moved import admit_old_splines

MAX_DEGREE = 20
MAX_KNOTS = 1_000
MAX_DISTINCT = 250_000


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distinct values of a variable, in order, with their weights.

    Past `MAX_DISTINCT`, values lose their last bits until few enough remain. Coarser grids nest in
    finer ones, so the result is the same however the rows were cut into chunks.
    """

    values: np.ndarray
    weights: np.ndarray
    low: float
    high: float
    lost_bits: int = 0

    @staticmethod
    def of(values: np.ndarray, weights: np.ndarray | None) -> Distribution:
        weights = np.ones(len(values)) if weights is None else weights
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        return Distribution(values, weights, float(low), float(high))._pooled()

    def __add__(self, other: Distribution) -> Distribution:
        return Distribution(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.weights, other.weights]),
            min(self.low, other.low),
            max(self.high, other.high),
            max(self.lost_bits, other.lost_bits),
        )._pooled()

    def _pooled(self) -> Distribution:
        order = np.argsort(self.values)
        bits, lost = (self.values[order] + 0.0).view(np.int64), self.lost_bits
        while np.count_nonzero(np.diff(bits >> lost)) >= MAX_DISTINCT:
            lost += 1
        cells = bits >> lost
        starts = np.flatnonzero(np.diff(cells, prepend=cells[:1] ^ 1))
        middles = ((cells[starts] << lost) | ((1 << lost) >> 1)).view(float)
        weights = np.add.reduceat(self.weights[order], starts)
        return Distribution(middles, weights, self.low, self.high, lost)

    def quantiles(self, shares: np.ndarray, low: float, high: float) -> np.ndarray:
        """R's default quantiles of the values from `low` to `high`, each repeated by its weight."""
        values = np.clip(self.values, self.low, self.high)
        inside = (values >= low) & (values <= high)
        values, weights = values[inside], self.weights[inside]
        if not len(values):
            return np.full(len(shares), low)
        counts = weights / min(1.0, weights.min())
        last = np.cumsum(counts) - 1
        ranks = np.column_stack([last - (counts - 1), last]).ravel()
        places = shares * last[-1]
        # Just short of a whole rank, a value would fall on the other side of its own quantile.
        places = np.where(np.abs(places - places.round()) <= 1e-15 * places, places.round(), places)
        return np.interp(places, ranks, values.repeat(2))

    def edges(self, n_bins: int, right: bool = True) -> np.ndarray:
        """The quantiles between bins of equal weight, but for those that would leave one empty."""
        edges = self.quantiles(np.arange(1, n_bins) / n_bins, self.low, self.high)
        values = np.clip(self.values, self.low, self.high)
        below, first = np.unique(values.searchsorted(edges, "right" if right else "left"), True)
        edges = edges[first[(below > 0) & (below < len(values))]]
        return np.unique([*map(self._roundest, edges)]) if self.lost_bits else edges

    def _roundest(self, value: float) -> float:
        """The shortest number in the same cell of the grid. Tied rows are likely to hold it."""
        options = np.array([0.0, *(float(f"{value:.{digits}e}") for digits in range(17))])
        cells = options.view(np.int64) >> self.lost_bits
        return options[(cells == cells[-1]).argmax()]


@dataclass(frozen=True)
class Polynomial:
    """Orthonormal polynomials from their three-term recurrence, or plain powers if it is empty."""

    degree: int
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        _whole("degree", self.degree, 1, MAX_DEGREE)
        sizes = len(self.centres), len(self.norms)
        finite = np.isfinite(self.centres + self.norms).all()
        if sizes not in ((0, 0), (self.degree, self.degree + 1)) or not finite or 0 in self.norms:
            raise InputError("the values are too large or too close together for a polynomial")

    @property
    def width(self) -> int:
        return self.degree

    def __call__(self, x: np.ndarray, derivative: bool = False) -> np.ndarray:
        if not self.norms:
            powers = np.arange(1, self.degree + 1)
            return powers * x[:, None] ** (powers - 1) if derivative else x[:, None] ** powers
        values, slopes = np.zeros((2, self.degree + 2, len(x)))
        values[1] = 1 / self.norms[0]
        for k, centre in enumerate(self.centres, start=1):
            before, after = self.norms[k - 1 : k + 1]
            values[k + 1] = ((x - centre) * values[k] - before * values[k - 1]) / after
            if derivative:
                slopes[k + 1] = (
                    (x - centre) * slopes[k] + values[k] - before * slopes[k - 1]
                ) / after
        return (slopes if derivative else values)[2:].T


@dataclass(frozen=True)
class Spline:
    """B-splines, less the first. A natural spline is straight beyond its boundary."""

    degree: int
    knots: tuple[float, ...]
    boundary: tuple[float, float]
    natural: bool

    def __new__(cls, *fields: Any, **named: Any) -> Spline:
        if not (fields or named):  # Only a pickle of 0.1.0, and it holds SciPy's curves too.
            admit_old_splines()
        return super().__new__(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spline, astuple(self)

    def __post_init__(self) -> None:
        _whole("degree", self.degree, *((3, 3) if self.natural else (1, MAX_DEGREE)))
        _whole("the number of knots", len(self.knots), 0, MAX_KNOTS)
        low, high = self.boundary
        if not -1e150 < low < high < 1e150 or high - low < 1e-150:
            raise InputError(f"a spline cannot span the range from {low:g} to {high:g}")
        inside = all(low < knot < high for knot in self.knots)
        repeats = max(Counter(self.knots).values(), default=0)
        if not inside or repeats > self.degree or list(self.knots) != sorted(self.knots):
            raise InputError(
                f"its knots must lie apart, strictly between {low:g} and {high:g}. "
                "Where many values are tied, lower df or choose the knots with knots=[...]"
            )

    @property
    def width(self) -> int:
        return len(self.knots) + (1 if self.natural else self.degree)

    def __call__(self, x: np.ndarray, derivative: bool = False) -> np.ndarray:
        inside = np.clip(x, *self.boundary) if self.natural else x
        values = self.curves(inside, nu=int(derivative))
        if not derivative and (beyond := x != inside).any():
            values[beyond] += (x - inside)[beyond, None] * self.curves(inside[beyond], nu=1)
        return values

    @cached_property
    def curves(self) -> Any:
        from scipy.interpolate import BSpline

        low, high = self.boundary
        knots = [low] * (self.degree + 1) + list(self.knots) + [high] * (self.degree + 1)
        mixture = np.eye(len(self.knots) + self.degree + 1)[:, 1:]
        if self.natural:  # Keep the combinations that have no curvature at the boundary.
            curvature = BSpline(knots, mixture, self.degree)(self.boundary, nu=2)
            mixture = mixture @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
        return BSpline(knots, mixture, self.degree)


Basis = Polynomial | Spline


def learn_basis(mention: Mention, distribution: Distribution) -> Basis:
    options = dict(mention.options)
    try:
        if mention.function == "poly":
            return _polynomial(distribution, **options)
        return _spline(distribution, mention.function == "ns", **options)
    except InputError as error:
        raise InputError(f"Cannot build {mention.name}: {error}.") from None


def _polynomial(distribution: Distribution, degree: Any = 1, raw: Any = False) -> Polynomial:
    _whole("degree", degree, 1, MAX_DEGREE)
    if not isinstance(raw, bool):
        raise InputError("raw must be True or False")
    if raw:
        return Polynomial(degree)
    x, weights = distribution.values, distribution.weights
    if degree >= len(x):
        raise InputError(f"the degree must be less than the number of distinct values, {len(x)}")
    centres, norms = [], [np.sqrt(weights.sum())]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    with np.errstate(all="ignore"):
        for _ in range(degree):
            centres.append(weights @ (x * current**2))
            following = (x - centres[-1]) * current - norms[-1] * previous
            norms.append(np.sqrt(weights @ following**2))
            previous, current = current, following / norms[-1]
    return Polynomial(degree, tuple(map(float, centres)), tuple(map(float, norms)))


def _spline(
    distribution: Distribution,
    natural: bool,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    boundary: Any = None,
) -> Spline:
    _whole("degree", degree, 1, MAX_DEGREE)
    boundary = (distribution.low, distribution.high) if boundary is None else boundary
    if not isinstance(boundary, tuple) or len(boundary) != 2:
        raise InputError("boundary must be two numbers, as in boundary=[0, 100]")
    if isinstance(knots, str | bool):
        raise InputError("knots must be numbers, as in knots=[30, 50]")
    if df is not None:
        if knots is not None:
            raise InputError("give df or knots, not both")
        fewest = 1 if natural else degree
        _whole("df", df, fewest, MAX_KNOTS)
        knots = distribution.quantiles(np.linspace(0, 1, df - fewest + 2)[1:-1], *boundary)
    knots = np.sort(np.array(() if knots is None else knots, dtype=float, ndmin=1))
    return Spline(degree, tuple(knots.tolist()), boundary, natural)


def _whole(name: str, value: Any, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
