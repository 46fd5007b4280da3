"""`validate`: how well the way a model was fitted will do on rows that it did not see."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from logitry.analysis.delong import Influences, survey_sums
from logitry.analysis.evaluation import Totals, activations_of
from logitry.analysis.optimism import Optimism
from logitry.analysis.reference import quantile
from logitry.data.source import MemorySource, fits_in_memory, is_dask, is_files, located
from logitry.datasets import Dataset
from logitry.errors import (
    ConvergenceWarning,
    DataWarning,
    InputError,
    SeparationWarning,
    counted,
    muted_warnings,
    require_count,
    warn,
)
from logitry.fitted.prediction import Rule
from logitry.fitting.fit import options_of, solved
from logitry.fitting.folds import Folds, holding_out
from logitry.fitting.opening import refuse_formula_as_data
from logitry.fitting.options import USUAL_FOLDS
from logitry.fitting.preparation import prepared
from logitry.fitting.recipe import Recipe
from logitry.fitting.resampling import HeldOut, Split, bootstrap_splits, resample, survey_splits
from logitry.matrices import Array, to_numpy
from logitry.model import Model
from logitry.report.evaluation import Evaluation
from logitry.solvers import Report

_HEAVY_SHARE = 0.05
_MOST_PARTS = 1000  # A holdout is some of this many folds.
_MOST_SAMPLES = 100_000
_EVENTS_PER_TERM = 2
_TOO_LARGE = (
    "Validation needs every row in the memory of this process, which {}. Validate on a sample of "
    "the rows, or keep some aside and evaluate the model on those."
)


def validate(
    data: Any,
    formula: str | None = None,
    *,
    folds: int | None = None,
    holdout: float | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    level: float = 0.95,
    threshold: float | None = None,
    costs: Any = None,
    **options: Any,
) -> Evaluation:
    """Estimate how well `fit(data, formula, **options)` will do on new rows, by refitting it.

    folds: test every row with a refit that did not see it. The default is 10 folds.
    holdout: test this share of the rows with one refit on the others.
    bootstrap: correct the model's own figures for their optimism, as found in this many samples.
    seed: for drawing the rows. If `cv` is given, it also deals the folds of alpha="cv".
    level, threshold, costs: as in `Model.evaluate`.
    options: those of `fit`. A `cluster` is held out, or drawn, whole, and within its `strata`.
    """
    scheme = Scheme(folds, holdout, bootstrap, seed, level, threshold, costs)
    return fit_and_validate(data, scheme, formula, **options)[1]


@dataclass(frozen=True)
class Scheme:
    """`validate` documents each field."""

    folds: int | None = None
    holdout: Any = None
    bootstrap: int | None = None
    seed: int | None = None
    level: float = 0.95
    threshold: float | None = None
    costs: Any = None

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.folds, self.holdout, self.bootstrap)) > 1:
            raise InputError("Give only one of folds=, holdout= and bootstrap=.")
        require_count("folds", self.folds, 2)
        require_count("bootstrap", self.bootstrap, 2, ", such as 200")
        require_count("seed", self.seed, 0)
        if (self.bootstrap or 0) > _MOST_SAMPLES:
            raise InputError(f"bootstrap is at most {_MOST_SAMPLES:,}. A few hundred will do.")
        if self.holdout is not None and not (
            isinstance(self.holdout, Real) and 0 < float(self.holdout) < 1
        ):
            raise InputError(
                f"holdout is a share between 0 and 1, such as 0.2, not {self.holdout!r}."
            )
        quantile(self.level)
        if self.bootstrap and self.level != Scheme.level:
            raise InputError("level= is for the interval of the AUC, which a bootstrap lacks.")


def fit_and_validate(
    data: Any, scheme: Scheme, /, formula: str | None = None, **given: Any
) -> tuple[Model, Evaluation]:
    if isinstance(data, Model):
        raise InputError("validate refits, so it takes the data and the formula, as fit does.")
    # Testing on other rows must not change the model, unless its own folds were asked for.
    seed = None if given.get("cv") is None else scheme.seed
    options = options_of(formula, given | {"seed": seed}, is_tested=True)
    refuse_formula_as_data(data, options)
    data, resources = located(data, {**options.read_options, "memory_limit": options.memory_limit})
    if is_dask(data):
        raise InputError(_TOO_LARGE.format("a Dask collection is not until its compute()"))
    if is_files(data) and not fits_in_memory(data, resources):
        raise InputError(_TOO_LARGE.format("the memory limit does not allow"))
    with prepared(data, options := replace(options, read_options={})) as problem:
        if not (isinstance(problem.encoder.source, MemorySource) and problem.dataset.blocks):
            raise InputError(_TOO_LARGE.format("the memory limit does not allow"))
        rule = Rule.of(problem.schema.classes, scheme.threshold, scheme.costs)
        model = solved(problem, options)
        recipe = Recipe(problem, options, model)
        test = _bootstrap if scheme.bootstrap else _hold_out
        return model, Evaluation(**test(recipe, scheme, rule), level=scheme.level)


def _hold_out(recipe: Recipe, scheme: Scheme, rule: Rule) -> dict[str, Any]:
    """Pool the predictions for the rows that were held out."""
    _warn_of_heavy_rows(recipe)
    dataset, seed = recipe.dataset, scheme.seed or 0
    if scheme.holdout is None:
        folds = Folds.exactly(dataset, scheme.folds or USUAL_FOLDS, seed)
        splits = folds.splits()
    else:
        folds, splits = _holdout(dataset, scheme.holdout, seed)

    def held_out(weights: Array, A: Array) -> tuple[Array, Array]:
        return np.flatnonzero(weights == 0), A[weights == 0]

    tested, failures = _refits(recipe, folds.dealt(dataset), splits, held_out)
    if failures:
        raise InputError(
            f"A refit without the held-out rows failed: {failures[0]} Use more folds or a smaller "
            "holdout, or merge rare classes."
        )
    (places, A), family = map(np.concatenate, zip(*tested, strict=True)), recipe.model.schema.family
    block, n_rows = recipe.outcomes.rows(places), len(np.unique(recipe.rows[places]))
    totals = Totals.of_block(family, block, A, rule, n_rows, recipe.model.n_dropped)
    influences, log_proba = Influences(totals.ordered), family.log_probabilities(A)
    if family.in_sets:
        interval = {}
    elif survey := recipe.model.schema.survey:
        parts = block.frequencies * influences.by_row(block, log_proba)
        units = survey_sums(survey, recipe.whole, recipe.table, recipe.rows[places], parts)
        interval = influences.survey_interval(units, scheme.level)
    else:
        interval = influences.interval(influences.of_rows(block, log_proba), quantile(scheme.level))
    method = f"{len(splits)}-fold cross-validation"
    if scheme.holdout:
        method = f"a holdout of {n_rows:,} rows and a refit on {recipe.table.n_rows - n_rows:,}"
    return totals.figures(recipe.model.classes, rule) | interval | {"method": method}


def _bootstrap(recipe: Recipe, scheme: Scheme, rule: Rule) -> dict[str, Any]:
    model, block, n_samples = recipe.model, recipe.block, scheme.bootstrap or 0
    _warn_of_many_terms(recipe)
    counts = recipe.table.n_rows, model.n_dropped
    totals = partial(Totals.of_block, model.schema.family)
    apparent = totals(block, activations_of(block, model._parameters), rule, *counts)
    optimism = Optimism(apparent, rule)

    def measures(weights: Array, A: Array) -> tuple[Any, ...]:
        drawn = np.flatnonzero(weights)
        rows = replace(recipe.outcomes, weights=weights).rows(drawn)
        sample, whole = totals(rows, A[drawn], rule, len(drawn)), totals(block, A, rule, len(block))
        return optimism.measures(sample), optimism.measures(whole)

    splits = _samples(recipe, n_samples, scheme.seed or 0)
    samples, failures = _refits(recipe, recipe.dataset, splits, measures)
    if failures:
        message = f"{len(failures):,} of {n_samples:,} bootstrap samples could not be fitted"
        if 2 * len(failures) > n_samples:
            raise InputError(f"{message}: {failures[0]} Merge rare classes, or simplify the model.")
        warn(f"{message}, and were left out. In the first: {failures[0]}", DataWarning)
    method = f"{len(samples):,} bootstrap samples, corrected for optimism"
    return optimism.figures(model.classes, samples) | {"method": method}


def _refits(
    recipe: Recipe, dataset: Dataset, splits: Sequence[Split], test: Callable[[Array, Array], Any]
) -> tuple[list[Any], list[str]]:
    """Return the `test` of each refit's weights and activations, and why any failed."""

    def work(training: Dataset, held_out: HeldOut, _: None) -> tuple[Any, Report | None] | str:
        if held_out.absent.any():
            return f"It has no row of class {recipe.model.classes[held_out.absent.argmax()]!r}."
        weights = np.concatenate([block.frequencies for block in training.blocks])
        try:
            activations, report = recipe.refit(weights)
        except InputError as error:
            return str(error)
        return test(weights, activations), report

    wording = "validation: {} of {} refits done"
    with muted_warnings():
        results = resample(work, dataset, splits, recipe.options.progress, wording=wording)
    fitted = [each for each in results if not isinstance(each, str)]
    for status, count in Counter(report.status for _, report in fitted if report).items():
        if status != "converged":
            warn(
                f"{count} of {len(results)} refits for the out-of-sample figures ended as "
                f"{status!r}, which may inflate the cross-entropy.",
                SeparationWarning if status == "separated" else ConvergenceWarning,
            )
    return [tested for tested, _ in fitted], [each for each in results if isinstance(each, str)]


