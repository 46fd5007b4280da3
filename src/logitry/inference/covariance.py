"""How the rows were sampled, and so the covariance of the estimates, as a factor F with V = F Fᵀ.

The model's own is the inverse of the information. A sandwich V M V has that for its bread, and for
its meat M the observed spread of the rows' scores.
White (1980), A heteroskedasticity-consistent covariance matrix estimator and a direct test for
heteroskedasticity; Liang and Zeger (1986), Longitudinal data analysis using generalized linear
models; MacKinnon and White (1985), Some heteroskedasticity-consistent covariance matrix estimators
with improved finite sample properties.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy
from scipy.linalg import lapack

from logitry.datasets import Block, Dataset, merge_all
from logitry.errors import InputError
from logitry.families import Family
from logitry.inference import rows
from logitry.inference.collinearity import Basis
from logitry.matrices import Array, Scaling, to_numpy
from logitry.objective import Cholesky, Objective

# A sandwich's error under this share of the model's own is only what the solver left undone.
VANISHED = 1e-4
# A sum under this share of its terms has kept fewer than eight digits.
CANCELLED = 1e-8
# A count that was computed, or stored in float32, may be this share away from a whole number.
ROUNDING = 1e-6
# A leverage this close to 1 is 1.
FULL_LEVERAGE = 1e-9
# A table of counts this long has some small cells. Rounded survey weights have none.
LONG_TABLE, SMALL_COUNT, LARGE_MEAN = 100, 10, 100


class Covariance:
    """The rows are independent, and the model is right."""

    name: ClassVar[str] = "model"
    weights_are_counts: ClassVar[bool] = True

    @property
    def n_strata(self) -> int | None:
        """Only a survey design has any."""
        return None

    def estimate(
        self, basis: Basis, at: Objective, theta: Array, bread: Array
    ) -> tuple[Array, int | None]:
        """Return F in the data's units, given the model's own in θ, and any number of clusters."""
        return basis.coefficients(bread), None


class Sandwich(Covariance):
    """The rows are independent."""

    name = "HC0"

    def estimate(
        self, basis: Basis, at: Objective, theta: Array, bread: Array
    ) -> tuple[Array, int | None]:
        return _sandwich(basis, at, bread, self.meat(at.dataset, at, theta, bread)), None

    def meat(self, data: Dataset, at: Objective, theta: Array, bread: Array) -> Array:
        """Add up the outer products of the scores times the bread, by row or else by set."""
        fit, flat = (at.family, at.scaling, theta, bread), bread.reshape(theta.size, -1)
        if at.family.in_sets or data.head().sets is not None:  # Separation may leave no set.
            return data.reduce(partial(_set_squares, *fit))
        squares = data.reduce(partial(self._squares, *fit))
        meat = flat.T @ squares @ flat
        # The terms cancel where one far row outweighs the rest, or the reference class is absent.
        terms = (np.sqrt(np.abs(squares.diagonal())) @ np.abs(flat)) ** 2
        if (meat.diagonal() < CANCELLED * terms).any():
            return data.reduce(partial(self._whitened_squares, *fit))
        return meat

    def _residuals(
        self, family: Family, scaling: Scaling, theta: Array, bread: Array, block: Block
    ) -> Array:
        return family.residuals(block, scaling.coefficients(theta))

    def _squares(
        self, family: Family, scaling: Scaling, theta: Array, bread: Array, block: Block
    ) -> Array:
        residuals = self._residuals(family, scaling, theta, bread, block)
        return _row_squares(family, scaling, residuals, block)

    def _whitened_squares(
        self, family: Family, scaling: Scaling, theta: Array, bread: Array, block: Block
    ) -> Array:
        """Multiply each score by the bread before it is squared: slower, but it keeps digits."""
        block, factor = block.on_host(), scaling.coefficients(bread)
        residuals = self._residuals(family, scaling, theta, bread, block)
        residuals = residuals * np.sqrt(_square_weights(block))[:, None]
        scores = (
            np.einsum("nk,nkr->nr", residuals[tile], block.X.rows(tile).mapped(factor))
            for tile in rows.tiles(len(block), factor[0].size)
        )
        return merge_all(each.T @ each for each in scores)


class ScaledSandwich(Sandwich):
    """Times n / (n - k), for the k coefficients that were fitted to the n rows."""

    name = "HC1"

    def estimate(
        self, basis: Basis, at: Objective, theta: Array, bread: Array
    ) -> tuple[Array, int | None]:
        objective, k = basis.objective, int(basis.free.sum())
        n = objective.total_weight
        if objective.dataset.head().importance is not None:
            n = (objective.given or objective.dataset).reduce(_tally)[1]
        if n <= k * (1 + ROUNDING):
            raise InputError(
                f"cov='HC1' needs more rows than coefficients, but the rows count as {n:g} and "
                f"the model has {k:,}. Use cov='HC0'."
            )
        return super().estimate(basis, at, theta, bread)[0] * np.sqrt(n / (n - k)), None


class Jackknife(Sandwich):
    """Each residual is divided by one less its leverage, or for many classes by I - H.

    Times the bread, a score is then the Newton step that leaving its row out would bring.
    """

    name = "HC3"

    def _residuals(
        self, family: Family, scaling: Scaling, theta: Array, bread: Array, block: Block
    ) -> Array:
        block = block.on_host()
        coefficients, factor = scaling.coefficients(theta), scaling.coefficients(bread)
        residuals = family.residuals(block, coefficients)
        # Of a row that stands for several, one is left out.
        one = np.minimum(block.frequencies, 1 if block.importance is None else block.importance)
        for tile in rows.tiles(len(block), factor[0].size):
            once = replace(block.rows(tile), weights=one[tile])
            rest = np.eye(family.width) - _hat_blocks(family, once, coefficients, factor)
            if (np.linalg.det(rest) < FULL_LEVERAGE).any():
                raise InputError(
                    "cov='HC3' divides by one less the leverage, which is 1 for a row that alone "
                    "determines a coefficient. It may be in a rare level, an outlier, or one of "
                    "the few left in doubt where limits, an offset or max_iter keep the fit far "
                    "out. Mend that, or use cov='HC1'."
                )
            residuals[tile] = np.linalg.solve(rest, residuals[tile, :, None])[:, :, 0]
        return residuals


class Clustered(Covariance):
    """The clusters are independent. These errors hold for weights of any kind."""

    name = "cluster"
    weights_are_counts = False

    def estimate(
        self, basis: Basis, at: Objective, theta: Array, bread: Array
    ) -> tuple[Array, int | None]:
        if not bread.size:  # Complete separation may leave no rows to count the clusters by.
            at, theta = basis.objective, basis.objective.origin()
        meat, n_clusters = self.meat(at, theta, bread)
        return _sandwich(basis, at, bread, meat), n_clusters

    def meat(self, at: Objective, theta: Array, bread: Array) -> tuple[Array, int]:
        """Return the variance of the summed scores times the bread, and the number of clusters."""
        if at.dataset.head().clusters is None:
            raise InputError("cov='cluster' needs the column that names the clusters, as cluster=.")
        found = at.dataset.reduce(
            partial(ClusterScores.of, at.family, at.scaling.coefficients(theta))
        )
        if (count := len(found.clusters)) < 2:
            raise InputError(
                "cov='cluster' needs at least two clusters, and all rows that bear on a finite "
                "estimate share one. Drop it, or use smaller clusters."
            )
        return found.squares(by_class(at.scaling, bread)) * count / (count - 1), count


COVARIANCES = {
    kind.name: kind() for kind in (Covariance, Sandwich, ScaledSandwich, Jackknife, Clustered)
}


def inverse_factor(cholesky: Cholesky, shape: tuple[int, int]) -> Array:
    """Return F, (1 + p, width, r), such that F Fᵀ is the inverse of the matrix factorised."""
    inverse = lapack.dtrtri(cholesky.factor, lower=True)[0]
    factor = (inverse.T * cholesky.unit[:, None])[:, cholesky.unit > 0]
    return factor.reshape(*shape, factor.shape[1])


def _hat_blocks(family: Family, block: Block, coefficients: Array, factor: Array) -> Array:
    """Return each row's (width, width) block W X V Xᵀ of the hat matrix, where V = F Fᵀ."""
    curved = family.curvature(block.activations(coefficients), block)
    spread = block.X.mapped(factor)
    if family.shift_invariant:  # What the likely classes share cancels, and would cost digits.
        spread -= np.einsum("nk,nkr->nr", curved.values, spread)[:, None]
    variances = np.einsum("nkr,nlr->lnk", spread, spread, optimize=family.width > 1)
    return np.stack([curved.times(each) for each in variances], axis=2)


