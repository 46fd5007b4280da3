"""`logitry evaluate` and `logitry report`: how a saved model does on labelled rows."""

from collections.abc import Sequence
from typing import Any

import click

from logitry.cli import console, options

_EVALUATE_EXAMPLES = """\b
Examples:
  logitry evaluate model.json test.csv
  logitry evaluate model.json test.csv --threshold 0.2 --json
  logitry evaluate model.json test.csv --cost yes no 5
"""
_REPORT_EXAMPLES = """\b
Example:
  logitry report model.json test.csv -o report.html
"""


@click.command(cls=options.Command, epilog=_EVALUATE_EXAMPLES)
@options.model_argument
@options.files_argument
@click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")
@click.option("--level", **options.LEVEL)
@options.deciding
@options.reading
def evaluate(
    model_path: str, sources: Sequence[str], as_json: bool, level: float, **given: Any
) -> None:
    """Measure a model on rows whose outcome is known."""
    from logitry.report.evaluation import is_of_training_rows

    decision = options.decision(given)
    model = options.open_model(model_path)
    evaluation = model.evaluate(options.open_files(sources, given), level=level, **decision)
    training = is_of_training_rows(evaluation, model)
    if as_json:
        console.show(console.as_json({"training_rows": training} | evaluation.to_dict()))
        return
    if training:
        console.show("These are the training rows: new rows will tend to do worse.\n")
    console.show(evaluation)


@click.command(cls=options.Command, epilog=_REPORT_EXAMPLES)
@options.model_argument
@options.files_argument
@click.option("-o", "--output", metavar="FILE", required=True, help="The HTML file to write.")
@click.option("--level", **options.LEVEL)
@options.deciding
@options.reading
def report(
    model_path: str, sources: Sequence[str], output: str, level: float, **given: Any
) -> None:
    """Write a self-contained HTML page about a model and its performance."""
    from logitry.cli.page import render

    decision = options.decision(given)
    model, files = options.open_model(model_path), options.open_files(sources, given)
    options.check_output(output, files, model_path)
    options.refuse_table_name(output, "an HTML page")
    page = render(model, files, options.check_level(level, model), **decision)
    with console.writing(output) as file:
        file.write(page.encode(errors="replace"))
    if output != "-":
        console.tell(f"Wrote the report, an HTML page, to {output}.")
