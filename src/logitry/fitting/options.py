"""The options of `fit`, checked against each other before any row is read."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.data.learning.request import design_option
from logitry.datasets import Dataset
from logitry.errors import InputError, require_count, suggestion
from logitry.fitted.fitted import fitted_in
from logitry.fitting.class_weights import check_class_weight
from logitry.fitting.folds import Folds
from logitry.fitting.limits import checked_limits, checked_monotone
from logitry.fitting.settings import Settings
from logitry.inference.covariance import COVARIANCES

_CHOICES = {
    "missing": ("drop", "error", "indicator"),
    "cov": tuple(COVARIANCES),
    "family": ("auto", "ordinal", "conditional"),
}
_VALIDATION_RULES = ("cv", "cv-1se")
USUAL_FOLDS = 10


class _Default(str):
    """A value that can be told from the same text as stated by the user."""


DEFAULT_COV: Any = _Default("model")  # It gives way to "cluster" where there are clusters.


@dataclass(frozen=True)
class Options:
    """`fit` documents each field. For a path, `alpha` is any of its positive values.

    A column that assigns the folds is read as the `cluster`: each is one, and is a fold by itself.
    """

    formula: str | None
    target: Any
    family: str
    order: Any
    within: Any
    weights: Any
    offset: Any
    reference: Any
    exclude: Any
    categorical: Any
    missing: str
    alpha: Any
    cv: int | str | None
    seed: int | None
    l1_ratio: float
    standardize: bool
    penalty_factor: Any
    group_lasso: bool
    limits: Any
    monotone: Any
    class_weight: Any
    start: Any
    firth: bool
    cov: str
    cluster: Any
    sampling_weights: Any
    strata: Any
    subset: Any
    solver: Any
    tol: float
    max_iter: int | None
    threads: int | None
    progress: bool
    memory_limit: int | str | None
    read_options: Mapping[str, Any]
    is_tested: bool = False  # By `validate`, whose samples give `cluster` and `seed` a use.

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Options":
        values = {
            field.name: arguments[field.name] for field in fields(cls) if field.name in arguments
        }
        is_unpenalised = np.isscalar(values["alpha"]) and not values["alpha"]
        design = design_option(values)
        if values["cov"] is DEFAULT_COV:
            is_clustered = is_unpenalised and values["cluster"] is not None and not design
            values["cov"] = "cluster" if is_clustered else "model"
        elif design and is_unpenalised:
            raise InputError(
                f"With {design}=, the standard errors are those of the survey design, which "
                "leaves cov= no use. Drop it."
            )
        if isinstance(values["cv"], str):
            for name in ("cluster", "strata"):
                if values[name] is not None and isinstance(values["alpha"], str):
                    raise InputError(
                        f"Column {values['cv']!r} assigns the folds, which leaves {name}= no use. "
                        "Drop it, or give cv= a number of folds."
                    )
            values["cluster"] = values["cv"]
        values["limits"] = checked_limits(values["limits"])
        values["monotone"] = checked_monotone(values["monotone"])
        return cls(**values)

    def __post_init__(self) -> None:
        self._check_values()
        self.settings  # noqa: B018  (Building them checks them.)
        self._check_combinations()
        self._check_family()

    @property
    def is_validated(self) -> bool:
        """Whether cross-validation chooses alpha."""
        return isinstance(self.alpha, str)

    @cached_property
    def design(self) -> str | None:
        return design_option(vars(self))

    @property
    def has_given_folds(self) -> bool:
        return isinstance(self.cv, str)

    def folds(self, dataset: Dataset) -> Folds:
        """Those that choose alpha."""
        if isinstance(self.cv, str):
            return Folds.of_clusters(dataset)
        deal = Folds.of if self.cv is None else Folds.exactly
        return deal(dataset, self.cv or USUAL_FOLDS, self.seed or 0)

    @cached_property
    def settings(self) -> Settings:
        """The settings that do not depend on the columns."""
        return Settings(
            alpha=1.0 if self.is_validated else self.alpha,
            l1_ratio=self.l1_ratio,
            firth=bool(self.firth),
            cov=self.cov,
            solver=self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
            progress=bool(self.progress),
        )

    def _check_values(self) -> None:
        known = [field.name for field in fields(self) if field.default is MISSING]
        for name in self.read_options:
            if near := suggestion(name, known + ["folds", "holdout", "bootstrap"] * self.is_tested):
                from logitry.data.files import ReadOptions

                if not hasattr(ReadOptions, name):
                    raise InputError(f"There is no option {name!r}.{near}")
        for name, choices in _CHOICES.items():
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise InputError(f"{name} is {' or '.join(map(repr, choices))}, not {value!r}.")
        for name in ("standardize", "group_lasso", "firth", "progress"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is True or False, not {value!r}.")
        if self.is_validated and self.alpha not in _VALIDATION_RULES:
            raise InputError(f"alpha is a number, 'cv' or 'cv-1se', not {self.alpha!r}.")
        if not self.has_given_folds:
            require_count("cv", self.cv, 2, ", or the name of a column that assigns the folds")
        require_count("seed", self.seed, 0)
        check_class_weight(self.class_weight)
        if self.start is not None and fitted_in(self.start) is None:
            raise InputError(
                f"start is a fitted model, not {self.start!r:.60}. Open a file with logitry.load."
            )

    def _check_combinations(self) -> None:
        is_seeded = self.seed is not None and not self.is_tested
        if (self.cv is not None or is_seeded) and not self.is_validated:
            name = "seed" if self.cv is None else "cv"
            raise InputError(f"{name}= is for the folds that choose a penalty. Set alpha='cv' too.")
        if is_seeded and self.has_given_folds:
            raise InputError(f"Column {self.cv!r} assigns the folds, which leaves seed= no use.")
        if self.penalty_factor is not None and not self.alpha:
            raise InputError("penalty_factor scales a penalty, but alpha is 0. Set alpha too.")
        if self.l1_ratio and not self.alpha:
            raise InputError("l1_ratio shapes a penalty, but alpha is 0. Set alpha too.")
        if self.group_lasso and not self.l1_ratio:
            raise InputError(
                "group_lasso=True shapes the L1 part of a penalty, and there is none. Set "
                "l1_ratio=1, or another share above 0, and alpha."
            )
        for name in ("limits", "monotone", "class_weight", "start") if self.firth else ():
            if getattr(self, name):
                raise InputError(
                    f"firth=True does not take {name}=: it searches a likelihood of plain rows, "
                    "from starts of its own. Against separation, use a penalty such as alpha=0.01."
                )
        if self.cov == "cluster" and self.cluster is None:
            raise InputError("cov='cluster' needs the name of the clusters' column as cluster=.")
        is_resampled = self.is_validated or self.is_tested
        if design := self.design:
            self._check_design(design, is_resampled)
        elif self.cluster is not None and self.cov != "cluster" and not is_resampled:
            raise InputError(
                "cluster= has no effect here. It serves an unpenalised fit with cov='cluster', "
                "or alpha='cv', whose folds then keep clusters whole."
            )

    def _check_family(self) -> None:
        for name, family in (("order", "ordinal"), ("within", "conditional")):
            if getattr(self, name) is not None and self.family != family:
                raise InputError(f"{name}= is for family={family!r}. Set that too, or drop it.")
        if self.family == "auto":
            return
        if self.family == "conditional" and self.within is None:
            raise InputError(
                "family='conditional' needs the column that names the sets as within=."
            )
        solver = getattr(self.solver, "name", self.solver)
        refusals = {
            "firth=True, whose correction is derived for a softmax. Against separation, use a "
            "penalty such as alpha=0.01": self.firth,
            "cov='HC3', since a row has no leverage of its own. Use cov='HC1'": self.cov == "HC3",
            f"solver={solver!r}, which moves by the rows of a softmax. Use solver='auto'": (
                solver in ("dual", "gd", "sgd")
            ),
            "class_weight=, since the rows of a set are judged together": (
                self.family == "conditional" and self.class_weight is not None
            ),
            "reference=, since its classes run from low to high. Give those as order=": (
                self.family == "ordinal" and self.reference is not None
            ),
        }
        for refusal in filter(refusals.__getitem__, refusals):
            raise InputError(f"family={self.family!r} does not take {refusal}.")

    def _check_design(self, design: str, is_resampled: bool) -> None:
        if self.weights is not None:
            raise InputError(
                f"weights= counts repeated rows, which {design}= does not allow: a survey's row "
                "was sampled once. Give a survey's weights as sampling_weights= alone, and any "
                "counts as the outcome, as in cbind(k, n - k)."
            )
        for name in ("strata", "cluster"):
            if getattr(self, name) is not None and self.alpha and not is_resampled:
                raise InputError(
                    f"{name}= has no effect here, since a penalised fit has no standard errors. "
                    "Drop it, or use fit with alpha='cv', whose folds follow the design."
                )
