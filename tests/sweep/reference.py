"""Every likelihood, penalty and covariance, from its formula and with no code of logitry's.

The optimum comes from a log-barrier method, which no solver of the library resembles.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg, optimize, special

# This share of the barrier's strength is a ridge, which gives every point of the path a minimum.
FAINT = 1e-5


@dataclass
class Choices:
    """Each unit picks one of some alternatives, whose scores are `F @ v + offset`.

    Those are the classes of a row, or the subsets of a set that could have been its cases.
    """

    F: np.ndarray  # (units, alternatives, parameters), less the one picked
    offset: np.ndarray  # Minus infinity where a unit has fewer alternatives.

    @classmethod
    def of_classes(cls, Z, y, offset, n_classes):
        classes = np.eye(n_classes)[:, int(n_classes == 2) :]
        contrasts = classes - classes[y, None]
        F = np.einsum("nj,nak->najk", Z, contrasts).reshape(len(Z), n_classes, -1)
        return cls(F, offset[:, None] * ((np.arange(n_classes) > 0) - (y[:, None] > 0) * 1.0))

    @classmethod
    def of_sets(cls, Z, y, offset, sets):
        """`sets` lists the rows of each."""
        subsets = [list(combinations(rows, y[rows].sum())) for rows in sets]
        both = np.column_stack([Z, offset])
        table = np.zeros((len(sets), max(map(len, subsets)), both.shape[1]))
        table[:, :, -1] = -np.inf
        for own, rows, each in zip(table, sets, subsets, strict=True):
            own[: len(each)] = both[np.array(each)].sum(axis=1) - y[rows] @ both[rows]
        return cls(table[:, :, :-1], table[:, :, -1])

    def losses(self, v):
        scores = self.F @ v + self.offset
        return np.logaddexp.reduce(scores, axis=1)

    def derivatives(self, v):
        """Return each unit's gradient, and an R such that its Hessian is RᵀR."""
        chances = special.softmax(self.F @ v + self.offset, axis=1)
        means = np.einsum("na,naj->nj", chances, self.F)
        return means, np.sqrt(chances)[:, :, None] * (self.F - means[:, None])

    def margins(self):
        return -self.F[np.isfinite(self.offset)]


@dataclass
class Intervals:
    """A case has the probability σ(upper) - σ(lower), where each is `F @ v + offset`."""

    F: np.ndarray  # (units, 2, parameters)
    offset: np.ndarray  # Infinite at the two ends of the scale.

    @classmethod
    def of_classes(cls, X, y, offset, n_classes):
        cuts = np.eye(n_classes + 1)[:, 1:-1]
        F = np.stack([np.column_stack([cuts[y + side], X]) for side in (0, 1)], axis=1)
        ends = np.r_[np.inf, np.zeros(n_classes - 1), -np.inf]
        return cls(F, offset[:, None] + np.column_stack([ends[y], ends[y + 1]]))

    def losses(self, v):
        upper, lower = (self.F @ v + self.offset).T
        if not (upper > lower).all():
            return np.full(len(upper), np.inf)
        return np.logaddexp(0, -upper) + np.logaddexp(0, lower) - np.log1p(-np.exp(lower - upper))

    def derivatives(self, v):
        upper, lower = (self.F @ v + self.offset).T
        high, low = self.F.transpose(1, 0, 2)
        apart = (np.exp(lower - upper) / -np.expm1(lower - upper))[:, None]
        s = special.expit([[upper, -upper], [lower, -lower]])[..., None]
        rows = [np.sqrt(s[0, 0] * s[0, 1]) * high, np.sqrt(s[1, 0] * s[1, 1]) * low]
        rows.append(np.sqrt(apart * (1 + apart)) * (high - low))
        return s[1, 0] * low - s[0, 1] * high - apart * (high - low), np.stack(rows, axis=1)

    def margins(self):
        return (self.F * [[1], [-1]])[np.isfinite(self.offset)]


