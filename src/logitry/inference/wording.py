"""What a fit found, in plain words, for warnings and for the notes under a table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from logitry.errors import counted, some
from logitry.families import Family, Ordinal
from logitry.inference.result import (
    FEW_CLUSTERS,
    MAX_COEFFICIENTS,
    Inference,
    Redundancy,
    Separation,
)

MOST_NAMED = 10
CLASS_WEIGHTED = (
    "Class weights are not counts of rows, so the fit has no true likelihood: its errors are of "
    "the sandwich kind, and it has no AIC, BIC, likelihood-ratio tests or profile intervals."
)
SURVEY = (
    "A survey's rows are not independent and equally likely, so the fit has no true likelihood: "
    "it has no log-likelihood, deviance, AIC, BIC, likelihood-ratio tests or profile intervals."
)
UNPENALISED_REDUNDANCY = (
    "Some terms without a penalty are constant, or exact combinations of earlier ones, so their "
    "coefficients are held at zero. Remove them, or give them a penalty_factor above 0."
)
UNPENALISED_SEPARATION = (
    "The terms without a penalty separate the classes, so some of them have no finite estimate, "
    "and their coefficients are only large. Give them a penalty_factor above 0."
)


def cut_names(classes: Sequence[Any]) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(classes)]


def separation(
    found: Separation, terms: Sequence[str], classes: Sequence[Any], family: Family, is_plain: bool
) -> str:
    """Firth's correction is a remedy only if the fit `is_plain`: no limits or class weights."""
    parts, names = [f"The classes are separated: {_rows(found, classes)}."], ["Intercept", *terms]
    if isinstance(family, Ordinal):  # The cut-points, and then the slopes that they share.
        signs = np.append(-found.signs[0], found.signs[1:, 0])[:, None]
        undetermined = np.append(found.undetermined[0], found.undetermined[1:, 0])[:, None]
        found, names[:1] = (
            replace(found, signs=signs, undetermined=undetermined),
            cut_names(classes),
        )
    parts.append(f"So there is no finite estimate for {_infinite(found, names, classes)}.")
    if n := int(found.undetermined.sum()):
        verdict = "do not determine" if found.signs_checked else "are too large to check"
        parts.append(f"The data {verdict} {n:,} of the signs (±inf).")
    parts.append("New rows like those are predicted as all but certain, which may be far too sure.")
    if family.width > 1 and found.signs[0, 1:].all() and found.perfect_rows[0]:
        other = int(np.argmin(found.perfect_rows))
        if not found.perfect_rows[other]:
            parts.append(f"With reference={classes[other]!r}, more may be finite.")
    firth = "firth=True or " * (is_plain and family.is_cross_entropy)
    parts.append(f"To make all finite, use {firth}a penalty such as alpha=0.01.")
    return " ".join(parts)


def redundancy(redundant: Sequence[Redundancy], terms: Sequence[str], family: Family) -> str:
    rows = dict.fromkeys(j for each in redundant for j in (*each.depends_on, each.term))
    flags = [_term(j, terms) for j in rows]
    are_twins = all(len(each.depends_on) == 1 for each in redundant)
    # The user did not write these terms, and cannot remove them.
    if are_twins and all(name.startswith("missing(") for name in flags):
        return (
            f"{some(flags, MOST_NAMED)} flag columns that are always missing together, so the "
            "first flag of such a group stands for all, and the others are not estimable. Nothing "
            "needs to change, unless new rows will miss only some of them: then add a penalty."
        )
    causes = [_cause(each, terms, family.in_sets) for each in redundant[:MOST_NAMED]]
    named = some(causes, MOST_NAMED, len(redundant), "; ")
    count = "1 term is" if len(redundant) == 1 else f"{len(redundant):,} terms are"
    return (
        f"{count} redundant, and so not estimable: {named}. "
        "The model is fitted, and predicts, without such terms. Remove them"
        + (
            ". An interaction with a term that varies in a set is estimable."
            if family.in_sets
            else ", or add a penalty."
        )
    )


