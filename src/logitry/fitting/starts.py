"""The coefficients of an earlier model, as a start for a fit whose terms may differ."""

from collections.abc import Sequence

import numpy as np

from logitry.data.encoding.schema import Schema
from logitry.errors import InputError, listing
from logitry.families import per_class
from logitry.fitted.fitted import Fitted
from logitry.matrices import Array


def matched(earlier: Fitted, schema: Schema) -> Array:
    """Return (1 + p, width), matched by the names of terms and classes. New ones get zero."""
    if earlier.family != schema.family.name:
        raise InputError(
            f"start= is a model of family={earlier.family!r}, and this fit is of "
            f"family={schema.family.name!r}. Start from a model of the same family."
        )
    classes = {label: k for k, label in enumerate(earlier.classes)}
    shared = [k for k, label in enumerate(schema.classes) if label in classes]
    if len(shared) < 2 or (schema.ordered and earlier.classes != schema.classes):
        raise InputError(
            f"start= has the classes {listing(earlier.classes)}, and this outcome has "
            f"{listing(schema.classes)}. Start from a model of the same outcome."
        )
    if schema.design.terms and earlier.terms and set(earlier.terms).isdisjoint(schema.design.terms):
        raise InputError(
            f"start= has none of this model's terms, but {listing(earlier.terms)}. Start from a "
            "model of the same columns."
        )
    old = by_name(earlier._parameters, earlier.terms, schema.design.terms)
    if schema.ordered:
        return old
    new = np.zeros((len(old), len(schema.classes)))
    new[:, shared] = per_class(old)[:, [classes[schema.classes[k]] for k in shared]]
    return new if schema.width > 1 else new[:, 1:] - new[:, :1]


def by_name(coefficients: Array, terms: Sequence[str], wanted: Sequence[str]) -> Array:
    """Lay (..., 1 + p, width) coefficients out for other terms, with zero for any new one."""
    known = {term: j for j, term in enumerate(terms, 1)}
    rows = np.array([0, *(known.get(term, -1) for term in wanted)])
    return np.where(rows[:, None] < 0, 0, coefficients[..., rows, :])
