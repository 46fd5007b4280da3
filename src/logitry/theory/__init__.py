"""What a course on linear classifiers derives, computed by the code that fits real models."""

from logitry.theory.functions import (
    cross_entropy,
    cross_entropy_from_activations,
    logistic,
    one_hot,
    softmax,
    squared_loss,
    zero_one_loss,
)
from logitry.theory.risk import Risk
from logitry.theory.training import Run, minimize

__all__ = [
    "Risk",
    "Run",
    "cross_entropy",
    "cross_entropy_from_activations",
    "logistic",
    "minimize",
    "one_hot",
    "softmax",
    "squared_loss",
    "zero_one_loss",
]
