"""Errors and warnings that are both logitry's and what scikit-learn's users already catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from sklearn import exceptions

from logitry import errors
from logitry.errors import InputError, LogitryError


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """The solver stopped before it reached the optimum."""


class DataConversionWarning(errors.DataWarning, exceptions.DataConversionWarning):
    """An input had to be reshaped."""


class NotFittedError(LogitryError, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class InputTypeError(InputError, TypeError):
    """An input or a parameter is of the wrong kind."""


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Raise the complaints of scikit-learn's and NumPy's input checks as our own."""
    try:
        yield
    except LogitryError:
        raise
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None
