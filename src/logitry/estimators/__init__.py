"""scikit-learn's estimator protocol, as a thin adapter over the fitting layer."""

from logitry.estimators.regression import LogisticRegression

__all__ = ["LogisticRegression"]
