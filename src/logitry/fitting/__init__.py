"""Fits, paths and cross-validation."""

from typing import TYPE_CHECKING, Any

from logitry.datasets import blas  # Finding the libraries takes longer than a small fit.
from logitry.fitting.fit import ModelPath, fit, fit_path

if TYPE_CHECKING:
    from logitry.fitting.out_of_sample import validate

__all__ = ["ModelPath", "fit", "fit_path", "validate"]


def __getattr__(name: str) -> Any:
    if name != "validate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from logitry.fitting.out_of_sample import validate  # It loads Polars.

    return validate
