"""From the parameters that speak of features to the settings of each term."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from logitry.data.encoding.design import Design, Effect, PlainDesign
from logitry.data.encoding.predictors import Factor
from logitry.errors import InputError, suggestion
from logitry.fitting.factors import checked_factors
from logitry.fitting.limits import interval
from logitry.matrices import Array

_NO_LIMITS = (-np.inf, np.inf)


def term_settings(estimator: Any, design: Design | PlainDesign, l1_ratio: float) -> dict[str, Any]:
    """The fields of `Settings` that have an entry for each term of a design."""
    settings = {}
    if (factors := _penalty_factors(estimator)) is not None:
        settings["penalty_factor"] = factors[_owners(design)]
    if estimator.limits is not None and np.isfinite(limits := _limits(estimator)).any():
        settings["limits"] = limits[_owners(design)]
        for name, span in design.variables.items() if isinstance(design, Design) else ():
            if name not in design.inputs:  # The flag of a gap is not in its feature's units.
                settings["limits"][span] = _NO_LIMITS
    if estimator.group_lasso and l1_ratio:
        settings["groups"] = design.term_variables
    return settings


def identified(estimator: Any, design: Design) -> Design:
    """Without a penalty to settle its levels, a factor needs a reference, as at `C=inf`."""
    if (factors := _penalty_factors(estimator)) is None:
        return design
    places = {name: j for j, name in enumerate(design.inputs)}
    free = [
        (i,)
        for i, each in enumerate(design.predictors)
        if isinstance(each, Factor) and not factors[places[each.column]]
    ][not estimator.fit_intercept :]
    effects = (
        Effect(e.predictors, e.predictors) if e.predictors in free else e for e in design.effects
    )
    return replace(design, effects=tuple(effects))


def _owners(design: Design | PlainDesign) -> Array:
    """The feature behind each term."""
    if isinstance(design, PlainDesign):
        return design.term_variables
    places = {name: j for j, name in enumerate(design.inputs)}
    return np.array([places[name] for (name,) in design.sources])[design.term_variables]


def _limits(estimator: Any) -> Array:
    given, shape = estimator.limits, (estimator.n_features_in_, 2)
    if not hasattr(given, "items"):
        return np.full(shape, interval(given, "The limits of all features"))
    limits = np.full(shape, _NO_LIMITS)
    for place, key, pair in _by_feature(estimator, "limits", given):
        limits[place] = interval(pair, f"The limits of {key!r}")
    return limits


def _penalty_factors(estimator: Any) -> Array | None:
    if estimator.penalty_factor is None:
        return None
    factors = np.ones(estimator.n_features_in_)
    given = checked_factors(estimator.penalty_factor, range(len(factors)))
    for place, _, factor in _by_feature(estimator, "penalty_factor", given):
        factors[place] = factor
    return factors


def _by_feature(estimator: Any, option: str, given: Any) -> Iterator[tuple[int, Any, Any]]:
    """Yield the column, key and value of each item of a dict by name or by index."""
    places = {name: j for j, name in enumerate(getattr(estimator, "feature_names_in_", ()))}
    n_features, seen = estimator.n_features_in_, set()
    for key, value in given.items():
        place = int(key) if isinstance(key, Integral) else places.get(key, -1)
        if not 0 <= place < n_features:
            names = "a name or " if places else ""
            raise InputError(
                f"{option} names {key!r}, which is not a feature."
                + (suggestion(str(key), places) or f" Give {names}an index below {n_features:,}.")
            )
        if place in seen:
            raise InputError(f"{option} names {key!r} twice, by name and by index.")
        seen.add(place)
        yield place, key, value
