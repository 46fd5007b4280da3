"""From the user's data and column options to a schema and a dataset.

Up to three passes, each a pure function of one chunk: a survey picks the predictors (only under
`target=`), a census finds classes, levels and knots, and the schema encodes the rows.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from logitry.data.calls import Mention
from logitry.data.census import Census, Request
from logitry.data.dataset import Dataset
from logitry.data.design import PlainDesign
from logitry.data.formula import Formula, parse_formula
from logitry.data.learning import learn_schema
from logitry.data.predictors import Factor
from logitry.data.schema import Clusters, Schema
from logitry.data.source import (
    MemorySource,
    Source,
    column_names,
    file_notices,
    files_of,
    locate,
    open_source,
)
from logitry.data.survey import Survey
from logitry.data.table import Table, as_table, require
from logitry.data.wide import is_wide, ordinary_numbers
from logitry.errors import DataWarning, InputError, warn
from logitry.fitting.estimate import Estimate, Names, Settings
from logitry.fitting.factors import PenaltyFactors
from logitry.fitting.models import as_model
from logitry.fitting.notices import describe_left_out, warn_of_dropped_rows
from logitry.fitting.options import Options
from logitry.model import Model


@dataclass(frozen=True)
class Problem:
    """What a solver needs, and what its estimate needs to become a model."""

    schema: Schema
    dataset: Dataset
    settings: Settings
    facts: Mapping[str, Any]
    notices: list[str]  # It grows while the fit runs.

    @property
    def names(self) -> Names:
        return Names(self.schema.design.terms, self.schema.classes)

    def model(self, result: Estimate, alpha: float, **facts: Any) -> Model:
        settings, notices = replace(self.settings, alpha=alpha), tuple(dict.fromkeys(self.notices))
        return as_model(
            self.schema, result, settings, self.dataset, notices=notices, **self.facts, **facts
        )


def prepare(data: Any, options: Options, notices: list[str]) -> Problem:
    data = locate(data, options.read_options)
    request, source, plain = _open_wide(data, options) or _open(data, options)
    notices[:0] = file_notices(data)
    factors = PenaltyFactors(options.penalty_factor, request.formula)
    left_out: dict[str, str] = {}
    if options.formula is None:
        request, left_out = _without_unfit_columns(source, request)
    census = source.reduce(partial(Census.of, request=request))
    is_penalised = factors.is_penalised if options.alpha else lambda name, columns: False
    schema = learn_schema(census, request, is_penalised, options.reference, options.formula)
    schema = replace(schema, design=plain or schema.design)
    if files := files_of(data):
        schema = files.noted_in(schema)
    settings = replace(
        options.settings,
        penalty_factor=factors.per_column(schema.design, left_out),
        standardize=~schema.design.indicators if options.standardize and options.alpha else None,
        fit_intercept=schema.intercept,
    )
    omissions = describe_left_out(left_out)
    if options.formula is None and not (plain or request.formula.terms):
        raise InputError(f"No column is left to predict {request.outcome!r}. {omissions}".strip())
    if omissions:
        warn(omissions, DataWarning)
    warn_of_dropped_rows(census)
    encode = partial(schema.encode, clusters=_clusters(census, request, options))
    facts = {
        "n_rows": census.n_rows,
        "n_dropped": census.n_dropped,
        "dropped": census.missing,
        "left_out": left_out,
    }
    return Problem(schema, source.dataset(encode, len(schema.classes)), settings, facts, notices)


def _open(data: Any, options: Options) -> tuple[Request, Source, None]:
    request = _request(data, options)
    return request, open_source(data, _kinds(request), options.memory_limit), None


def _open_wide(data: Any, options: Options) -> tuple[Request, Source, PlainDesign] | None:
    """Under `target=`, ordinary numbers go straight to a matrix, and the request omits them."""
    by_column = (options.formula, options.weights, options.categorical, options.penalty_factor)
    if any(option is not None for option in (*by_column, options.memory_limit)):
        return None
    if not is_wide(data):
        return None
    request = _request(data, options, with_predictors=False)
    others = {*request.columns, *_names("exclude", options.exclude, column_names(data) or [])}
    table = as_table(data, request.columns)
    numbers = ordinary_numbers(data, others)
    if numbers is None:
        return None
    names, matrix = numbers
    return (
        request,
        MemorySource(replace(table, matrix=matrix)),
        PlainDesign(len(names), tuple(names)),
    )


def _request(data: Any, options: Options, with_predictors: bool = True) -> Request:
    columns = column_names(data)
    if columns is None or isinstance(data, tuple):
        raise InputError(
            "fit needs named columns: a data frame, a dict of columns or a path, not this "
            f"{type(data).__name__}. For arrays, use logitry.LogisticRegression."
        )
    weights = _name("weights", options.weights, columns)
    cluster = _name("cluster", options.cluster, columns)
    offset = _names("offset", options.offset, columns)
    exclude = _names("exclude", options.exclude, columns)
    categorical = _names("categorical", options.categorical, columns)
    reserved = {name for name in (weights, cluster, *offset, *exclude) if name is not None}
    formula = _formula(options, columns, reserved if with_predictors else set(columns))
    request = Request(
        formula, weights, offset, cluster, frozenset(categorical), options.missing == "drop"
    )
    _refuse_conflicts(request, exclude)
    return request


def _formula(options: Options, columns: list[str], reserved: set[str]) -> Formula:
    if (options.formula is None) == (options.target is None):
        raise InputError(
            "Give either a formula, such as 'y ~ age + job', or the outcome's name as target=."
        )
    if options.formula is not None:
        if not isinstance(options.formula, str):
            raise InputError(f"A formula is text, not a {type(options.formula).__name__}.")
        return parse_formula(options.formula, columns, reserved)
    target = _name("target", options.target, columns) or ""
    predictors = (name for name in columns if name != target and name not in reserved)
    return Formula(Mention.of_column(target), _main_effects(predictors))


def _main_effects(names: Iterable[str]) -> tuple[tuple[Mention, ...], ...]:
    return tuple((Mention.of_column(name),) for name in names)


def _name(option: str, value: Any, columns: list[str]) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str | Integral) or isinstance(value, bool):
        raise InputError(f"{option}= takes the name of a column, not a {type(value).__name__}.")
    require([str(value)], columns)
    return str(value)


def _names(option: str, value: Any, columns: list[str]) -> tuple[str, ...]:
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    names = list(value) if is_several else [] if value is None else [value]
    for name in names:
        if not isinstance(name, str | Integral):
            raise InputError(f"{option}= takes names of columns, not values such as {name!r:.40}.")
    require(map(str, names), columns)
    return tuple(map(str, names))


def _refuse_conflicts(request: Request, exclude: tuple[str, ...]) -> None:
    formula = request.formula
    if request.outcome in (request.weights, request.cluster, *request.offset):
        raise InputError(
            f"The outcome {request.outcome!r} cannot be the weights, offset or cluster."
        )
    if used := set(exclude) & set(request.columns):
        raise InputError(f"Column {min(used)!r} is excluded, but the fit is also told to use it.")
    can_be_categories = {
        m.name for m in (formula.outcome, *formula.mentions) if m.function in ("", "C")
    }
    if idle := request.categorical - can_be_categories:
        raise InputError(
            f"categorical= lists {min(idle)!r}, which is neither the outcome nor a term of its own."
        )


def _kinds(request: Request) -> dict[str, Any]:
    """How a file's columns must be read: as the user declared, or else as they look (None)."""
    kinds: dict[str, Any] = dict.fromkeys(request.columns)
    if request.cluster is not None and request.cluster not in request.formula.predictors:
        kinds[request.cluster] = "category"
    mentions = (request.formula.outcome, *request.formula.mentions)
    kinds |= {mention.name: "category" for mention in mentions if request.declares(mention)}
    numbers = [name for name in (request.weights, *request.offset) if name is not None]
    return kinds | dict.fromkeys(numbers, "number")


def _without_unfit_columns(source: Source, request: Request) -> tuple[Request, dict[str, str]]:
    predictors = request.formula.predictors
    candidates = [name for name in predictors if name not in request.categorical]
    left_out = source.reduce(
        partial(Survey.of, names=candidates, weights=request.weights)
    ).left_out()
    if not left_out:
        return request, {}
    terms = _main_effects(name for name in predictors if name not in left_out)
    return replace(request, formula=replace(request.formula, terms=terms)), left_out


def _clusters(census: Census, request: Request, options: Options) -> Clusters | None:
    """The clusters are numbered for this fit alone: a model keeps no trace of them."""
    if request.cluster is None:
        # The successes and failures of one row must fall in the same fold.
        return _row_numbers if census.proportional and options.is_validated else None
    clusters = census.clusters.in_order()
    if len(clusters) < 2:
        raise InputError(
            f"Column {request.cluster!r} holds only one cluster; at least two are needed."
        )
    return Factor(request.cluster, tuple(clusters)).codes


def _row_numbers(table: Table) -> np.ndarray:
    return np.asarray(table.positions)
