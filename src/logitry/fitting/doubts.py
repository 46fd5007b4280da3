"""Signs that a model is not the one that was meant.

Each is read off the census or the fit's loss, so it is the same wherever the rows live. None
changes the fit, and a column that the user has declared categorical is taken at their word.
"""

import math
import re
from collections.abc import Iterator
from typing import cast

from logitry.data.encoding.schema import Schema
from logitry.data.formulas import foreign
from logitry.data.formulas.expressions import Expression
from logitry.data.learning.census import Census
from logitry.data.learning.classes import QUANTITY_ADVICE
from logitry.data.learning.extents import CODES
from logitry.data.learning.profiles import reads_as_list
from logitry.data.learning.request import Request, with_option
from logitry.data.tables.columns import Label
from logitry.datasets import Dataset
from logitry.errors import DataWarning, counted, listing, some, warn
from logitry.fitting.notices import MOST_NAMED
from logitry.fitting.options import Options
from logitry.matrices import Array

# Grades and ratings seldom pass 0 to 10, or 0 to 4 with hardly anyone at the top.
_MOST_GRADES, _MOST_THIN_GRADES = 11, 5
# Sizes of classes within this ratio are alike, as in a table of numbered categories.
_ALIKE = 10
# A class is rare with fewer cases than this, if they are also no more than this share.
_FEWEST_CASES, _RARE_SHARE = 5, 0.01
# Successes come near their trials in some row. Classes stay far below weights that count people.
_LEAST_TOP_SHARE = 0.5
# Fewer levels than this, in so few rows, are a small table rather than identifiers.
_FEWEST_UNIQUE_LABELS = 20
# With this many levels of under so many rows, the bias of their coefficients spoils the others.
_MANY_LEVELS, _TINY = 20, 12
# No optimum has this many times the log-loss of guessing, unless it is forced to.
_ABSURD = 2
_FRACTION = re.compile(r"(\d+) ?(?:/|of) ?(\d+)")


def warn_of_doubts(census: Census, request: Request, options: Options) -> None:
    doubts = [
        _about_outcome(census, request, options),
        *_about_family(census, request, options),
        *_about_numbers(census, request),
        *_about_labels(census, request, options),
    ]
    for doubt in filter(None, doubts):
        warn(doubt, DataWarning)


def warn_if_forced(
    schema: Schema, limits: Array | None, dataset: Dataset, log_likelihood: float
) -> None:
    """An offset or a limit in the wrong units spoils a fit, and may well stall its solver too."""
    causes = []
    if schema.offset:
        causes.append(f"the offset {listing(schema.offset)} is in log-odds, or the log of a ratio")
    if limits is not None and (is_forced := (limits[:, 0] > 0) | (limits[:, 1] < 0)).any():
        terms = [schema.design.terms[j] for j in is_forced.nonzero()[0]]
        causes.append(
            f"the limits on {listing(terms, MOST_NAMED)} are in log-odds for one unit of the column"
        )
    if not causes:
        return
    guessing = dataset.totals.class_weights.sum() * math.log(len(schema.classes))
    if -log_likelihood > _ABSURD * guessing:
        advice = ", and that ".join(causes)
        warn(f"The fit predicts far worse than guessing. Check that {advice}.", DataWarning)


def _about_outcome(census: Census, request: Request, options: Options) -> str | None:
    if request.counts:
        return _about_counts(census, request)
    if census.proportional or request.declares(request.formula.outcome):
        return None
    name, kept = request.outcome, census.kept
    # Weights that are not counts may be tiny, and a row is a case at least.
    sizes = {c: max(kept.rows.get(c, 0), kept.weights.get(c, 0)) for c in census.classes.in_order()}
    if len(sizes) == 2:
        is_guarded = options.alpha or options.firth or options.family != "auto"
        return None if is_guarded else _few_events(name, sizes)
    is_numbers = census.has_numeric_outcome
    if not request.ordinal and (trials := _trials(census, is_numbers)):
        doubt = f"looks like successes out of {trials}. {foreign.TRIALS}"
    elif is_numbers and not request.ordinal and _is_quantity(cast(dict[float, float], sizes)):
        doubt = f"looks like a quantity, from {min(sizes):,} to {max(sizes):,}. {QUANTITY_ADVICE}"
    elif strays := _strays(sizes):
        doubt = (
            f"holds {_in_rows({label: kept.rows[label] for label in strays})}, which may be stray. "
            "Correct such values, or mark them as missing: in a file, "
            f"{with_option('na', strays[0])}."
        )
    else:
        return None
    return (
        f"The outcome {name!r} is fitted as {len(sizes):,} classes, but {doubt} "
        f"If these are the classes, say so {request.how_to_declare_classes}."
    )


