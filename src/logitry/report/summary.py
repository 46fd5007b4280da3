"""The fit as a table to read or publish."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from logitry.analysis.tables import coefficients, estimates_of, penalty_note, places_of
from logitry.data.encoding.predictors import Factor, columns_used, marks_gaps
from logitry.data.encoding.survey import Survey
from logitry.data.tables.table import OUTCOME
from logitry.errors import counted, some
from logitry.fitted.fitted import Fitted
from logitry.inference import MAX_COEFFICIENTS, Inference, wording
from logitry.report.document import Summary
from logitry.report.frames import grid_of
from logitry.report.outline import kind, without_odds_ratio

MAX_ROWS = 500


def summary(model: Fitted, level: float) -> Summary:
    # No Polars query is run here, since those hang in a forked child.
    table, notes = coefficients(model, level), caveats(model)
    if levels := _reference_levels(model):
        notes.insert(0, f"Reference levels: {levels}.")
    if model.schema.ordered:
        notes.insert(0, "A term such as a|b is a cut-point: logit P(a or lower) = cut - effects.")
    shown = np.arange(len(table))
    if model.alpha and model.l1_ratio and len(table) > 50:
        cells = zip(table["term"].to_list(), table["estimate"].to_list(), strict=True)
        always = set(model._intercept_names)
        shown = np.flatnonzero([term in always or bool(estimate) for term, estimate in cells])
        if n_zeros := len(table) - len(shown):
            notes.insert(0, f"{n_zeros:,} coefficients are zero and not shown.")
    if len(shown) > MAX_ROWS:
        notes.insert(0, f"These are {MAX_ROWS} of {len(shown):,} rows; coefficients() has all.")
    columns = {column.name: column.gather(shown[:MAX_ROWS]) for column in table}
    columns |= _odds_ratios(model, columns)
    wanted = list(columns)
    if len(shown) and not columns["estimate"].is_finite().any():
        wanted = ["class", "term", "estimate"]
    elif columns["std_error"].null_count() == len(columns["term"]):
        wanted = ["class", "term", "estimate", "odds_ratio"]
    is_softmax = model.schema.family.width > 1
    unwanted = {"odds_ratio": is_softmax and model.inference is None, "class": not is_softmax}
    table = pl.DataFrame([columns[name] for name in wanted if not unwanted.get(name)])
    names = {"ci_low": f"{100 * level:g}% low", "ci_high": f"{100 * level:g}% high"}
    grid = grid_of(table, names | ({"z": "t"} if model._df else {}))
    rows, n = list(grid.rows), grid.n_labels
    for i, remark in remarks(model).items():
        if i < len(rows):
            rows[i] = (*rows[i][:n], remark, *[""] * (len(grid.header) - n - 1))
    grid = replace(grid, rows=tuple(rows))
    return Summary(_title(model), tuple(_facts(model).items()), grid, tuple(notes))


def _odds_ratios(model: Fitted, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
    has_none = np.isin(columns["term"].to_list(), without_odds_ratio(model))
    logs = {"odds_ratio": "estimate", "or_low": "ci_low", "or_high": "ci_high"}
    with np.errstate(over="ignore"):
        ratios = np.exp([columns[name].to_numpy() for name in logs.values()])
    pairs = zip(logs, np.where(has_none, np.nan, ratios), strict=True)
    return {name: pl.Series(name, values, nan_to_null=True) for name, values in pairs}


def remarks(model: Fitted) -> dict[int, str]:
    """Words that stand in place of the numbers in some rows of `coefficients`."""
    if (inference := model.inference) is None:
        return {}
    redundant, separation = {each.term for each in inference.redundant}, inference.separation
    places = zip(*places_of(model), strict=True)
    return {
        row: "not estimable" if j in redundant else "±inf"
        for row, (j, k) in enumerate(places)
        if j in redundant or (separation and separation.undetermined[j, k])
    }


def _title(model: Fitted) -> str:
    classes = model.classes
    outcome = f" of {model.schema.outcome}" if model.schema.outcome != OUTCOME else ""
    if model.schema.ordered:
        scale = "log-odds of a higher class"
    elif len(classes) == 2:
        scale = f"log-odds of {classes[1]!r} against {classes[0]!r}"
    elif model.inference is None:
        scale = f"scores of {len(classes):,} classes"
    else:
        scale = f"log-odds of each class against {classes[0]!r}"
    return f"{kind(model)} regression{outcome}: {scale}"


def _facts(model: Fitted) -> dict[str, str]:
    facts, report = {}, model.report
    if model.schema.formula:
        facts["Formula"] = re.sub(r"\s*\n\s*", " ", model.schema.formula.strip())
    if model.schema.offset:
        facts["Offset"] = ", ".join(model.schema.offset)
    if model.schema.survey:
        facts["Design"] = design(model.schema.survey)
    if report is None or model._maximum is None:
        return facts
    facts["Rows"] = f"{model.n_rows:,}"
    if model.total_weight != model.n_rows:
        facts["Rows"] += f", with a total weight of {count(model.total_weight)}"
    if model.n_dropped:
        facts["Rows"] += f" ({model.n_dropped:,} more dropped for missing values)"
    if flagged := _flagged(model):
        facts["Missing"] = f"kept and flagged in {some(flagged, 8)}"
    if model.n_sets is not None:
        facts["Sets"] = f"{model.n_sets:,} of {model.schema.within}"
        if n := model.n_uninformative_sets:
            facts["Sets"] += f" (and {n:,} in which the outcome does not vary)"
    facts |= _events(model)
    if weights := model.class_weights:
        pairs = (
            f"{weight:.4g} for {label!r}"
            for label, weight in zip(model.classes, weights, strict=True)
        )
        facts["Class weights"] = some(pairs, 8, len(weights))
    facts["Method"] = f"{method(model)}; {report.status}"
    if model.log_likelihood is not None:
        facts["Log-likelihood"] = f"{model.log_likelihood:z,.2f}"
    facts |= _likelihood_facts(model, model.inference) if model.inference else {}
    return facts | ({"Standard errors": errors} if (errors := standard_errors(model)) else {})


def _flagged(model: Fitted) -> list[str]:
    marks = filter(marks_gaps, getattr(model.schema.design, "predictors", ()))
    flagged = {name for each in marks for name in columns_used(each)}
    return [name for name in model.schema.design.inputs if name in flagged] if flagged else []


def design(survey: Survey) -> str:
    roles = {
        "sampling weights": survey.weights,
        "strata": survey.strata,
        "clusters": survey.cluster,
        "subset": survey.subset,
    }
    return ", ".join(f"{role} {name!r}" for role, name in roles.items() if name is not None)


def _events(model: Fitted) -> dict[str, str]:
    if not (totals := model.class_totals):
        return {}
    if len(totals) == 2:
        events = f"{count(totals[1])} ({100 * totals[1] / sum(totals):.3g}%)"
    else:
        pairs = zip(model.classes, totals, strict=True)
        events = some((f"{count(n)} of {label!r}" for label, n in pairs), 8, len(totals))
    is_weighted = model.schema.survey and model.schema.survey.weights
    return {
        "Classes" if model.schema.ordered and len(totals) > 2 else "Events": events
        + ", unweighted" * bool(is_weighted)
    }


def count(weight: float) -> str:
    return f"{weight:,.0f}" if weight >= 1e5 else f"{weight:,.6g}"


def method(model: Fitted) -> str:
    within = " within limits" * (model.at_limit is not None)
    if not model.alpha:
        plain = "maximum pseudo-likelihood" if model.schema.survey else "maximum likelihood"
        return "Firth's bias reduction" if model.firth else plain + within
    kind = {0.0: "ridge", 1.0: "lasso"}.get(
        model.l1_ratio, f"elastic net, l1_ratio={model.l1_ratio:g}"
    )
    kind = "group " * model.group_lasso + kind + within
    return f"{kind}, alpha={model.alpha:.4g}" + " by cross-validation" * bool(model.validation)


def _likelihood_facts(model: Fitted, inference: Inference) -> dict[str, str]:
    if model._why_no_likelihood:
        return {}
    fitted, null = model.log_likelihood or 0.0, inference.null_log_likelihood
    if (residual := model.residual_deviance) is None:
        facts = {"Deviance": f"{-2 * fitted:z,.2f} (null {-2 * null:z,.2f})"}
    else:
        at_null = f"null {residual + 2 * (fitted - null):z,.2f}"
        facts = {"Residual deviance": f"{residual:z,.2f} on {model.residual_df:,} df ({at_null})"}
    if inference.penalized_log_likelihood is not None:
        facts["Log-likelihood"] = (
            f"{fitted:z,.2f} (penalised {inference.penalized_log_likelihood:z,.2f})"
        )
    facts["AIC, BIC"] = f"{model.aic:,.2f}, {model.bic:,.2f}"
    if null:
        facts["McFadden's R²"] = f"{1 - fitted / null:z.4f}"
    return facts


def standard_errors(model: Fitted) -> str:
    """Name their kind, unless they are the model's own."""
    if (inference := model.inference) is None or inference.cov == "model":
        return ""
    if (survey := model.schema.survey) and inference.n_clusters and inference.df:
        units = counted(inference.n_clusters, "row" if survey.cluster is None else "cluster")
        strata = f" in {inference.n_strata:,} strata" if inference.n_strata != 1 else ""
        return f"design-based ({units}{strata}), with t on {inference.df:,} df"
    if inference.n_clusters:
        return f"by {model.schema.cluster} ({inference.n_clusters:,} clusters)"
    return f"robust ({inference.cov})" + ", for class weights" * inference.class_weighted


