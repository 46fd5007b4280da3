"""The options of `fit`, checked against each other before any row is read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.errors import InputError, suggestion
from logitry.fitting.settings import Settings
from logitry.inference.covariance import COVARIANCES

_CHOICES = {"missing": ("drop", "error"), "cov": tuple(COVARIANCES)}
_VALIDATION_RULES = ("cv", "cv-1se")


class _Default(str):
    """A value that can be told from the same text as stated by the user."""


DEFAULT_COV: Any = _Default("model")  # It gives way to "cluster" where there are clusters.


@dataclass(frozen=True)
class Options:
    """`fit` documents each field. For a path, `alpha` is any of its positive values."""

    formula: str | None
    target: Any
    weights: Any
    offset: Any
    reference: Any
    exclude: Any
    categorical: Any
    missing: str
    alpha: Any
    l1_ratio: float
    standardize: bool
    penalty_factor: Any
    firth: bool
    cov: str
    cluster: Any
    solver: Any
    tol: float
    max_iter: int | None
    threads: int | None
    progress: bool
    memory_limit: int | str | None
    read_options: Mapping[str, Any]

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Options":
        values = {field.name: arguments[field.name] for field in fields(cls)}
        if values["cov"] is DEFAULT_COV:
            is_unpenalised = np.isscalar(values["alpha"]) and not values["alpha"]
            is_clustered = is_unpenalised and values["cluster"] is not None
            values["cov"] = "cluster" if is_clustered else "model"
        return cls(**values)

    def __post_init__(self) -> None:
        self._check_values()
        self.settings  # noqa: B018  (Building them checks them.)
        self._check_combinations()

    @property
    def is_validated(self) -> bool:
        """Whether cross-validation chooses alpha."""
        return isinstance(self.alpha, str)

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
        for name in self.read_options:
            if near := suggestion(name, (field.name for field in fields(self))):
                from logitry.data.files import ReadOptions

                if not hasattr(ReadOptions, name):
                    raise InputError(f"There is no option {name!r}.{near}")
        for name, choices in _CHOICES.items():
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise InputError(f"{name} is {' or '.join(map(repr, choices))}, not {value!r}.")
        for name in ("standardize", "firth", "progress"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is True or False, not {value!r}.")
        if self.is_validated and self.alpha not in _VALIDATION_RULES:
            raise InputError(f"alpha is a number, 'cv' or 'cv-1se', not {self.alpha!r}.")

    def _check_combinations(self) -> None:
        if self.penalty_factor is not None and not self.alpha:
            raise InputError("penalty_factor scales a penalty, but alpha is 0. Set alpha too.")
        if self.l1_ratio and not self.alpha:
            raise InputError("l1_ratio shapes a penalty, but alpha is 0. Set alpha too.")
        if self.cov == "cluster" and self.cluster is None:
            raise InputError("cov='cluster' needs the name of the clusters' column as cluster=.")
        if self.cluster is not None and self.cov != "cluster" and not self.is_validated:
            raise InputError(
                "cluster= has no effect here. It serves an unpenalised fit with cov='cluster', "
                "or alpha='cv', whose folds then keep clusters whole."
            )