def _about_family(census: Census, request: Request, options: Options) -> Iterator[str]:
    if options.family != "auto":
        return
    n_classes, n_cases = len(census.classes.seen), sum(census.kept.weights.values())
    is_plain = not (request.counts or request.declares(request.formula.outcome))
    if n_classes > 2 and census.classes.order is not None and is_plain:
        yield (
            f"The classes of {request.outcome!r} have an order, which a softmax ignores. To use "
            "it, fit with family='ordinal'. If a softmax is meant, say so "
            f"{request.how_to_declare_classes}."
        )
    for name, levels in census.variables.levels.items():
        n_levels, size = len(levels.seen), max(n_cases, census.kept.count) / len(levels.seen)
        if n_classes == 2 and not options.alpha and n_levels >= _MANY_LEVELS and 2 <= size < _TINY:
            yield (
                f"Column {name!r} has {n_levels:,} levels of about {size:.2g} rows each. A "
                "coefficient for each biases all the others away from zero. If these are matched "
                f"sets or panels, leave the term out and fit with family='conditional', "
                f"within={name!r}."
            )


def _about_counts(census: Census, request: Request) -> str | None:
    if not any(top <= 1 for top in census.top_shares.values()):
        return None
    failures, successes = request.counts.values()
    return (
        f"{request.outcome} takes {failures} for the failures, but it looks like the trials. If it "
        f"is, write cbind({successes}, {Expression('-', (failures, successes))}). If not, name "
        f"the classes, as in cbind(yes={successes}, no={failures})."
    )


def _in_rows(counts: dict[Label, int]) -> str:
    return some(
        [f"{value!r} in {counted(count, 'row')}" for value, count in counts.items()], MOST_NAMED
    )


def _few_events(name: str, sizes: dict[Label, float]) -> str | None:
    label = min(sizes, key=sizes.__getitem__)
    if not _is_rare(sizes[label], sum(sizes.values())):
        return None
    return (
        f"The outcome {name!r} is {label!r} in only {sizes[label]:g} of {sum(sizes.values()):,.0f} "
        "cases. Check that the value is not stray. If it is that rare, firth=True reduces the bias."
    )


def _is_rare(size: float, total: float) -> bool:
    return size < _FEWEST_CASES and size <= _RARE_SHARE * total


def _trials(census: Census, is_numbers: bool) -> str | None:
    """Say where the trials are, if the outcome seems to count successes."""
    rows = census.kept.rows
    if not is_numbers:
        parts = (_FRACTION.fullmatch(str(label)) for label in rows)
        is_fraction = all(part and int(part[1]) <= int(part[2]) for part in parts)
        return f"trials, such as {max(rows)!r}" if is_fraction else None
    # A table of frequencies has a row for each class in each group.
    is_tabulated = len(set(rows.values())) == 1 and min(rows.values()) > 1
    if is_tabulated or len(rows) < 4:
        return None
    names = (name for name, top in census.top_shares.items() if _LEAST_TOP_SHARE <= top <= 1)
    return next((f"the trials in {name!r}" for name in names), None)


