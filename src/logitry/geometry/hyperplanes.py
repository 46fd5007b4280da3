"""The boundary between two classes, where their scores are equal: w·x + b = 0.

Dividing by |w| parts where the boundary lies (the unit normal n and the offset β) from how sharply
the probability changes across it (the scale c): w = n / c and b = -β / c.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from logitry.geometry.classifier import Classifier, On
from logitry.matrices import Array


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """The points at which `normal @ x == offset`.

    classes: the pair that it parts. The normal points to the side of the second.
    normal, offset: a unit vector n, and the signed distance β from the origin along it.
    scale: the distance c over which the log-odds of the pair change by one.

    Classes with equal weight vectors have no boundary. Their normal is zero and their scale
    infinite. The offset is -inf if the second always leads, inf if the first does, and 0 for a tie.
    """

    classes: tuple[Any, Any]
    normal: Array
    offset: float
    scale: float


def boundaries(
    model: Any, *, threshold: float | None = None, on: On = "probability"
) -> list[Hyperplane]:
    """Return the hyperplane of each pair of classes: (1st, 2nd), (1st, 3rd), ..., (2nd, 3rd), ...

    With two classes, a `threshold` on the probability or on the activation shifts it.
    """
    classifier = Classifier.of(model, threshold, on)
    leads, lengths = _leads_and_lengths(classifier)
    rows, scales = _per_length(leads, lengths).T, _per_length(np.ones(len(lengths)), lengths)
    return [
        Hyperplane(pair, row[1:], float(0 - row[0]), float(scale))
        for pair, row, scale in zip(combinations(classifier.classes, 2), rows, scales, strict=True)
    ]


def signed_distance(
    model: Any, X: Any, *, threshold: float | None = None, on: On = "probability"
) -> Array:
    """Return `normal @ x - offset`, with a row for each point and a column for each boundary."""
    classifier = Classifier.of(model, threshold, on)
    _, lengths = _leads_and_lengths(classifier)
    return _per_length(classifier.leads(classifier.activations(X)), lengths)


def _leads_and_lengths(classifier: Classifier) -> tuple[Array, Array]:
    leads = classifier.leads(classifier.parameters, classifier.intercept_mark)
    return leads, np.hypot.reduce(leads[1:], axis=0, initial=0.0)


def _per_length(values: Array, lengths: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(values == 0, 0.0, values / lengths)
