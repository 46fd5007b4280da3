"""Logistic regression whose penalty is chosen by cross-validation."""

from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from logitry.data.source import is_dask
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.estimators import strategies
from logitry.estimators.base import LogisticEstimator
from logitry.estimators.callbacks import fit_task, with_callbacks
from logitry.estimators.features import as_rows
from logitry.estimators.input_errors import InputTypeError
from logitry.estimators.labels import on_host, read_labels, read_weights
from logitry.estimators.online import named_classes, read_batch, unless_refused
from logitry.estimators.parameters import (
    Cs_of,
    alpha_of,
    has_legacy_layout,
    inverse,
    l1_ratios_under,
)
from logitry.estimators.scoring import is_metric, metric_score, scorer_of
from logitry.estimators.search import Grid, Search
from logitry.estimators.training import Training, read_training
from logitry.matrices import Array
from logitry.solvers import Solver


class LogisticRegressionCV(LogisticEstimator):
    """`LogisticRegression` with `C` and `l1_ratio` chosen by cross-validation.

    It replaces scikit-learn's class of this name. What is not listed here is as in
    `LogisticRegression`.

    Parameters
    ----------
    Cs : int or list of floats, default=10
        The values to try, or how many to spread geometrically from 1e-4 to 1e4.
    alphas : int or list of floats, default=10
        `1 / Cs`, as in scikit-learn 1.10. Set one or the other.
    l1_ratios : list of floats or None, default=None
        The values to try. None is ridge.
    cv : int, splitter, or iterable of (train, test), default=None
        None is five stratified folds.
    scoring : str, callable or None, default=None
        None is accuracy. "neg_log_loss" usually chooses better.
    refit : bool, default=True
        Fit all rows at the best values. Otherwise, average the best fit of each fold.
    use_legacy_attributes : bool or None, default=None
        Lay the attributes out as scikit-learn did up to 1.9. None follows the installed version.

    Attributes
    ----------
    Cs_, alphas_, l1_ratios_ : ndarray
        The values tried.
    C_, alpha_, l1_ratio_ : float
        The values chosen. In the legacy layout, arrays that repeat them for each row of `coef_`.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_cs, rows of coef_, n_terms + 1)
        The intercept is last, if there is one. In the legacy layout, `scores_` and `coefs_paths_`
        are dicts by class whose axes are the fold, C and, if `l1_ratios` is given, the ratio.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "auto",
        scoring: Any = None,
        solver: str | Solver = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | None = None,
        multi_class: str = "multinomial",
        unknown: str = "error",
        missing: str = "error",
        penalty_factor: Any = None,
        limits: Any = None,
        group_lasso: bool = False,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.multi_class = multi_class
        self.unknown = unknown
        self.missing = missing
        self.penalty_factor = penalty_factor
        self.limits = limits
        self.group_lasso = group_lasso

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and fit. With metadata routing, `params` go to `cv` and `scoring`."""
        with fit_task(self, X, y, sample_weight), self._fitting() as resources:
            if self.penalty is None:
                raise InputError("penalty=None leaves nothing to choose. Put inf among the Cs.")
            scorer_of(self.scoring)  # A wrong name should not wait for the first fold.
            l1_ratios = l1_ratios_under(self.penalty, self._given_ratios())
            if not is_dask(X):
                X = as_rows(X)
            elif not (self.cv is None or isinstance(self.cv, Integral)):
                raise InputError("With Dask, cv must be a number of folds, and not a splitter.")
            training = read_training(self, X, y, sample_weight, resources, penalised=True)
            self._adopt(training)
            self.Cs_ = Cs_of(self)
            weights = _scoring_weights(X, sample_weight, training)
            for_split, for_score = self._route("fit", weights, params)
            grid = Search(self, X, training, self.Cs_, for_score).run(l1_ratios, for_split)
            self._choose(training, grid, np.array(l1_ratios))
            self._lay_out(grid, l1_ratios)
            self.alphas_, self.alpha_ = inverse(self.Cs_), inverse(self.C_)
        return self

    @unless_refused
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Cross-validate on the first batch, then make one pass of SGD over each later one."""
        if self.__sklearn_is_fitted__():
            with self._fitting() as resources:
                self._update(
                    read_batch(self, X, y, classes, sample_weight, resources), self._strength()[0]
                )
            return self
        if classes is not None and named_classes(classes).tolist() != named_classes(y).tolist():
            raise InputError("The first batch chooses C, so it must hold every one of the classes.")
        return self.fit(X, y, sample_weight)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """Return the score under `scoring`."""
        self._require_fitted()
        activations = None
        if is_dask(X) and is_metric(self.scoring):
            from logitry.estimators.partitioned import scored_rows

            activations, y, sample_weight = scored_rows(self, X, y, sample_weight)
        y = read_labels(y)
        parameters = self._route("score", read_weights(sample_weight, len(y)), score_params)[1]
        if not is_metric(self.scoring):
            # To the function, `score` must be accuracy, or it could call itself without end.
            return self.scoring(copy(self).set_params(scoring=None), X, y, **parameters)
        if activations is None:
            activations = on_host(self._activations(X))
        return metric_score(self, activations, y, parameters)

    def get_metadata_routing(self) -> MetadataRouter:
        splits = MethodMapping().add(caller="fit", callee="split")
        scores = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=splits)
        return router.add(scorer=scorer_of(self.scoring), method_mapping=scores)

    def _route(self, method: str, weights: Any, params: dict[str, Any]) -> tuple[dict, dict]:
        """Return the arguments for the splitter and for the scorer."""
        given = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **given, **params)
            # A fit uses the weights itself, but a score has only its scorer to give them to.
            scorer = get_routing_for_object(scorer_of(self.scoring))
            if method == "score" and given and not scorer.consumes("score", given):
                raise InputTypeError(
                    f"{type(self).__name__}.score got sample_weight, which its scoring does not "
                    "request. Use make_scorer(...).set_score_request(sample_weight=True), or give "
                    "no weights."
                )
            return routed.splitter.get("split", {}), routed.scorer.score
        if params:
            raise InputError(
                f"Passing extra keyword arguments to {type(self).__name__}.{method} is only "
                f"supported if enable_metadata_routing=True. Got {sorted(params)}."
            )
        return {}, given

    def _given_ratios(self) -> list[float] | None:
        is_unset = self.l1_ratios is None or isinstance(self.l1_ratios, str)
        return None if is_unset else list(map(float, self.l1_ratios))

    def _strength(self) -> tuple[float, float]:
        """Return the C and l1_ratio that were chosen."""
        return float(np.ravel(self.C_)[0]), float(np.ravel(self.l1_ratio_)[0] or 0)

    def _has_lasso(self) -> bool:
        return self.penalty == "l1" or (self.penalty != "l2" and any(self._given_ratios() or ()))

    def _choose(self, training: Training, grid: Grid, l1_ratios: Array) -> None:
        """Set `C_`, `l1_ratio_` and the coefficients. A tie goes to the earlier of the `Cs`."""
        folds = np.flatnonzero(~np.isnan(grid.scores).all(axis=(1, 2)))
        if not len(folds):
            raise InputError("The score is NaN in every fold. Use another scoring or other folds.")
        scores = grid.scores[folds].transpose(0, 2, 1).reshape(len(folds), -1)
        scores = scores.sum(axis=0, keepdims=True) if self.refit else scores
        columns, rows = np.divmod(
            np.where(np.isnan(scores), -np.inf, scores).argmax(1), len(l1_ratios)
        )
        C, l1_ratio = float(self.Cs_[columns].mean()), float(l1_ratios[rows].mean())
        average = grid.coefficients[folds, rows, columns].mean(axis=0)
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        if self.refit:
            self._solve(training, C, l1_ratio, average)
        else:
            n_rows, _, class_weights = training.dataset.totals
            weight = float(class_weights.sum())
            facts = {"alpha": alpha_of(C, weight), "l1_ratio": l1_ratio, "total_weight": weight}
            facts["group_lasso"] = bool(self.group_lasso and l1_ratio)
            self._keep(self._given_models(training, average, n_rows=n_rows, **facts))

    def _lay_out(self, grid: Grid, l1_ratios: list[float]) -> None:
        terms = (
            np.roll(grid.coefficients, -1, axis=3)
            if self.fit_intercept
            else grid.coefficients[..., 1:, :]
        )
        is_given = self._given_ratios() is not None
        self.l1_ratios_ = np.array(l1_ratios if is_given else [None])
        self.coefs_paths_: Any = terms.swapaxes(3, 4)
        self.scores_: Any = grid.scores
        self.n_iter_ = grid.iterations
        if not has_legacy_layout(self):
            return

        def legacy(array: Array) -> Array:
            return array.swapaxes(1, 2) if is_given else array[:, 0]

        keys = strategies.row_names(self._strategy, self.classes_)
        self.coefs_paths_ = {key: legacy(terms[..., row]) for row, key in enumerate(keys)}
        self.scores_ = dict.fromkeys(keys, legacy(grid.scores))
        self.n_iter_ = legacy(grid.iterations)[None]
        self.C_ = np.full(len(keys), self.C_)
        self.l1_ratio_ = np.full(len(keys), self.l1_ratio_ if is_given else None)


def _scoring_weights(X: Any, sample_weight: Any, training: Training) -> Array | None:
    if is_dask(X) and sample_weight is not None:
        # Computed again, they might come in another order than the rows that were read.
        assert training.given is not None
        return np.concatenate(training.given.reduce(_weights_of))
    return read_weights(sample_weight, training.dataset.totals.n_rows)


def _weights_of(block: Block) -> list[Array]:
    return [block.frequencies]
