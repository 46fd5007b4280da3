"""Logistic and softmax regression that reaches the true optimum, or says why there is none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitry import moved as _moved  # noqa: F401
from logitry.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataWarning,
    InputError,
    LogitryError,
    LogitryWarning,
    SeparationWarning,
)

if TYPE_CHECKING:
    from logitry import geometry, plot, theory
    from logitry.analysis.comparison import compare
    from logitry.analysis.pooling import pool
    from logitry.estimators import LogisticRegression, LogisticRegressionCV
    from logitry.fitting import fit, fit_path, validate
    from logitry.model import Model, load
    from logitry.report.tables import table
    from logitry.solvers import LBFGS, SGD, CoordinateDescent, GradientDescent, Newton, NewtonCG

__version__ = "0.2.0"

__all__ = [
    "LBFGS",
    "SGD",
    "CollinearityWarning",
    "ConvergenceWarning",
    "CoordinateDescent",
    "DataWarning",
    "GradientDescent",
    "InputError",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LogitryError",
    "LogitryWarning",
    "Model",
    "Newton",
    "NewtonCG",
    "SeparationWarning",
    "compare",
    "fit",
    "fit_path",
    "geometry",
    "load",
    "plot",
    "pool",
    "table",
    "theory",
    "validate",
]

# Names load on first use, so that nobody waits for scikit-learn or Matplotlib without need.
_MODULES = ("geometry", "plot", "theory")
_HOMES = {
    "analysis.comparison": ("compare",),
    "analysis.pooling": ("pool",),
    "estimators": ("LogisticRegression", "LogisticRegressionCV"),
    "fitting": ("fit", "fit_path", "validate"),
    "model": ("Model", "load"),
    "report.tables": ("table",),
    "solvers": ("LBFGS", "SGD", "CoordinateDescent", "GradientDescent", "Newton", "NewtonCG"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"logitry.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"logitry.{home}"), name)
    raise AttributeError(f"module 'logitry' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
