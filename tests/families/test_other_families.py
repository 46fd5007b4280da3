"""The seam holds families that differ in kind: sets of rows, and parameters of their own.

Each is written here in a few lines, and must then get every solver, penalty and covariance.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, log_softmax

from logitry.datasets import Block, MemoryDataset
from logitry.families import CurvedBlock, Family
from logitry.fitting.estimate import estimate
from logitry.fitting.settings import Names, Settings
from logitry.inference.rows import scaled_rows
from logitry.inference.survey import Linearised
from logitry.matrices import Codes, Dense, stack

N = 900


@dataclass(frozen=True)
class CurvedSets(CurvedBlock):
    """`values` holds each set's whole Hessian in its activations."""

    def diagonal(self):
        return self.values.diagonal(axis1=1, axis2=2).reshape(-1, 1)

    def times(self, D):
        return (self.values @ D.reshape(*self.values.shape[:2], -1)).reshape(D.shape)

    def hessian(self, scaling, dtype):
        Z = scaled_rows(self.X, scaling)
        return (Z.T @ self.times(Z))[:, None, :, None]

    def reach(self, scaling, step):
        return 2 * np.abs(self.X.affine(scaling.coefficients(step))).max()


class Choice(Family):
    """Conditional logit, with one case among every three rows."""

    in_sets = True

    def evaluate(self, A, block):
        log_p = log_softmax(A.reshape(-1, 3), axis=1).reshape(-1, 1)
        return -float(block.labels @ log_p[:, 0]), np.exp(log_p) - block.labels[:, None]

    def curvature(self, A, block):
        p = np.exp(log_softmax(A.reshape(-1, 3, 1), axis=1))
        return CurvedSets(block.X, p * (np.eye(3) - p.swapaxes(1, 2)), None)


class Ordinal(Family):
    """Proportional odds. Each case is a pair of rows, at the cuts above and below its grade."""

    in_sets, width, n_own = True, 1, 2

    def start(self, size, class_weights):
        return np.append(np.zeros(size - 2), [1, 2])[:, None]

    def evaluate(self, A, block):
        chances, slopes, _ = self._terms(A)
        return -float(np.log(chances).sum()), -(slopes / chances).reshape(-1, 1)

    def curvature(self, A, block):
        chances, slopes, seconds = self._terms(A)
        scores = (slopes / chances)[:, :, None]
        hessians = scores * scores.swapaxes(1, 2) - np.eye(2) * (seconds / chances)[:, None]
        return CurvedSets(block.X, hessians, None)

    def _terms(self, A):
        below = expit(A.reshape(-1, 2))
        slopes = below * (1 - below) * [1, -1]
        return below[:, :1] - below[:, 1:], slopes, slopes * (1 - 2 * below)


def choices():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3)) * [1, 5, 0.2]
    chosen = ((X @ [1, -0.2, 0] + rng.gumbel(size=N)).reshape(-1, 3)).argmax(axis=1)
    sets = np.arange(N) // 3
    block = Block(Dense(X), np.eye(3, dtype=int)[chosen].ravel(), clusters=sets, sets=sets)

    def losses(v):
        return -log_softmax((X @ v).reshape(-1, 3), axis=1)[np.arange(N // 3), chosen]

    return block, Settings(family=Choice(2), fit_intercept=False), losses, np.zeros(3), [0, 1, 2]


def grades():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, 3)) * [1, 5, 0.2] + 3
    y = np.digitize(X @ [1, -0.2, 0] + rng.logistic(size=N), [1, 2.5, 4])
    cuts, sets = np.column_stack([y, y - 1]).ravel(), np.arange(2 * N) // 2
    # The first cut is the intercept, and the others are columns. The outer ones are infinite.
    columns = stack([Dense(-X[sets]), Codes(np.where(np.isin(cuts, [1, 2]), cuts - 1, -1), 2)])
    offset = np.select([cuts < 0, cuts > 2], [-1e3, 1e3])[:, None]

    def losses(v):
        edges = np.r_[-np.inf, v[0], v[0] + v[4:], np.inf]
        return -np.log(expit(edges[y + 1] - X @ v[1:4]) - expit(edges[y] - X @ v[1:4]))

    block = Block(columns, y[sets], offset=offset, clusters=sets, sets=sets)
    return block, Settings(family=Ordinal(4)), losses, np.r_[0, 0, 0, 0, 1, 2.0], [1, 2, 3]


def fitted(block, settings, **options):
    dataset = MemoryDataset.of(block, settings.family.n_classes)
    return estimate(dataset, replace(settings, **options), Names("abcde", "wxyz"))


def lowest(function, start):
    with np.errstate(invalid="ignore", divide="ignore"):
        options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 20_000, "adaptive": True}
        return minimize(function, start, method="Nelder-Mead", options=options)


@pytest.mark.parametrize("problem", [choices, grades])
def test_maximum_likelihood_and_its_errors(problem):
    block, settings, losses, start, slopes = problem()
    best = lowest(lambda v: losses(v).sum(), start)
    for solver in ("newton", "lbfgs", "newton-cg"):
        found = fitted(block, settings, solver=solver)
        assert found.report.status == "converged"
        assert_allclose(found.coefficients[-len(start) :, 0], best.x, atol=1e-5)
    null = lowest(lambda v: losses(v * ~np.isin(np.arange(len(v)), slopes)).sum(), start)
    assert found.inference.null_log_likelihood == pytest.approx(-null.fun)

    def scores(v):
        return (approx_fprime(v, losses, 1e-5) + approx_fprime(v, losses, -1e-5)) / 2

    bread = np.linalg.inv(approx_fprime(best.x, lambda v: scores(v).sum(axis=0), 1e-5))
    spread = scores(best.x) @ bread
    sandwich = spread.T @ spread * len(spread) / (len(spread) - 1)
    # A survey with two strata, in which each set is a cluster.
    block = replace(block, strata=block.sets % 2)
    survey = Linearised(np.bincount(np.arange(len(spread)) % 2), len(spread))
    stratified = sum(len(spread[k::2]) * np.cov(spread[k::2].T) for k in (0, 1))
    for cov, expected in (("model", bread), ("cluster", sandwich), (survey, stratified)):
        block = replace(block, clusters=block.sets if cov == "cluster" else None)
        factor = fitted(block, settings, cov=cov).inference.covariance_factor[-len(start) :, 0]
        assert_allclose((factor**2).sum(axis=1), expected.diagonal(), rtol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("problem", [choices, grades])
def test_a_penalty_leaves_the_family_s_own_parameters_alone(problem, l1_ratio):
    block, settings, losses, start, slopes = problem()

    def objective(v):
        w = v[slopes]
        return losses(v).sum() / len(block) + 0.01 * (np.abs(w).sum() if l1_ratio else w @ w / 2)

    found = fitted(block, settings, alpha=0.01, l1_ratio=l1_ratio)
    v = found.coefficients[-len(start) :, 0]
    assert (found.report.status, found.report.certified) == ("converged", False)
    assert objective(v) <= min(lowest(objective, each).fun for each in (start, v)) * (1 + 1e-8)
    assert (v[slopes[-1]] == 0) == bool(l1_ratio)


def test_blocks_keep_sets_whole():
    sets = np.arange(700_001) // 7
    blocks = MemoryDataset.of(Block(Dense(np.ones((len(sets), 1))), sets % 2, sets=sets), 2).blocks
    assert len(blocks) > 1
    assert all(block.first_row % 7 == 0 for block in blocks)
    assert sum(map(len, blocks)) == len(sets)
