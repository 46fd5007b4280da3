"""The fitted model: a schema, coefficients, and what is known about the fit."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitry.data.block import Block
from logitry.data.columns import Label
from logitry.data.dataset import Dataset
from logitry.data.design import PlainDesign
from logitry.data.predictors import Unknown, checked
from logitry.data.schema import Schema
from logitry.data.source import Source, column_names, locate, open_source
from logitry.data.table import is_labelled, listing
from logitry.errors import DataWarning, InputError, warn
from logitry.inference import Inference
from logitry.model import file
from logitry.model.curve import ValidationCurve
from logitry.model.fingerprint import Fingerprint, fingerprint, same_rows
from logitry.model.prediction import Decision, Finish, predict_table, squeeze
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

    def __post_init__(self) -> None:
        width, n_columns = self.schema.width, self.schema.design.n_columns
        for name, shape in (("coef", (width, n_columns)), ("intercept", (width,))):
            values = np.array(getattr(self, name), dtype=float, order="C")
            if values.shape != shape:
                raise InputError(f"{name} must have the shape {shape}, not {values.shape}.")
            if not np.isfinite(values).all():
                raise InputError(f"{name} must be finite.")
            values.flags.writeable = False
            object.__setattr__(self, name, values)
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
        """
        try:
            coef, intercept = np.array(coef, float, ndmin=2), np.array(intercept, float, ndmin=1)
        except (TypeError, ValueError):
            raise InputError("coef and intercept must be arrays of numbers.") from None
        if coef.ndim != 2 or not len(coef) or intercept.shape not in ((1,), (len(coef),)):
            raise InputError(
                f"coef of shape {coef.shape} and intercept of shape {intercept.shape} do not "
                "match. Give one row and one intercept per class, or a single one for two classes."
            )
        intercept, n_classes = np.broadcast_to(intercept, len(coef)), max(2, len(coef))
        if len(coef) == 2:  # A softmax of two is the logistic function of their difference.
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        labels = tuple(range(n_classes) if classes is None else classes)
        if len(labels) != n_classes:
            raise InputError(f"These coefficients are for {n_classes} classes, not {len(labels)}.")
        design = PlainDesign(coef.shape[1], None if terms is None else tuple(terms))
        return cls(Schema(design, labels), coef, intercept)

    @classmethod
    def _from_estimate(
        cls, schema: Schema, estimate: Any, settings: Any, dataset: Dataset, **facts: Any
    ) -> Model:
        """`estimate` and `settings` are the fitting layer's. `facts` are further fields."""
        parameters = np.asarray(estimate.coefficients)
        return cls(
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

        return evaluate(self, locate(data, read_options), threshold, costs, checked(unknown))

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """Estimates with standard errors, tests, Wald intervals and odds ratios."""
        from logitry.model.inference import coefficients

        return coefficients(self, level)

    def profile_intervals(
        self, data: Any, level: float = 0.95, **read_options: Any
    ) -> pl.DataFrame:
        """Profile-likelihood intervals. `data` must be the training rows."""
        from logitry.model.inference import profile_intervals

        return profile_intervals(self, locate(data, read_options), level)

    def lr_tests(self, data: Any, **read_options: Any) -> pl.DataFrame:
        """A likelihood-ratio test of each variable. `data` must be the training rows."""
        from logitry.model.inference import lr_tests

        return lr_tests(self, locate(data, read_options))

    def marginal_effects(self, data: Any, level: float = 0.95, **read_options: Any) -> pl.DataFrame:
        """The average effect of each raw variable or level on the probabilities."""
        from logitry.model.inference import marginal_effects

        return marginal_effects(self, locate(data, read_options), level)

    def probability_intervals(
        self, data: Any, level: float = 0.95, **read_options: Any
    ) -> pl.DataFrame:
        """Predicted probabilities with confidence intervals."""
        from logitry.model.inference import probability_intervals

        return probability_intervals(self, locate(data, read_options), level)

    def summary(self, level: float = 0.95) -> Summary:
        """The fit as a table to read or publish."""
        from logitry.model.summary import summary

        return summary(self, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `logitry.load` reads it back exactly."""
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

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that the copy is read-only too and carries no caches.
        return Model, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def _parameters(self) -> np.ndarray:
        """(1 + p, width), with the intercepts first."""
        return np.ascontiguousarray(np.vstack([self.intercept, self.coef.T]))

    def _criterion(self, price: float) -> float | None:
        if self.log_likelihood is None or self.n_parameters is None:
            return None
        return price * self.n_parameters - 2 * self.log_likelihood

    def _predict(
        self, data: Any, finish: Finish, unknown: Unknown, read_options: Mapping[str, Any]
    ) -> Any:
        unknown = checked(unknown)
        if type(data) is np.ndarray and not read_options and self._takes_directly(data):
            # A NaN or an infinity among the rows shows in the activations, which are fewer.
            with np.errstate(over="ignore", invalid="ignore"):
                activations = data @ self._parameters[1:] + self.intercept
            if np.isfinite(activations).all():
                return finish(activations)
        source = self._source(locate(data, read_options), labelled=False)
        return source.map(partial(predict_table, self.schema, self._parameters, finish, unknown))

    def _takes_directly(self, array: np.ndarray) -> bool:
        design = self.schema.design
        is_shaped = array.dtype == float and array.shape[1:] == (design.n_columns,)
        return is_shaped and design.is_plain and not self.schema.offset

    def _source(self, data: Any, labelled: bool = True) -> Source:
        """The columns that predictions need and, if `labelled`, the outcomes and weights too."""
        data, schema = locate(data), self.schema
        names = column_names(data)
        if names is None:
            return open_source(data, {})
        if isinstance(schema.design, PlainDesign):
            schema.design.require_names_or_array(names)
        if not labelled or is_labelled(data):
            return open_source(data, schema.kinds(), keep_empty_rows=not labelled)
        if schema.weights is not None and schema.weights not in names:
            warn(
                f"The weights {schema.weights!r} are absent, so each row counts once.", DataWarning
            )
            schema = replace(schema, weights=None)
        if schema.cluster is not None and schema.cluster not in names:
            schema = replace(schema, cluster=None)
        return open_source(data, schema.kinds(labelled=True))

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
    return file.read(Model, path)
