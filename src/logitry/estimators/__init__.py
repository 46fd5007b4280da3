"""scikit-learn's estimator protocol, as a thin adapter over the fitting layer.

Dask's workers run `partitioned`, so neither it nor this file loads scikit-learn, which would cost
each worker longer than most fits.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitry.estimators.cross_validated import LogisticRegressionCV
    from logitry.estimators.regression import LogisticRegression

__all__ = ["LogisticRegression", "LogisticRegressionCV"]

_HOMES = {"LogisticRegression": "regression", "LogisticRegressionCV": "cross_validated"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