def not_counts(oddity: str) -> str:
    return (
        f"The weights do not look like counts: {oddity}. Standard errors, tests and AIC take them "
        "as frequencies, as if a weight of 3 were three rows. For survey or other sampling "
        "weights those are wrong: give them to logitry's fit as sampling_weights= instead."
    )


def few_clusters(inference: Inference) -> str:
    return (
        f"There are only {inference.n_clusters} clusters. With fewer than about {FEW_CLUSTERS}, "
        "clustered standard errors tend to be too small, and a term that fits its clusters exactly "
        "has none. Consider the clusters as a factor instead, or smaller ones."
    )


def small_design(inference: Inference) -> str:
    df, n_coefficients = inference.df or 0, inference.n_parameters
    return (
        f"The design has only {counted(df, 'degree')} of freedom, for {n_coefficients:,} "
        f"coefficients. Their errors are rough, and no more than {df:,} can be tested at once. "
        "Consider fewer terms."
    )


def without_error(terms: Sequence[str], rows: Sequence[int]) -> str:
    names = some([_term(row, terms) for row in rows[:MOST_NAMED]], MOST_NAMED, len(rows))
    return (
        f"There is no standard error for {names}. Such a term fits its rows or clusters exactly, "
        "as a level that lies in one cluster does. Merge levels, or choose another reference level."
    )


def too_large(n_coefficients: int) -> str:
    return (
        f"Standard errors were skipped, because {n_coefficients:,} coefficients are more than the "
        f"limit of {MAX_COEFFICIENTS:,}. At this size, redundant terms may also go unnoticed. "
        "Use fewer terms, or a penalty."
    )


def _rows(found: Separation, classes: Sequence[Any]) -> str:
    counts = [(n, label) for n, label in zip(found.perfect_rows, classes, strict=True) if n]
    total, parts = sum(found.perfect_rows), []
    if total:
        by_class = some([f"{n:,} of class {label!r}" for n, label in counts], MOST_NAMED)
        detail = by_class if counts[1:] else f"{'all ' * (total > 1)}of class {counts[0][1]!r}"
        parts.append(f"{total:,} {'row is' if total == 1 else 'rows are'} predicted perfectly")
        parts[0] += f" ({detail})"
    if n := found.partial_rows:
        more = "more " * bool(total)
        parts.append(f"in {n:,} {more}row{'s' * (n > 1)} a wrong class is ruled out")
    return ", and ".join(parts)


def _infinite(found: Separation, terms: Sequence[str], classes: Sequence[Any]) -> str:
    """Name each term once. Its signs are given for two classes, and left to the table for more."""
    places = np.flatnonzero(found.signs.any(axis=1))
    names = [terms[j] for j in places[:MOST_NAMED]]
    if found.signs.shape[1] == 1:
        signs = np.where(found.undetermined, "±", np.where(found.signs > 0, "+", "-"))[places, 0]
        names = [f"{name} ({sign}inf)" for name, sign in zip(names, signs, strict=False)]
        return some(names, MOST_NAMED, len(places))
    owners = [repr(classes[k]) for k in np.flatnonzero(found.signs.any(axis=0)).tolist()]
    is_full = np.count_nonzero(found.signs) == len(places) * len(owners)
    where = f"class{'es' * bool(owners[1:])} {some(owners, MOST_NAMED)}"
    return f"{some(names, MOST_NAMED, len(places))} in {'' if is_full else 'some of the '}{where}"


def _cause(each: Redundancy, terms: Sequence[str], in_sets: bool) -> str:
    name = _term(each.term, terms)
    if in_sets and each.depends_on in ((), (0,)):
        return f"{name} is constant within every set"
    if each.depends_on in ((), (0,)):
        return f"{name} is {'constant' if each.depends_on else 'always zero'}"
    sources = [_term(j, terms) for j in each.depends_on[:MOST_NAMED]]
    kind = "a combination" if sources[1:] else "a multiple"
    kind = "within sets " * in_sets + kind
    return f"{name} is {kind} of {some(sources, MOST_NAMED, len(each.depends_on))}"


def _term(row: int, terms: Sequence[str]) -> str:
    return terms[row - 1] if row else "Intercept"
