"""Unpenalised fits: whether an optimum exists, what can be estimated, and how precisely."""

from logitry.inference.result import (
    FEW_CLUSTERS,
    MAX_COEFFICIENTS,
    Inference,
    Redundancy,
    Separation,
)
