"""Fits, paths and cross-validation."""

from logitry.fitting.fit import ModelPath, fit, fit_path

__all__ = ["ModelPath", "fit", "fit_path"]
