"""From an estimate to a model. Tables, paths and estimators all come here."""

from functools import partial
from typing import Any

import numpy as np

from logitry.data.encoding.schema import Schema
from logitry.datasets import Block, Dataset
from logitry.families import likeliest
from logitry.fitted.fingerprint import fingerprint
from logitry.fitting.settings import Estimate, Settings
from logitry.model import Model


def as_model(
    schema: Schema, estimate: Estimate, settings: Settings, dataset: Dataset, **facts: Any
) -> Model:
    """`facts` are further fields of the model."""
    parameters = np.asarray(estimate.coefficients)
    return Model(
        schema,
        parameters[1:].T,
        parameters[0],
        alpha=float(settings.alpha),
        l1_ratio=float(settings.l1_ratio),
        firth=bool(settings.firth),
        total_weight=float(dataset.totals.class_weights.sum()),
        log_likelihood=float(estimate.log_likelihood),
        report=estimate.report,
        inference=estimate.inference,
        fingerprint=None if estimate.inference is None else fingerprint(dataset, parameters),
        **facts,
    )


def training_figures(dataset: Dataset, parameters: np.ndarray) -> dict[str, float]:
    """The model's fields for its error rate, and for that of always predicting the majority."""
    weights = dataset.totals.class_weights
    return {
        "training_error_rate": float(
            dataset.reduce(partial(_mistakes, parameters)) / weights.sum()
        ),
        "baseline_error_rate": float(np.sort(weights)[:-1].sum() / weights.sum()),
    }


def _mistakes(parameters: np.ndarray, block: Block) -> float:
    wrong = block.labels != likeliest(block.activations(parameters))
    return float(wrong.sum() if block.weights is None else block.weights @ wrong)