def caveats(model: Fitted) -> list[str]:
    """What a reader must know before trusting the model's numbers, in whichever table."""
    inference, family, notes = model.inference, model.schema.family, []
    if model.report and model.report.status in ("max_iter", "stalled"):
        notes.append("The fit stopped short of the optimum, so these numbers are not final.")
    if held := model.at_limit:
        notes.append(
            f"At a limit, or tied to a neighbour: {some(held, 8, len(held))}."
            + " Standard errors and tests take that as settled in advance." * bool(inference)
        )
    if model.class_weights:
        notes.append(
            "Class weights shift the probabilities, which are those of a population with that "
            "mix of classes."
        )
    if inference is None:
        return notes + [penalty_note(model)] * bool(model.alpha)
    if inference.redundant:
        notes.append(wording.redundancy(inference.redundant, model.terms, family))
    if found := inference.separation:
        is_plain = model.at_limit is None and not inference.class_weighted
        notes.append(wording.separation(found, model.terms, model.classes, family, is_plain))
    if reason := model._why_no_likelihood:
        notes.append(reason)
    if inference.has_small_design:
        notes.append(wording.small_design(inference))
    if inference.names_lost_errors:
        (estimates, errors), places = estimates_of(model), places_of(model)
        estimates[1:][np.isin(model.terms, model.at_limit or ())] = np.nan
        if (is_lost := np.isfinite(estimates[places]) & np.isnan(errors[places])).any():
            notes.append(wording.without_error(model.terms, np.unique(places[0][is_lost]).tolist()))
    if inference.has_few_clusters:
        notes.append(wording.few_clusters(inference))
    size = len(model._parameters) * len(model._slopes)
    if size > MAX_COEFFICIENTS:
        notes.append(wording.too_large(size))
    elif inference.covariance_factor is None:
        notes.append("There are no standard errors, because the likelihood is flat at this point.")
    return notes


def _reference_levels(model: Fitted) -> str:
    if model.inference is None:
        return ""
    predictors = getattr(model.schema.design, "predictors", ())
    firsts = [f"{each.name}[{each.levels[0]}]" for each in predictors if isinstance(each, Factor)]
    terms = set(model.terms) if firsts else set()
    names = [name for name in firsts if name not in terms]
    return ", ".join(names[:20]) + ", ..." * bool(names[20:])
