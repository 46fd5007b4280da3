"""Cross-validation of `alpha`.

A fold's training set is the whole data set with the held-out rows weighted zero, so nothing is
copied, and whatever a fit learns from weights, such as the scaling, is learned inside the fold.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, PassCounter
from logitry.data.threads import ordered_map
from logitry.errors import InputError
from logitry.fitting.folds import Folds, row_weights, trained_on
from logitry.fitting.path import alpha_grid, estimate_path
from logitry.fitting.settings import Settings
from logitry.matrices import Array
from logitry.model.curve import ValidationCurve
from logitry.objective.losses import CROSS_ENTROPY

Item = TypeVar("Item")
Result = TypeVar("Result")

# Between these amounts of work, folds run side by side. Below, the interpreter's lock is the limit.
# Above, each fit keeps the threads busy alone, and several at once would multiply its memory.
_PARALLEL_WORK = (150_000, 30_000_000)


def validation_curve(
    dataset: Dataset,
    settings: Settings,
    n_folds: int = 10,
    seed: int = 0,
    alphas: Array | None = None,
) -> ValidationCurve:
    """Return the weighted held-out cross-entropy along a descending grid of alphas."""
    grid = alpha_grid(dataset, settings) if alphas is None else np.asarray(alphas, dtype=float)
    folds = Folds.of(dataset, n_folds, seed)
    held = dataset.reduce(partial(_weights_by_fold, folds=folds, n_classes=dataset.n_classes))
    # A class that is wholly held out cannot be learned at any alpha, so it does not judge them.
    absent = (held > 0).sum(axis=0) == (held > 0)
    weights = np.where(absent, 0, held).sum(axis=1)
    scored = np.flatnonzero(weights).tolist()
    if len(scored) < 2:
        raise InputError(
            "Cross-validation needs a class with at least two rows, in different clusters if "
            "there are clusters. Give alpha a number instead."
        )

    quiet = replace(settings, progress=False)

    def losses(fold: int) -> list[float]:
        part = {"folds": folds, "fold": fold, "absent": absent[fold]}
        training = dataset.transform(partial(_training_rows, **part))
        held_out = dataset.transform(partial(_held_out_rows, **part))
        training.passes = PassCounter()
        return [
            held_out.reduce(partial(_summed_loss, coefficients=each.coefficients)) / weights[fold]
            for each in estimate_path(training, quiet, grid, polish=False)
        ]

    by_fold = np.array(list(map_folds(losses, scored, dataset, settings.progress)))
    dataset.passes.count = 0  # The report of the final fit is about that fit alone.
    return _curve(grid, by_fold, weights[scored])


def map_folds(
    function: Callable[[Item], Result], tasks: Sequence[Item], dataset: Dataset, progress: bool
) -> Iterator[Result]:
    """Run one task for each fold of a data set, side by side where that pays."""
    in_parallel = dataset.in_memory and _PARALLEL_WORK[0] <= dataset.work <= _PARALLEL_WORK[1]
    for done, result in enumerate((ordered_map if in_parallel else map)(function, tasks), 1):
        if progress:
            print(f"cross-validation: {done} of {len(tasks)} paths done", file=sys.stderr)
        yield result


def _curve(alphas: Array, losses: Array, weights: Array) -> ValidationCurve:
    mean = np.average(losses, axis=0, weights=weights)
    error = np.sqrt(np.average((losses - mean) ** 2, axis=0, weights=weights) / (len(losses) - 1))
    best = mean.argmin()
    one_se = alphas[mean <= mean[best] + error[best]].max()
    return ValidationCurve(alphas, mean, error, float(alphas[best]), float(one_se))


def _weights_by_fold(block: Block, folds: Folds, n_classes: int) -> Array:
    cells = folds(block).astype(np.intp) * n_classes + block.labels
    return np.bincount(cells, row_weights(block), folds.count * n_classes).reshape(-1, n_classes)


def _training_rows(block: Block, folds: Folds, fold: int, absent: Array) -> Block:
    return trained_on(block, folds(block) != fold, absent)


def _held_out_rows(block: Block, folds: Folds, fold: int, absent: Array) -> tuple[Block, Array]:
    return block, np.flatnonzero((folds(block) == fold) & ~absent[block.labels])


def _summed_loss(held_out: tuple[Block, Array], coefficients: Array) -> float:
    """Take the rows out one block at a time, so that no copy of them lasts."""
    block = held_out[0].rows(held_out[1])
    return CROSS_ENTROPY.evaluate(block.activations(coefficients), block.labels, block.weights)[0]
