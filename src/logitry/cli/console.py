"""How the command line speaks: results on standard output, everything else on standard error."""

import json
import math
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from logitry.errors import LogitryError, LogitryWarning

# Control characters in a label could move the cursor or recolour the terminal.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_KEYWORDS = (
    "alpha|categorical|cluster|cov|exclude|firth|l1_ratio|max_iter|memory_limit|missing|offset|"
    "penalty_factor|reference|solver|standardize|target|threads|tol|unknown|weights"
)
# The first alternative skips quoted text, which is the user's own.
_KEYWORD = re.compile(rf"""(?<!\w)'[^']*'|`?\b({_KEYWORDS})=(["'][\w-]+["']|[\w.-]*\w)?`?""")


def as_flags(message: str) -> str:
    """Respell the library's advice for the shell: `firth=True` becomes `--firth`."""

    def flag(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name, value = match[1].replace("_", "-"), (match[2] or "True").strip("\"'")
        return {"True": f"--{name}", "False": f"--no-{name}"}.get(value, f"--{name} {value}")

    return _KEYWORD.sub(flag, message)


def show(result: object) -> None:
    click.echo(_printable(str(result)))


def as_json(result: Any) -> str:
    return json.dumps(_strict(result), indent=2, allow_nan=False)


def tell(message: str, label: str = "", colour: str | None = None) -> None:
    if label and not os.environ.get("NO_COLOR"):
        label = click.style(label, fg=colour, bold=True)  # Click drops it except on a terminal.
    click.echo(f"{label} {_printable(message)}".lstrip(), err=True)


@contextmanager
def plain_failures() -> Iterator[None]:
    """Turn warnings and errors into one line each, and errors into the exit status."""
    with warnings.catch_warnings(), _clean_termination():
        warnings.simplefilter("default", LogitryWarning)
        warnings.showwarning = _show_warning
        try:
            yield
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has seen enough. Python must not try to flush again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except KeyboardInterrupt:
            tell("Interrupted.")
            sys.exit(128 + signal.SIGINT)
        except MemoryError:
            _fail("Out of memory. Try a lower --memory-limit, or fewer columns or levels.")
        except (LogitryError, OSError) as error:
            _fail(as_flags(str(error)))


@contextmanager
def _clean_termination() -> Iterator[None]:
    """Let `kill` unwind the stack as Ctrl-C does, so that no half-written file stays behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    label, colour = (
        ("Note:", "cyan") if category.__name__ == "DataWarning" else ("Warning:", "yellow")
    )
    tell(as_flags(str(message)), label, colour)


def _fail(message: str) -> None:
    tell(message, "Error:", "red")
    sys.exit(1)


def _printable(text: str) -> str:
    escaped = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
