"""How well one class's log-odds rank and calibrate: ROC, AUC, KS, calibration and net benefit.

All of these follow from the weight of the class, and of the rest, at each score. Rows can therefore
be merged block by block. Past a limit, neighbouring scores are pooled to bound memory, which moves
the AUC by about the share of the weight in one pool.
"""

from dataclasses import dataclass

import numpy as np

from logitry.caching import cached_property
from logitry.datasets import Block, MemoryDataset
from logitry.matrices import Dense
from logitry.objective import Objective
from logitry.solvers import Newton, solve

_CALIBRATION_GROUPS = 10
_ROC_POINTS = 500
_LINE_TOL = 1e-12
# From the ideal line, Newton's method needs about four steps. After one this short, it has arrived.
_QUICK_STEPS, _ARRIVED = 8, 1e-6
#: The probabilities from which one might act, for the net benefit.
THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class Scores:
    """`hits` is the weight of the class at each log-odds, and `misses` that of the rest."""

    log_odds: np.ndarray
    hits: np.ndarray
    misses: np.ndarray

    def merge(self, other: "Scores", limit: int) -> "Scores":
        both = Scores(
            np.concatenate([self.log_odds, other.log_odds]),
            np.concatenate([self.hits, other.hits]),
            np.concatenate([self.misses, other.misses]),
        )
        return both.in_order().pooled(limit // 2) if len(both.hits) > limit else both

    def in_order(self) -> "Scores":
        """Each different score once, rising. The methods below expect this form."""
        log_odds, group = np.unique(self.log_odds, return_inverse=True)
        return Scores(log_odds, np.bincount(group, self.hits), np.bincount(group, self.misses))

    def pooled(self, size: int) -> "Scores":
        if len(self.hits) <= size:
            return self
        weights = self.hits + self.misses
        starts = _equal_parts(weights, size)
        hits, misses, total = (
            np.add.reduceat(each, starts)
            for each in (self.hits, self.misses, weights * self.log_odds)
        )
        # A pool of one keeps its exact score, to tie with its equals in later blocks.
        alone = np.diff(starts, append=len(weights)) == 1
        return Scores(np.where(alone, self.log_odds[starts], total / (hits + misses)), hits, misses)

    @property
    def has_both(self) -> bool:
        return bool(self.hits.any() and self.misses.any())

    @cached_property
    def positives(self) -> np.ndarray:
        """The weight of false and of true positives as the threshold falls past each score."""
        sums = np.zeros((2, len(self.hits) + 1))
        self.misses[::-1].cumsum(out=sums[0, 1:])
        self.hits[::-1].cumsum(out=sums[1, 1:])
        return sums

    @property
    def roc(self) -> np.ndarray:
        """The same as rates, from (0, 0)."""
        return self.positives / self.positives[:, -1:]

    def roc_outline(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At most a few hundred points of the curve, each with the least probability accepted."""
        false, true = self.roc
        kept = np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS))
        kept = np.arange(len(true)) if len(true) <= _ROC_POINTS else np.unique(kept)
        thresholds = np.concatenate([[np.inf], _logistic(self.log_odds[::-1])])
        return thresholds[kept], false[kept], true[kept]

    def auc_and_ks(self) -> tuple[float | None, float | None]:
        if not self.has_both:
            return None, None
        false, true = self.roc
        return float(np.trapezoid(true, false)), float(np.abs(true - false).max())

    def net_benefit(self) -> tuple[np.ndarray, np.ndarray]:
        """At each of the `THRESHOLDS`: of acting on the rows that reach it, and on all rows.

        Vickers and Elkin (2006), Decision curve analysis.
        """
        odds = THRESHOLDS / (1 - THRESHOLDS)
        acted_on = len(self.hits) - self.log_odds.searchsorted(np.log(odds))
        false, true = self.positives
        total = true[-1] + false[-1]
        return (true[acted_on] - odds * false[acted_on]) / total, (
            true[-1] - odds * false[-1]
        ) / total

    def calibration_curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mean probability, observed share and weight, in groups of about equal weight."""
        weights = self.hits + self.misses
        starts = _equal_parts(weights, _CALIBRATION_GROUPS)
        expected, observed, total = (
            np.add.reduceat(each, starts)
            for each in (weights * _logistic(self.log_odds), self.hits, weights)
        )
        return expected / total, observed / total, total

    def calibration_slope(self) -> float | None:
        """The slope of a logistic regression of the outcome on the log-odds, if it is finite."""
        with_hits, with_misses = self.log_odds[self.hits > 0], self.log_odds[self.misses > 0]
        if not self.has_both or not (
            with_hits.min() < with_misses.max() and with_misses.min() < with_hits.max()
        ):
            return None
        return 1 + self._recalibration(with_slope=True)

    def calibration_intercept(self) -> float | None:
        """What must be added to the log-odds for the probabilities to be right on average."""
        return self._recalibration(with_slope=False) if self.has_both else None

    def _recalibration(self, with_slope: bool) -> float:
        """The last coefficient of a logistic regression that has the log-odds as its offset."""
        quick = self._by_plain_steps(with_slope)
        return float(self._by_solver(with_slope) if quick is None else quick)

    def _by_plain_steps(self, with_slope: bool) -> float | None:
        """A bootstrap fits a thousand lines, each in less time than a solver takes to start."""
        x, weights = self.log_odds, self.hits + self.misses
        powers, shift, tilt = np.array([np.ones(len(x)), x, x * x]), 0.0, 0.0
        with np.errstate(all="ignore"):
            for _ in range(_QUICK_STEPS):
                odds = np.exp(shift + (1 + tilt) * x)
                p, q = 1 / (1 + 1 / odds), 1 / (1 + odds)
                pull, torque, _ = powers @ (self.hits * q - self.misses * p)
                mass, first, second = powers @ (weights * p * q)
                centre = first / mass
                turn = (torque - centre * pull) / (second - centre * first) if with_slope else 0.0
                move = pull / mass - centre * turn
                shift, tilt = shift + move, tilt + turn
                if all(abs(move + turn * end) < _ARRIVED for end in (x[0], x[-1])):
                    return tilt if with_slope else shift
        return None

    def _by_solver(self, with_slope: bool) -> float:
        weights, size = np.concatenate([self.misses, self.hits]), len(self.hits)
        labels, rows = np.divmod(present := np.flatnonzero(weights), size)
        # With a slope, an offset would only make a start that is far from the optimum.
        x = self.log_odds[rows, None]
        columns, offset = (x, None) if with_slope else (x[:, :0], x)
        block = Block(Dense(columns), labels, weights[present], offset)
        objective = Objective.of(MemoryDataset.of(block, 2))
        theta = solve(objective, Newton(), _LINE_TOL).point.theta
        return objective.scaling.coefficients(theta)[-1, 0] - with_slope


def log_odds(log_proba: np.ndarray) -> dict[int, np.ndarray]:
    """log(p / (1 - p)) for each class, or the second of two, accurate even where p rounds to 1."""
    if log_proba.shape[1] == 2:
        return {1: log_proba[:, 1] - log_proba[:, 0]}
    rows, best = np.arange(len(log_proba)), log_proba.argmax(axis=1)
    others = log_proba.copy()
    others[rows, best] = -np.inf
    log_rest = np.log1p(-np.exp(others))
    log_rest[rows, best] = np.logaddexp.reduce(others, axis=1)
    return dict(enumerate((log_proba - log_rest).T))


def _equal_parts(weights: np.ndarray, parts: int) -> np.ndarray:
    """Where each of at most `parts` runs of about equal weight starts."""
    part = np.floor(parts * (weights.cumsum() - weights / 2) / weights.sum())
    return np.concatenate([[True], part[1:] != part[:-1]]).nonzero()[0]


def _logistic(a: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-a))
