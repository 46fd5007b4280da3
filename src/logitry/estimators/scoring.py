"""Scores for `LogisticRegressionCV`. A metric needs only activations, and no copy of the rows."""

import inspect
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from logitry.caching import cached_property
from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.source import is_dask
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.estimators.input_errors import as_input_errors
from logitry.estimators.prediction import LinearPredictor
from logitry.estimators.regression import LogisticRegression
from logitry.fitted.prediction import Finish
from logitry.fitting.resampling import HeldOut
from logitry.matrices import Array, to_numpy

_ACCURACY = (None, "warn", "accuracy")
# scikit-learn's log loss clips each probability at this logarithm.
_LEAST_LOG = np.log(np.finfo(float).eps)
# What predictions need beside the coefficients and their design.
_LEARNED = ("classes_", "n_features_in_", "feature_names_in_", "_strategy")


def scorer_of(scoring: Any) -> Any:
    with as_input_errors():
        return get_scorer("accuracy" if scoring in _ACCURACY else scoring)


def is_metric(scoring: Any) -> bool:
    """Say whether it is named or made by `make_scorer`, and so looks only at predictions."""
    return not callable(scoring) or hasattr(scoring, "_score_func")


def metric_score(search: Any, A: Array, y: Array, parameters: dict[str, Any]) -> float:
    """Score activations under the `scoring` of a search that has its classes."""
    scorer, classes = copy(scorer_of(search.scoring)), search.classes_
    # Tell the metric the classes, which a fold may lack, unless its maker already has.
    known = {"labels": classes} | ({"pos_label": classes[1]} if len(classes) == 2 else {})
    accepted = inspect.signature(scorer._score_func).parameters
    scorer._kwargs = {name: known[name] for name in known if name in accepted} | scorer._kwargs
    return scorer(_like(search, _Finisher()), A, y, **parameters)


@dataclass(frozen=True)
class FoldScorer:
    """Scores coefficients on the test rows of one fold."""

    search: Any
    X: Any
    design: Design | PlainDesign
    held_out: HeldOut
    rows: Array  # ascending
    labels: Array
    parameters: dict[str, Any]  # For the scorer, already cut down to these rows.

    def score(self, C: float, l1_ratio: float, coefficients: Array) -> float:
        scoring, weights = self.search.scoring, self.parameters.get("sample_weight")
        if weights is not None and not np.any(weights):
            return np.nan
        if not is_metric(scoring):
            candidate = LogisticRegression(C=C, l1_ratio=l1_ratio, unknown=self.search.unknown)
            candidate._design = self.design
            candidate.coef_, candidate.intercept_ = coefficients[1:].T, coefficients[0]
            return scoring(_like(self.search, candidate), self._X, self._y, **self.parameters)
        A = np.concatenate(self.held_out.reduce(partial(_activations, coefficients)))
        # The two usual scores are computed here, because a metric's checks can outlast a fit.
        if scoring in _ACCURACY:
            return np.average(self.search._codes(A) == self.labels, weights=weights)
        if scoring == "neg_log_loss":
            logs = self.search._log_probabilities(A)[np.arange(len(A)), self.labels]
            return np.average(logs.clip(_LEAST_LOG), weights=weights)
        return metric_score(self.search, A, self._y, self.parameters)

    @cached_property
    def _X(self) -> Any:
        if is_dask(self.X):
            raise InputError("With Dask, scoring must be a name or come from make_scorer.")
        return _safe_indexing(self.X.tocsr() if hasattr(self.X, "tocsr") else self.X, self.rows)

    @cached_property
    def _y(self) -> Array:
        return self.search.classes_[self.labels]


class _Finisher(LinearPredictor):
    """A stand-in whose `X` is the activations."""

    coef_ = None

    def _apply(self, X: Any, finish: Finish) -> Any:
        return finish(X)


def _like(search: Any, estimator: LinearPredictor) -> LinearPredictor:
    estimator.__dict__.update(
        {name: vars(search)[name] for name in _LEARNED if name in vars(search)}
    )
    return estimator


def _activations(coefficients: Array, block: Block) -> list[Array]:
    return [to_numpy(block.activations(coefficients))]
