"""The weighted mean loss plus the penalty, as a function of θ."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isfinite
from typing import NamedTuple

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, MemoryDataset, Totals
from logitry.errors import InputError
from logitry.matrices import Array, Scaling
from logitry.matrices.base import to_numpy
from logitry.matrices.dense import SCALING_ROWS
from logitry.objective import blockwise, sampling
from logitry.objective.coordinates import Coordinates
from logitry.objective.curvature import Curvature
from logitry.objective.losses import CROSS_ENTROPY, Loss
from logitry.objective.penalty import Penalty


class Point(NamedTuple):
    theta: Array
    value: float  # The whole objective.
    gradient: Array  # Of its smooth part, and zero where θ is not free.
    loss: float  # The mean loss alone.


@dataclass(frozen=True)
class Objective:
    dataset: Dataset
    totals: Totals
    coordinates: Coordinates
    penalty: Penalty
    loss: Loss = CROSS_ENTROPY
    # Where this (1 + p, width) mask is false, θ keeps its starting value.
    free: Array | None = None
    usual_offset: Array | float = 0.0  # What the intercept must undo, at the start.

    @classmethod
    def of(cls, dataset: Dataset, fit_intercept: bool = True) -> "Objective":
        """Return the unpenalised cross-entropy, in coordinates that suit the data."""
        head = dataset.head()
        if head.weights is not None or head.offset is not None:
            head = _typical_rows(head)
        scaling, free = head.X.scaling(), None
        usual_offset = 0.0 if head.offset is None else np.median(to_numpy(head.offset), axis=0)
        n_columns = len(scaling.unit)
        if not fit_intercept:
            size = np.maximum(np.abs(scaling.center), 1 / scaling.unit)
            scaling = Scaling(np.zeros(n_columns), np.ldexp(2.0, -np.frexp(size)[1]))
            free = np.ones((1 + n_columns, dataset.width), dtype=bool)
            free[0] = False
        coordinates, penalty = Coordinates(scaling), Penalty.none(n_columns)
        return cls(dataset, dataset.totals, coordinates, penalty, CROSS_ENTROPY, free, usual_offset)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.penalty.l2), self.dataset.width

    @property
    def scaling(self) -> Scaling:
        return self.coordinates.scaling

    @cached_property
    def total_weight(self) -> float:
        return float(self.totals.class_weights.sum())

    def origin(self) -> Array:
        """Return the θ that predicts each class's share for every row."""
        theta = np.zeros(self.shape)
        shares = self.totals.class_weights / self.total_weight
        logs = np.log(np.maximum(shares, 1e-3 * min(filter(None, shares.tolist()))))
        if self.loss is CROSS_ENTROPY:
            theta[0] = logs[1] - logs[0] if self.shape[1] == 1 else logs - logs[0]
        theta[0] -= self.usual_offset
        return self.project(theta)

    def evaluate(self, theta: Array) -> Point:
        """Make one pass. A θ so far out that it overflows gets an infinite value."""
        sums = partial(
            blockwise.loss_and_gradient, loss=self.loss, scaling=self.scaling, theta=theta
        )
        summed, gradient = self.dataset.reduce(sums)
        loss = summed / self.total_weight
        if not isfinite(loss):
            self._require_finite_data()
            loss = np.inf
        ridge = self.penalty.l2 * theta
        value = loss + float(np.vdot(ridge, theta)) / 2 + self.penalty.lasso(theta)
        return Point(theta, value, self.mean_gradient(gradient, ridge), loss)

    def repriced(self, other: "Objective", point: Point) -> Point:
        """Return a point of an objective that differs only in its penalty, without a pass."""
        theta, ridge = point.theta, self.penalty.l2 * point.theta
        change = ridge - other.penalty.l2 * theta
        gradient = point.gradient + (change if self.free is None else change * self.free)
        value = point.loss + float(np.vdot(ridge, theta)) / 2 + self.penalty.lasso(theta)
        return Point(theta, value, gradient, point.loss)

    def mean_gradient(self, gradient: Array, ridge: Array) -> Array:
        """Turn a sum over rows into a mean plus the ridge, in place."""
        gradient /= self.total_weight
        gradient += ridge
        if self.free is not None:
            gradient *= self.free
        return gradient

    def curvature(self, theta: Array) -> Curvature:
        theta = theta.copy()  # Rows that are not in memory are curved anew for each pass.
        curved = partial(blockwise.curved, loss=self.loss, scaling=self.scaling, theta=theta)
        return Curvature(self, self.dataset.transform(curved))

    @cached_property
    def balanced(self) -> Array:
        """(1 + p, 1): the rows of θ that may be taken to sum to zero over the classes.

        Softmax ignores a shift common to all classes, and a ridge prefers the shift that centres.
        """
        if self.shape[1] == 1 or not self.loss.shift_invariant:
            return np.zeros(self.penalty.l1.shape, dtype=bool)
        rows = self.penalty.l1 == 0
        return rows if self.free is None else rows & self.free.all(axis=1, keepdims=True)

    def project(self, direction: Array) -> Array:
        """Remove the parts of a direction that are fixed or have no effect, in place."""
        width = direction.shape[1]
        if width > 1:
            direction -= (direction @ np.full((width, 1), 1 / width)) * self.balanced
        if self.free is not None:
            direction *= self.free
        return direction

    def restricted(self, columns: Array) -> "Objective":
        """Return the objective in the intercept and some columns, the others being zero."""
        dataset = self.dataset.transform(partial(Block.columns, indices=columns))
        if isinstance(dataset, MemoryDataset):
            dataset.blocks = sampling.regroup(dataset.blocks)
        return self.on_columns(columns, dataset)

    def on_columns(self, columns: Array, dataset: Dataset) -> "Objective":
        """Return the objective for a data set that holds only these columns."""
        rows = np.concatenate([[0], 1 + columns])
        if isinstance(dataset, MemoryDataset):
            n_cells = sum(block.X.n_cells for block in dataset.blocks)
        else:
            n_cells = self.totals.n_cells * len(columns) // max(self.shape[0] - 1, 1)
        return replace(
            self,
            dataset=dataset,
            totals=self.totals._replace(n_cells=n_cells),
            coordinates=self.coordinates.columns(columns),
            penalty=self.penalty.rows(rows),
            free=None if self.free is None else self.free[rows],
        )

    def sampled(self, n_rows: int) -> "Objective":
        """Return the objective on about this many rows, reweighted."""
        dataset = sampling.runs_of_rows(self.dataset, self.totals, n_rows)
        if dataset is None:
            rates = sampling.class_rates(self.totals.class_weights, n_rows)
            draw = partial(sampling.sample_by_class, rates=rates)
            dataset = self.dataset.sample(draw, sampling.regroup)
        return replace(self, dataset=dataset, totals=dataset.totals)

    def thinned(self, share: float) -> "Objective":
        """Return the objective without the loss of all but this share of the rows."""
        dataset = self.dataset.sample(partial(sampling.thin, share=share), sampling.regroup)
        return replace(self, dataset=dataset)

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


def _typical_rows(block: Block) -> Block:
    """Return a few evenly spread rows. Those without weight may hold anything, so are avoided."""
    if block.weights is None or not len(rows := np.flatnonzero(to_numpy(block.weights))):
        return block.rows(np.arange(0, len(block), -(-len(block) // SCALING_ROWS)))
    return block.rows(rows[:: -(-len(rows) // SCALING_ROWS)])


def _first_non_finite(block: Block) -> list[tuple[int, tuple[int, int] | None]]:
    return [(len(block), block.X.first_non_finite())]
