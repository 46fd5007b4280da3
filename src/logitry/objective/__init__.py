"""What a solver may ask: values, gradients and curvature, all of them coefficient-sized."""

from logitry.objective.coordinates import Coordinates
from logitry.objective.curvature import Curvature
from logitry.objective.objective import Objective, Point
from logitry.objective.penalty import Penalty

__all__ = ["Coordinates", "Curvature", "Objective", "Penalty", "Point"]
