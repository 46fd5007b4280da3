"""What the estimators' parameters may be, and what they mean in the fitting layer's terms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import sklearn
from joblib import effective_n_jobs
from sklearn.utils.fixes import parse_version

from logitry.errors import InputError, LogitryWarning, is_number, warn
from logitry.estimators.input_errors import InputTypeError
from logitry.estimators.strategies import STRATEGIES
from logitry.estimators.terms import term_settings
from logitry.fitting.settings import Settings
from logitry.matrices import Array
from logitry.solvers import SGD, SOLVERS, Solver

Rule = tuple[Callable[[Any], Any], str]

_SOLVERS_WE_LACK = ("liblinear", "newton-cd", "newton-cd-gram", "newton-cholesky", "sag", "saga")
_RATIO_OF_PENALTY = {"l2": 0.0, "l1": 1.0}
# scikit-learn's defaults for what it is changing. Taking them lets its `get_params()` be passed on.
_UNSET = ("deprecated", "warn")


def _is_among(value: Any, *choices: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in choices


def _is_list(values: Any, holds: Callable[[Any], Any]) -> bool:
    return hasattr(values, "__len__") and np.iterable(values) and {*map(holds, values)} == {True}


def _is_positive(value: Any) -> bool:
    return is_number(value) and value > 0


def _is_ratio(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1


def _is_size(value: Any, kind: type = Real) -> bool:
    return is_number(value, kind) and 0 <= value < np.inf


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _one_of(*choices: str | None) -> Rule:
    return lambda x: _is_among(x, *choices), f"one of {', '.join(map(repr, choices))}"


def _count_or_list(rule: Rule, what: str) -> Rule:
    return (
        lambda x: (is_number(x, Integral) and x > 0) or _is_list(x, rule[0]),
        f"a count of at least 1, or a list of numbers {what}",
    )


def _or_unset(rule: Rule) -> Rule:
    return lambda x: rule[0](x) or _is_among(x, *_UNSET), rule[1]


_FLAG: Rule = (_is_flag, "True or False")
_POSITIVE: Rule = (_is_positive, "a number above 0")
_SIZE: Rule = (_is_size, "a number of at least 0")
_SOLVER_NAME = _one_of("auto", *SOLVERS, *_SOLVERS_WE_LACK)

_RULES: dict[str, Rule] = {
    "penalty": _or_unset(_one_of("auto", "l2", "l1", "elasticnet", None)),
    "C": _or_unset(_POSITIVE),
    "alpha": _SIZE,
    "Cs": _or_unset(_count_or_list(_POSITIVE, "above 0")),
    "alphas": _count_or_list(_SIZE, "of at least 0"),
    "l1_ratio": (lambda x: x is None or _is_ratio(x), "between 0 and 1"),
    "l1_ratios": (
        lambda x: _is_among(x, None, "warn") or _is_list(x, _is_ratio),
        "a list of numbers between 0 and 1",
    ),
    "dual": _or_unset(_FLAG),
    "tol": _SIZE,
    "fit_intercept": _FLAG,
    "intercept_scaling": _or_unset(_POSITIVE),
    "class_weight": (
        lambda x: (
            all(map(_is_size, x.values()))
            if isinstance(x, Mapping)
            else _is_among(x, None, "balanced")
        ),
        "None, 'balanced', or a dict from classes to finite numbers of at least 0",
    ),
    "random_state": (
        lambda x: x is None or _is_size(x, Integral) or isinstance(x, np.random.RandomState),
        "None, a whole number of at least 0, or a RandomState",
    ),
    "solver": (
        lambda x: _SOLVER_NAME[0](x) or isinstance(x, Solver),
        f"a solver object or {_SOLVER_NAME[1]}",
    ),
    "max_iter": (lambda x: x is None or _is_size(x, Integral), "None or a whole number"),
    "verbose": (lambda x: _is_flag(x) or _is_size(x, Integral), "a whole number"),
    "warm_start": _FLAG,
    "n_jobs": (
        lambda x: x is None or (is_number(x, Integral) and x != 0),
        "None or a whole number other than 0",
    ),
    "multi_class": _or_unset(_one_of(*STRATEGIES, "auto")),
    "unknown": _one_of("error", "ignore"),
    "missing": _one_of("error", "indicator"),
    "group_lasso": _FLAG,
    "refit": _FLAG,
    "scoring": (
        lambda x: x is None or isinstance(x, str) or callable(x),
        "None, the name of a scorer, or a function (estimator, X, y)",
    ),
    "use_legacy_attributes": _or_unset((lambda x: x is None or _is_flag(x), "True, False or None")),
}


def check_parameters(estimator: Any) -> None:
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name][0](value):
            raise InputTypeError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{_RULES[name][1]}. Got {value!r} instead."
            )


def C_of(estimator: Any) -> float:
    """scikit-learn 1.10 replaces C by its inverse, `alpha`. The one that was changed counts."""
    C, alpha = _chosen(estimator, "C", "alpha", default=1)
    return float(C if alpha is None else inverse(alpha))


def Cs_of(estimator: Any) -> Array:
    """The same for a grid. A count spreads that many values from the strongest penalty down."""
    Cs, alphas = _chosen(estimator, "Cs", "alphas", default=10)
    if isinstance(count := Cs if alphas is None else alphas, Integral):
        return np.logspace(-4, 4, count)
    return np.array(Cs, dtype=float) if alphas is None else inverse(alphas)


def _chosen(estimator: Any, old: str, new: str, default: int) -> tuple[Any, Any]:
    """Return the values of a parameter and of its successor, with None for the one not in use."""
    first, second = getattr(estimator, old), getattr(estimator, new)
    first = default if isinstance(first, str) else first
    if is_number(second) and second == default:
        return first, None
    if not (is_number(first) and first == default):
        raise InputError(f"Set either {old} or its inverse, {new}, and not both.")
    return None, second


def inverse(values: Any) -> Any:
    """Turn C into scikit-learn's `alpha`, or back. No penalty is an infinite C."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.asarray(values, dtype=float)


