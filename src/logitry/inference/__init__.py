"""Unpenalised fits: whether an optimum exists, what can be estimated, and how precisely."""

from logitry.inference.result import MAX_COEFFICIENTS, Inference, Redundancy, Separation

__all__ = ["MAX_COEFFICIENTS", "Inference", "Redundancy", "Separation"]
