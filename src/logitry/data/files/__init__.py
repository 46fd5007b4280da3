"""Read the files that people save, and write files safely.

Reading has two steps. A *reader* (one module per format) cuts a file into blocks of cells and
knows the line that each came from. `Files` then shows every block of a column to a *sniffer*, which
decides from the whole column what it holds and how to convert it. So every format gets the same
rules for numbers, labels and missing values, and memory holds one block at a time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitry.data.files.atomic import atomic_write

if TYPE_CHECKING:
    from logitry.data.files.options import ReadOptions
    from logitry.data.files.table import Files

__all__ = ["Files", "ReadOptions", "atomic_write"]


def __getattr__(name: str) -> Any:
    """Reading needs Polars, which a server that only saves a model need not have."""
    if home := {"Files": "table", "ReadOptions": "options"}.get(name):
        return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
