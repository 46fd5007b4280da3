"""Linearised errors for a survey: clusters, drawn with replacement within strata.

With u the weighted score of a cluster, and U their sum over a stratum of n clusters, the meat is
the sum over strata of n / (n - 1) (Σ u uᵀ - U Uᵀ / n). A cluster with no row in the fit has u = 0,
and so counts only in n.
Binder (1983), On the variances of asymptotically normal estimators from complex surveys.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitry.datasets import Block
from logitry.inference.covariance import Clustered, ClusterScores, Sandwich, by_class
from logitry.matrices import Array
from logitry.objective import Objective


@dataclass(frozen=True, eq=False)
class Linearised(Clustered):
    """Blocks give each row's `strata`. Without `clusters`, each of their sets or rows is one."""

    sizes: Array  # How many clusters each stratum has in the whole sample.
    n_clusters: int  # How many hold rows of the fit.

    name = "survey"

    @property
    def n_strata(self) -> int:
        return len(self.sizes)

    def meat(self, at: Objective, theta: Array, bread: Array) -> tuple[Array, int]:
        rows = at.dataset.transform(partial(_inflated, np.sqrt(self.sizes / (self.sizes - 1))))
        scores = partial(ClusterScores.of, at.family, at.scaling.coefficients(theta))
        slices = by_class(at.scaling, bread)
        if rows.head().clusters is not None:
            squares = rows.reduce(scores).squares(slices)
        else:
            squares = Sandwich().meat(rows, at, theta, bread)
        strata = rows.reduce(partial(_by_stratum, scores))
        return squares - strata.squares(slices, 1 / self.sizes[strata.clusters]), self.n_clusters


def _inflated(factors: Array, block: Block) -> Block:
    """Each row was sampled once, so its whole weight is importance."""
    weights = block.frequencies * factors[block.strata]
    return replace(block, weights=weights, importance=weights)


def _by_stratum(scores: partial[ClusterScores], block: Block) -> ClusterScores:
    return scores(replace(block, clusters=block.strata))
