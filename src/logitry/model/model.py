"""`Model`: a thin face over what is fitted, analysed and reported.

Tables load Polars and model files load msgspec, so those are imported only on demand.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitry.data.encoding.predictors import Unknown, checked
from logitry.data.source import located
from logitry.errors import InputError, counted, listing
from logitry.fitted.fitted import Fitted
from logitry.fitted.given import read_coefficients, replace_coefficients
from logitry.fitted.prediction import Decision, predict, squeeze

if TYPE_CHECKING:
    import polars as pl

    from logitry.report.evaluation import Evaluation
    from logitry.report.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Model(Fitted):
    """A fitted logistic or softmax regression. It is immutable and holds no training rows.

    Get one from `logitry.fit`, `logitry.load` or `Model.from_coefficients`.

    coef: (1, p) for two classes, where it models the second, and (K, p) for K > 2.
    intercept: (1,) or (K,). Both are always finite: they are what predictions use. An ordinal
        model has (1, p) and (K - 1,), which is minus its `cut_points`.
    n_sets, n_uninformative_sets: of a conditional model, those whose outcome varies, and the rest.
    n_rows, n_dropped: the rows fitted, and the incomplete ones left out.
    training_error_rate, baseline_error_rate: the share of the training rows that this model
        misclassifies, and that always guessing the commonest class would.
    class_totals: the cases of each class, by weight. Sampling weights do not count.
    pseudo_log_likelihood: what a survey's fit has in place of `log_likelihood`, with weights that
        average one. No test rests on it.
    residual_deviance, residual_df: against the saturated model, if the rows are grouped.
    at_limit: the terms that reach a limit or are tied to a neighbour, or None if none was set.
    class_weights: what multiplied the weights of each class, if anything did.
    dropped: how many rows missed each column.
    left_out: the columns that `target=` did not use, each with the reason.
    notices: the text of every warning of the fit.
    report: how the solver fared.
    validation: the cross-validation that chose `alpha`, if one did.
    """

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

    def with_coefficients(self, values: Mapping[Any, float]) -> Model:
        """A model with some other numbers, given as `{term: value}` or `{(class, term): value}`.

        It reads rows as this one does, and has no standard errors or account of a fit.
        """
        coef, intercept = replace_coefficients(self, values)
        return Model(self.schema, coef, intercept, term_means=self.term_means)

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
        decision = Decision.of(self.classes, threshold, on, costs, self.schema.family)
        return predict(self, data, decision, unknown, read_options)

    def predict_proba(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> np.ndarray:
        """(n, K) probabilities in the order of `classes`, NaN where a predictor is missing."""
        return predict(self, data, self.schema.family.probabilities, unknown, read_options)

    def predict_log_proba(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> np.ndarray:
        """The logarithms of the probabilities, accurate even where those round to 0 or 1."""
        return predict(self, data, self.schema.family.log_probabilities, unknown, read_options)

    def activations(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> np.ndarray:
        """`b + w·x` plus any offset: (n,) for two classes, and (n, K) for more.

        For an ordinal model these are the (n, K - 1) log-odds of passing each cut.
        """
        return predict(self, data, squeeze, unknown, read_options)

    def contributions(
        self, data: Any, *, unknown: Unknown = "error", **read_options: Any
    ) -> pl.DataFrame:
        """What each variable adds to the activations, measured from the training average.

        There is a line for each `row` and `class`, whose numbers add up to that activation.
        """
        from logitry.analysis.contributions import contributions

        return contributions(self, located(data, read_options), checked(unknown))

    def evaluate(
        self,
        data: Any,
        threshold: float | None = None,
        costs: Any = None,
        *,
        unknown: Unknown = "error",
        level: float = 0.95,
        **read_options: Any,
    ) -> Evaluation:
        """Error rate, cross-entropy, AUC, calibration and more, on rows with known outcomes."""
        from logitry.report.evaluation import evaluate

        if hasattr(threshold, "__len__") and not isinstance(threshold, str):
            raise InputError("threshold is one number. Pass rows with their outcomes as (X, y).")
        rows = located(data, read_options)
        return evaluate(self, rows, threshold, costs, checked(unknown), level)

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """Estimates with standard errors, tests, Wald intervals and odds ratios."""
        from logitry.analysis.tables import coefficients

        return coefficients(self, level)

    def covariance(self) -> np.ndarray:
        """In the order of the rows of `coefficients()`, with NaN for those that have no error."""
        from logitry.analysis.contrasts import covariance

        return covariance(self)

    def odds_ratios(
        self, per: Mapping[str, float] | None = None, level: float = 0.95
    ) -> pl.DataFrame:
        """Odds ratios with their intervals. `per={"age": 10}` gives those of ten years."""
        from logitry.analysis.contrasts import odds_ratios

        return odds_ratios(self, per, level)

    def contrast(
        self,
        weights: Mapping[Any, float] | Sequence[Mapping[Any, float]],
        level: float = 0.95,
        *,
        joint: bool = False,
    ) -> pl.DataFrame:
        """A weighted sum of coefficients, given as `{term: weight}` or `{(class, term): weight}`.

        A list gives a row for each sum or, if `joint`, one test that all of them are zero.
        """
        from logitry.analysis.contrasts import contrast

        return contrast(self, weights, level, joint)

    def wald_tests(self) -> pl.DataFrame:
        """A type II Wald test of each variable, under the fit's covariance. A survey's is an F."""
        from logitry.analysis.contrasts import wald_tests

        return wald_tests(self)

    def profile_intervals(
        self, data: Any, level: float = 0.95, **read_options: Any
    ) -> pl.DataFrame:
        """Profile-likelihood intervals. `data` must be the training rows."""
        from logitry.analysis.likelihood import profile_intervals

        return profile_intervals(self, located(data, read_options), level)

    def lr_tests(self, data: Any, **read_options: Any) -> pl.DataFrame:
        """A likelihood-ratio test of each variable. `data` must be the training rows."""
        from logitry.analysis.likelihood import lr_tests

        return lr_tests(self, located(data, read_options))

    def margins(
        self,
        data: Any,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        level: float = 0.95,
        **read_options: Any,
    ) -> pl.DataFrame:
        """Predicted probabilities averaged over the rows, such as adjusted risks.

        `at` sets columns to a value, or to each of a list. `by` averages within the groups of a
        column, or of several.
        """
        from logitry.analysis.margins import margins

        return margins(self, located(data, read_options), at, by, level)

    def marginal_effects(
        self,
        data: Any,
        level: float = 0.95,
        *,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        scale: Literal["difference", "ratio"] = "difference",
        **read_options: Any,
    ) -> pl.DataFrame:
        """The average effect of each raw variable or level on the probabilities.

        `at` and `by` are as for `margins`. `scale="ratio"` gives the risk ratio of each level.
        """
        from logitry.analysis.margins import marginal_effects

        return marginal_effects(self, located(data, read_options), level, at, by, scale)

    def probability_intervals(
        self, data: Any, level: float = 0.95, **read_options: Any
    ) -> pl.DataFrame:
        """Predicted probabilities with confidence intervals."""
        from logitry.analysis.margins import probability_intervals

        return probability_intervals(self, located(data, read_options), level)

    def diagnostics(self, data: Any, **read_options: Any) -> pl.DataFrame:
        """Residuals, leverage and Cook's distance of each row. `data` must be the training rows."""
        from logitry.analysis.diagnostics import diagnostics

        return diagnostics(self, located(data, read_options))

    def goodness_of_fit(self, data: Any, **read_options: Any) -> pl.DataFrame:
        """The tests of fit that apply to this model. `data` must be the training rows."""
        from logitry.analysis.goodness import goodness_of_fit

        return goodness_of_fit(self, located(data, read_options))

    def vif(self) -> pl.DataFrame:
        """The generalised variance inflation factor of each variable."""
        from logitry.analysis.diagnostics import vif

        return vif(self)

    def summary(self, level: float = 0.95) -> Summary:
        """The fit as a table to read or publish."""
        from logitry.report.summary import summary

        return summary(self, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `logitry.load` reads it back exactly."""
        from logitry.fitted import file

        file.write(self, path)

    def to_sql(
        self,
        source: str | Sequence[str],
        dialect: str = "sqlite",
        *,
        keep: str | Sequence[str] = (),
        unknown: Unknown = "error",
    ) -> str:
        """A SELECT that gives `prediction` and `p_<class>` from the raw columns of a table.

        `source` is its name, or (schema, name). `dialect` is "sqlite", "duckdb" or "postgres".
        The columns to `keep` come first. A row that `predict_proba` would refuse gets NULL.
        """
        from logitry.export.sql import to_sql

        return to_sql(self, source, dialect, keep, unknown)

    def to_onnx(self, *, unknown: Unknown = "error") -> Any:
        """An `onnx.ModelProto` that gives `prediction` and `probabilities` from the raw columns.

        Each is an input of doubles or strings, in which NaN and "" are missing.
        """
        from logitry.export.onnx import to_onnx

        return to_onnx(self, unknown)

    def __repr__(self) -> str:
        if len(self.classes) == 2:
            parts = [f"{self.classes[1]!r} against {self.classes[0]!r}"]
        else:
            parts = [f"classes {listing(self.classes, 4)}"]
        parts += [self.family] * (self.family != "auto")
        parts.append(counted(self.schema.design.n_columns, "term"))
        if self.alpha:
            parts.append(f"alpha={self.alpha:.3g}")
        if self.report is not None:
            parts += [f"{self.n_rows:,} rows", self.report.status]
        return f"<Model: {'; '.join(parts)}>"

    def __getstate__(self) -> Any:
        from logitry.fitted.pickles import pack

        return pack(vars(self))

    def __setstate__(self, packed: Any) -> None:
        from logitry.fitted.pickles import unpack

        Model.__init__(self, **unpack(*packed))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is ever run as code."""
    from logitry.fitted import file

    return file.read(Model, path)
