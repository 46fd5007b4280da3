"""Every error and warning that logitry raises, and the phrases that they share."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from numbers import Integral, Real
from types import FrameType, ModuleType
from typing import Any


class LogitryError(Exception):
    """The base of every error that logitry raises on purpose."""


class InputError(LogitryError, ValueError):
    """The data, a formula, an option or a model file cannot be used as given."""


class MissingExtraError(LogitryError, ImportError):
    """An optional dependency is not installed."""


class BuildError(LogitryError, ImportError):
    """The compiled core is missing, or older than its sources."""


class LogitryWarning(UserWarning):
    """The base of every warning that logitry issues."""


class ConvergenceWarning(LogitryWarning):
    """The solver stopped before it reached the optimum."""


class SeparationWarning(LogitryWarning):
    """No finite optimum exists, because some rows can be predicted perfectly."""


class CollinearityWarning(LogitryWarning):
    """Some columns are combinations of others, so their coefficients cannot be estimated."""


class DataWarning(LogitryWarning):
    """Rows or columns were left out, or were read in a way that deserves a look."""


# Unlike `warnings.catch_warnings`, these keep other threads' fits apart.
_record: ContextVar[list[str] | None] = ContextVar("record", default=None)
_refinement: ContextVar[type[Warning] | None] = ContextVar("refinement", default=None)
_is_muted = ContextVar("is_muted", default=False)
# A warning points past these modules. scikit-learn's wraps an estimator's `fit`.
_OWN_FRAMES = ("logitry.", "contextlib.", "sklearn.callback.")


def recorded_warnings() -> AbstractContextManager[list[str]]:
    """Collect the text of our warnings as they are issued."""
    return _holding(_record, [])


def refined_warnings(subclass: type[Warning]) -> AbstractContextManager[object]:
    """Issue this subclass in place of its base, so that another library's filters see it too."""
    return _holding(_refinement, subclass)


def muted_warnings() -> AbstractContextManager[object]:
    """Neither issue nor record our warnings."""
    return _holding(_is_muted, True)


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[Any]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the caller's own line, however deep inside logitry we are."""
    if _is_muted.get():
        return
    if (subclass := _refinement.get()) and category in subclass.__bases__:
        category = subclass
    if (messages := _record.get()) is not None:
        messages.append(message)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and f"{frame.f_globals.get('__name__')}.".startswith(_OWN_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or nothing if none is near."""
    by_folded_name = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded_name, n=1)
    return f" Did you mean {by_folded_name[nearest[0]]!r}?" if nearest else ""


def some(phrases: Iterable[str], most: int, total: int | None = None, separator: str = ", ") -> str:
    """Join the first few phrases, and count the rest. Given their `total`, those are not made."""
    phrases = list(phrases if total is None else islice(phrases, most))
    rest = (len(phrases) if total is None else total) - most
    shown = separator.join(phrases[:most])
    return f"{shown}{separator.rstrip(', ')} and {rest:,} more" if rest > 0 else shown


def listing(values: Collection[Any], most: int = 8) -> str:
    """Quote the first few of some values."""
    return some(map(repr, values), most, len(values))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def is_number(value: Any, kind: type = Real) -> bool:
    """True and False are not. The usual types go first, since an abstract one is slow to ask."""
    is_usual = type(value) is int or (type(value) is float and kind is Real)
    return is_usual or (isinstance(value, kind) and not isinstance(value, bool))


def require_number(
    name: str, value: Any, kind: type, holds: Callable[[Any], bool], what: str
) -> None:
    if not (is_number(value, kind) and holds(value)):
        raise InputError(f"{name} must be {what}, not {value!r}.")


def require_count(name: str, value: Any, least: int, or_else: str = "") -> None:
    """Check an option that may also be None."""
    if value is not None:
        what = f"a whole number of at least {least}{or_else}"
        require_number(name, value, Integral, lambda x: least <= x < 2**63, what)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise MissingExtraError(
            f"This needs {package}, which comes with logitry's {extra!r} extra. "
            f"To add it, run: pip install {package}"
        ) from error
