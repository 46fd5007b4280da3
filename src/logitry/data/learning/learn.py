"""From a census of the rows to a schema: the classes, the levels, and how each effect is coded."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from logitry.data.encoding.bases import learn_basis
from logitry.data.encoding.design import SAME_NAME, Design, Effect, PlainDesign, effect_names
from logitry.data.encoding.predictors import (
    Factor,
    Features,
    Numeric,
    Predictor,
    Vector,
    columns_used,
    marks_gaps,
)
from logitry.data.encoding.products import MAX_CELLS, cells_in
from logitry.data.encoding.schema import Schema
from logitry.data.encoding.survey import Survey
from logitry.data.formulas.calls import Mention
from logitry.data.formulas.expressions import Expression
from logitry.data.formulas.formula import main_effects
from logitry.data.learning.census import Census
from logitry.data.learning.classes import learn_classes, low_to_high, with_first
from logitry.data.learning.request import Request
from logitry.data.learning.transforms import with_edges, with_scales
from logitry.data.learning.variables import Variables, totals_by_label
from logitry.data.tables.columns import Label
from logitry.data.tables.table import OUTCOME, Table, reads_as_number
from logitry.errors import InputError

# Given an effect's name and the columns it uses, says whether a penalty applies to it.
IsPenalised = Callable[[str, set[str]], bool]
# Applies a function to every chunk of rows, and adds up the results.
Reduce = Callable[[Callable[[Table], Any]], Any]

_ROUNDING = 1e-12


def learn_schema(
    census: Census,
    request: Request,
    is_penalised: IsPenalised,
    reference: Any = None,
    text: str | None = None,
    reduce: Reduce | None = None,
) -> Schema:
    """Given a way to pass over the rows again, penalised interactions keep only the cells seen."""
    classes = learn_classes(census, request)
    ordered = with_first(classes, reference, f"The outcome {request.outcome!r} has no class")
    ordered = low_to_high(classes, census, request) if request.ordinal else ordered
    offset, intercept = request.offset, request.formula.intercept and request.within is None
    if len(offset) == len(classes):  # Each offset follows its class.
        offset = tuple(offset[classes.index(label)] for label in ordered)
    variables = _with_scaled_means(census.variables, request, reduce)
    design = _plain(variables, request) or _design(variables, request, is_penalised, reduce)
    if not design.n_columns and not intercept:
        raise InputError("The formula has no terms and no intercept, so there is nothing to fit.")
    booleans = [name for name, kind in census.variables.kinds.items() if kind == "boolean"]
    return Schema(
        design,
        tuple(ordered),
        intercept,
        request.outcome,
        request.weights,
        offset,
        request.cluster,
        text,
        tuple(name for name in booleans if not design.inputs.get(name)),
        response=tuple(map(request.counts.__getitem__, ordered))
        if request.counts
        else request.response.parts,
        survey=_survey(census),
        ordered=request.ordinal,
        within=request.within,
    )


def relearn_design(reduce: Reduce, request: Request, is_penalised: IsPenalised) -> Design:
    """The design alone, as a sample of rows that are known to be sound would give it."""
    variables = _with_scaled_means(reduce(partial(_variables, request)), request, reduce)
    return _design(variables, request, is_penalised, reduce)


def _with_scaled_means(variables: Variables, request: Request, reduce: Reduce | None) -> Variables:
    """The mean of `scale(x)^2` depends on the scale, so it takes a pass of its own."""
    scaled = {
        mention: Mention(with_scales(mention.expression, variables.moments))
        for mention in (request.formula.mentions if request.fills else ())
        if not mention.function and mention.expression.unlearned
        if all(each in variables.moments for each in mention.expression.unlearned)
    }
    if not (scaled and reduce):
        return variables
    formula = replace(request.formula, terms=tuple((each,) for each in scaled.values()))
    found = reduce(partial(_variables, replace(request, formula=formula))).means
    means = {mention: found[known] for mention, known in scaled.items() if known in found}
    return replace(variables, means=variables.means | means)


def _variables(request: Request, table: Table) -> Variables:
    table = _fitted_rows(request, table)
    return Variables.of(table, request, None, request.response.weights(table, request.weights))


def _fitted_rows(request: Request, table: Table) -> Table:
    table = request.inside(table)
    table = table.take(table.complete(request.required))
    weights = request.response.weights(table, request.weights)
    return table if weights is None else table.take(weights > 0)


def _survey(census: Census) -> Survey | None:
    if not (units := census.units):
        return None
    mean = sum(units.sums[:, 0].tolist()) / sum(census.kept.weights.values())
    return units.survey if units.survey.weights is None else replace(units.survey, mean_weight=mean)


def learn_design(
    table: Table,
    weights: np.ndarray | None = None,
    every_level: bool = True,
    missing: str = "error",
) -> Design:
    """A design in which every column of a table is a term. Only "indicator" allows gaps."""
    request = Request(main_effects(OUTCOME, table.columns), missing=missing)
    if not request.fills:
        table.refuse_missing(table.columns)
    rows = None if weights is None else weights > 0
    variables = Variables.of(table, request, rows, None if weights is None else weights[rows])
    return _design(variables, request, lambda name, columns: every_level)


def _plain(variables: Variables, request: Request) -> PlainDesign | None:
    """The lighter design that serves when every term is a column of numbers, as on wide tables."""
    formula = request.formula
    names = tuple(term[0].expression.column for term in formula.terms if len(term) == 1)
    is_plain = len(names) == len(formula.terms) and names == tuple(formula.predictors)
    learned = variables.levels or variables.distributions or variables.widths or request.fills
    if learned or not is_plain or "Intercept" in names:
        return None
    return PlainDesign(len(names), tuple(formula.predictors))


def _design(
    variables: Variables, request: Request, is_penalised: IsPenalised, reduce: Reduce | None = None
) -> Design:
    # `race` and `C(race)` are one predictor if the column is text, so terms may merge here.
    mentions = request.formula.mentions
    numbers: dict[Predictor, int] = {}
    number_of = {}
    for mention in mentions:
        predictor = _predictor(mention, variables, request)
        number_of[mention] = numbers.setdefault(predictor, len(numbers))
    unique: dict[frozenset[int], tuple[int, ...]] = {}
    for term in request.formula.terms:
        members = tuple(dict.fromkeys(number_of[mention] for mention in term))
        unique.setdefault(frozenset(members), members)
    terms = sorted(_with_flags(unique.values(), numbers, variables.gaps), key=len)
    predictors = tuple(numbers)

    margins = _Margins(predictors, request.formula.intercept)
    effects, crossed = [], {}
    for name, members in zip(effect_names(predictors, terms), terms, strict=True):
        columns = {column for i in members for column in columns_used(predictors[i])}
        if not is_penalised(name, columns):
            effects.append(Effect(members, margins.add(members)))
            continue
        factors = [each for i in members if isinstance(each := predictors[i], Factor)]
        if len(factors) > 1 and prod(factor.width for factor in factors) <= MAX_CELLS:
            crossed[len(effects)] = factors
        effects.append(Effect(members))
    if crossed and reduce:
        # A penalty would hold an empty cell at zero, and most cells of a large table are empty.
        found = reduce(partial(_Cells.of, request, list(crossed.values()))).seen
        for (place, factors), cells in zip(crossed.items(), found, strict=True):
            if len(cells) < prod(factor.width for factor in factors):
                effects[place] = replace(effects[place], cells=tuple(cells.tolist()))
    design = Design(predictors, tuple(effects))
    if request.formula.intercept and "Intercept" in design.variables:
        raise InputError(SAME_NAME)
    return design


def _with_flags(
    terms: Collection[tuple[int, ...]], numbers: dict[Predictor, int], gaps: frozenset[str]
) -> Iterator[tuple[int, ...]]:
    """Follow the first term that fills in a column with its flag, which joins the `numbers`."""
    predictors, unmarked = list(numbers), set(gaps)
    for alone in (predictors[members[0]] for members in terms if len(members) == 1):
        if marks_gaps(alone) and len(used := columns_used(alone)) == 1:
            unmarked.difference_update(used)  # As in `x + cut(x, 3)`, whose level is that flag.
    for members in sorted(terms, key=len):
        yield members
        for each in (predictors[i] for i in members if not isinstance(predictors[i], Factor)):
            for name in filter(unmarked.__contains__, columns_used(each)):
                unmarked.remove(name)
                yield (numbers.setdefault(Numeric.flag(name), len(numbers)),)


@dataclass(frozen=True)
class _Cells:
    seen: list[np.ndarray]  # For each interaction.

    @classmethod
    def of(cls, request: Request, crossed: list[list[Factor]], table: Table) -> "_Cells":
        table = _fitted_rows(request, table)
        return cls([cells_in(table, factors) for factors in crossed])

    def __add__(self, other: "_Cells") -> "_Cells":
        return _Cells(list(map(np.union1d, self.seen, other.seen)))


class _Margins:
    """R's rule for a coding of full rank.

    A factor in a term omits its reference level if the rest of that term, its margin, is already
    spanned: by an earlier term with the same numbers and at least the same factors.
    """

    def __init__(self, predictors: Sequence[Predictor], intercept: bool) -> None:
        self._factors = {i for i, p in enumerate(predictors) if isinstance(p, Factor)}
        # The factors of earlier terms, filed under their numbers and under each one of the factors.
        self._earlier: dict[Any, list[frozenset[int]]] = defaultdict(list)
        if intercept:
            self.add(())

    def add(self, members: tuple[int, ...]) -> tuple[int, ...]:
        """Add a term, and return the factors that omit their reference level in it."""
        factors = frozenset(i for i in members if i in self._factors)
        numbers = frozenset(members) - factors
        contrasts = tuple(i for i in sorted(factors) if self._spans(numbers, factors - {i}))
        for key in (None, *factors):
            self._earlier[numbers, key].append(factors)
        return contrasts

    def _spans(self, numbers: frozenset[int], factors: frozenset[int]) -> bool:
        candidates = min((self._earlier[numbers, key] for key in (None, *factors)), key=len)
        return any(factors <= earlier for earlier in candidates)


def _predictor(mention: Mention, variables: Variables, request: Request) -> Predictor:
    name = mention.expression.column
    if variables.gaps and not variables.has_values(mention):
        raise InputError(
            f"{mention.name} is missing in every row used, so there is nothing to fill it in with. "
            f"Leave it out {request.how_to_leave_out(mention.expression.columns[0])}."
        )
    if mention.function == "C" and name is None:
        return _computed_factor(mention, variables, request)
    if mention in variables.distributions:
        found = variables.distributions[mention]
        fill = float(np.average(found.values, weights=found.weights)) if request.fills else None
        return Numeric(mention.name, mention.expression, learn_basis(mention, found), fill)
    declared = request.declares(mention)
    if name is None or not (declared or name in variables.categories):
        fill = variables.means[mention].means.item() if mention in variables.means else None
        return Numeric(mention.name, with_scales(mention.expression, variables.moments), None, fill)
    if name in variables.widths:
        return Vector(name, variables.widths[name], _means(mention, variables))
    kind, levels = variables.kinds[name], variables.levels[name].in_order()
    if kind == "sparse":
        return Features(name, tuple(map(int, levels)))
    if kind == "date" and not declared:
        raise InputError(
            f"Column {name!r} holds dates or times. Derive numbers from it, leave it out, or list "
            "it in categorical= to make each value a level."
        )
    if kind == "text" and not declared and variables.levels[name].order is None:
        _refuse_numbers_as_text(name, levels)
    return _factor(mention, None, levels, variables.totals.get(mention, {}), variables, request)


def _means(mention: Mention, variables: Variables) -> tuple[float, ...] | None:
    if (found := variables.means.get(mention)) is None:
        return None
    if not found.weights.all():
        raise InputError(
            f"{mention.name}[{found.weights.argmin()}] is missing in every row used, so there is "
            "nothing to fill it in with. Take that entry out of the lists."
        )
    return tuple(found.means.tolist())


def _computed_factor(mention: Mention, variables: Variables, request: Request) -> Factor:
    expression, totals = mention.expression, variables.totals.get(mention, {})
    if found := variables.distributions.get(mention):
        expression = with_edges(expression, found)
        bins = expression.value.of(found.values)
        levels, totals = list(bins.levels), totals_by_label(bins, found.weights)
    else:
        levels = variables.computed_levels[mention].in_order()
    return _factor(mention, expression, levels, totals, variables, request)


def _factor(
    mention: Mention,
    expression: Expression | None,
    levels: list[Label],
    totals: dict[Label, float],
    variables: Variables,
    request: Request,
) -> Factor:
    name, options = mention.name, request.factor_options.get(mention.name, {})
    subject = name if expression else f"Column {name!r}"
    levels = with_first(levels, options.get("ref"), f"{subject} has no level")
    if not (request.fills or "min_count" in options):
        return Factor(name, tuple(levels), expression)
    # Sums of weights differ in their last bits with the order of the rows.
    sizes = np.array([totals.get(level, 0) for level in levels]) * (1 + _ROUNDING)
    is_kept = sizes >= options.get("min_count", 0)
    is_kept[0] |= "ref" in options
    if not is_kept.any():
        raise InputError(
            f"{subject} has no level with min_count={options['min_count']:,} rows: the commonest "
            f"has {max(totals.values()):,.10g}. Lower min_count, or leave the variable out."
        )
    kept, rare = tuple(compress(levels, is_kept)), tuple(compress(levels, ~is_kept))
    usual = int((sizes[is_kept] >= sizes[is_kept].max() * (1 - _ROUNDING)).argmax())
    unseen = missing = None
    if "min_count" in options:
        unseen = len(kept) if rare else usual
    if request.fills:
        has_gaps = not variables.gaps.isdisjoint(mention.expression.columns)
        n_gaps = variables.weight * (1 + _ROUNDING) - sum(totals.values())
        is_pooled = n_gaps < options.get("min_count", 0)  # Few gaps are a rare level too.
        missing = len(kept) + bool(rare and not is_pooled) if has_gaps else usual
    return Factor(name, kept, expression, rare, unseen, missing)


def _refuse_numbers_as_text(name: str, levels: list[Any]) -> None:
    """One stray word makes a reader take a whole column for text. That must not pass unseen."""
    sample = levels[:: len(levels) // 1000 + 1]
    numbers = [level for level in sample if reads_as_number(level)]
    is_code = any(number[0] == "0" and number[1:2].isdigit() for number in numbers)
    if len(numbers) < max(20, 0.9 * len(sample)) or is_code:
        return
    stray = next((level for level in levels if not reads_as_number(level)), None)
    if stray is not None or any("." in number for number in numbers):
        cause = "" if stray is None else f", because of values such as {stray!r}"
        raise InputError(
            f"Column {name!r} holds numbers but is stored as text{cause}. Convert it to numbers, "
            "or list it in categorical= if its values are categories."
        )
