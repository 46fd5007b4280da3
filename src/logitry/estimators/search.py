"""The paths and held-out scores of `LogisticRegressionCV`, for every fold and `l1_ratio`."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing

from logitry.caching import cached_property
from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.source import is_dask
from logitry.data.tables.columns import as_label
from logitry.datasets import Block, Dataset
from logitry.errors import InputError
from logitry.estimators import strategies
from logitry.estimators.input_errors import as_input_errors
from logitry.estimators.parameters import alpha_of, settings_of
from logitry.estimators.scoring import FoldScorer
from logitry.estimators.terms import term_settings
from logitry.estimators.training import Training
from logitry.fitting.estimate import estimate, estimate_path
from logitry.fitting.resampling import HeldOut, Split, by_row_numbers, resample
from logitry.fitting.settings import Estimate, Names, Settings
from logitry.fitting.starts import by_name
from logitry.matrices import Array, to_numpy


class Grid(NamedTuple):
    """The first three axes of each array are the fold, `l1_ratio` and C."""

    coefficients: Array  # ..., 1 + p, rows of coef_
    scores: Array
    iterations: Array


@dataclass(frozen=True)
class Search:
    estimator: Any
    X: Any
    training: Training
    Cs: Array
    score_parameters: dict[str, Any]

    def run(self, l1_ratios: list[float], split_parameters: dict[str, Any]) -> Grid:
        estimator, dataset, whole = self.estimator, self.training.dataset, self.training.design
        splits = self._splits(split_parameters)
        settings = [replace(settings_of(estimator, r), progress=False) for r in l1_ratios]
        relearner = self.training.relearner()

        def fit(training: Dataset, held_out: HeldOut, own: Design | None) -> tuple[Any, ...]:
            paths = (self._fit(training, own, each) for each in settings)
            return *map(np.array, zip(*paths, strict=True)), held_out.absent, own

        by_rows: list[Split] = [partial(by_row_numbers, *split) for split in splits]
        fits = resample(fit, dataset, by_rows, estimator.verbose, relearn=relearner)
        by_fold = []
        # On the caller's thread, where scikit-learn's configuration holds and a scorer is safe.
        for (coefficients, iterations, absent, own), split, (_, test) in zip(
            fits, by_rows, splits, strict=True
        ):
            rows = relearner.encode(own) if relearner and own else dataset
            scorer = self._scorer(test, HeldOut.of(rows, split, absent), own or whole)
            scores = np.empty(iterations.shape)
            for (i, ratio), (j, C) in product(enumerate(l1_ratios), enumerate(self.Cs)):
                scores[i, j] = scorer.score(C, ratio, coefficients[i, j])
            if own:
                coefficients = by_name(coefficients, own.terms, whole.terms)
            by_fold.append((coefficients, scores, iterations))
        return Grid(*map(np.array, zip(*by_fold, strict=True)))

    @cached_property
    def _labels(self) -> Array:
        return np.concatenate(self.training.dataset.reduce(_labels_of))

    def _splits(self, parameters: dict[str, Any]) -> list[tuple[Array, Array]]:
        y, everything = self.training.classes[self._labels], np.arange(len(self._labels))
        # A splitter may count the rows of X, which a Dask collection cannot cheaply tell.
        X = everything[:, None] if is_dask(self.X) else self.X
        with as_input_errors():
            splits = list(check_cv(self.estimator.cv, y, classifier=True).split(X, y, **parameters))
        try:
            splits = [
                (np.sort(everything[train]), np.sort(everything[test])) for train, test in splits
            ]
        except IndexError as error:
            raise InputError(f"cv must give pairs of row numbers or masks of X: {error}.") from None
        if not splits or not all(map(len, chain(*splits))):
            raise InputError("cv must give at least one split, with rows on both of its sides.")
        return splits

    def _scorer(self, rows: Array, held_out: HeldOut, design: Design | PlainDesign) -> FoldScorer:
        parameters = {
            name: _safe_indexing(value, rows)
            if np.shape(value)[:1] == self._labels.shape
            else value
            for name, value in self.score_parameters.items()
        }
        return FoldScorer(
            self.estimator, self.X, design, held_out, rows, self._labels[rows], parameters
        )

    def _fit(self, dataset: Dataset, own: Design | None, settings: Settings) -> tuple[Array, Array]:
        """Return the coefficients and iterations at each C, for all rows of `coef_`."""
        if own:
            settings = replace(settings, **term_settings(self.estimator, own, settings.l1_ratio))
        problems = strategies.problems(self.estimator._strategy, dataset, self.training.classes)
        design = own or self.training.design
        by_C = list(zip(*(self._path(*each, design, settings) for each in problems), strict=True))
        return (
            np.array([np.hstack([fit.coefficients for fit in fits]) for fits in by_C]),
            np.array([max(fit.report.iterations for fit in fits) for fits in by_C], np.int32),
        )

    def _path(
        self, dataset: Dataset, classes: tuple, design: Design | PlainDesign, settings: Settings
    ) -> list[Estimate]:
        """Fit from the strongest penalty to the weakest, and return the fits in the order of Cs."""
        Cs, places = np.unique(self.Cs, return_inverse=True)
        alphas = alpha_of(Cs, dataset.totals.class_weights.sum())
        fits = list(estimate_path(dataset, settings, alphas[alphas > 0]))
        if Cs[-1] == np.inf:
            names = Names(design.terms, tuple(map(as_label, classes)))
            fits.append(estimate(dataset, replace(settings, l1_ratio=0.0), names))
        return [fits[place] for place in places]


def _labels_of(block: Block) -> list[Array]:
    return [to_numpy(block.labels)]
