"""The shapes that linear classifiers make, in the space of the inputs and in that of the weights.

Points have one coordinate for each of a model's `terms`. Functions take a `Model` or an estimator.
"""

from logitry.geometry.decisions import ambiguous, ranking
from logitry.geometry.hyperplanes import Hyperplane, boundaries, signed_distance
from logitry.geometry.regions import nearest, region
from logitry.geometry.weight_space import separating_weights, weight_constraints

__all__ = [
    "Hyperplane",
    "ambiguous",
    "boundaries",
    "nearest",
    "ranking",
    "region",
    "separating_weights",
    "signed_distance",
    "weight_constraints",
]
