"""Shuffled rows, and the walk through their minibatches that every kind of SGD is made of."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from logitry.core.passes import descend
from logitry.data.block import Block
from logitry.matrices import Array
from logitry.matrices.base import to_numpy
from logitry.objective import Objective, Point, blockwise
from logitry.objective.losses import CrossEntropy
from logitry.solvers.first_order import Metric

# Rows are shuffled by copying them. In memory, a copy may hold at least this share.
SHARE_COPIED = 1 / 16


def shuffled(objective: Objective, share: float, seed: tuple[int, ...]) -> Iterator[Block]:
    """Yield a random share of the rows in random order, in blocks that are each a fair sample.

    So the order in which rows are stored is of no account. Each block costs a pass, so a data set
    that is not in memory gives only one.
    """
    dataset, (n_rows, n_cells, _) = objective.dataset, objective.totals
    most = dataset.sample_cells / (n_cells + n_rows)
    if dataset.in_memory:
        edges = np.linspace(0, share, 1 + ceil(share / max(most, SHARE_COPIED)))
    else:
        edges = np.array([0, min(share, most)])
    draw = partial(_draw, seed=seed, mean_weight=objective.total_weight / n_rows)
    for part, ends in enumerate(pairwise(edges)):
        block = Block.join(dataset.reduce(partial(draw, ends=ends)))
        if len(block):
            yield block.rows(np.random.default_rng([*seed, part]).permutation(len(block)))


def _draw(
    block: Block, ends: tuple[float, float], seed: tuple[int, ...], mean_weight: float
) -> list[Block]:
    """Return the rows whose turn falls between the ends, in an epoch that runs from 0 to 1.

    A heavy row has several turns, each with a part of its weight, so that no step is violent.
    """
    phases = np.random.default_rng([*seed, len(block)]).random(len(block))
    if block.weights is None:
        return [block.rows(np.flatnonzero((ends[0] <= phases) & (phases < ends[1])))]
    weights = to_numpy(block.weights)
    turns = np.where(weights > 0, np.maximum(np.round(weights / mean_weight), 1), 0)
    counts = np.floor(phases + turns * ends[1]) - np.floor(phases + turns * ends[0])
    rows = np.repeat(np.arange(len(block)), counts.astype(int))
    return [replace(block.rows(rows), weights=weights[rows] / turns[rows])]


class Steps(NamedTuple):
    """The plan of a walk through one block."""

    edges: Array  # (m + 1,) rows at which the minibatches begin and end
    rates: Array  # (m,)
    shares: Array  # (m,) of each new θ in the average


@dataclass
class Walk:
    """θ, its velocity and its running average, which `advance` changes in place."""

    theta: Array
    velocity: Array
    average: Array

    @classmethod
    def at(cls, theta: Array) -> "Walk":
        return cls(theta.copy(), np.zeros(theta.shape), theta.copy())

    def advance(
        self,
        objective: Objective,
        block: Block,
        steps: Steps,
        metric: Metric,
        momentum: float,
        anchor: Point | None = None,
    ) -> None:
        """Step through the block. The noise that a minibatch has at the anchor is subtracted."""
        scaling, ridge = objective.scaling, objective.penalty.l2
        weight = len(block) if block.weights is None else float(to_numpy(block.weights).sum())
        scales = len(block) / weight / np.diff(steps.edges)
        drift = anchor.gradient - ridge * anchor.theta if anchor else np.zeros(objective.shape)
        if block.X.storage and isinstance(objective.loss, CrossEntropy):
            descend(
                block.X.storage,
                scaling,
                (block.labels, block.weights, block.offset),
                (*steps, scales, momentum),
                (anchor.theta if anchor else None, drift, ridge),
                metric,
                (self.theta, self.velocity, self.average),
            )
            return
        gradient_of = partial(blockwise.loss_and_gradient, loss=objective.loss, scaling=scaling)
        for t, (rate, share) in enumerate(zip(steps.rates, steps.shares, strict=True)):
            batch = block.rows(slice(int(steps.edges[t]), int(steps.edges[t + 1])))
            _, summed = gradient_of(batch, theta=self.theta)
            if anchor:
                summed -= gradient_of(batch, theta=anchor.theta)[1]
            gradient = scales[t] * summed + drift + ridge * self.theta
            self.velocity = momentum * self.velocity - rate * metric.solve(gradient)
            self.theta += self.velocity
            self.average += share * (self.theta - self.average)
