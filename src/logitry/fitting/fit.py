"""Tables in, model out."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np

from logitry.data.tables.table import OUTCOME, WEIGHTS, is_labelled
from logitry.datasets import Dataset
from logitry.errors import InputError, is_number
from logitry.fitted.fitted import ValidationCurve
from logitry.fitting.estimate import alpha_grid, estimate, estimate_path
from logitry.fitting.models import training_figures
from logitry.fitting.options import DEFAULT_COV, Options
from logitry.fitting.preparation import Problem, prepared
from logitry.fitting.relearning import Relearner
from logitry.fitting.settings import Settings
from logitry.fitting.validation import validation_curve
from logitry.model import Model
from logitry.solvers import Solver

MAX_ALPHAS = 10_000


def fit(
    data: Any,
    formula: str | None = None,
    *,
    target: str | None = None,
    family: Literal["auto", "ordinal", "conditional"] = "auto",
    order: Sequence[Any] | None = None,
    within: str | None = None,
    weights: str | None = None,
    offset: str | Sequence[str] | None = None,
    reference: Any = None,
    exclude: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    missing: Literal["drop", "error", "indicator"] = "drop",
    alpha: float | Literal["cv", "cv-1se"] = 0.0,
    cv: int | str | None = None,
    seed: int | None = None,
    l1_ratio: float = 0.0,
    standardize: bool = True,
    penalty_factor: Mapping[str, float] | Sequence[float] | None = None,
    group_lasso: bool = False,
    limits: Mapping[str, tuple[float | None, float | None]] | None = None,
    monotone: Mapping[str, int] | None = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    start: Model | None = None,
    firth: bool = False,
    cov: Literal["model", "HC0", "HC1", "HC3", "cluster"] = DEFAULT_COV,
    cluster: str | None = None,
    sampling_weights: str | None = None,
    strata: str | None = None,
    subset: str | None = None,
    solver: str | Solver = "auto",
    tol: float = 1e-8,
    max_iter: int | None = None,
    threads: int | None = None,
    progress: bool = False,
    memory_limit: int | str | None = None,
    **read_options: Any,
) -> Model:
    """Fit a logistic regression, or a softmax regression if there are more than two classes.

    data: a pandas, Polars, Arrow or Dask frame, a dict of columns, or paths or globs.
    formula: such as "default ~ log(income) + age * job".
    target: the outcome column, in place of a formula. The other columns predict it, except
        identifiers, free text, dates, constants and mostly empty columns.
    family: "ordinal" for ordered classes, or "conditional" for matched sets and choices.
    order: the classes of an ordinal model from low to high, unless they are numbers or have one.
    within: the column that gives each row's set, for a conditional model.
    weights: a column of frequencies. With it, an outcome from 0 to 1 is a proportion.
    offset: a column added to the activation of every class but the reference, or one per class.
    reference: the class that the others are compared with. By default, the first.
    exclude, categorical: columns to leave out, and columns whose values are categories.
    missing: "drop" incomplete rows and say how many, or raise an "error". With "indicator", a
        factor gains a level for missing, and a number is filled in with its mean and flagged.
    alpha: the strength of the penalty, or "cv" or "cv-1se" to choose it by cross-validation.
    cv: the folds of that cross-validation: how many (10), or a column that assigns them.
    seed: for dealing the rows to those folds (0).
    l1_ratio: 0 is ridge and 1 is lasso.
    standardize: penalise numeric terms on the scale of their standard deviation.
    penalty_factor: a multiple of the penalty for each variable, as a dict or a list in their
        order; 0 leaves it unpenalised.
    group_lasso: make the L1 part keep or drop each variable whole, in all its terms and classes.
    limits: (low, high) for a term, or for all terms of a variable, in the data's units, with None
        for no limit. A term at its limit has no standard error.
    monotone: 1 for a number, its bins or an ordered factor whose effect may only rise, and -1 for
        one whose effect may only fall.
    class_weight: a dict of what multiplies each class's weight, or "balanced" to make the classes
        weigh the same. The standard errors are then robust ones.
    start: an earlier model to start from, matched by the names of the terms. It saves time, and
        does not change the answer.
    firth: reduce the bias, which also gives finite estimates on separated data.
    cov: the kind of standard errors. By default "model", or "cluster" if there is a `cluster`.
    cluster: the column that says which rows belong together.
    sampling_weights, strata, subset: the columns of a survey design, with `cluster` nested in the
        strata. Any of them brings design-based errors and t tests. Inverse-probability weights are
        sampling weights. `subset` is true in the rows to analyse; the others stay in the design.
    solver: "auto", "newton", "lbfgs", "cd", "gd", "sgd", or a configured solver.
    tol: stop once (objective - optimum) / objective is at most this.
    max_iter, threads, progress: limits on iterations and threads, and whether to print progress.
    memory_limit: bytes, or text such as "500MB". Larger files are streamed.
    read_options: how to read files, where that is not detected: format, delimiter, decimal,
        encoding, sheet, header_row, na, numeric, keep_case.
    """
    options = Options.of(locals())
    with prepared(data, options) as problem:
        return solved(problem, options)


def options_of(formula: str | None, given: Mapping[str, Any], **more: Any) -> Options:
    """Check some options of `fit`, with its defaults for the others."""
    arguments = inspect.signature(fit).bind(None, formula, **given)
    arguments.apply_defaults()
    return Options.of(arguments.arguments | more)


def solved(problem: Problem, options: Options) -> Model:
    settings, curve = problem.settings, None
    if options.is_validated:
        settings, curve = with_alpha(problem.dataset, settings, options, problem.relearner())
    result = estimate(problem.dataset, settings, problem.names, problem.start)
    figures = training_figures(problem.schema.family, problem.given, result.coefficients)
    if options.has_given_folds:  # No later use of the model needs their column.
        problem = replace(problem, schema=replace(problem.schema, cluster=None))
    return problem.model(result, settings, validation=curve, **figures)


def with_alpha(
    dataset: Dataset, settings: Settings, options: Options, relearner: Relearner[Settings] | None
) -> tuple[Settings, ValidationCurve]:
    """Choose the strength of the penalty by cross-validation."""
    curve = validation_curve(dataset, settings, options.folds(dataset), relearner=relearner)
    return replace(settings, alpha=curve.best if options.alpha == "cv" else curve.one_se), curve


@dataclass(frozen=True, repr=False)
class ModelPath(Sequence[Model]):
    """The models along a range of `alpha`, from the strongest penalty to the weakest."""

    models: tuple[Model, ...]

    @property
    def alphas(self) -> np.ndarray:
        return np.array([model.alpha for model in self.models])

    def __len__(self) -> int:
        return len(self.models)

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> "ModelPath": ...
    def __getitem__(self, index: int | slice) -> "Model | ModelPath":
        return ModelPath(self.models[index]) if isinstance(index, slice) else self.models[index]

    def __repr__(self) -> str:
        span = f", alpha from {self[0].alpha:.3g} to {self[-1].alpha:.3g}" if self.models else ""
        return f"<ModelPath: {len(self)} models{span}>"


def fit_path(
    data: Any,
    formula: Any = None,
    *,
    alphas: Sequence[float] | np.ndarray | None = None,
    n_alphas: int | None = None,
    **options: Any,
) -> ModelPath:
    """Fit a penalised model at each of a range of `alpha`, each starting from the one before.

    data, formula: as for `fit`, or else X and y, where X is an array, a sparse matrix or a frame.
        `data` may also be a tuple (X, y) or (X, y, weights).
    alphas: the values to use. By default, `n_alphas` (100) of them fall geometrically from the
        smallest at which a lasso zeroes every coefficient.
    options: those of `fit`, except `alpha`, `cv`, `seed` and `start`. `l1_ratio=1` is the lasso.
    """
    if "alpha" in options:
        raise InputError("fit_path takes alphas=, a list of values, and not alpha=.")
    if "cv" in options or "seed" in options:
        raise InputError("fit_path draws no folds. To choose an alpha, use fit with alpha='cv'.")
    if options.get("start") is not None:
        raise InputError("fit_path starts each model from the one before, and takes no start=.")
    if not (formula is None or isinstance(formula, str) or isinstance(data, str)):
        data, formula = (data, formula), None
    if isinstance(data, tuple):
        if not is_labelled(data) or formula or {"target", "weights"} & options.keys():
            raise InputError(
                "Give a table with a formula or target=, or else (X, y) or (X, y, weights), where "
                "X has a row for each label and a column for each term."
            )
        options |= {"target": OUTCOME, "weights": WEIGHTS if len(data) == 3 else None}
    grid = _checked_grid(alphas, n_alphas)
    with prepared(data, options_of(formula, options | {"alpha": 1.0})) as problem:
        if grid is None:
            grid = alpha_grid(problem.dataset, problem.settings, n_alphas or 100)
        results = estimate_path(problem.dataset, problem.settings, grid)
        models, n_shared = [], len(problem.notices)
        for result, alpha in zip(results, grid, strict=True):
            models.append(problem.model(result, replace(problem.settings, alpha=alpha)))
            del problem.notices[n_shared:]  # A warning about one alpha is for that model alone.
        return ModelPath(tuple(models))


def _checked_grid(alphas: Any, n_alphas: Any) -> np.ndarray | None:
    if alphas is None:
        is_count = is_number(n_alphas, Integral) and 1 <= n_alphas <= MAX_ALPHAS
        if n_alphas is not None and not is_count:
            raise InputError(
                f"n_alphas must be a whole number of at least 1 and at most {MAX_ALPHAS:,}, "
                f"not {n_alphas!r}."
            )
        return None
    if n_alphas is not None:
        raise InputError("Give alphas or n_alphas, not both.")
    try:
        grid = np.array(alphas, dtype=float)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or not len(grid) or not (np.isfinite(grid) & (grid > 0)).all():
        raise InputError("alphas must be a list of positive numbers. For alpha=0, use fit.")
    return -np.sort(-grid)
