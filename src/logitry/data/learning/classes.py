"""The classes of the outcome, or why the rows give none that can be fitted."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from logitry.data.formulas import foreign
from logitry.data.learning.census import Census
from logitry.data.learning.request import Request
from logitry.data.tables.columns import Label, place_of
from logitry.errors import DataWarning, InputError, listing, suggestion, warn

MAX_CLASSES = 10_000
QUANTITY_ADVICE = (
    f"To fit whether a quantity passes some value, write I(x > 0) ~ in a formula. {foreign.TRIALS}"
)


def learn_classes(census: Census, request: Request) -> list[Label]:
    name, classes = request.outcome, census.classes.in_order()
    if not census.kept.count:
        raise InputError(_why_no_rows(census, request))
    for column, tested in request.formula.outcome.expression.tested_labels:
        with_first(census.tested[column].in_order(), tested, f"Column {column!r} has no level")
    if len(classes) == 1:
        raise InputError(
            f"The outcome {name!r} has only one class, {classes[0]!r}. "
            "A fit needs rows of at least two."
        )
    if not sum(census.kept.weights.values()) < 1e300:
        raise InputError(
            f"The weights in {request.weights or name!r} are too large. Scale them down."
        )
    if request.counts:
        for label, count in request.counts.items():
            if not census.kept.weights[label]:
                raise InputError(
                    f"{count} is 0 in every row used, so its class has no cases. A fit needs some "
                    f"of each class in {name}."
                )
        return classes
    if census.proportional and classes != [0, 1]:
        raise InputError(f"The outcome {name!r} holds proportions, but also values outside 0 to 1.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The outcome {name!r} has {len(classes):,} different values, past the limit of "
            f"{MAX_CLASSES:,} classes. Is it continuous, or an identifier?"
        )
    is_declared = request.declares(request.formula.outcome)
    if len(classes) > max(20, census.kept.count / 2) and not is_declared:
        advice = f"{QUANTITY_ADVICE} " if census.has_numeric_outcome else ""
        raise InputError(
            f"The outcome {name!r} has {len(classes):,} different values in {census.kept.count:,} "
            f"rows, so it looks continuous or like an identifier. {advice}"
            f"If its values are classes, say so {request.how_to_declare_classes}."
        )
    return classes


def low_to_high(classes: list[Label], census: Census, request: Request) -> list[Label]:
    """Put the classes of an ordinal model in order."""
    name, order = request.outcome, request.order
    if order is None:
        if isinstance(classes[0], str) and census.classes.order is None:
            raise InputError(
                f"The outcome {name!r} is text, which has no order. List its classes from low to "
                f"high as order=. They are {listing(classes)}."
            )
        return classes
    if isinstance(order, str | Set | Mapping) or not isinstance(order, Iterable):
        raise InputError(f"order is a list of the classes from low to high, not {order!r:.60}.")
    ordered, absent = [], []
    for label in order:
        if (place := place_of(label, classes)) is None:
            absent.append(label)
        elif classes[place] in ordered:
            raise InputError(f"order lists {label!r} twice. Give each class once.")
        else:
            ordered.append(classes[place])
    if lacking := [label for label in classes if label not in ordered]:
        stray = f" It has {listing(absent)}, which no row does." if absent else ""
        raise InputError(
            f"The outcome {name!r} holds {listing(lacking)}, which order= lacks.{stray} List every "
            "class, or mark such values as missing."
        )
    if absent:
        message = f"order= lists {listing(absent)}, which no row used has, so the model lacks it."
        warn(message, DataWarning)
    return ordered


def _why_no_rows(census: Census, request: Request) -> str:
    if census.n_dropped:
        worst = max(census.missing, key=census.missing.__getitem__)
        remedy = request.remedy_for_gaps(worst, census.missing[worst] == census.n_dropped)
        return (
            f"No rows are left to fit: all {census.n_dropped:,} miss a value, and "
            f"{census.missing[worst]:,} of them miss {worst!r}. {remedy}"
        )
    if (survey := request.survey) and not census.n_rows and census.units and census.units.sampled:
        causes = [f"is outside the subset {survey.subset!r}"] * (survey.subset is not None)
        causes += ["has a sampling weight of zero"] * (survey.weights is not None)
        return f"There are no rows to fit: each {' or '.join(causes)}."
    cause = f": every {'count or ' * bool(request.counts)}weight is zero" * bool(census.n_rows)
    return f"There are no rows to fit{cause}."


def with_first(levels: list[Label], first: Any, complaint: str) -> list[Label]:
    """Move one level to the front."""
    if first is None:
        return levels
    if (place := place_of(first, levels)) is None:
        hint = suggestion(str(first), list(map(str, levels[:1000])))
        hint = hint or f" It has {listing(levels)}."
        raise InputError(f"{complaint} {first!r} in the rows used.{hint}")
    return [levels[place], *levels[:place], *levels[place + 1 :]]
