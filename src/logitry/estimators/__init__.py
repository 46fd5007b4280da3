"""scikit-learn's estimator protocol, as a thin adapter over the fitting layer."""

from logitry.estimators.cross_validated import LogisticRegressionCV
from logitry.estimators.regression import LogisticRegression

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