def has_legacy_layout(estimator: Any) -> bool:
    """Left unset, the layout is the default of the installed scikit-learn, which 1.10 changes."""
    choice = estimator.use_legacy_attributes
    if choice is None:
        return parse_version(sklearn.__version__).release < (1, 10)
    return bool(choice) and choice != "deprecated"


def l1_ratios_under(penalty: str | None, given: list[float] | None) -> list[float]:
    """Return the shares of L1 that `penalty=` leaves of those given."""
    if penalty == "elasticnet" and given is None:
        raise InputError("penalty='elasticnet' needs the share of L1: set l1_ratio or l1_ratios.")
    if penalty not in (None, *_RATIO_OF_PENALTY):
        return given or [0.0]
    ratio = _RATIO_OF_PENALTY.get(penalty or "l2", 0.0)
    if overruled := [each for each in given or () if each not in (0, ratio)]:
        warn(
            f"penalty={penalty!r} overrules an l1_ratio of {overruled[0]}. Leave penalty unset.",
            LogitryWarning,
        )
    return [ratio]


def settings_of(estimator: Any, l1_ratio: float) -> Settings:
    """Return every setting but `alpha`, which depends on the rows."""
    solver = estimator.solver
    has_corners = l1_ratio or estimator.limits is not None
    if solver in _SOLVERS_WE_LACK or (has_corners and solver in ("lbfgs", "newton-cg")):
        solver = "auto"
    return Settings(
        l1_ratio=l1_ratio,
        fit_intercept=bool(estimator.fit_intercept),
        solver=sgd_of(estimator) if solver == "sgd" or isinstance(solver, SGD) else solver,
        tol=estimator.tol,
        max_iter=estimator.max_iter,
        progress=bool(estimator.verbose),
        **term_settings(estimator, estimator._design, l1_ratio),
    )


def sgd_of(estimator: Any) -> SGD:
    solver = estimator.solver if isinstance(estimator.solver, SGD) else SGD()
    seed = estimator.random_state
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    return solver if seed is None else replace(solver, seed=int(seed))


def alpha_of(C: Any, total_weight: float) -> Any:
    """Return the alpha of the fitting layer, which averages the losses that scikit-learn sums."""
    return 1 / C / total_weight


def threads_of(n_jobs: int | None) -> int | None:
    if n_jobs is None:
        return None
    return int(n_jobs) if n_jobs > 0 else effective_n_jobs(n_jobs)
