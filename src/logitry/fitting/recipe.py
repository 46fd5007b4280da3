"""The way in which a model was fitted, to be followed again on a sample of its rows.

Levels, knots, scaling and a cross-validated penalty are all learned from the sample alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitry.analysis.evaluation import log_proba_of
from logitry.data.encoding.design import PlainDesign
from logitry.data.encoding.predictors import Factor
from logitry.data.learning.census import Levels
from logitry.data.source import MemorySource
from logitry.data.tables.columns import Numbers
from logitry.data.tables.table import Table
from logitry.datasets import Block, MemoryDataset
from logitry.fitting.estimate import estimate
from logitry.fitting.fit import with_alpha
from logitry.fitting.options import Options
from logitry.fitting.preparation import Problem, prepared, row_numbers
from logitry.fitting.settings import Estimate
from logitry.matrices import Array, Dense
from logitry.model import Model

_DRAWN = "(weight in the sample)"


class Refit(NamedTuple):
    log_proba: Array  # Of every encoded row, in the sample or not.
    status: str


class Recipe:
    """A proportion is encoded as two rows, so `rows` says where in `table` each comes from.

    block: the encoded rows, with the clusters by which a refit chooses its alpha.
    dataset: the same, with the clusters that a split must keep whole.
    outcomes: their labels, weights and true clusters, without any column.
    """

    def __init__(
        self, problem: Problem, options: Options, model: Model, columns: Sequence[str]
    ) -> None:
        assert isinstance(problem.source, MemorySource)
        self.problem, self.options, self.model, self.columns = problem, options, model, columns
        schema = problem.schema
        self.table = schema.rows(problem.source.table).table.starting_at(0)
        block = schema.encode(self.table, row_numbers)
        self.rows: Array = block.clusters
        named, pairs = None, self.rows if problem.settings.proportional else None
        if schema.cluster is not None:
            levels = tuple(Levels.of(self.table, schema.cluster).in_order())
            named = Factor(schema.cluster, levels).codes(self.table)[self.rows]
        clusters = None if options.has_given_folds else named
        self.block = replace(block, clusters=pairs if named is None else named)
        self.dataset = self._dataset(
            replace(block, clusters=pairs if clusters is None else clusters)
        )
        self.outcomes = replace(block, X=Dense(np.empty((len(block), 0))), clusters=clusters)
        self.learns_design = self._learns_design()

    def refit(self, weights: Array) -> Refit:
        """Fit with these weights for the encoded rows, and predict all of them."""
        problem, block, result = self.problem, self.block, None
        if not self.learns_design:
            result = self._estimate(problem, block, weights, self._start())
        if result is None or self._depends_on_the_way(result):
            if not isinstance(problem.schema.design, PlainDesign):
                problem = self._learned(weights)
                # A rare level may occur only outside the sample.
                X = problem.schema.design.matrix(self.table.take(self.rows), "ignore")
                block = replace(block, X=X)
            result = self._estimate(problem, block, weights, None)
        return Refit(log_proba_of(block, result.coefficients), result.report.status)

    def _learns_design(self) -> bool:
        """Otherwise the rows are encoded only once, and a level outside the sample stays idle."""
        if isinstance(self.problem.schema.design, PlainDesign):
            return False
        functions = {mention.function for mention in self.problem.request.formula.mentions}
        return self.options.penalty_factor is not None or not functions <= {"", "C"}

    def _start(self) -> Array | None:
        """The model saw the rows to be tested, so only a fit that forgets its start may use it."""
        options = self.options
        is_exact = not options.alpha and options.solver == "auto" and options.max_iter is None
        return self.model._parameters if is_exact and self.model._redundant == () else None

    def _depends_on_the_way(self, result: Estimate) -> bool:
        """Without one optimum, it matters where a fit began and which levels it was given."""
        found = result.inference
        if found is None:
            return False
        terms = [[each.term for each in side] for side in (found.redundant, self.model._redundant)]
        return terms[0] != terms[1] or result.report.status != "converged"

    def _estimate(
        self, problem: Problem, block: Block, weights: Array, start: Array | None
    ) -> Estimate:
        dataset = self._dataset(replace(block, weights=weights).rows(np.flatnonzero(weights)))
        settings = replace(problem.settings, cov="model", progress=False)
        settings = with_alpha(dataset, settings, self.options)[0]
        return estimate(dataset, settings, problem.names, start)

    def _dataset(self, block: Block) -> MemoryDataset:
        return MemoryDataset.of(block, len(self.model.classes), self.problem.dataset.resources)

    def _learned(self, weights: Array) -> Problem:
        """Go back to the raw columns of the sample."""
        request, options = self.problem.request, self.options
        times = np.bincount(self.rows, weights) / np.bincount(self.rows, self.block.weights)
        table, times = self.table.take(times > 0), times[times > 0]
        # The options may name columns that were never read.
        columns = (
            dict.fromkeys(self.columns, Numbers(np.full(table.n_rows, np.nan))) | table.columns
        )
        if (times != 1).any():
            given = 1 if request.weights is None else table.numbers(request.weights)
            columns[_DRAWN] = Numbers(times * given)
            idle = {request.weights} - {None, *replace(request, weights=None).columns}
            options = replace(options, weights=_DRAWN, exclude=[*request.exclude, *idle])
        options = replace(options, read_options={}, memory_limit=None)
        with prepared(Table(columns, table.positions), options) as problem:
            return problem
