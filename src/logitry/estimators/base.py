"""What the two estimators share: one fit at a given C, and the attributes that it leaves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np

from logitry.data.schema import Schema
from logitry.data.threads import limit_threads
from logitry.errors import recorded_warnings, refined_warnings
from logitry.estimators import strategies
from logitry.estimators.errors import ConvergenceWarning
from logitry.estimators.parameters import alpha_of, check_parameters, settings_of, threads_of
from logitry.estimators.prediction import LinearPredictor
from logitry.estimators.training import Training
from logitry.fitting.estimate import Names, estimate
from logitry.matrices import Array
from logitry.model import Model


class LogisticEstimator(LinearPredictor):
    fit_intercept: bool
    multi_class: str

    # The fields of each fit's Model, but for the coefficients, which are kept only in `coef_`.
    _facts: list[dict[str, Any]]

    @property
    def model_(self) -> Model | tuple[Model, ...]:
        """The fit as a `logitry.Model`, or one for each row of `coef_` in a reduction."""
        self._require_fitted()
        coef, intercept = self._dense_coef(), self.intercept_
        if self._strategy != "multinomial":
            rows = zip(coef[:, None], intercept[:, None], self._facts, strict=True)
            return tuple(Model(coef=w, intercept=b, **facts) for w, b, facts in rows)
        if len(coef) > 1 and not self._facts[0]["alpha"]:
            coef, intercept = coef - coef[0], intercept - intercept[0]
        return Model(coef=coef, intercept=intercept, **self._facts[0])

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails leaves the estimator as it was."""
        check_parameters(self)
        before = dict(vars(self))
        try:
            with limit_threads(threads_of(self.n_jobs)), refined_warnings(ConvergenceWarning):
                yield
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    def _adopt(self, training: Training) -> None:
        self.classes_, self._design = training.classes, training.design
        self._strategy = strategies.strategy_of(self.multi_class, len(training.classes))

    def _solve(self, training: Training, C: float, l1_ratio: float, start: Array | None) -> None:
        """Fit, from (1 + p, rows of coef_) coefficients if given, and keep the result."""
        settings, models = settings_of(self, l1_ratio if C < np.inf else 0.0), []
        for dataset, classes in strategies.problems(
            self._strategy, training.dataset, self.classes_
        ):
            own = replace(settings, alpha=alpha_of(C, dataset.totals.class_weights.sum()))
            schema = Schema(training.design, classes, own.fit_intercept)
            # Only an unpenalised fit has anything to say of a term, and a wide one has many.
            names = Names(None if own.alpha else training.design.terms, schema.classes)
            columns = slice(len(models), len(models) + dataset.width)
            with recorded_warnings() as notices:
                result = estimate(dataset, own, names, None if start is None else start[:, columns])
            facts = {"n_rows": dataset.totals.n_rows, "notices": tuple(notices)}
            models.append(Model._from_estimate(schema, result, own, dataset, **facts))
        self._keep(models)

    def _keep(self, models: list[Model]) -> None:
        self.coef_ = np.concatenate([model.coef for model in models])
        self.intercept_ = np.concatenate([model.intercept for model in models])
        if len(models[0].coef) > 1 and not models[0].alpha:
            self.coef_ -= self.coef_.mean(axis=0)
            self.intercept_ -= self.intercept_.mean()
        names = [field.name for field in fields(Model) if field.name not in ("coef", "intercept")]
        self._facts = [{name: getattr(model, name) for name in names} for model in models]
        reports = tuple(model.report for model in models)
        self.report_: Any = reports[0] if self._strategy == "multinomial" else reports

    def _coefficients(self) -> Array:
        """Return (1 + p, rows of coef_), as the fitting layer lays them out."""
        return np.vstack([self.intercept_ * self.fit_intercept, self._dense_coef().T])
