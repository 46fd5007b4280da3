"""Bad input as an `InputError` that is still the built-in error which scikit-learn would raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from logitry.errors import InputError, LogitryError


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
