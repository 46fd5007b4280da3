"""Whether the odds are proportional: do separate logistic fits at each cut have the same slopes?

Brant (1990), Assessing proportionality in the proportional odds model for ordinal logistic
regression.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from logitry.datasets import Block, Dataset
from logitry.errors import InputError, SeparationWarning, warn
from logitry.families import probabilities
from logitry.inference import MAX_COEFFICIENTS
from logitry.inference.collinearity import Basis
from logitry.inference.covariance import inverse_factor
from logitry.inference.maximum import maximize
from logitry.matrices import Array, Scaling
from logitry.objective import Cholesky, Objective


def brant(dataset: Dataset) -> tuple[float, int]:
    """Return the Wald statistic and its degrees of freedom."""
    # Each fit reads the same screened columns, with the classes left as they are.
    n_cuts, rows = dataset.n_classes - 1, dataset.transform(_with_one_offset)
    basis = Basis.of(Objective.of(rows))
    whole, free = basis.objective, basis.free[:, -1:]
    n_slopes = int(free[1:].sum())
    if not n_slopes:
        return 0, 0
    if n_cuts * n_slopes > MAX_COEFFICIENTS:
        raise InputError(
            f"The test of proportional odds needs {n_cuts * n_slopes:,} slopes, more than the "
            f"limit of {MAX_COEFFICIENTS:,}. Merge classes, or use fewer terms."
        )
    fits = []
    for cut in range(n_cuts):
        binary = replace(whole.dataset.transform(partial(_passes, cut)), n_classes=2)
        objective = replace(Objective.of(binary), scaling=whole.scaling, free=free)
        fits.append(maximize(Basis(objective, basis.sizes)))
    df, hessians = (n_cuts - 1) * n_slopes, [each.step.hessian for each in fits]
    if any(each.separation for each in fits) or not all(hessians):
        warn(
            "The test of proportional odds is null, since the classes on either side of some cut "
            "are separated. Merge rare classes or levels.",
            SeparationWarning,
        )
        return np.nan, df

    thetas = np.hstack([each.theta for each in fits])
    factors = (inverse_factor(each.cholesky, free.shape)[:, 0] for each in hessians if each)
    breads = np.array([(F @ F.T)[1:][free[1:, 0]] for F in factors]) / whole.total_weight
    meats = whole.dataset.reduce(partial(_meats, whole.scaling, thetas))
    covariance = np.einsum("jab,jlbc,ldc->jald", breads, meats, breads, optimize=True)
    spread = np.diff(np.diff(covariance, axis=0), axis=2).reshape(df, df)
    differences = np.diff(thetas[1:][free[1:, 0]]).T.ravel()
    return float(differences @ Cholesky(spread).solve(differences)), df


def _with_one_offset(block: Block) -> Block:
    return block if block.offset is None else replace(block, offset=block.offset[:, :1])


def _passes(cut: int, block: Block) -> Block:
    return replace(block, labels=block.labels > cut)


def _meats(scaling: Scaling, thetas: Array, block: Block) -> Array:
    """The covariance of the scores of each two fits. To pass a cut is to pass all below it."""
    A = block.activations(scaling.coefficients(thetas))
    stays, passes = probabilities(A.reshape(-1, 1)).T.reshape(2, *A.shape)
    meats = np.zeros((A.shape[1],) * 2 + (len(thetas),) * 2)
    for j in range(A.shape[1]):
        weights = (block.frequencies * stays[:, j])[:, None] * passes[:, j:]
        meats[j, j:] = meats[j:, j] = block.X.grams(weights, scaling)
    return meats
