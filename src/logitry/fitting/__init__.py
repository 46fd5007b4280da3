"""Fits, paths and cross-validation."""

from logitry.datasets import blas  # Finding the libraries takes longer than a small fit.
from logitry.fitting.fit import ModelPath, fit, fit_path

__all__ = ["ModelPath", "fit", "fit_path"]
