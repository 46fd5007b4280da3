"""`logitry predict`: one line out for each row in, a chunk at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console, options
from logitry.errors import DataWarning, InputError, warn

if TYPE_CHECKING:
    import polars as pl

    from logitry.analysis.contributions import Reasons
    from logitry.data.files import Files
    from logitry.model import Model

_MOST_REASONS = 100
_EXAMPLES = """\b
Examples:
  logitry predict model.json new.csv --keep id -o scored.csv
  logitry predict model.json 'parts/*.parquet' -o scored.parquet
  logitry predict model.json new.csv --cost yes no 5
  logitry predict model.json new.csv --reasons 4 --reasons-for bad
"""


@click.command(cls=options.Command, epilog=_EXAMPLES)
@options.model_argument
@options.files_argument
@click.option(
    "-o", "--output", metavar="FILE", help="Write .csv, .tsv or .parquet, not to the screen."
)
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column. Repeatable.")
@click.option(
    "--intervals",
    metavar="LEVEL",
    type=options.SHARE,
    help="Add a confidence interval for each probability, such as 0.95.",
)
@click.option(
    "--reasons",
    metavar="N",
    type=click.IntRange(1, _MOST_REASONS),
    help="Name the N variables that most favour a class, against the average training row.",
)
@click.option(
    "--reasons-for",
    metavar="CLASS",
    help="That class. By default the second of two, the highest if ordered, or else the predicted.",
)
@click.option(
    "--escape-formulas/--no-escape-formulas",
    default=True,
    help="Put ' before text that a spreadsheet would run as a formula (default on).",
)
@options.deciding
@options.reading
def predict(
    model_path: str,
    sources: Sequence[str],
    output: str | None,
    keep: Sequence[str],
    intervals: float | None,
    reasons: int | None,
    reasons_for: str | None,
    escape_formulas: bool,
    **given: Any,
) -> None:
    """Predict the class and the probabilities of each row."""
    from logitry.analysis.contributions import Reasons
    from logitry.data.files.writing import WRITABLE, write_table

    decision = options.decision(given)
    if intervals and decision["unknown"] == "ignore":
        raise click.UsageError("An unseen level has no interval: drop --intervals or --unknown.")
    if reasons_for is not None and not reasons:
        raise click.UsageError("--reasons-for needs --reasons, with how many to give.")
    suffix = Path(output or "").suffix.lower()
    if suffix not in WRITABLE:
        raise click.UsageError(f"The output must end in .csv, .tsv or .parquet, unlike {output}.")
    model, files = options.open_model(model_path), options.open_files(sources, given)
    options.check_output(output, files, model_path)
    ranking = Reasons.of(model, reasons, reasons_for, decision["unknown"]) if reasons else None
    frames = _predictions(model, files, list(dict.fromkeys(keep)), intervals, ranking, **decision)
    with console.writing(output) as file:
        write_table(frames, file, suffix, escape_formulas=escape_formulas)
    if ranking and ranking.toward is not None and reasons_for is None:
        favoured = model.classes[ranking.toward]
        console.tell(f"The reasons are those for {favoured!r}. --reasons-for names another class.")
    if output not in (None, "-"):
        console.tell(f"Wrote the predictions to {output}.")


def _predictions(
    model: "Model",
    files: "Files",
    keep: list[str],
    level: float | None,
    reasons: "Reasons | None",
    threshold: float | None,
    costs: Any,
    unknown: Any,
) -> Iterator["pl.DataFrame"]:
    import numpy as np
    import polars as pl

    from logitry.data.source import located
    from logitry.data.tables.table import as_table
    from logitry.fitted.estimable import Caveats
    from logitry.fitted.prediction import Decision, Rule, predict_table, rivals_in
    from logitry.fitted.rows import open_rows

    rule, classes = Rule.of(model.classes, threshold, costs), pl.Series(model.classes)
    schema, needed = model.schema, list(model.schema.kinds())
    caveats, n_rows, n_incomplete = Caveats(), 0, 0
    rivals = None
    if schema.within is not None:
        rivals = rivals_in(model, open_rows(schema, located(files, {}), labelled=False), unknown)
    predicted = partial(predict_table, schema, model._parameters, unknown=unknown, rivals=rivals)
    for chunk in _chunks(model, files, keep, reasons.row_bytes if reasons else 0):
        table = as_table(chunk, needed).starting_at(n_rows)
        # The methods of a model would warn of each chunk, and not of the total.
        log_proba = predicted(schema.family.log_probabilities, table=table)
        caveats += Caveats.of(schema, model._redundant, unknown, table)
        incomplete = np.isnan(log_proba[:, 0])
        winners = rule.decide(log_proba)
        if rivals and threshold is None and costs is None:
            is_top = predicted(Decision(np.arange(2), schema.family, None), table=table) == 1
            winners = is_top.astype(int)
        decided = pl.Series(winners).set(pl.Series(incomplete), None)
        columns = [
            *(_as_kept(chunk[name]) for name in keep),
            classes.gather(decided).alias("prediction"),
        ]
        for label, each in zip(model.classes, np.exp(log_proba).T, strict=True):
            columns.append(pl.Series(f"p_{label}", each, nan_to_null=True))
        if level is not None:
            columns += _intervals(model, model.probability_intervals(table, level))
        if reasons:
            columns += reasons(table, log_proba, winners)
        name, count = Counter(column.name for column in columns).most_common(1)[0]
        if count > 1:
            raise InputError(f"Cannot keep {name!r}: the output has its own column of that name.")
        yield pl.DataFrame(columns)
        n_rows, n_incomplete = n_rows + chunk.height, n_incomplete + int(incomplete.sum())
    caveats.warn(schema)
    if n_incomplete:
        roles = "a predictor" if schema.design.required else "the offset or the set"
        remedy = " To score them, fit with missing='indicator'." * bool(schema.design.required)
        warn(
            f"No prediction for {n_incomplete:,} of {n_rows:,} rows, where {roles} is missing."
            + remedy,
            DataWarning,
        )


def _chunks(
    model: "Model", files: "Files", keep: list[str], more_bytes: int
) -> Iterator["pl.DataFrame"]:
    """The rows, in chunks that are still small once they are encoded and predicted."""
    from logitry.data.source import fits_in_memory
    from logitry.data.streamed import spans
    from logitry.fitted.rows import row_bytes

    files.read_as_fitted(model.schema)
    kinds = dict.fromkeys(keep, "verbatim") | model.schema.kinds()
    budget, spill = files.resources.limited(), not fits_in_memory(files, files.resources)
    most_rows = budget.most_rows(row_bytes(model.schema) + more_bytes)
    chunks = files.chunks(list(kinds), kinds, budget.chunk_bytes, keep_empty_rows=True, spill=spill)
    return (chunk[span] for chunk in chunks for span in spans(chunk.height, most_rows))


def _as_kept(column: "pl.Series") -> "pl.Series":
    """Whether the reader coded some labels must not show in the output."""
    import polars as pl

    return column.cast(pl.String) if isinstance(column.dtype, pl.Categorical) else column


def _intervals(model: "Model", intervals: "pl.DataFrame") -> list["pl.Series"]:
    """From a line for each row and class, to two columns for each class."""
    classes = [model.classes[k] for k in model.schema.family.reported]
    return [
        intervals[f"ci_{end}"].gather_every(len(classes), k).alias(f"p_{label}_{end}")
        for k, label in enumerate(classes)
        for end in ("low", "high")
    ]
