"""The weighted mean loss plus the penalty, as a function of θ, and its curvature at a point."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from logitry.caching import cached_property
from logitry.datasets import Block, Dataset, Totals
from logitry.datasets.sampling import stratified
from logitry.errors import InputError
from logitry.families import CurvedBlock, Family, logit
from logitry.matrices import SCALING_ROWS, Array, Scaling, namespace, to_numpy
from logitry.objective.plan import PLAN, Costs, Plan
from logitry.objective.subsampled import Importance
from logitry.penalties import Penalty, ridge

# A variance under this share of the mean square is rounding.
_CONSTANT = 1e-14


class Point(NamedTuple):
    theta: Array
    value: float  # The whole objective.
    gradient: Array  # Of its smooth part, and zero where θ is not free.
    loss: float  # The mean loss alone.


@dataclass(frozen=True)
class Objective:
    dataset: Dataset
    totals: Totals
    scaling: Scaling
    penalty: Penalty
    family: Family
    # Where this (1 + p, width) mask is false, θ keeps its starting value.
    free: Array | None = None
    usual_offset: Array | float = 0.0  # What the intercept must undo, at the start.
    plan: Plan = PLAN
    given: Dataset | None = None  # The rows as they were, if the family has arranged them.
    offset_size: float = 0.0  # The mean of its absolute value, roughly.

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        fit_intercept: bool = True,
        family: Family | None = None,
        plan: Plan = PLAN,
    ) -> "Objective":
        """Return the unpenalised loss, by default the cross-entropy, under a scaling that suits."""
        family = family or logit(dataset.n_classes)
        if type(family).arranged is Family.arranged:
            return cls._of_arranged(dataset, fit_intercept, family, plan)
        rows = replace(dataset.transform(family.arranged), n_classes=family.n_labels)
        return replace(cls._of_arranged(rows, fit_intercept, family, plan), given=dataset)

    def anew(self, dataset: Dataset, fit_intercept: bool) -> "Objective":
        """Return the unpenalised loss of these same rows with other columns."""
        return self._of_arranged(dataset, fit_intercept, self.family, self.plan)

    @classmethod
    def _of_arranged(
        cls, dataset: Dataset, fit_intercept: bool, family: Family, plan: Plan
    ) -> "Objective":
        head = dataset.head()
        if head.weights is not None or head.offset is not None:
            head = head.spread(SCALING_ROWS) or head
        scaling, free = head.X.scaling(), None
        offsets: dict[str, Any] = {}
        if head.offset is not None:
            offset = to_numpy(head.offset)
            offsets = {"usual_offset": np.median(offset, axis=0), "offset_size": abs(offset).mean()}
        size = 1 + len(scaling.unit)
        if family.n_own:  # The family reads its own parameters straight from θ.
            scaling.center[-family.n_own :], scaling.unit[-family.n_own :] = 0, 1
        if not fit_intercept:
            sizes = np.maximum(np.abs(scaling.center), 1 / scaling.unit)
            scaling = Scaling(np.zeros(size - 1), np.ldexp(2.0, -np.frexp(sizes)[1]))
            free = np.ones((size, family.width), dtype=bool)
            free[0] = False
        penalty = ridge(np.zeros((size, 1)))
        return cls(dataset, dataset.totals, scaling, penalty, family, free, plan=plan, **offsets)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.penalty.l2), self.family.width

    @cached_property
    def costs(self) -> Costs:
        (n_rows, n_cells, _), rows = (
            self.totals,
            (bool(self.dataset.blocks), self.dataset.sample_cells),
        )
        return Costs(self.plan, n_rows, n_cells, len(self.penalty.l2), self.family, *rows)

    @cached_property
    def total_weight(self) -> float:
        return float(self.family.cases(self.totals.class_weights).sum())

    def origin(self) -> Array:
        theta = self.family.start(self.shape[0], self.totals.class_weights)
        theta[0] -= self.usual_offset
        return self.project(theta)

    def level(self) -> Array:
        """Return the θ at which all classes are alike, which for a softmax is zero."""
        return self.family.start(self.shape[0], np.ones(self.family.n_labels))

    def evaluate(self, theta: Array) -> Point:
        """Make one pass. A θ so far out that it overflows gets an infinite value."""
        sums = partial(self.family.loss_and_gradient, scaling=self.scaling, theta=theta)
        summed, gradient = self.dataset.reduce(sums)
        loss = summed / self.total_weight
        if not isfinite(loss):
            self._require_finite_data()
            loss = np.inf
        pull = self.penalty.l2 * theta
        value = loss + float(np.vdot(pull, theta)) / 2 + self.penalty.value(theta)
        return Point(theta, value, self.mean_gradient(gradient, pull), loss)

    def repriced(self, other: "Objective", point: Point) -> Point:
        """Return a point of an objective that differs only in its penalty, without a pass."""
        theta, pull = point.theta, self.penalty.l2 * point.theta
        change = pull - other.penalty.l2 * theta
        gradient = point.gradient + (change if self.free is None else change * self.free)
        value = point.loss + float(np.vdot(pull, theta)) / 2 + self.penalty.value(theta)
        return Point(theta, value, gradient, point.loss)

    def mean_gradient(self, gradient: Array, pull: Array) -> Array:
        """Turn a sum over rows into a mean plus the ridge's pull, in place."""
        gradient /= self.total_weight
        gradient += pull
        if self.free is not None:
            gradient *= self.free
        return gradient

    def summed(self, factors: Array) -> Array:
        """Return (1, Z)ᵀ times (n, width) factors, for rows in memory."""
        blocks = self.dataset.blocks
        parts = zip(blocks, np.split(factors, np.cumsum(list(map(len, blocks)))), strict=False)
        return self.scaling.gradient(self.dataset.holding(list(parts)).reduce(_summed))

    def curvature(self, theta: Array) -> "Curvature":
        theta = theta.copy()  # Rows that are not in memory are curved anew for each pass.
        curved = partial(self.family.curved, scaling=self.scaling, theta=theta)
        return Curvature(self, self.dataset.transform(curved))

    @cached_property
    def balanced(self) -> Array:
        """(1 + p, 1): the rows of θ that may be taken to sum to zero over the classes.

        Softmax ignores a shift common to all classes, and a ridge prefers the shift that centres.
        """
        rows = self.penalty.smooth_rows & self.family.shift_invariant
        return rows if self.free is None else rows & self.free.all(axis=1, keepdims=True)

    def project(self, direction: Array) -> Array:
        """Remove the parts of a direction that are fixed or have no effect, in place."""
        if self.family.shift_invariant:
            width = direction.shape[1]
            direction -= (direction @ np.full((width, 1), 1 / width)) * self.balanced
        if self.free is not None:
            direction *= self.free
        return direction

    def restricted(self, columns: Array) -> "Objective":
        """Return the objective in the intercept and some columns, the others being zero."""
        return self.on_columns(columns, self.dataset.columns(columns))

    def on_columns(self, columns: Array, dataset: Dataset) -> "Objective":
        """Return the objective for a data set that holds only these columns."""
        rows = np.concatenate([[0], 1 + columns])
        if dataset.blocks:
            n_cells = sum(block.X.n_cells for block in dataset.blocks)
        else:
            n_cells = self.totals.n_cells * len(columns) // max(self.shape[0] - 1, 1)
        return replace(
            self,
            dataset=dataset,
            totals=self.totals._replace(n_cells=n_cells),
            scaling=self.scaling.columns(columns),
            penalty=self.penalty.rows(rows),
            free=None if self.free is None else self.free[rows],
        )

    def sampled(self, n_rows: int) -> "Objective":
        """Return the objective on about this many rows, reweighted."""
        dataset = stratified(self.dataset, self.totals, n_rows)
        return replace(self, dataset=dataset, totals=dataset.totals)

    def with_penalty(self, penalty: Penalty) -> "Objective":
        return self._with(penalty=penalty)

    def with_free(self, free: Array) -> "Objective":
        return self._with(free=free)

    def _with(self, **changes: Any) -> "Objective":
        """As `replace`, but keeping what has been worked out of the data."""
        other = object.__new__(Objective)
        vars(other).update(vars(self), **changes, costs=self.costs)
        vars(other).pop("balanced", None)
        return other

    def with_ridge(self, l2: Array) -> "Objective":
        return self.with_penalty(replace(self.penalty, l2=l2))

    def column_moments(self) -> Array:
        """Return (2, p): each scaled column's weighted mean and mean square."""
        return self.dataset.reduce(partial(_moments, self.scaling))[1:, :, 0].T / self.total_weight

    def standard_deviations(self) -> Array:
        """Of the scaled columns, and zero if constant. Weights count as repeated rows."""
        if self.given:
            plain = Objective.of(self.given)
            deviations = plain.standard_deviations() / plain.scaling.unit
            return np.append(deviations, np.zeros(self.family.n_own)) * self.scaling.unit
        means, squares = self.column_moments()
        variances = squares - means**2
        return np.sqrt(np.where(variances > _CONSTANT * squares, variances, 0))

    def column_peaks(self) -> Array:
        """Return (1 + p, 1): roughly the most that a unit of each θ moves any row's activation."""
        return np.append(1, self.dataset.largest(_peaks))[:, None]

    def _require_finite_data(self) -> None:
        """A NaN or infinity spoils the gradient, so the data need not be searched in advance."""
        first_row = 0
        for n_rows, found in self.dataset.reduce(_first_non_finite):
            if found:
                raise InputError(
                    f"X contains NaN or infinity at row {first_row + found[0]}, column {found[1]} "
                    f"(counted from 0). Fill such cells in or leave their rows out."
                )
            first_row += n_rows


