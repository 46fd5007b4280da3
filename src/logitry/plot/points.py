"""How rows of several classes share a plane without one class hiding another."""

import numpy as np

from logitry.matrices import Array

# A sample keeps this many rows of each class, however rare.
_FEWEST = 25
# Of the width of the picture, which is about half a marker.
_NUDGE = 0.007


def drawing_order(labels: Array, most: int) -> Array:
    """Pick up to `most` rows at random, in the order to draw them.

    The classes take turns from the top down, so even classes mix and a rare one is never buried.
    """
    rows = np.random.default_rng(0).permutation(len(labels))
    turns = np.empty(len(rows), int)
    for k in np.unique(labels):
        own = labels[rows] == k
        turns[own] = np.arange(own.sum())
    kept = np.argsort(turns >= _FEWEST, kind="stable")[:most]
    return rows[kept[np.argsort(-turns[kept], kind="stable")]]


def nudged(points: Array, labels: Array, sizes: Array) -> Array:
    """Move rows apart where several classes have the very same place, each class its own way."""
    places = np.unique(points, axis=0, return_inverse=True)[1].ravel()
    classes, codes = np.unique(labels, return_inverse=True)
    pairs = np.unique(places * len(classes) + codes)
    is_shared = np.bincount(pairs // len(classes))[places] > 1
    angles = 2 * np.pi * codes / len(classes)
    return points - _NUDGE * sizes * is_shared[:, None] * np.c_[np.cos(angles), np.sin(angles)]