def _sandwich(basis: Basis, at: Objective, bread: Array, meat: Array) -> Array:
    """A coefficient that fits its rows or clusters exactly has no error, since no score varies."""
    values, vectors = np.linalg.eigh(meat)
    factor = basis.coefficients(np.tensordot(bread, vectors * np.sqrt(values.clip(0)), 1))
    sizes, own = (np.abs(f).max(axis=2, initial=0) for f in (factor, basis.coefficients(bread)))
    # Only the model's own error depends on the scale of the weights.
    least = VANISHED * np.sqrt(min(at.total_weight / at.totals.n_rows, 1))
    return factor * (sizes > least * own)[:, :, None]


def _set_squares(
    family: Family, scaling: Scaling, theta: Array, bread: Array, block: Block
) -> Array:
    coefficients = scaling.coefficients(theta)
    by_set = replace(block, clusters=block.sets, weights=np.sqrt(_square_weights(block)))
    return ClusterScores.of(family, coefficients, by_set).squares(by_class(scaling, bread))


def _square_weights(block: Block) -> Array:
    """A row counts by its frequency, but by the square of its importance."""
    return block.frequencies * (1 if block.importance is None else block.importance)


def _row_squares(family: Family, scaling: Scaling, residuals: Array, block: Block) -> Array:
    """The reference class is skipped."""
    size, width, weights = 1 + block.X.shape[1], family.width, _square_weights(block)
    weighted, squares = residuals * weights[:, None], np.zeros((size, width) * 2)
    for k in range(family.shift_invariant, width):
        grams = block.X.grams(block.X.to_device(weighted[:, k : k + 1] * residuals[:, k:]), scaling)
        squares[:, k, :, k:] = grams.transpose(1, 2, 0)
        squares[:, k:, :, k] = grams.transpose(1, 0, 2)
    return squares.reshape(size * width, size * width)


