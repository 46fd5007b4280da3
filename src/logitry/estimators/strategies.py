"""Four ways to tell K classes apart: one softmax, or several two-class fits.

Each two-class fit is a duel, and gives one row of `coef_`. A positive activation favours the
duel's second side. With two classes, all four ways are the same single fit.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from logitry.datasets import Block, Dataset
from logitry.errors import InputError
from logitry.families import log_probabilities
from logitry.matrices import Array, namespace, to_numpy

STRATEGIES = ("multinomial", "ovr", "ovr-last", "ovo")
MAX_OVO_CLASSES = 1_000


class Duel(NamedTuple):
    first: int | None  # None is every other class.
    second: int


def strategy_of(multi_class: str, n_classes: int) -> str:
    if multi_class == "ovo" and n_classes > MAX_OVO_CLASSES:
        raise InputError(
            f"multi_class='ovo' makes a fit for each pair of classes, and {n_classes:,} classes "
            f"are past its limit of {MAX_OVO_CLASSES:,}. Use 'multinomial' or 'ovr'."
        )
    return multi_class if multi_class in STRATEGIES and n_classes > 2 else "multinomial"


def duels(strategy: str, n_classes: int) -> list[Duel]:
    if strategy == "ovo":
        return [Duel(*pair) for pair in combinations(range(n_classes), 2)]
    return [Duel(None, k) for k in range(n_classes - (strategy == "ovr-last"))]


def width(strategy: str, n_classes: int) -> int:
    """Return the number of rows in `coef_`."""
    return 1 if n_classes == 2 else len(duels(strategy, n_classes))


def row_names(strategy: str, classes: Array) -> list[Any]:
    """Return the class, or the pair of classes, that each row of `coef_` is about."""
    if len(classes) == 2:
        return [classes[1]]
    return [
        classes[second] if first is None else (classes[first], classes[second])
        for first, second in duels(strategy, len(classes))
    ]


def class_names(strategy: str, classes: Array) -> list[tuple[Any, ...]]:
    """Return the classes of each fit."""
    if strategy == "multinomial":
        return [tuple(classes)]
    names = row_names(strategy, classes)
    return names if strategy == "ovo" else [(f"not {name}", str(name)) for name in names]


def problems(strategy: str, dataset: Dataset, classes: Array) -> Iterator[tuple[Dataset, tuple]]:
    """Yield the data set of each fit, with its classes."""
    names = class_names(strategy, classes)
    if strategy == "multinomial":
        yield dataset, names[0]
        return
    for duel, pair in zip(duels(strategy, len(classes)), names, strict=True):
        yield replace(dataset.transform(partial(_duel_rows, duel=duel)), n_classes=2), pair


def scores(strategy: str, n_classes: int, A: Array) -> Array:
    """Return one score per class, of which the highest wins, or the one activation of two."""
    xp = namespace(A)
    if strategy == "ovr-last":
        # Just above zero, because an activation of zero is no claim.
        return xp.concat([A, xp.full_like(A[:, :1], np.finfo(float).tiny)], axis=1)
    if strategy != "ovo":
        return A
    columns = []
    for k, leads in enumerate(_leads(A, n_classes)):
        lead = xp.sum(leads, axis=1)
        # A drawn duel goes to the earlier class. The summed lead, squashed, breaks tied votes.
        wins = xp.concat([leads[:, :k] > 0, leads[:, k:] >= 0], axis=1)
        columns.append(xp.sum(xp.astype(wins, A.dtype), axis=1) + lead / (3 * (xp.abs(lead) + 1)))
    return xp.stack(columns, axis=1)


def logits(strategy: str, n_classes: int, A: Array) -> Array:
    """Return the activations whose softmax is the probabilities."""
    xp = namespace(A)
    if strategy == "ovr":
        return -xp.logaddexp(xp.zeros_like(A), -A)
    if strategy != "ovo":
        return scores(strategy, n_classes, A)
    # If the duels agreed with one softmax, then p_k = 1 / (1 + Σ_j exp(-lead of k over j)).
    zero = xp.zeros_like(A[:, :1])
    rivals = (xp.concat([zero, -leads], axis=1) for leads in _leads(A, n_classes))
    return xp.stack([log_probabilities(each)[:, 0] for each in rivals], axis=1)


def _leads(A: Array, n_classes: int) -> Iterator[Array]:
    """Yield, for each class, the (n, K - 1) activations in its favour against the others."""
    xp = namespace(A)
    first, second = np.triu_indices(n_classes, 1)
    for k in range(n_classes):
        as_second, as_first = (
            xp.take(A, xp.asarray(np.flatnonzero(side == k), device=A.device), axis=1)
            for side in (second, first)
        )
        yield xp.concat([as_second, -as_first], axis=1)


def _duel_rows(block: Block, duel: Duel) -> Block:
    if duel.first is not None:
        block = block.rows(
            np.flatnonzero(np.isin(to_numpy(block.labels), [duel.first, duel.second]))
        )
    return replace(block, labels=to_numpy(block.labels) == duel.second)
