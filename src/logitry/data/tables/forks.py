"""Polars waits for ever in a process that was forked after its threads had started."""

import os
import sys
import threading

from logitry.errors import LogitryError

_PATIENCE = 3.0  # seconds
_in_doubt = threading.Event()


def require_polars() -> None:
    """Raise an error where Polars would hang. In a forked child, it is tried once to find out."""
    if not _in_doubt.is_set():
        return
    trial = threading.Thread(target=_try_polars, daemon=True)
    trial.start()
    trial.join(_PATIENCE)
    if _in_doubt.is_set():
        raise LogitryError(
            "Files, Polars frames and Arrow data are read by Polars, which cannot run in a process "
            "forked from one that has used it. Start the process with multiprocessing.get_context("
            '"spawn") or with joblib, or pass it arrays or a pandas frame.'
        )


def _try_polars() -> None:
    import polars as pl

    pl.read_csv(b"x\n1\n").select(pl.col("x") + 1)
    _in_doubt.clear()


def _after_fork() -> None:
    if "polars" in sys.modules:
        _in_doubt.set()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
