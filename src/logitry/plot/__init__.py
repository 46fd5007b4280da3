"""Pictures. Each function draws on `ax`, or on a new figure, and returns the axes.

They need Matplotlib, from the "plot" extra, and change none of its settings.
"""

from logitry.plot.effects import effect
from logitry.plot.forest import odds_ratios
from logitry.plot.outliers import influence
from logitry.plot.penalties import coefficient_path, validation_curve
from logitry.plot.regions import ambiguous_regions, decision_regions
from logitry.plot.scores import calibration, roc
from logitry.plot.training import convergence, losses, solver_paths
from logitry.plot.weights import weight_space

__all__ = [
    "ambiguous_regions",
    "calibration",
    "coefficient_path",
    "convergence",
    "decision_regions",
    "effect",
    "influence",
    "losses",
    "odds_ratios",
    "roc",
    "solver_paths",
    "validation_curve",
    "weight_space",
]
