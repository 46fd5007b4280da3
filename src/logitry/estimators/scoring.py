"""Held-out scores for `LogisticRegressionCV`."""

import inspect
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from logitry.data.block import Block
from logitry.data.dataset import Dataset
from logitry.data.source import is_dask
from logitry.errors import InputError
from logitry.estimators.errors import as_input_errors
from logitry.estimators.prediction import Finish, LinearPredictor
from logitry.matrices import Array
from logitry.matrices.base import take_rows, to_numpy

# scikit-learn's log loss clips each probability at this logarithm.
_LEAST_LOG = np.log(np.finfo(float).eps)


def scorer_of(scoring: Any) -> Any:
    with as_input_errors():
        return get_scorer("accuracy" if scoring in (None, "warn") else scoring)


def knowing_classes(scorer: Any, classes: Array) -> Any:
    """Tell a metric the classes, which a fold may lack, unless its maker already has."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    known = {"labels": classes} | ({"pos_label": classes[1]} if len(classes) == 2 else {})
    accepted = inspect.signature(scorer._score_func).parameters
    scorer = copy(scorer)
    scorer._kwargs = {name: known[name] for name in known if name in accepted} | scorer._kwargs
    return scorer


class _Finisher(LinearPredictor):
    """A stand-in whose `X` is the activations, so that a metric needs no copy of the rows."""

    def _apply(self, X: Any, finish: Finish) -> Any:
        return finish(X)


@dataclass(frozen=True)
class HeldOut:
    """The test rows of one fold. `candidate` is a fitted estimator whose coefficients vary."""

    candidate: Any
    X: Any
    dataset: Dataset
    rows: Array  # ascending
    labels: Array
    parameters: dict[str, Any]  # For the scorer, already cut down to these rows.

    def score(self, C: float, l1_ratio: float, coefficients: Array) -> float:
        scoring, classes = self.candidate.scoring, self.candidate.classes_
        is_metric = hasattr(self._scorer, "_score_func")
        estimator = _Finisher() if is_metric else copy(self.candidate)
        vars(estimator).update(
            classes_=classes,
            coef_=coefficients[1:].T,
            intercept_=coefficients[0],
            C_=C,
            l1_ratio_=l1_ratio,
            _strategy=self.candidate._strategy,
        )
        if not is_metric:
            return self._scorer(estimator, self._X, classes[self.labels], **self.parameters)
        parts = self.dataset.reduce(partial(_activations, rows=self.rows, V=coefficients))
        A = np.concatenate(parts)
        # The two usual scores are computed here, because a metric's checks can outlast a fit.
        if scoring in (None, "warn", "accuracy"):
            values = estimator._codes(A) == self.labels
        elif scoring == "neg_log_loss":
            values = estimator._log_probabilities(A)[np.arange(len(A)), self.labels].clip(
                _LEAST_LOG
            )
        else:
            return self._scorer(estimator, A, classes[self.labels], **self.parameters)
        return float(np.average(values, weights=self.parameters.get("sample_weight")))

    @cached_property
    def _scorer(self) -> Any:
        return knowing_classes(scorer_of(self.candidate.scoring), self.candidate.classes_)

    @cached_property
    def _X(self) -> Any:
        if is_dask(self.X):
            raise InputError("With Dask, scoring must be a name or come from make_scorer.")
        return _safe_indexing(self.X.tocsr() if hasattr(self.X, "tocsr") else self.X, self.rows)


def rows_within(block: Block, rows: Array) -> Array:
    """Return the places in a block of those of some ascending rows that it holds."""
    start, stop = rows.searchsorted([block.first_row, block.first_row + len(block)])
    return rows[start:stop] - block.first_row


def _activations(block: Block, rows: Array, V: Array) -> list[Array]:
    return [to_numpy(take_rows(block.activations(V), rows_within(block, rows)))]
