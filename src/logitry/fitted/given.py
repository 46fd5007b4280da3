"""Coefficients as people write them, in the shapes that a model holds."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from logitry.data.encoding.design import PlainDesign
from logitry.data.encoding.schema import Schema
from logitry.errors import InputError, LogitryWarning, listing, suggestion, warn
from logitry.fitted.fitted import Fitted
from logitry.fitted.prediction import class_position


def read_coefficients(
    coef: Any, intercept: Any, classes: Any, terms: Any
) -> tuple[Schema, np.ndarray, np.ndarray]:
    """Return the schema, `coef` and `intercept` for `Model.from_coefficients`."""
    classes, terms = _listed("classes", classes), _listed("terms", terms)
    if names := _names(coef):
        if terms is not None and set(terms) != set(names):
            raise InputError("coef names its own terms, and terms= gives others. Leave terms out.")
        terms = terms or names
        coef = [coef[name] for name in terms]
    try:
        coef, intercept = np.array(coef, float), np.array(intercept, float, ndmin=1)
    except (TypeError, ValueError, OverflowError):
        raise InputError("coef and intercept must be arrays of numbers.") from None
    coef = np.atleast_2d(coef.T if names else coef)
    if coef.ndim != 2 or not len(coef) or intercept.shape not in ((1,), (len(coef),)):
        raise InputError(
            f"coef of shape {coef.shape} and intercept of shape {intercept.shape} do not "
            "match. Give one row and one intercept per class, or a single one for two classes."
        )
    intercept, n_classes = np.broadcast_to(intercept, len(coef)), max(2, len(coef))
    if len(coef) == 2:  # A softmax of two is the logistic function of their difference.
        with np.errstate(all="ignore"):  # The model refuses what overflows.
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    classes = tuple(range(n_classes)) if classes is None else classes
    if len(classes) != n_classes:
        raise InputError(f"These coefficients are for {n_classes} classes, not {len(classes)}.")
    return Schema(PlainDesign(coef.shape[1], terms), classes), coef, intercept


def replace_coefficients(model: Fitted, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `coef` and `intercept` for `Model.with_coefficients`."""
    if not isinstance(values, Mapping):
        raise InputError(
            f"Give a dict from terms to numbers, such as {{'age': 0.1}}, not {values!r:.60}."
        )
    rows = dict.fromkeys(model._intercept_names, 0) | {n: j for j, n in enumerate(model.terms, 1)}
    parameters, keys = model._parameters.copy(), dict[tuple[int, int], Any]()
    for key, value in values.items():
        place = _place(model, rows, key)
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise InputError(f"The coefficient of {key!r} must be a finite number, not {value!r}.")
        if keys.setdefault(place, key) != key:
            raise InputError(f"{keys[place]!r} and {key!r} are the same coefficient. Give it once.")
        parameters[place] = -value if model.schema.ordered and not place[0] else value
    _warn_of_stand_ins(model, keys)
    return parameters[1:, : model.schema.family.width].T, parameters[0]


def _place(model: Fitted, rows: dict[str, int], key: Any) -> tuple[int, int]:
    classes, variables = model.classes, model.schema.design.variables
    has_class = isinstance(key, tuple) and len(key) == 2
    label, term = key if has_class else (classes[1], key)
    if term not in rows:
        known = [model.terms[j] for j in variables[term]] if term in variables else rows
        near = "" if term in variables else suggestion(str(term), rows)
        raise InputError(
            f"The model has no term {term!r}.{near or f' Choose from {listing(known)}.'}"
        )
    if model.schema.ordered:
        if has_class and label is not None:  # None is what `coefficients()` has.
            raise InputError(f"An ordinal model's classes share their slopes. Give {term!r} alone.")
        return rows[term], 0 if rows[term] else model._intercept_names.index(term)
    if len(classes) > 2 and not has_class:
        raise InputError(
            f"Each class has a coefficient for {term!r}. Say which, with a key such as "
            f"{(label, term)!r}."
        )
    column = class_position(label, classes, f"The key {key!r}") - (len(classes) == 2)
    if column < 0:
        raise InputError(
            f"The coefficients are those of {classes[1]!r} against {label!r}. Give {term!r} alone."
        )
    return rows[term], column


def _warn_of_stand_ins(model: Fitted, given: Iterable[tuple[int, int]]) -> None:
    """Without its inference, a model no longer knows which of its numbers are not estimates."""
    is_open = np.zeros(model._parameters.shape, bool)
    is_open[[each.term for each in model._redundant]] = True
    if model.inference and (found := model.inference.separation):
        is_open |= (found.signs != 0) | found.undetermined
    is_open[1:, : model._slopes.start] = is_open[1:, model._slopes.stop :] = False
    for place in given:
        is_open[place] = False
    names = ["Intercept", *model.terms]
    if terms := [names[j] for j in np.flatnonzero(is_open.any(axis=1))]:
        warn(
            f"The fit had no finite estimate for {listing(terms)}. The new model shows the numbers "
            "that stood in for those in predictions. Give values of your own.",
            LogitryWarning,
        )


def _names(coef: Any) -> tuple[Any, ...]:
    """The keys of a dict, or the labels of a pandas series or frame if they are text."""
    keys = tuple(coef.keys()) if hasattr(coef, "keys") else ()
    return keys if isinstance(coef, Mapping) or all(isinstance(k, str) for k in keys) else ()


def _listed(option: str, values: Any) -> tuple[Any, ...] | None:
    if values is None:
        return None
    if isinstance(values, set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"{option} must be a list, in the order of coef, not {values!r:.60}.")
    return tuple(values)
