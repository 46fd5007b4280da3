"""What an unpenalised fit knows beyond its coefficients.

Arrays are shaped like the coefficients, (1 + p, width), and in the data's own units. A term is
numbered by its row there, so term 0 is the intercept.
"""

from dataclasses import dataclass

import numpy as np

from logitry.errors import InputError
from logitry.objective import PLAN

MAX_COEFFICIENTS = PLAN.inference_coefficients
# With fewer clusters than this, normal tests on clustered errors reject markedly too often.
FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Redundancy:
    """A term that is an exact combination of others, or of none if it is always zero."""

    term: int
    depends_on: tuple[int, ...]
    # What multiplies each of those, and by how much a row may miss their sum. The models that
    # release 0.1.0 stored have neither.
    factors: tuple[float, ...] | None = None
    slack: float | None = None

    @property
    def is_well_formed(self) -> bool:
        if self.factors is None or self.slack is None:
            return self.factors is None and self.slack is None
        is_finite = bool(np.isfinite([*self.factors, self.slack]).all())
        return is_finite and len(self.factors) == len(self.depends_on)


@dataclass(frozen=True, eq=False)
class Separation:
    """Which coefficients have no finite estimate, and which rows are the cause."""

    # The sign of each infinite coefficient in the model that predicts, and 0 for a finite one.
    signs: np.ndarray
    # Where that sign is not known to hold for every direction that separates.
    undetermined: np.ndarray
    # False if the problem was too large to check every sign.
    signs_checked: bool
    # A direction that moves just those combinations of coefficients that have no finite estimate.
    drift: np.ndarray
    # For each class, how many of its rows are predicted perfectly.
    perfect_rows: tuple[int, ...]
    # How many other rows rule out some wrong classes, but not all.
    partial_rows: int


@dataclass(frozen=True, eq=False)
class Inference:
    cov: str  # The name of a `Covariance`.
    n_parameters: int
    null_log_likelihood: float
    # F, of shape (1 + p, width, r), where the covariance is F Fᵀ; None if it was skipped. Unlike
    # the covariance itself, it keeps the variance of a sum accurate when the terms nearly cancel.
    covariance_factor: np.ndarray | None = None
    n_clusters: int | None = None
    redundant: tuple[Redundancy, ...] = ()
    separation: Separation | None = None
    # With Firth's correction, the log-likelihood plus half the log-determinant of the information.
    penalized_log_likelihood: float | None = None
    # Class weights are not counts of rows, so what was maximised is then no likelihood.
    class_weighted: bool = False
    # Of a survey design, which has at least one. Like its clusters, they hold rows of the fit.
    n_strata: int | None = None

    @property
    def cluster_df(self) -> int | None:
        """How many directions the scores of the clusters can vary in."""
        return self.n_clusters - (self.n_strata or 1) if self.n_clusters else None

    @property
    def df(self) -> int | None:
        """Those of the t and F distributions, which only a survey design uses."""
        return self.cluster_df if self.n_strata else None

    @property
    def names_lost_errors(self) -> bool:
        """Whether a sandwich may have left a term without an error that no other note explains."""
        is_explained = self.separation or self.has_few_clusters or self.covariance_factor is None
        return self.cov != "model" and not is_explained

    @property
    def has_few_clusters(self) -> bool:
        """A survey's t tests allow for that."""
        return not self.n_strata and (self.n_clusters or FEW_CLUSTERS) < FEW_CLUSTERS

    @property
    def has_small_design(self) -> bool:
        """Whether a survey has too few degrees of freedom to test all slopes at once."""
        return self.df is not None and self.df < self.n_parameters - 1

    def check(self, shape: tuple[int, int], n_classes: int) -> None:
        """Refuse parts that do not fit coefficients of this shape, as in a damaged file."""
        factor, separation = self.covariance_factor, self.separation
        terms = [term for each in self.redundant for term in (each.term, *each.depends_on)]
        fits = all(0 <= term < shape[0] for term in terms) and self.n_parameters >= 0
        fits &= all(each.is_well_formed for each in self.redundant)
        if self.n_strata is not None:
            fits &= self.n_strata > 0 and (factor is None or (self.df or 0) > 0)
        if factor is not None:
            fits &= factor.shape[:-1] == shape and bool(np.isfinite(factor).all())
        if separation is not None:
            arrays = separation.signs, separation.undetermined, separation.drift
            fits &= all(array.shape == shape and np.isfinite(array).all() for array in arrays)
            fits &= len(separation.perfect_rows) == n_classes
        if not fits:
            raise InputError("The inference does not match the coefficients.")