@dataclass
class Program:
    """Minimise the mean loss + Σ ridge v² / 2 + Σ ‖norms * v‖ over each of `groups`.

    Only the `free` entries leave their `start`, which lies strictly within `G @ v <= h`.
    """

    likelihood: Choices | Intervals
    weights: np.ndarray
    start: np.ndarray
    free: np.ndarray
    ridge: np.ndarray
    norms: np.ndarray
    groups: np.ndarray
    G: np.ndarray
    h: np.ndarray

    def value(self, v):
        loss = self.weights @ self.likelihood.losses(v) / self.weights.sum()
        return loss + self.ridge @ v**2 / 2 + self._lengths(v).sum()

    def information(self, v):
        roots = self.likelihood.derivatives(v)[1] * np.sqrt(self.weights)[:, None, None]
        return roots.reshape(-1, len(v)).T @ roots.reshape(-1, len(v))

    def is_separated(self):
        return self.can_rise(self.likelihood.margins().sum(axis=0))

    def can_rise(self, effect):
        """Whether `effect @ v` rises along some allowed, unpenalised ray that lowers no margin."""
        moves = self.free & (self.ridge == 0) & (self.norms == 0)
        if not effect[moves].any():
            return False
        rows = np.vstack([-self.likelihood.margins(), self.G])[:, moves]
        costs = -effect[moves] / np.abs(effect[moves]).max()
        return optimize.linprog(costs, rows, np.zeros(len(rows)), bounds=(-1, 1)).fun < -1e-7

    def solution(self):
        """Follow the central path. Each norm is a cone, whose apex is minimised out."""
        v, free, mu = self.start.copy(), self.free, 1e-2
        while mu > 1e-14 * max(self.value(v), 1e-3):
            for _ in range(60):
                gradient, hessian = self._barrier_derivatives(v, mu)
                step = np.zeros(len(v))
                step[free] = -solve(hessian[np.ix_(free, free)], gradient[free])
                if -gradient @ step < max(mu / 10, 1e-15 * self.value(v)):
                    break
                here = self._barrier(v, mu)
                trials = (v + step / 2.0**cuts for cuts in range(40))
                if (
                    lower := next((u for u in trials if self._barrier(u, mu) < here), None)
                ) is None:
                    break
                v = lower
            mu /= 100
        return v

    def _lengths(self, v):
        return np.sqrt(np.bincount(self.groups, (self.norms * v) ** 2))

    def _barrier(self, v, mu):
        if not ((slacks := self.h - self.G @ v) > 0).all():
            return np.inf
        lengths = self._lengths(v)
        apexes = mu + np.hypot(mu, lengths)
        logs = np.log(slacks).sum() + np.log(apexes / (2 * mu)).sum()
        return self.value(v) + (apexes - lengths).sum() + mu * (FAINT * v @ v / 2 - logs)

    def _barrier_derivatives(self, v, mu):
        roots = np.hypot(mu, self._lengths(v))[self.groups]
        pulls, pushes = self.norms**2 * v / (mu + roots), self.G.T / (self.h - self.G @ v)
        ridge, total = self.ridge + mu * FAINT, self.weights.sum()
        gradient = self.weights @ self.likelihood.derivatives(v)[0] / total
        hessian = self.information(v) / total + np.diag(ridge + self.norms**2 / (mu + roots))
        hessian -= np.outer(pulls, pulls / roots) * (self.groups == self.groups[:, None])
        return gradient + ridge * v + pulls + mu * pushes.sum(
            axis=1
        ), hessian + mu * pushes @ pushes.T

    def firth(self, v):
        """Return minus Firth's penalised log-likelihood, and its gradient."""
        free, likelihood = self.free, self.likelihood
        means, roots = likelihood.derivatives(v)
        scaled = (roots * np.sqrt(self.weights)[:, None, None])[:, :, free]
        Q, R = linalg.qr(scaled.reshape(-1, free.sum()), mode="economic")
        leverages = (Q**2).sum(axis=1).reshape(roots.shape[:2])
        pull = np.einsum("na,naj->j", leverages, likelihood.F - means[:, None])
        value = self.weights @ likelihood.losses(v) - np.log(np.abs(R.diagonal())).sum()
        return value, self.weights @ means - pull / 2

    def firth_solution(self, start):
        """Climb by BFGS, in coordinates in which the information at the start is the identity."""
        root = linalg.inv(linalg.cholesky(self.information(start)[np.ix_(self.free, self.free)]))
        span = np.eye(len(start))[:, self.free] @ root

        def objective(u):
            value, gradient = self.firth(start + span @ u)
            return value, gradient @ span

        found = optimize.minimize(objective, np.zeros(len(root)), method="BFGS", jac=True)
        return start + span @ found.x


def solve(matrix, vector):
    unit = matrix.diagonal() ** -0.5
    values, vectors = np.linalg.eigh(matrix * np.outer(unit, unit))
    return unit * (vectors @ (unit * vector @ vectors / np.maximum(values, 1e-15)))


def covariance(kind, likelihood, v, span, counts, importance, clusters, strata):
    """That of estimates which move within the columns of `span`.

    A unit weighs its count times its importance. `strata` gives that of every cluster sampled.
    """
    scores, roots = likelihood.derivatives(v)
    weights, roots = counts * importance, roots @ span
    # Whitening first keeps the digits that a sum of squares would lose.
    weighted = (roots * np.sqrt(weights)[:, None, None]).reshape(-1, span.shape[1])
    identity = np.eye(span.shape[1])
    white = linalg.solve_triangular(np.linalg.qr(weighted, mode="r"), identity)
    bread, scores, roots = span @ white, scores @ span @ white, roots @ white
    if kind == "HC3":  # The Newton step that leaving a row out would bring.
        own = np.einsum("n,nai,naj->nij", np.minimum(counts, 1) * importance, roots, roots)
        scores = np.linalg.solve(identity - own, scores[:, :, None])[:, :, 0]
    if kind == "model":
        meat = identity
    elif kind.startswith("HC"):
        meat = (scores.T * counts * importance**2) @ scores
        meat *= counts.sum() / (counts.sum() - len(meat)) if kind == "HC1" else 1
    else:
        sums = np.zeros((len(strata), span.shape[1]))
        np.add.at(sums, clusters, scores * weights[:, None])
        if kind == "cluster":
            meat = sums.T @ sums / (1 - 1 / len(set(clusters)))
        else:
            parts = [sums[strata == each] for each in set(strata)]
            meat = sum(len(part) * np.cov(part, rowvar=False) for part in parts) + 0 * identity
    return bread @ meat @ bread.T
