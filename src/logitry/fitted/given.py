"""Coefficients as people write them, in the shapes that a model holds."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from logitry.data.encoding.design import PlainDesign
from logitry.data.encoding.schema import Schema
from logitry.errors import InputError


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
    except (TypeError, ValueError):
        raise InputError("coef and intercept must be arrays of numbers.") from None
    coef = np.atleast_2d(coef.T if names else coef)
    if coef.ndim != 2 or not len(coef) or intercept.shape not in ((1,), (len(coef),)):
        raise InputError(
            f"coef of shape {coef.shape} and intercept of shape {intercept.shape} do not "
            "match. Give one row and one intercept per class, or a single one for two classes."
        )
    intercept, n_classes = np.broadcast_to(intercept, len(coef)), max(2, len(coef))
    if len(coef) == 2:  # A softmax of two is the logistic function of their difference.
        coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    classes = tuple(range(n_classes)) if classes is None else classes
    if len(classes) != n_classes:
        raise InputError(f"These coefficients are for {n_classes} classes, not {len(classes)}.")
    return Schema(PlainDesign(coef.shape[1], terms), classes), coef, intercept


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
