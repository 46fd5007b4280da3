"""`--holdout` and `--folds`: test the way a model was fitted on rows that it did not see.

Each refit starts again from the raw columns, so levels, knots, scaling and a cross-validated
penalty are all learned without the rows that are tested.
"""

import warnings
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.evaluation import Totals, add_up
from logitry.data.files import Files
from logitry.data.source import Located
from logitry.data.tables.table import as_table
from logitry.datasets import Block, Dataset, MemoryDataset, merge_all
from logitry.errors import (
    ConvergenceWarning,
    DataWarning,
    InputError,
    LogitryWarning,
    SeparationWarning,
    warn,
)
from logitry.fitted.prediction import Rule
from logitry.fitting.fit import fit
from logitry.fitting.folds import Folds, holding_out
from logitry.fitting.resampling import HeldOut, Split, resample
from logitry.matrices import Dense
from logitry.model import Model
from logitry.report.evaluation import Evaluation

_HEAVY_SHARE = 0.05
_MOST_PARTS = 1000  # A holdout is some of this many folds.


def evaluate_refits(
    model: Model,
    files: Files,
    options: dict[str, Any],
    share: float | None,
    n_folds: int | None,
    seed: int,
) -> Evaluation:
    """Pool the predictions for the held-out rows. `options` are those that `model` was given."""
    rows = _rows_fitted(model, files)
    _warn_of_heavy_rows(model, rows)
    options = options | {"exclude": [*options.get("exclude", ()), *model.left_out]}
    options["memory_limit"] = files.resources.memory_limit

    def test(training: Dataset, _: HeldOut) -> tuple[Totals, str]:
        is_kept = np.concatenate([block.frequencies for block in training.blocks]) == 1
        refit = _refit(model, rows.filter(is_kept), options)
        assert refit.report is not None
        # A rare level may occur only among the held-out rows.
        held_out = Located(rows.filter(~is_kept), files.resources)
        return add_up(refit, held_out, Rule(), "ignore")[0], refit.report.status

    tested = resample(test, *_splits(_outcomes(model, rows), share, n_folds, seed))
    totals, statuses = zip(*tested, strict=True)
    for status in sorted(set(statuses) - {"converged"}):
        warn(
            f"{statuses.count(status)} of {len(statuses)} refits for the out-of-sample figures "
            f"ended as {status!r}, which may inflate the cross-entropy.",
            SeparationWarning if status == "separated" else ConvergenceWarning,
        )
    return Evaluation(**merge_all(totals).figures(model.classes, Rule()))


def _rows_fitted(model: Model, files: Files) -> pl.DataFrame:
    schema = model.schema
    kinds = schema.kinds(labelled=True)
    frame = files.read(list(kinds), kinds)
    frame = frame[np.asarray(schema.rows(as_table(frame)).table.positions)]
    # The options may name columns that the model does not use.
    unused = [pl.lit(None).alias(name) for name in files.columns if name not in kinds]
    if isinstance(model.classes[0], str):
        frame = frame.with_columns(frame[schema.outcome].cast(pl.Enum(map(str, model.classes))))
    return frame.with_columns(unused)


def _warn_of_heavy_rows(model: Model, rows: pl.DataFrame) -> None:
    """In a table of counts, holding out a row holds out a whole kind of case."""
    if model.schema.weights is None:
        return
    weights = rows.get_column(model.schema.weights).to_numpy()
    if weights.max() > max(1, _HEAVY_SHARE * weights.sum()):
        warn(
            f"One row has {weights.max() / weights.sum():.0%} of the weight, and rows are held out "
            "whole, so the out-of-sample figures may be far off. If the weights are counts, write "
            "one row for each case.",
            DataWarning,
        )


def _outcomes(model: Model, rows: pl.DataFrame) -> Dataset:
    """The classes and clusters by which the rows are split, without any column."""
    labels = _codes(rows[model.schema.outcome])
    if labels.max() >= len(model.classes):  # Proportions have no classes to balance.
        labels = np.zeros_like(labels)
    clusters = None if model.schema.cluster is None else _codes(rows[model.schema.cluster])
    block = Block(Dense(np.empty((len(rows), 0))), labels, clusters=clusters)
    return MemoryDataset.of(block, int(labels.max()) + 1)


def _splits(
    outcomes: Dataset, share: float | None, n_folds: int | None, seed: int
) -> tuple[Dataset, list[Split]]:
    if n_folds is not None:
        if (folds := Folds.of(outcomes, n_folds, seed)).count < n_folds:
            units = "rows" if folds.of_cluster is None else "clusters"
            raise InputError(
                f"{folds.count:,} {units} cannot fill {n_folds:,} folds. Use fewer folds."
            )
        return folds.dealt(outcomes), folds.splits()
    most = Folds.of(outcomes, _MOST_PARTS, seed).count
    held, parts = Fraction(share or 0).limit_denominator(most).as_integer_ratio()
    if not 0 < held < parts:
        raise InputError(f"There are too few rows or clusters to hold out a share of {share:g}.")
    # Evenly spaced parts, since a small class fills only some neighbouring ones.
    is_held = np.arange(parts) * held % parts < held
    return Folds.of(outcomes, parts, seed).dealt(outcomes), [partial(holding_out, is_held)]


def _refit(model: Model, rows: pl.DataFrame, options: dict[str, Any]) -> Model:
    advice = "Use more --folds or a smaller --holdout, or merge rare classes."
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LogitryWarning)
        try:
            refit = fit(rows, **options)
        except InputError as error:
            raise InputError(
                f"A refit without the held-out rows failed: {error} {advice}"
            ) from None
    if absent := [label for label in model.classes if label not in refit.classes]:
        raise InputError(f"Every row of class {absent[0]!r} was held out. {advice}")
    return refit


def _codes(column: pl.Series) -> np.ndarray:
    return column.alias("").rank("dense").to_numpy().astype(np.int32) - 1
