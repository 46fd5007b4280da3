"""`n_features_in_` and `feature_names_in_`, with the messages that scikit-learn's users filter on.

Its own check takes longer than predicting a row, and some versions miss a Polars frame's names.
"""

from collections import Counter
from typing import Any

import numpy as np

from logitry.errors import DataWarning, InputError, warn
from logitry.estimators.input_errors import InputTypeError

_MOST_NAMED = 5


def check_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Remember the columns of X, or require those that were remembered."""
    names, owner = _names(X), type(estimator).__name__
    if reset:
        estimator.n_features_in_ = X.shape[1]
        estimator.__dict__.pop("feature_names_in_", None)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return
    known = getattr(estimator, "feature_names_in_", None)
    if known is None and names is not None:
        warn(f"X has feature names, but {owner} was fitted without feature names.", DataWarning)
    elif known is not None and names is None:
        warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names. "
            "The columns are taken in order.",
            DataWarning,
        )
    elif known is not None and names is not None and names != list(known):
        raise InputError(_mismatch(set(known), set(names)))
    if X.shape[1] != getattr(estimator, "n_features_in_", X.shape[1]):
        raise InputError(
            f"X has {X.shape[1]} features, but {owner} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    is_text = {isinstance(name, str) for name in names}
    if len(is_text) > 1:
        raise InputTypeError(
            "Feature names are only supported if all input features have string names. "
            "Convert them with X.columns = X.columns.astype(str)."
        )
    if True not in is_text:
        return None
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"X has more than one column named {repeated!r}. Rename or drop one.")
    return names


def _mismatch(known: set[str], given: set[str]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    differences = {
        "unseen at fit time": sorted(given - known),
        "seen at fit time, yet now missing": sorted(known - given),
    }
    for heading, names in differences.items():
        if names:
            shown = names[:_MOST_NAMED] + ["..."] * (len(names) > _MOST_NAMED)
            lines += [f"Feature names {heading}:", *(f"- {name}" for name in shown)]
    if given == known:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"