@dataclass(frozen=True)
class ClusterScores:
    """Sparse, since a cluster usually meets few of the levels of a factor."""

    clusters: Array
    scores: Any  # One row for each cluster, holding each class's 1 + p sums in turn.

    @staticmethod
    def of(family: Family, coefficients: Array, block: Block) -> "ClusterScores":
        if not (present := block.frequencies > 0).all():
            block = block.rows(np.flatnonzero(present))
        residuals = family.residuals(block, coefficients) * block.frequencies[:, None]
        clusters, adder = _adder(to_numpy(block.clusters))
        is_full = 2 * block.X.n_cells >= math.prod(block.X.shape)
        X, sums = block.X.to_dense() if is_full else block.X.to_sparse(), []
        for each in residuals.T:
            sums += [(adder @ each)[:, None], (adder * each).tocsr() @ X]
        scores = scipy.sparse.hstack(list(map(scipy.sparse.csr_array, sums)), format="csr")
        return ClusterScores(clusters, scores)

    def __add__(self, other: "ClusterScores") -> "ClusterScores":
        clusters, adder = _adder(np.concatenate([self.clusters, other.clusters]))
        return ClusterScores(
            clusters, adder @ scipy.sparse.vstack([self.scores, other.scores], format="csr")
        )

    def squares(self, bread: Array, weights: Array | float = 1.0) -> Array:
        """Add up the outer products of the scores times a bread that is laid out `by_class`."""
        roots = np.broadcast_to(np.sqrt(weights), self.clusters.shape)[:, None]
        tiles = rows.tiles(len(self.clusters), bread.shape[1])
        return merge_all(u.T @ u for u in (self.scores[t] @ bread * roots[t] for t in tiles))


def by_class(scaling: Scaling, bread: Array) -> Array:
    """Return a bread in the data's units, with a row for each column of `ClusterScores`."""
    size, width, rank = bread.shape
    return scaling.coefficients(bread).transpose(1, 0, 2).reshape(size * width, rank)


def _adder(codes: Array) -> tuple[Array, Any]:
    """Return the distinct codes, and the matrix that sums the rows of each."""
    distinct, places = np.unique(codes, return_inverse=True)
    cells = np.ones(len(codes)), (places, np.arange(len(codes)))
    return distinct, scipy.sparse.csr_array(cells, shape=(len(distinct), len(codes)))


def unlike_counts(dataset: Dataset) -> str | None:
    """Say what is odd about the weights, if anything is. It takes a pass."""
    n_rows, total, n_fractional, n_small = dataset.reduce(_tally)
    if n_fractional:
        return "some are not whole numbers"
    if n_rows >= LONG_TABLE and not n_small and total >= LARGE_MEAN * n_rows:
        return f"they average {total / n_rows:,.0f} and none is small"
    return None


def _tally(block: Block) -> tuple[int, float, int, int]:
    weights = block.frequencies
    present = weights > 0
    counts = weights[present] / (1 if block.importance is None else block.importance[present])
    is_fractional = np.abs(counts - counts.round()) > ROUNDING * counts
    return len(counts), counts.sum(), int(is_fractional.sum()), int((counts < SMALL_COUNT).sum())
