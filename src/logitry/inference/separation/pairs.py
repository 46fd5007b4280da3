"""Separation is about pairs: a row, and a class that is not its own.

The margin of a pair along a direction is how fast the row's own class gains on the other. Data
is separated when some direction has no negative margin and some positive one. Far along it, the
wrong class of each such pair has probability zero: the pair is closed. The limit is again a
softmax model, in which a huge offset keeps the closed pairs out. Another family names a logistic
regression that is separated just when it is, whose rows are then its pairs.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitry.datasets import Block
from logitry.families import CurvedBlock, Family, logit, per_class
from logitry.families.base import CLOSED, shifted
from logitry.inference import rows
from logitry.inference.existence import NEGLIGIBLE, Step
from logitry.matrices import Array, Scaling, to_numpy
from logitry.objective import Curvature, Objective

# A margin counts as zero under this share of the terms that add up to it.
TIE = 1e-8
# The model that predicts gives a closed pair these log-odds against it: just under 1e-10.
CERTAIN = 23.03


@dataclass(frozen=True)
class Direction:
    theta: Array
    scaling: Scaling
    tie: float = 0.0  # Margins up to this size are zero too.

    def margins(self, block: Block) -> Array:
        """Return (n, K) margins. Ties, own classes and rows without weight get exactly zero."""
        slopes = self.scaling.coefficients(self.theta)
        scores = per_class(block.X.mapped(slopes))
        own = np.arange(len(block)), to_numpy(block.labels)
        margins, noise = scores[own][:, None] - scores, self.noise(block)
        is_real = np.abs(margins) > noise[own][:, None] + noise + self.tie
        return margins * (is_real & (block.frequencies > 0)[:, None])

    def noise(self, block: Block) -> Array:
        scaling = self.scaling
        squares = [to_numpy(block.X.row_squares(scaling, own[1:] ** 2)) for own in self.theta.T]
        centring = np.abs(scaling.center * scaling.unit) @ np.abs(self.theta[1:])
        terms = np.sqrt(np.column_stack(squares)) + np.abs(self.theta[0])
        return per_class(TIE * terms + 1e-14 * centring)


def as_softmax(objective: Objective) -> Objective:
    """Return the softmax or logistic objective whose separation is that of this one."""
    if objective.family.is_cross_entropy:
        return objective
    dataset = replace(objective.dataset.transform(objective.family.pairs), n_classes=2)
    return replace(objective, dataset=dataset, totals=dataset.totals, family=logit(2))


def beyond(objective: Objective, direction: Direction) -> Objective:
    """Return the limit of the objective far along a direction."""
    dataset = objective.dataset.transform(partial(_beyond, objective.family, direction))
    return replace(objective, dataset=dataset, family=objective.family.beyond(direction.theta))


def without_faint_pairs(objective: Objective, step: Step) -> Objective:
    """Close the pairs whose loss is no more than a diverging fit still expects to gain."""
    value = step.point.value
    least = max(10 * min(step.decrement, value), NEGLIGIBLE * value) * objective.total_weight
    close = partial(_close_faint, objective.scaling.coefficients(step.theta), least)
    return replace(objective, dataset=objective.dataset.transform(close))


def without_certain_pairs(objective: Objective, theta: Array) -> Objective:
    close = partial(_close_certain, objective.scaling.coefficients(theta))
    return replace(objective, dataset=objective.dataset.transform(close))


def even_curvature(objective: Objective, sizes: Array) -> Curvature:
    """Return a Hessian that weighs all open pairs alike. It is zero where they all have ties."""
    curved = partial(_evenly_curved, objective.scaling, sizes, objective.shape[1])
    return Curvature(objective, objective.dataset.transform(curved))


def survey(
    objective: Objective, direction: Direction, theta: Array
) -> tuple[float, tuple[int, ...], int]:
    """Return how far to go from θ to make the closed pairs certain, and count their rows."""
    each = partial(_survey, objective.family, direction, objective.scaling.coefficients(theta))
    distances, perfect, partial_rows = objective.dataset.reduce(each)
    return max(distances), tuple(perfect.tolist()), partial_rows


def doubts(block: Block, coefficients: Array) -> Array:
    """Return (n, K): the log-odds that each pair lacks to be certain."""
    scores = per_class(to_numpy(block.activations(coefficients)))
    return CERTAIN - (scores[np.arange(len(block)), to_numpy(block.labels)][:, None] - scores)


def _survey(
    family: Family, direction: Direction, coefficients: Array, own: Block
) -> tuple[list[float], Array, int]:
    block = family.pairs(own)
    margins, labels = direction.margins(block), to_numpy(block.labels)
    closed, n_classes = margins > 0, margins.shape[1]
    distance = float(np.max(doubts(block, coefficients)[closed] / margins[closed], initial=0))
    if not family.is_cross_entropy:
        return [distance], *family.certain(own, closed.max(axis=1))
    perfect = closed.sum(axis=1) == n_classes - 1
    n_partial = int((closed.any(axis=1) & ~perfect).sum())
    return [distance], np.bincount(labels[perfect], minlength=n_classes), n_partial


def _beyond(family: Family, direction: Direction, block: Block) -> Block:
    closed = direction.margins(family.pairs(block)) > 0
    if family.is_cross_entropy:
        return _closed(block, closed)
    return family.closing(block, closed.max(axis=1))


def _close_faint(coefficients: Array, least: float, block: Block) -> Block:
    masses = rows.probabilities_of(block, coefficients) * block.frequencies[:, None]
    masses[np.arange(len(block)), to_numpy(block.labels)] = np.inf
    return _closed(block, masses <= least)


def _close_certain(coefficients: Array, block: Block) -> Block:
    return _closed(block, doubts(block, coefficients) < 1)


def _closed(block: Block, closing: Array) -> Block:
    offset = -CLOSED * closing
    if closing.shape[1] == 2:
        offset = offset[:, 1:] - offset[:, :1]
    return shifted(block, offset)


def _evenly_curved(scaling: Scaling, sizes: Array, width: int, block: Block) -> CurvedBlock:
    is_open = np.ones((len(block), width))
    if block.offset is not None:
        is_open *= np.abs(to_numpy(block.offset)) < CLOSED / 2
    weights = block.X.to_device(rows.evening_weights(block, scaling, sizes))
    shares = is_open / is_open.sum(axis=1, keepdims=True).clip(1)
    return logit(max(width, 2)).curved_block(block.X, block.X.to_device(shares), weights)
