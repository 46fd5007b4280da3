"""The fitted model: a schema, coefficients, and what is known about the fit."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset
from logitry.data.encoding.predictors import Unknown, checked
from logitry.data.encoding.schema import Schema
from logitry.data.source import Source, is_dask, located
from logitry.data.tables.columns import Label
from logitry.data.tables.table import listing
from logitry.errors import InputError
from logitry.inference import Inference
from logitry.model.cells import warn_of_ignored
from logitry.model.curve import ValidationCurve
from logitry.model.estimable import warn_of_undetermined
from logitry.model.fingerprint import Fingerprint, fingerprint, same_rows
from logitry.model.frozen import FrozenDict, freeze_arrays
from logitry.model.given import read_coefficients
from logitry.model.prediction import Decision, Finish, predict_table, quick_activations, squeeze
from logitry.model.sources import open_rows
from logitry.objective.losses import log_probabilities, probabilities
from logitry.solvers import Report

if TYPE_CHECKING:
    import polars as pl

    from logitry.model.evaluation import Evaluation
    from logitry.model.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted logistic or softmax regression. It is immutable and holds no training rows.

    Get one from `logitry.fit`, `logitry.load` or `Model.from_coefficients`.

    coef: (1, p) for two classes, where it models the second, and (K, p) for K > 2.
    intercept: (1,) or (K,). Both are always finite: they are what predictions use.
    n_rows, n_dropped: the rows fitted, and the incomplete ones left out.
    training_error_rate, baseline_error_rate: the share of the training rows that this model
        misclassifies, and that always guessing the commonest class would.
    dropped: how many rows missed each column.
    left_out: the columns that `target=` did not use, each with the reason.
    notices: the text of every warning of the fit.
    report: how the solver fared.
    validation: the cross-validation that chose `alpha`, if one did.
    """

    schema: Schema
    coef: np.ndarray
    intercept: np.ndarray
    alpha: float = 0.0
    l1_ratio: float = 0.0
    firth: bool = False
    n_rows: int = 0
    n_dropped: int = 0
    total_weight: float = 0.0
    log_likelihood: float | None = None
    training_error_rate: float | None = None
    baseline_error_rate: float | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    report: Report | None = None
    inference: Inference | None = None
    validation: ValidationCurve | None = None
    fingerprint: Fingerprint | None = None
    # New fields go last, with a default: the pickles of 0.1.0 give these by position.

    def __post_init__(self) -> None:
        width, n_columns = self.schema.width, self.schema.design.n_columns
        for name, shape in (("coef", (width, n_columns)), ("intercept", (width,))):
            values = np.array(getattr(self, name), dtype=float, order="C")
            if values.shape != shape:
                raise InputError(f"{name} must have the shape {shape}, not {values.shape}.")
            if not np.isfinite(values).all():
                raise InputError(f"{name} must be finite.")
            object.__setattr__(self, name, values)
        for name in ("dropped", "left_out"):
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))
        for part in (self.coef, self.intercept, self.inference, self.validation):
            freeze_arrays(part)
        if self.inference is not None:
            self.inference.check((1 + n_columns, width), len(self.classes))

    @classmethod
    def from_coefficients(
        cls,
        coef: Any,
        intercept: Any,
        classes: Sequence[Any] | None = None,
        terms: Sequence[str] | None = None,
    ) -> Model:
        """A model from given numbers: `coef` is (p,) for two classes, or has one row per class.

        The classes default to 0, 1, ... and the terms, which name the columns, to x0, x1, ...
        `coef` may also be a dict from terms to numbers.
        """
        return cls(*read_coefficients(coef, intercept, classes, terms))

    @property
    def classes(self) -> tuple[Label, ...]:
        """The reference class, then the others in order."""
        return self.schema.classes

    @property
    def terms(self) -> tuple[str, ...]:
        """The name of each column of `coef`."""
        return self.schema.design.terms

    @property
    def n_parameters(self) -> int | None:
        """The number of estimable coefficients, which a penalised model does not have."""
        return None if self.inference is None else self.inference.n_parameters

    @property
    def aic(self) -> float | None:
        return self._criterion(2.0)

    @property
    def bic(self) -> float | None:
        return self._criterion(math.log(self.total_weight)) if self.total_weight > 0 else None

    def predict(
        self,
        data: Any,
        threshold: float | None = None,
        *,
        on: Literal["probability", "activation"] = "probability",
        costs: Any = None,
        unknown: Unknown = "error",
        **read_options: Any,
    ) -> np.ndarray:
        """The class of each row, or None where a predictor is missing.

        The likeliest class wins, unless the second of two must exceed `threshold` (`on` its
        probability or its activation), or `costs` asks for the least expected cost.
        """
        decision = Decision.of(self.classes, threshold, on, costs)
        return self._predict(data, decision, unknown, read_options)

    def predict_proba(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> np.ndarray:
        """(n, K) probabilities in the order of `classes`, NaN where a predictor is missing."""
        return self._predict(data, probabilities, unknown, read_options)

    def predict_log_proba(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> np.ndarray:
        """The logarithms of the probabilities, accurate even where those round to 0 or 1."""
        return self._predict(data, log_probabilities, unknown, read_options)

    def activations(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> np.ndarray:
        """`b + w·x` plus any offset: (n,) for two classes, and (n, K) for more."""
        return self._predict(data, squeeze, unknown, read_options)

    def evaluate(
        self,
        data: Any,
        threshold: float | None = None,
        costs: Any = None,
        *,
        unknown: Unknown = "error",
        **read_options: Any,
    ) -> Evaluation:
        """Error rate, cross-entropy, AUC, calibration and more, on rows with known outcomes."""
        from logitry.model.evaluation import evaluate

        if hasattr(threshold, "__len__") and not isinstance(threshold, str):
            raise InputError("threshold is one number. Pass rows with their outcomes as (X, y).")
        with located(data, read_options) as rows:
            return evaluate(self, rows, threshold, costs, checked(unknown))

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """Estimates with standard errors, tests, Wald intervals and odds ratios."""
        from logitry.model.inference import coefficients

        return coefficients(self, level)

    def profile_intervals(
        self, data: Any, level: float = 0.95, **read_options: Any
    ) -> pl.DataFrame:
        """Profile-likelihood intervals. `data` must be the training rows."""
        from logitry.model.inference import profile_intervals

        with located(data, read_options) as rows:
            return profile_intervals(self, rows, level)

    def lr_tests(self, data: Any, **read_options: Any) -> pl.DataFrame:
        """A likelihood-ratio test of each variable. `data` must be the training rows."""
        from logitry.model.inference import lr_tests

        with located(data, read_options) as rows:
            return lr_tests(self, rows)

    def marginal_effects(self, data: Any, level: float = 0.95, **read_options: Any) -> pl.DataFrame:
        """The average effect of each raw variable or level on the probabilities."""
        from logitry.model.inference import marginal_effects

        with located(data, read_options) as rows:
            return marginal_effects(self, rows, level)

    def probability_intervals(
        self, data: Any, level: float = 0.95, **read_options: Any
    ) -> pl.DataFrame:
        """Predicted probabilities with confidence intervals."""
        from logitry.model.inference import probability_intervals

        with located(data, read_options) as rows:
            return probability_intervals(self, rows, level)

    def summary(self, level: float = 0.95) -> Summary:
        """The fit as a table to read or publish."""
        from logitry.model.summary import summary

        return summary(self, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `logitry.load` reads it back exactly."""
        from logitry.model import file

        file.write(self, path)

    def __repr__(self) -> str:
        if len(self.classes) == 2:
            parts = [f"{self.classes[1]!r} against {self.classes[0]!r}"]
        else:
            parts = [f"classes {listing(self.classes, 4)}"]
        n_terms = self.schema.design.n_columns
        parts.append(f"{n_terms:,} term{'s' * (n_terms != 1)}")
        if self.alpha:
            parts.append(f"alpha={self.alpha:.3g}")
        if self.report is not None:
            parts += [f"{self.n_rows:,} rows", self.report.status]
        return f"<Model: {'; '.join(parts)}>"

    def __getstate__(self) -> Any:
        from logitry.model.pickles import pack

        return pack(vars(self))

    def __setstate__(self, packed: Any) -> None:
        from logitry.model.pickles import unpack

        Model.__init__(self, **unpack(*packed))

    @cached_property
    def _parameters(self) -> np.ndarray:
        """(1 + p, width), with the intercepts first."""
        return np.ascontiguousarray(np.vstack([self.intercept, self.coef.T]))

    def _criterion(self, price: float) -> float | None:
        if self.log_likelihood is None or self.inference is None or self.inference.class_weighted:
            return None
        return price * self.inference.n_parameters - 2 * self.log_likelihood

    def _predict(
        self, data: Any, finish: Finish, unknown: Unknown, read_options: Mapping[str, Any]
    ) -> Any:
        unknown = checked(unknown)
        activations = quick_activations(self.schema, self._parameters, data)
        redundant = self.inference.redundant if self.inference else ()
        if activations is not None and not (read_options or self.schema.na or redundant):
            return finish(activations)
        predict = partial(predict_table, self.schema, self._parameters, finish, unknown)
        with located(data, read_options) as rows:
            source = self._source(rows, labelled=False)
            predictions = source.map(predict)
            if not is_dask(rows):  # Those predictions are lazy, so nothing may count them.
                warn_of_undetermined(self.schema, redundant, source)
                if unknown == "ignore":
                    warn_of_ignored(self.schema, source)
            return predictions

    def _source(self, data: Any, labelled: bool = True) -> Source:
        return open_rows(self.schema, data, labelled)

    def _dataset(self, data: Any) -> Dataset:
        return self._source(data).dataset(self.schema.encode, len(self.classes))

    def _training_dataset(self, data: Any) -> Dataset:
        dataset = self._dataset(data)
        if self.fingerprint is None:
            raise InputError("This needs a model that was fitted without a penalty.")
        if not same_rows(self.fingerprint, fingerprint(dataset, self._parameters)):
            raise InputError(
                f"These are not the {self.n_rows:,} rows that the model was fitted on. "
                "Pass the training data, unchanged; its order does not matter."
            )
        return dataset

    def _block_activations(self, block: Block) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            activations = block.activations(self._parameters)
        if not (np.abs(activations) < 1e100).all():  # Their squares must add up.
            raise InputError("An activation overflows. Look for an enormous value in the rows.")
        return activations


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is ever run as code."""
    from logitry.model import file

    return file.read(Model, path)
