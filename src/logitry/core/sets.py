"""The conditional likelihood of sets of rows: core/sets.cpp, which says how they are labelled."""

from typing import NamedTuple

import numpy as np

from logitry.core.library import CODE, Array, call, given, sides

CONTROL, FURTHER_CASE, FIRST_CASE = range(3)


class Chances(NamedTuple):
    """Each is (2, n): a row's chance of being a control, and of being a case."""

    given: Array  # Given the number of cases in its set.
    coins: Array  # What `conditional_product` needs for sets of several cases.


def conditional_loss(labels: Array, weights: Array | None, A: Array) -> tuple[float, Chances]:
    n_rows = len(labels)
    chances, loss = Chances(np.empty((2, n_rows)), np.empty((2, n_rows))), np.zeros(1)
    call("conditional_loss", *_rows(labels, weights), given(A, (n_rows, 1)), *chances, loss)
    return loss.item(), chances


def conditional_product(labels: Array, weights: Array | None, chances: Chances, D: Array) -> Array:
    """Multiply (n, m) changes in the activations by the loss's second derivatives."""
    n_rows, width = len(labels), sides(D)[1]
    state, product = [given(each, (2, n_rows)) for each in chances], np.empty((n_rows, width))
    D = given(D, product.shape)
    call("conditional_product", *_rows(labels, weights), *state, width, D, product)
    return product


def _rows(labels: Array, weights: Array | None) -> tuple[int, Array, Array | None]:
    return len(labels), given(labels, (len(labels),), CODE), given(weights, (len(labels),))
