"""The way in which a model was fitted, to be followed again on a sample of its rows.

Levels, knots, fills, scaling and a cross-validated penalty are all learned from the sample alone.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitry.analysis.evaluation import activations_of
from logitry.caching import cached_property
from logitry.data.encoding.design import Design
from logitry.data.encoding.schema import row_numbers
from logitry.data.source import MemorySource
from logitry.data.tables.table import Table
from logitry.datasets import Block, Dataset, MemoryDataset
from logitry.errors import InputError
from logitry.families.conditional import count_sets
from logitry.fitted.sets import by_set, sets_in
from logitry.fitting.class_weights import class_factors, weighted
from logitry.fitting.estimate import estimate
from logitry.fitting.fit import with_alpha
from logitry.fitting.options import Options
from logitry.fitting.preparation import Problem
from logitry.fitting.relearning import Relearner, fills_or_pools, sample, unencoded
from logitry.fitting.settings import Names, Settings
from logitry.inference.collinearity import Basis
from logitry.inference.existence import finish
from logitry.matrices import Array, Dense
from logitry.model import Model
from logitry.solvers import Report


class Refit(NamedTuple):
    activations: Array  # Of every encoded row, in the sample or not.
    report: Report | None  # None if no solver was needed to reach a proven maximum.


class Recipe:
    """A proportion is encoded as two rows, so `rows` says where in `table` each comes from.

    whole: every row, of which `table` has those that count.
    block: the encoded rows, with the clusters by which a refit chooses its alpha.
    dataset: the same, with the clusters that a split must keep whole.
    outcomes: their labels, weights and true clusters, without any column.
    """

    def __init__(self, problem: Problem, options: Options, model: Model) -> None:
        self.problem, self.options, self.model = problem, options, model
        schema, (source, clusters, strata) = problem.schema, problem.encoder
        assert isinstance(source, MemorySource)
        self.whole = source.table
        self.table, sets = schema.rows(self.whole).table, None
        if schema.within is not None:
            self.table, sets = by_set(sets_in(schema, source), self.table)
        self.table = self.table.starting_at(0)
        block = schema.encode(self.table, row_numbers, strata=strata)
        block = block if sets is None else replace(block, sets=sets)
        self.rows = np.asarray(block.clusters)
        named, pairs = sets, self.rows if problem.settings.proportional else None
        if clusters and clusters is not row_numbers:
            named = clusters(self.table)[self.rows]
        whole = sets if options.has_given_folds else named
        self.block = replace(block, clusters=pairs if named is None else named)
        self.dataset = self._dataset(replace(block, clusters=pairs if whole is None else whole))
        self.outcomes = replace(block, X=Dense(np.empty((len(block), 0))), clusters=whole)
        self.learns_design = self._learns_design()
        self.basis = self._basis()

    def refit(self, weights: Array) -> Refit:
        """Fit with these weights for the encoded rows, and predict all of them."""
        problem, block = self.problem, self.block
        if self.basis and (coefficients := self._from_model(self.basis, weights)) is not None:
            return Refit(activations_of(block, coefficients), None)
        design, settings = problem.schema.design, problem.settings
        # Without a penalty, it matters to a level outside the sample which one is the reference.
        if self.learns_design or (design.factors and not self.options.alpha):
            source = MemorySource(sample(self._raw, weights, problem.schema.survey))
            design, settings = problem.relearned(source.reduce)
            block = self._under(design)
        rows = self._class_weighted(self._drawn(block, weights))
        if problem.schema.family.in_sets and not rows.reduce(count_sets)[0]:
            raise InputError("It has no set whose outcome varies.")
        settings = replace(settings, cov="model", progress=False)
        if self.options.is_validated:
            relearner = self._relearner(design, weights) if fills_or_pools(design) else None
            settings, _ = with_alpha(rows, settings, self.options, relearner)
        result = estimate(rows, settings, Names(design.terms, self.model.classes))
        return Refit(activations_of(block, result.coefficients), result.report)

    def _learns_design(self) -> bool:
        """Whether the columns depend on the sample, other than by which levels it holds."""
        options, design = self.options, self.problem.schema.design
        is_shaped = options.group_lasso or self.problem.settings.is_constrained
        if design.factors and (is_shaped or options.penalty_factor is not None):
            return True  # A penalty would not then hold a level outside the sample at zero.
        return fills_or_pools(design) or any(
            mention.function not in ("", "C") or mention.expression.unlearned
            for mention in self.problem.request.formula.mentions
        )

    def _basis(self) -> Basis | None:
        """The likelihood of all rows, if a refit only has to find its maximum under new weights."""
        settings = self.problem.settings
        is_plain = not (settings.alpha or settings.firth or self.learns_design)
        is_plain &= not settings.is_constrained and self.options.class_weight is None
        is_exact = settings.solver == "auto" and settings.max_iter is None
        if not (is_plain and is_exact and self.model.family == "auto") or (
            self.model.inference and self.model.inference.separation
        ):
            return None
        # The last Hessian need not be sharpened for a covariance, however few the rows.
        settings = replace(settings, plan=replace(settings.plan, few_rows=0))
        objective = settings.objective(self.dataset)
        return Basis.of(objective) if objective.costs.is_small else None

    def _from_model(self, basis: Basis, weights: Array) -> Array | None:
        """Take a few Newton steps from the model's own estimate.

        That start saw the rows to be tested. It is forgotten only at a maximum that is proven to
        be the only one.
        """
        rows = basis.objective.dataset.transform(partial(_weighted, weights))
        objective = replace(basis.anchored, dataset=rows, totals=rows.totals)
        start = objective.evaluate(objective.project(basis.theta(self.model._parameters)))
        with np.errstate(all="ignore"):
            step = finish(objective, start, basis.sizes, self.problem.settings.tol)
        return basis.coefficients(step.theta) if step.proves_existence else None

    def _dataset(self, block: Block) -> MemoryDataset:
        return MemoryDataset.of(block, len(self.model.classes), self.problem.dataset.resources)

    @cached_property
    def _raw(self) -> Table:
        return self.table.take(self.rows)

    def _under(self, design: Design) -> Block:
        return replace(self.block, X=design.matrix(self._raw))

    def _drawn(self, block: Block, weights: Array) -> Dataset:
        return self._dataset(replace(block, weights=weights).rows(np.flatnonzero(weights)))

    def _class_weighted(self, rows: Dataset) -> Dataset:
        if (wished := self.options.class_weight) is None:
            return rows
        return weighted(rows, class_factors(wished, self.model.classes, rows.totals.class_weights))

    def _relearner(self, design: Design, weights: Array) -> Relearner[Settings]:
        """For the folds that choose alpha within a sample."""

        def encode(own: Design) -> Dataset:
            return self._class_weighted(self._drawn(self._under(own), weights))

        raw = self._drawn(self._under(unencoded(design)), weights)
        return Relearner(raw, self.problem.relearned, encode, self.problem.schema.survey)


def _weighted(weights: Array, block: Block) -> Block:
    return replace(block, weights=weights[block.first_row : block.first_row + len(block)])