@dataclass(frozen=True)
class Curvature:
    """The Hessian of the smooth part at one point, in whichever form is needed."""

    objective: Objective
    blocks: Dataset  # of CurvedBlock

    def product(self, direction: Array, rough: bool = False) -> Array:
        """Return H times a direction, without forming H."""
        objective = self.objective
        method = "rough_product" if rough else "product"
        summed = self.blocks.reduce(methodcaller(method, objective.scaling, direction))
        return objective.mean_gradient(summed, objective.penalty.l2 * direction)

    def matrix(self, dtype: DTypeLike = np.float64, n_rows: int | None = None) -> Array:
        """Return H for θ.ravel(), or an estimate from about `n_rows` of the rows that matter most.

        Coefficients that are not free are included. For softmax, H is singular along shifts
        common to all classes.
        """
        objective, (n_terms, width) = self.objective, self.objective.shape
        size = n_terms * width
        sums: Any = methodcaller("hessian", objective.scaling, dtype)
        if n_rows:
            sums = partial(self._importance(n_rows).hessian, dtype=dtype)
        entries = self.blocks.reduce(sums).ravel()
        entries /= objective.total_weight
        entries[:: size + 1] += objective.penalty.l2.repeat(width)
        return entries.reshape(size, size)

    def class_blocks(self, dtype: DTypeLike, n_rows: int | None = None) -> Iterator[Array]:
        """Yield each class's (1 + p, 1 + p) block of H, or an estimate from about `n_rows` rows."""
        objective = self.objective
        sums: Iterable[Array]
        if n_rows:
            sums = self._importance(n_rows).class_blocks(self.blocks, dtype)
        else:
            sums = self.blocks.reduce(partial(_class_blocks, objective.scaling, dtype))
        for block in sums:
            block /= objective.total_weight
            block.flat[:: len(block) + 1] += objective.penalty.l2[:, 0]
            yield block

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of H, shaped like θ."""
        return self._moments[:, 1] + self.objective.penalty.l2

    @cached_property
    def intercept_row(self) -> Array:
        """Each coefficient's entry of H with its own class's intercept, shaped like θ."""
        return np.ascontiguousarray(self._moments[:, 0])

    def restricted(self, columns: Array) -> "Curvature":
        """Return the curvature in the intercept and some columns."""
        blocks = self.blocks.transform(methodcaller("columns", columns))
        return Curvature(self.objective.on_columns(columns, blocks), blocks)

    def serving(self, objective: Objective) -> "Curvature":
        """Return this curvature for the same loss, with another penalty or other θ free."""
        other = Curvature(objective, self.blocks)
        other.__dict__.update(_moments=self._moments)
        return other

    def reach(self, step: Array) -> float:
        """Return the largest share by which a step changes any row's linearised probability.

        Below one, those probabilities are all still positive. After an exact Newton step they
        are then dual feasible, which proves that the gap is at most the Newton decrement.
        A rise counts too, since a far row can gain much curvature in one small step.
        """
        return float(self.blocks.largest(methodcaller("reach", self.objective.scaling, step)))

    def reach_and_certainty(self, step: Array) -> tuple[float, bool]:
        """Also say, in the same pass, whether any row is certain, and so left out of the reach."""
        both = self.blocks.largest(partial(_reach_and_certainty, self.objective.scaling, step))
        return float(both[0]), bool(both[1])

    def excess_over(self, other: "Curvature") -> float:
        """Bound the ratio of any probability here to the other's. Both must be in memory."""
        pairs = zip(self.blocks.blocks, other.blocks.blocks, strict=True)
        return max(own.excess_over(new) for own, new in pairs)

    @cached_property
    def _moments(self) -> Array:
        means = self.blocks.reduce(methodcaller("moments", self.objective.scaling))
        means /= self.objective.total_weight
        return means

    def _importance(self, n_rows: int) -> Importance:
        objective = self.objective
        return Importance.of(n_rows, objective.scaling, self.diagonal, objective.total_weight)


def _moments(scaling: Scaling, block: Block) -> Array:
    return block.X.column_moments(block.X.to_device(block.frequencies[:, None]), scaling)


def _reach_and_certainty(scaling: Scaling, step: Array, block: CurvedBlock) -> Array:
    is_uncertain = bool(namespace(block.values).all(block.values))
    return np.array([block.reach(scaling, step), not is_uncertain])


def _summed(rows: tuple[Block, Array]) -> Array:
    return rows[0].X.taffine(rows[1])


def _peaks(block: Block) -> Array:
    return block.X.peaks()


def _class_blocks(scaling: Scaling, dtype: DTypeLike, block: CurvedBlock) -> Array:
    return block.X.grams(block.diagonal(), scaling, dtype)


def _first_non_finite(block: Block) -> list[tuple[int, tuple[int, int] | None]]:
    return [(len(block), block.X.first_non_finite())]
