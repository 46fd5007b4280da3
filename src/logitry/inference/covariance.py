"""The covariance of the estimates, as a factor F with V = F Fᵀ.

The model's own is the inverse of the information. The sandwich V M V replaces the information in
the middle by the observed sum of squares M of the scores, by row (HC0) or by cluster.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from logitry.data.block import Block
from logitry.errors import InputError
from logitry.inference import rows
from logitry.matrices import Array, Scaling
from logitry.matrices.base import to_numpy
from logitry.objective import Coordinates, Objective
from logitry.objective.preconditioners import Cholesky

# A clustered error under this share of the model's own is only what the solver left undone.
VANISHED = 1e-4


def inverse_factor(cholesky: Cholesky, shape: tuple[int, int]) -> Array:
    """Return F, (1 + p, width, r), such that F Fᵀ is the inverse of the matrix factorised."""
    inverse = lapack.dtrtri(cholesky.factor, lower=True)[0]
    factor = (inverse.T * cholesky.unit[:, None])[:, cholesky.unit > 0]
    return factor.reshape(*shape, factor.shape[1])


def in_data_units(coordinates: Coordinates, factor: Array) -> Array:
    return coordinates.coefficients(factor.reshape(len(factor), -1)).reshape(factor.shape)


def row_sandwich(objective: Objective, theta: Array, factor: Array) -> Array:
    """Return the HC0 factor in θ, given the model's own."""
    coordinates = objective.coordinates
    squares = partial(_score_squares, coordinates.coefficients(theta), coordinates.scaling)
    flat = factor.reshape(theta.size, -1)
    return _wrap(factor, flat.T @ objective.dataset.reduce(squares) @ flat)


def cluster_sandwich(objective: Objective, theta: Array, factor: Array) -> tuple[Array, int]:
    """Return the clustered factor in θ, given the model's own, and the number of clusters."""
    coordinates, (size, width, rank) = objective.coordinates, factor.shape
    found = objective.dataset.reduce(partial(_cluster_scores, coordinates.coefficients(theta)))
    n_clusters = len(found.clusters)
    if n_clusters < 2:
        raise InputError("cov='cluster' needs at least two clusters, and all rows share one.")
    by_class = in_data_units(coordinates, factor).transpose(1, 0, 2).reshape(size * width, rank)
    middle = np.zeros((rank, rank))
    for tile in rows.tiles(n_clusters, rank):
        whitened = found.scores[tile] @ by_class
        middle += whitened.T @ whitened
    return _wrap(factor, middle * n_clusters / (n_clusters - 1)), n_clusters


def without_vanished(clustered: Array, own: Array, objective: Objective) -> Array:
    """Zero the errors of coefficients that fit their clusters exactly, so that no score varies.

    Both factors are in the data's units. Only the model's own depends on the scale of the weights.
    """
    mean_weight = objective.total_weight / objective.totals.n_rows
    least = VANISHED * np.sqrt(min(mean_weight, 1)) * np.abs(own).max(axis=2, initial=0)
    return clustered * (np.abs(clustered).max(axis=2, initial=0) > least)[:, :, None]


def _wrap(factor: Array, middle: Array) -> Array:
    values, vectors = np.linalg.eigh(middle)
    return np.tensordot(factor, vectors * np.sqrt(values.clip(0)), 1)


def _residuals(block: Block, coefficients: Array) -> Array:
    chances = rows.probabilities_of(block, coefficients)
    own = rows.is_label(block, chances.shape[1])
    others = chances * ~own  # Summing these keeps the digits that 1 - p would lose.
    return rows.per_activation(others - own * others.sum(axis=1, keepdims=True))


def _score_squares(coefficients: Array, scaling: Scaling, block: Block) -> Array:
    """A row counts by its frequency, but by the square of its importance. Skips the reference."""
    (size, width), residuals = coefficients.shape, _residuals(block, coefficients)
    weights = rows.weights_of(block) * (1 if block.importance is None else block.importance)
    weighted, squares = residuals * weights[:, None], np.zeros((size, width) * 2)
    for k in range(width > 1, width):
        grams = block.X.grams(block.X.beside(weighted[:, k : k + 1] * residuals[:, k:]), scaling)
        squares[:, k, :, k:] = grams.transpose(1, 2, 0)
        squares[:, k:, :, k] = grams.transpose(1, 0, 2)
    return squares.reshape(size * width, size * width)


@dataclass(frozen=True)
class _ClusterScores:
    """Sparse, since a cluster usually meets few of the levels of a factor."""

    clusters: Array
    scores: Any  # One row for each cluster, holding each class's 1 + p sums in turn.

    def merge(self, other: "_ClusterScores") -> "_ClusterScores":
        from scipy.sparse import vstack

        clusters, adder = _adder(np.concatenate([self.clusters, other.clusters]))
        return _ClusterScores(clusters, adder @ vstack([self.scores, other.scores], format="csr"))


def _adder(codes: Array) -> tuple[Array, Any]:
    """Return the distinct codes, and the matrix that sums the rows of each."""
    from scipy.sparse import csr_array

    distinct, places = np.unique(codes, return_inverse=True)
    cells = np.ones(len(codes)), (places, np.arange(len(codes)))
    return distinct, csr_array(cells, shape=(len(distinct), len(codes)))


def _cluster_scores(coefficients: Array, block: Block) -> _ClusterScores:
    from scipy.sparse import csr_array, hstack

    if not (present := rows.weights_of(block) > 0).all():
        block = block.rows(np.flatnonzero(present))
    residuals = _residuals(block, coefficients) * rows.weights_of(block)[:, None]
    clusters, adder = _adder(to_numpy(block.clusters))
    X, sums = block.X.to_sparse(), []
    for residual in residuals.T:
        sums += [csr_array((adder @ residual)[:, None]), (adder * residual).tocsr() @ X]
    return _ClusterScores(clusters, hstack(sums, format="csr"))