def _samples(recipe: Recipe, n_samples: int, seed: int) -> list[Split]:
    """A bootstrap draws clusters, or the cases that weights count, or else rows."""
    block = recipe.outcomes
    units = recipe.rows if block.clusters is None else block.clusters
    if design := recipe.problem.census.units:
        return survey_splits(units, to_numpy(block.strata), design.sizes, n_samples, seed)
    if block.clusters is None and block.weights is not None:
        totals = np.bincount(recipe.rows, block.weights)
        is_whole = np.allclose(totals, totals.round(), rtol=1e-12, atol=0)
        # The shares of a row that stands for one case are soft labels, and no counts.
        if is_whole and len(totals) < round(totals.sum()) < 2**53:
            return bootstrap_splits(np.arange(len(block)), block.weights, n_samples, seed)
    return bootstrap_splits(units, None, n_samples, seed)


def _warn_of_many_terms(recipe: Recipe) -> None:
    """A refit is tested on rows of which it saw two thirds, and such a model can memorise them."""
    weights, size = recipe.dataset.totals.class_weights, recipe.model.coef.shape[1]
    n_cases = max(weights.sum(), recipe.table.n_rows)  # Weights that are no counts may be tiny.
    events = round((1 - weights.max() / weights.sum()) * n_cases)
    if events < _EVENTS_PER_TERM * size * max(recipe.model.schema.family.width - 1, 1):
        warn(
            f"With {counted(size, 'term')} for {events:,} cases outside the commonest class, "
            "a bootstrap may find only part of the optimism. Use folds= instead.",
            DataWarning,
        )


def _warn_of_heavy_rows(recipe: Recipe) -> None:
    """In a table of counts, holding out a row holds out a whole kind of case."""
    weights = np.bincount(recipe.rows, recipe.block.weights)
    if weights.max() > max(1 + 1e-9, _HEAVY_SHARE * weights.sum()):
        warn(
            f"One row has {weights.max() / weights.sum():.0%} of the weight, and rows are held out "
            "whole, so the out-of-sample figures may be far off. If the weights are counts, write "
            "one row for each case, or use a bootstrap.",
            DataWarning,
        )


def _holdout(dataset: Dataset, share: float, seed: int) -> tuple[Folds, list[Split]]:
    most = Folds.of(dataset, _MOST_PARTS, seed).count
    held, parts = Fraction(float(share)).limit_denominator(most).as_integer_ratio()
    if not 0 < held < parts:
        raise InputError(f"There are too few rows or clusters to hold out a share of {share:g}.")
    # Evenly spaced parts, since a small class fills only some neighbouring ones.
    chosen = np.flatnonzero(np.arange(parts) * held % parts < held)
    return Folds.of(dataset, parts, seed), [partial(holding_out, chosen)]
