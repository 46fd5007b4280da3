"""One table of coefficients from the fits to several imputations of the same rows.

Rubin (1987), Multiple imputation for nonresponse in surveys; Barnard and Rubin (1999), Small-sample
degrees of freedom with multiple imputation.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.comparison import named_models
from logitry.analysis.reference import p_values, quantile
from logitry.analysis.tables import estimates_of, frame, labels_of, places_of, require_errors
from logitry.errors import InputError, LogitryWarning, listing, warn
from logitry.fitted.fitted import Fitted


def pool(models: Iterable[Fitted] | Mapping[Any, Fitted], level: float = 0.95) -> pl.DataFrame:
    """Combine one model's fits to several imputed tables, by Rubin's rules.

    Tests and intervals use the t distribution, on `df` degrees of freedom. `fmi` is the fraction
    of the information about a term that is missing.
    """
    quantile(level)
    named = named_models(models, "pool")
    if (m := len(named)) < 2:
        raise InputError("pool needs the models of at least two imputations.")
    _check_alike(named)
    first = named[0][1]
    places = places_of(first)
    estimates, errors = np.array([estimates_of(model) for _, model in named]).swapaxes(0, 1)
    estimates, errors = (each[:, places[0], places[1]] for each in (estimates, errors))
    labels = labels_of(first, places)
    if (is_unknown := np.isnan(errors).any(axis=0)).any():
        terms = dict.fromkeys(np.array(labels["term"], object)[is_unknown])
        warn(
            f"Some imputation has no finite estimate with an error for {listing(terms)}, so the "
            "pooled one is null. The notices of the models say why.",
            LogitryWarning,
        )
    estimates[:, is_unknown] = np.nan

    estimate, between = estimates.mean(axis=0), (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    variance = (errors**2).mean(axis=0) + between
    share, error = between / variance, np.sqrt(variance)
    complete = min(_residual_df(model) for _, model in named)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    df = 1 / (share**2 / (m - 1) + 1 / observed)
    t, margin = estimate / error, quantile(level, df) * error
    with np.errstate(over="ignore"):
        return frame(
            labels,
            estimate=estimate,
            std_error=error,
            t=t,
            p_value=p_values(t, df),
            ci_low=estimate - margin,
            ci_high=estimate + margin,
            odds_ratio=np.exp(estimate),
            df=df,
            fmi=share + (1 - share) * 2 / (df + 3),
        )


def _residual_df(model: Fitted) -> float:
    """The degrees of freedom if nothing had been missing."""
    inference, _ = require_errors(model, "Rubin's rules")
    return inference.cluster_df or max(model.total_weight - inference.n_parameters, 1)


def _check_alike(named: list[tuple[str, Fitted]]) -> None:
    kinds: list[dict[str, Any]] = [
        {
            "classes": model.classes,
            "terms": (*model._intercept_names, *model.terms),
            "sets": model.schema.within,
            "offset": model.schema.offset,
            "cov": require_errors(model, "Rubin's rules")[0].cov,
            "firth": model.firth,
            "survey design": tuple(model.schema.survey.kinds) if model.schema.survey else (),
        }
        for _, model in named
    ]
    first, model = named[0]
    learned: set[str] = set()
    for (name, other), kind in zip(named, kinds, strict=True):
        for what, own in kind.items():
            if own != kinds[0][what]:
                odd = sorted(set(own) ^ set(kinds[0][what])) if what == "terms" else None
                detail = listing(odd) if odd else f"{kinds[0][what]!r:.80} and {own!r:.80}"
                raise InputError(
                    f"Models {first!r} and {name!r} differ in their {what}: {detail}. Fit one "
                    "formula, with the same options and levels, to each imputation."
                )
        has_subset = model.schema.survey and model.schema.survey.subset  # It may be imputed too.
        if not has_subset and not math.isclose(
            model.total_weight, other.total_weight, rel_tol=1e-9
        ):
            raise InputError(
                f"Models {first!r} and {name!r} count {model.total_weight:,.10g} and "
                f"{other.total_weight:,.10g} rows, so they are not imputations of one table."
            )
        predictors = (getattr(each.schema.design, "predictors", ()) for each in (model, other))
        learned |= {a.name for a, b in zip(*predictors, strict=False) if a != b}
    if learned:
        warn(
            f"Each imputation chose its own basis for {listing(sorted(learned))}, so those terms "
            "and the intercept do not mean quite the same in each. Give knots or plain powers.",
            LogitryWarning,
        )
