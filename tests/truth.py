"""An objective and its optimum, written plainly and sharing no code with logitry."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, sparse, special

from logitry.datasets import ONE_THREAD, Block, MemoryDataset
from logitry.fitting.estimate import estimate
from logitry.fitting.settings import Names, Settings
from logitry.matrices import Dense, Sparse, as_matrix, for_fitting, stack


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    alpha: float = 0.0
    l1_ratio: float = 0.0
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    fit_intercept: bool = True
    factors: np.ndarray | None = None

    @property
    def n_classes(self):
        return int(self.y.max()) + 1

    @property
    def width(self):
        return 1 if self.n_classes == 2 else self.n_classes

    def but(self, **changes):
        return replace(self, **changes)

    def dataset(self, storage=as_matrix, n_blocks=1, resources=ONE_THREAD):
        whole = Block(for_fitting(storage(self.X)), self.y, self.weights, self.offset)
        cuts = np.linspace(0, len(self.y), n_blocks + 1).astype(int)
        blocks = [whole.rows(slice(*cuts[i : i + 2])) for i in range(n_blocks)]
        return MemoryDataset(blocks=blocks, n_classes=self.n_classes, resources=resources)

    def settings(self, **options):
        return Settings(
            self.alpha, self.l1_ratio, self.factors, fit_intercept=self.fit_intercept, **options
        )

    def fit(self, storage=as_matrix, n_blocks=1, threads=1, **options):
        names = Names([f"x{j}" for j in range(self.X.shape[1])], list(range(self.n_classes)))
        with ONE_THREAD.claimed(threads) as resources:
            return estimate(
                self.dataset(storage, n_blocks, resources), self.settings(**options), names
            )

    def value(self, coefficients):
        """The objective, with activations in extended precision."""
        wide = coefficients.astype(np.longdouble)
        log_p = self._log_p(self.X.astype(np.longdouble) @ wide[1:] + wide[0])
        l1, l2 = self._strengths()
        penalty = np.sum(l1 * np.abs(coefficients) + l2 * coefficients**2 / 2)
        return float(-self._shares() @ log_p[np.arange(len(self.y)), self.y] + penalty)

    def excess(self, fitted):
        """How far a fit is above the optimum."""
        return self.value(fitted.coefficients) / self.optimum(fitted) - 1

    def optimum(self, fitted=None):
        """The lowest value found from zero, or by trying to improve on a fit."""
        starts = [None] if fitted is None else [None, fitted.coefficients]
        return min(self.value(self.solution(start)) for start in starts)

    def solution(self, start=None):
        """Damped Newton, with each quadratic model minimised by a library solver."""
        centre = np.median(self.X, axis=0) * self.fit_intercept
        Z = np.column_stack([np.full(len(self.y), float(self.fit_intercept)), self.X - centre])
        l1, l2 = (np.repeat(part, self.width) for part in self._strengths())

        def uncentred(v):
            V = v.reshape(-1, self.width)
            return np.vstack([V[0] - centre @ V[1:], V[1:]])

        v = (
            np.zeros(len(l1))
            if start is None
            else np.append(start[0] + centre @ start[1:], start[1:])
        )
        value = self.value(uncentred(v))
        for _ in range(80):
            gradient, hessian = self._derivatives(Z, v.reshape(-1, self.width))
            gradient, hessian = gradient + l2 * v, hessian + np.diag(l2)
            dampings = (1e-9, 1e-6, 1e-3) if l1.any() else (1e-14,)
            steps = (_model_minimum(v, gradient, hessian, l1, d) - v for d in dampings)
            trials = (v + step / 4.0**cuts for step in steps for cuts in range(12))
            lower = next(
                (u for u in trials if self.value(uncentred(u)) < value * (1 - 1e-13)), None
            )
            if lower is None:
                break
            v, value = lower, self.value(uncentred(lower))
        return uncentred(v)

    def _shares(self):
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights / weights.sum()

    def _strengths(self):
        factors = np.ones(self.X.shape[1]) if self.factors is None else self.factors
        strengths = self.alpha * np.append(0, factors)[:, None]
        return strengths * self.l1_ratio, strengths * (1 - self.l1_ratio)

    def _log_p(self, A):
        A = A if self.offset is None else A + self.offset
        A = np.column_stack([np.zeros(len(A)), A]) if self.width == 1 else A
        return special.log_softmax(A, axis=1)

    def _derivatives(self, Z, V):
        P, shares = np.exp(self._log_p(Z @ V)), self._shares()
        residual = (P - np.eye(self.n_classes)[self.y])[:, -self.width :]
        pairs = P[:, :, None] * P[:, None, :] * (1 - np.eye(self.n_classes))
        rows = np.eye(self.n_classes) * pairs.sum(axis=2, keepdims=True) - pairs
        rows = rows[:, -self.width :, -self.width :] * shares[:, None, None]
        hessian = np.einsum("ikl,ia,ib->akbl", rows, Z, Z, optimize=True)
        return (Z.T @ (residual * shares[:, None])).ravel(), hessian.reshape(V.size, V.size)


def _model_minimum(v, gradient, hessian, l1, damping):
    scale = np.sqrt(hessian.diagonal())
    unit = np.divide(1, scale, np.zeros(len(v)), where=scale > 0)
    H = hessian * np.outer(unit, unit) + damping * np.eye(len(v))
    if not l1.any():
        return v - unit * linalg.lstsq(H, unit * gradient, cond=1e-13)[0]
    # The dual of a quadratic plus L1 is least squares within a box.
    inverse_root = linalg.inv(linalg.cholesky(H, lower=True))
    start, box = v * scale, np.maximum(l1 * unit, 1e-100)
    target = inverse_root @ (H @ start - unit * gradient)
    pull = optimize.lsq_linear(inverse_root, target, (-box, box), "bvls", tol=1e-15).x
    moving, x = (np.abs(pull) >= box * (1 - 1e-12)) | (l1 == 0), np.zeros(len(v))
    x[moving] = linalg.lstsq(H[moving][:, moving], (H @ start - unit * gradient - pull)[moving])[0]
    return x * unit


def largest_violation(X, y, coefficients, alpha, l1_ratio):
    """How far the optimality conditions are from holding, relative to the penalty."""
    A, W = X @ coefficients[1:] + coefficients[0], coefficients[1:]
    P = special.expit(A) if A.shape[1] == 1 else special.softmax(A, axis=1)
    residual = (P - np.eye(y.max() + 1)[y][:, -A.shape[1] :]) / len(y)
    slope, l1 = X.T @ residual + alpha * (1 - l1_ratio) * W, alpha * l1_ratio
    left = np.where(W == 0, np.maximum(np.abs(slope) - l1, 0), slope + l1 * np.sign(W))
    return max(np.abs(left).max(), np.abs(residual.sum(axis=0)).max()) / alpha


def draw(seed, n_rows, n_columns, n_classes=2, signal=1.2, **fields):
    """Return standard normal columns with overlapping classes, all of which occur."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    scores = X @ rng.normal(size=(n_columns, n_classes)) * signal / np.sqrt(n_columns)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[-n_classes:] = range(n_classes)
    return Problem(X, y, **fields)


STORAGE = {
    "rows": lambda X: Dense(np.ascontiguousarray(X)),
    "columns": lambda X: Dense(np.asfortranarray(X)),
    "sparse": lambda X: Sparse(sparse.csr_array(X)),
    "mixed": lambda X: stack([Sparse(sparse.csr_array(X[:, :1])), Dense(X[:, 1:])]),
}
