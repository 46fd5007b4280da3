"""From the user's data and column options to a schema and a dataset.

Up to three passes, each a pure function of one chunk: profiles pick the predictors (only under
`target=`), a census finds classes, levels and knots, and the schema encodes the rows.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.design import Design
from logitry.data.encoding.predictors import Factor
from logitry.data.encoding.schema import Clusters, Schema, row_numbers
from logitry.data.formulas.formula import main_effects
from logitry.data.learning.census import Census
from logitry.data.learning.learn import Reduce, learn_schema
from logitry.data.learning.profiles import Profiles
from logitry.data.learning.request import Request
from logitry.data.source import Source, is_files, located
from logitry.datasets import Dataset, Resources
from logitry.datasets.stored import Chain
from logitry.errors import DataWarning, InputError, recorded_warnings, warn
from logitry.fitted.fitted import fitted_in
from logitry.fitted.sets import dataset_of, sets_in
from logitry.fitting.class_weights import class_factors, weighted
from logitry.fitting.doubts import warn_if_forced, warn_of_doubts
from logitry.fitting.models import as_model, term_means
from logitry.fitting.notices import (
    counted_sets,
    describe_left_out,
    naming_gaps,
    warn_of_dropped_rows,
)
from logitry.fitting.opening import opened, refuse_formula_as_data
from logitry.fitting.options import Options
from logitry.fitting.relearning import (
    Relearner,
    design_of,
    fills_or_pools,
    sample_request,
    unencoded,
)
from logitry.fitting.settings import Estimate, Names, Settings
from logitry.fitting.starts import matched
from logitry.fitting.terms import TermOptions
from logitry.inference.survey import Linearised
from logitry.matrices import Array
from logitry.model import Model


class Encoder(NamedTuple):
    """Turns a source into a data set, under any design."""

    source: Source
    clusters: Clusters | None
    strata: Clusters | None

    def encoded(self, schema: Schema) -> Dataset:
        return dataset_of(schema, self.source, clusters=self.clusters, strata=self.strata)

    def raw(self, schema: Schema) -> Dataset:
        """A set need not lie in one block to be learned from, but must still lie in one fold."""
        clusters = self.clusters
        if clusters is None and schema.within is not None:
            clusters = sets_in(schema, self.source).codes
        encode = partial(schema.encode, clusters=clusters, strata=self.strata)
        return self.source.dataset(encode, len(schema.classes))


@dataclass(frozen=True)
class Problem:
    """What a solver needs, and what its estimate needs to become a model."""

    schema: Schema
    request: Request
    census: Census
    terms: TermOptions
    encoder: Encoder
    dataset: Dataset
    given: Dataset  # The same rows, without any class weights.
    settings: Settings
    facts: Mapping[str, Any]
    notices: list[str]  # It grows while the fit runs.
    start: Array | None

    @property
    def names(self) -> Names:
        return Names(self.schema.design.terms, self.schema.classes)

    def relearned(self, reduce: Reduce) -> tuple[Design, Settings]:
        """Learn the terms again, given a way to pass over a `sample` of the rows."""
        options, whole = self.terms.options, self.schema.design
        request = sample_request(self.request)
        if options.formula is None:
            request, _ = _without_unfit_columns(reduce, request)
        design = design_of(reduce, request, self.terms.is_penalised)
        absent = {*self.facts["left_out"], *whole.inputs, *whole.variables}
        if options.limits and isinstance(whole, Design):
            # A sample may lack a level. Its bins would only have other names, which is an error.
            factors = (each for each in whole.factors.values() if not each.expression)
            absent.update(name for each in factors for name in each.names)
        by_term = self.terms.settings(design, self.census.variables, absent)
        return design, replace(self.settings, **by_term)

    def relearner(self) -> Relearner[Settings] | None:
        """For the folds that choose alpha, unless they can share the design."""
        if not fills_or_pools(whole := self.schema.design):
            return None

        def encode(design: Design) -> Dataset:
            rows = self.encoder.encoded(replace(self.schema, design=design))
            factors = self.facts.get("class_weights")
            return weighted(rows, np.array(factors)) if factors else rows

        raw = self.encoder.raw(replace(self.schema, design=unencoded(whole)))
        return Relearner(raw, self.relearned, encode, self.schema.survey)

    @cached_property
    def _term_means(self) -> Array:
        """The models of a path share this pass."""
        return term_means(self.given)

    def model(self, result: Estimate, settings: Settings, **facts: Any) -> Model:
        warn_if_forced(self.schema, settings.limits, self.dataset, result.log_likelihood)
        notices = tuple(dict.fromkeys(self.notices))
        facts["term_means"] = self._term_means
        return as_model(
            self.schema, result, settings, self.given, notices=notices, **self.facts, **facts
        )


@contextmanager
def prepared(data: Any, options: Options) -> Iterator[Problem]:
    """Hold the threads, and record the warnings, for as long as the problem is worked on."""
    refuse_formula_as_data(data, options)
    with recorded_warnings() as notices:
        rows = located(data, {**options.read_options, "memory_limit": options.memory_limit})
        with rows.resources.claimed(options.threads) as resources:
            yield _prepare(rows.data, resources, options, notices)


def _prepare(data: Any, resources: Resources, options: Options, notices: list[str]) -> Problem:
    request, source, plain = opened(data, resources, options)
    notices[:0] = data.notices if is_files(data) else ()  # Some may predate this fit.
    terms = TermOptions(options, request.formula, plain)
    left_out: dict[str, str] = {}
    if options.formula is None:
        request, left_out = _without_unfit_columns(source.reduce, request)
    census = source.reduce(partial(Census.of, request=request))
    with naming_gaps(census, request):
        named = options.reference, options.formula
        schema = learn_schema(census, request, terms.is_penalised, *named, source.reduce)
        clusters, units = _clusters(census, request, options), census.units
        if units and (obstacle := units.obstacle()):
            raise InputError(obstacle)
    if plain:
        schema = replace(schema, design=plain)
    if is_files(data):
        schema = data.noted_in(schema)
    settings = replace(
        options.settings,
        **terms.settings(schema.design, census.variables, left_out),
        fit_intercept=schema.intercept,
        family=schema.family,
        proportional=bool(census.proportional),
    )
    if units and not options.alpha:
        settings = replace(settings, cov=Linearised(units.sizes, units.n_clusters))
    omissions = describe_left_out(left_out)
    if options.formula is None and not (plain or request.formula.terms):
        raise InputError(f"No column is left to predict {request.outcome!r}. {omissions}".strip())
    if omissions:
        warn(omissions, DataWarning)
    warn_of_dropped_rows(census, request)
    warn_of_doubts(census, request, options)
    facts = {
        "n_rows": census.n_rows,
        "n_dropped": census.n_dropped,
        "dropped": census.missing,
        "left_out": left_out,
        "groups": census.kept if census.proportional else None,
    }
    if units:
        facts["class_totals"] = tuple(float(census.kept.weights[each]) for each in schema.classes)
    encoder = Encoder(source, clusters, units.numbering.strata if units else None)
    dataset = encoder.encoded(schema)
    if schema.within is not None:
        facts["n_sets"], facts["n_uninformative_sets"] = counted_sets(schema, dataset)
    given = dataset
    if options.class_weight is not None:
        totals = given.totals.class_weights
        by_class = class_factors(options.class_weight, schema.classes, totals)
        dataset = weighted(given, by_class)
        facts["class_weights"] = None if dataset is given else tuple(by_class.tolist())
    start = None if options.start is None else matched(fitted_in(options.start), schema)
    parts = dataset, given, settings, facts, notices, start
    return Problem(schema, request, census, terms, encoder, *parts)


def _without_unfit_columns(reduce: Reduce, request: Request) -> tuple[Request, dict[str, str]]:
    predictors = request.formula.predictors
    candidates = [name for name in predictors if name not in request.categorical]
    outcome = request.outcome if request.missing != "error" else None
    profiles = partial(Profiles.of, names=candidates, weights=request.weights, outcome=outcome)
    left_out = reduce(Chain((request.inside, profiles))).left_out(request.fills)
    if not left_out:
        return request, {}
    formula = main_effects(request.outcome, (name for name in predictors if name not in left_out))
    return replace(request, formula=formula), left_out


def _clusters(census: Census, request: Request, options: Options) -> Clusters | None:
    """The clusters are numbered for this fit alone: a model keeps no trace of them."""
    if census.units and census.units.survey.cluster is not None:
        return census.units.numbering.clusters
    if request.cluster is None:
        # The successes and failures of one row must fall in the same fold.
        return row_numbers if census.proportional and options.is_validated else None
    clusters = census.clusters.in_order()
    if len(clusters) < 2:
        raise InputError(
            f"Column {request.cluster!r} holds only one cluster; at least two are needed."
        )
    return Factor(request.cluster, tuple(clusters)).codes