def _is_quantity(sizes: dict[float, float]) -> bool:
    smallest, largest = min(sizes.values()), max(sizes.values())
    if len(sizes) <= _MOST_GRADES:
        top = sizes[max(sizes)]
        is_thin = (top < _FEWEST_CASES or min(sizes) == 0) and _ALIKE * top < largest
        return len(sizes) > _MOST_THIN_GRADES and is_thin and not _coded(list(sizes))
    is_numbered = min(sizes) in (0, 1) and max(sizes) - min(sizes) + 1 == len(sizes)
    return not is_numbered or _ALIKE * smallest < largest


def _strays(sizes: dict[Label, float]) -> list[Label]:
    """The classes that are far rarer than all others, or seem to be a code or another spelling."""
    if len(sizes) > _MOST_GRADES:  # Among many classes, some are bound to be rare.
        return _respelled(sizes)
    total = sum(sizes.values())
    rare = [label for label, size in sizes.items() if _is_rare(size, total)]
    usual = min(size for label, size in sizes.items() if label not in rare)
    strays = {label for label in rare if _ALIKE * sizes[label] <= usual}
    strays.update(_respelled(sizes), _coded(list(sizes)))
    return [label for label in sizes if label in strays]


def _respelled(sizes: dict[Label, float]) -> list[Label]:
    """Such as 'Yes ' or 'Y' beside a far commoner 'yes'."""
    plain = {c: c.strip().casefold() for c in sizes if isinstance(c, str)}
    commonest: dict[str, float] = {}
    for label, text in plain.items():
        for spelling in (text, text[:1]) if text[1:].isalpha() else (text,):
            commonest[spelling] = max(commonest.get(spelling, 0), sizes[label])
    return [label for label, text in plain.items() if _ALIKE * sizes[label] <= commonest[text]]


def _coded(classes: list[Label]) -> list[Label]:
    """Such as 9 or -99 beside 0 and 1. A run of numbers has no room for a code."""
    numbers = [label for label in classes if not isinstance(label, str)]
    others = [label for label in numbers if label not in CODES]
    if len(others) < 2 or max(others) - min(others) + 1 != len(others):
        return []
    return [c for c in numbers if max(min(others) - c, c - max(others)) > len(others) / 2 + 1]


def _about_numbers(census: Census, request: Request) -> Iterator[str]:
    coded, identifiers = {}, []
    for name, extent in census.extents.items():
        if extent.whole and name not in request.formula.written and extent.identifies(name):
            identifiers.append(name)
        elif extent.outer and (found := extent.codes())[0]:
            coded[name] = found
    if coded:
        columns = [
            f"{name!r} is {_in_rows(codes)} (else {low:g} to {high:g})"
            for name, (codes, low, high) in coded.items()
        ]
        code = next(code for codes, _, _ in coded.values() for code in codes)
        yield (
            "Some values look like codes for no answer, but are fitted as numbers: "
            f"{some(columns, MOST_NAMED)}. If they are codes, mark them as missing: in a file, "
            f"{with_option('na', code)}."
        )
    if identifiers:
        yield (
            f"The numbers in {listing(identifiers, MOST_NAMED)} look like identifiers, but are "
            f"given a slope. Leave such a column out {with_option('exclude', identifiers[0])}, "
            "list it in categorical= if it names groups, or name it in a formula to keep it."
        )


def _about_labels(census: Census, request: Request, options: Options) -> Iterator[str]:
    n_cases = max(census.kept.count, sum(census.kept.weights.values()))
    for name, levels in census.variables.levels.items():
        n_levels = len(levels.seen)
        if n_levels < _FEWEST_UNIQUE_LABELS or 2 * n_levels <= n_cases:
            continue
        is_meant = options.alpha and name in request.formula.written  # A penalty can cope.
        if name in request.declared or census.variables.kinds[name] != "text":
            continue
        if all(map(reads_as_list, levels.seen)):
            yield (
                f"Column {name!r} holds lists stored as text, so each list is fitted as a label. "
                "For their entries to be terms, store them as lists, as Parquet can."
            )
        elif not is_meant:
            yield (
                f"Column {name!r} has {n_levels:,} different labels in {census.kept.count:,} rows, "
                "so many of its terms rest on one row. Leave it out "
                f"{request.how_to_leave_out(name)}, or list it in categorical= to keep it."
            )
