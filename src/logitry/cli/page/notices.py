"""What keeps one part of the report from being drawn is said in its place."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from logitry.cli.console import as_flags
from logitry.errors import InputError, LogitryWarning, recorded_warnings


@contextmanager
def quietly(notices: list[str]) -> Iterator[None]:
    """Add the block's warnings, and the reason for its refusal, to `notices`."""
    with warnings.catch_warnings(), recorded_warnings() as recorded:
        warnings.simplefilter("ignore", LogitryWarning)
        try:
            yield
        except InputError as error:
            recorded.append(str(error))
    notices += [each for each in dict.fromkeys(map(as_flags, recorded)) if each not in notices]
