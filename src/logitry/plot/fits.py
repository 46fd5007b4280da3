"""The model and the terms that a picture of coefficients is asked to show."""

from collections.abc import Sequence
from typing import Any

from logitry.errors import InputError, suggestion
from logitry.fitted.fitted import fitted_in
from logitry.model import Model


def model_of(fitted: Any) -> Model:
    if not isinstance(model := fitted_in(fitted), Model):
        raise InputError(
            f"This needs a Model or a fitted estimator that has one as model_, not this "
            f"{type(fitted).__name__}."
            + " A reduction has several: pass one of them."
            * hasattr(fitted, "coef_")
        )
    return model


def places_of(terms: Any, known: Sequence[str]) -> Any:
    wanted = [terms] if isinstance(terms, str) else list(terms)
    for term in wanted:
        if term not in known:
            raise InputError(f"There is no term {term!r}.{suggestion(str(term), known)}")
    return [known.index(term) for term in wanted]
