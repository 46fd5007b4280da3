"""Errors and warnings that are both logitry's and what scikit-learn's users already catch."""

from sklearn import exceptions

from logitry import errors


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """The solver stopped before it reached the optimum."""


class DataConversionWarning(errors.DataWarning, exceptions.DataConversionWarning):
    """An input had to be reshaped."""


class NotFittedError(errors.LogitryError, exceptions.NotFittedError):
    """The estimator was used before `fit`."""
