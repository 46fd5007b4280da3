"""`logitry table`, `logitry compare` and `logitry pool`: one table from several saved models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console, options
from logitry.cli.styles import DOCUMENTS, Style, styling

if TYPE_CHECKING:
    from logitry.model import Model

_TABLE_EXAMPLES = """\b
Examples:
  logitry table small.json full.json --per age 10 --label lwt 'Weight (lb)'
  logitry table Crude=age.json Crude=job.json Adjusted=full.json --format html > table.html
"""
_COMPARE_EXAMPLES = """\b
Example:
  logitry compare small.json full.json
"""
_POOL_EXAMPLES = """\b
Example:
  logitry pool imputed-*.json
"""

_named_models = click.argument("paths", metavar="[NAME=]MODEL...", nargs=-1, required=True)


@click.command(cls=options.Command, epilog=_TABLE_EXAMPLES)
@_named_models
@click.option("--format", "style", **options.choice("How to print the table.", *DOCUMENTS))
@click.option("--level", **options.LEVEL)
@click.option("--per", **options.PER)
@click.option(
    "--label",
    **options.option(
        "The text for a name. Repeatable.", "NAME TEXT", type=(str, str), multiple=True
    ),
)
@click.option("--title", **options.option("The caption.", "TEXT"))
def table(
    paths: Sequence[str], style: str | None, level: float, per: Any, label: Any, title: str | None
) -> None:
    """Set the odds ratios of models side by side.

    Each is headed by its NAME, or by that of its file. Models of one NAME share a column.
    """
    import logitry

    labels, per = options.as_dict("--label", label), options.as_dict("--per", per)
    models = options.as_lists(_open(paths))
    found = logitry.table(models, labels, per=per, level=level, title=title)
    console.show(Style(style or "text").document(found))


@click.command(cls=options.Command, epilog=_COMPARE_EXAMPLES)
@_named_models
@styling
def compare(paths: Sequence[str], **given: Any) -> None:
    """Compare models of the same rows, and test each against the one before."""
    import logitry

    style = Style.take(given)
    style.show(logitry.compare(options.as_dict("The list of models", _open(paths))))


@click.command(cls=options.Command, epilog=_POOL_EXAMPLES)
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True)
@styling
@click.option("--level", **options.LEVEL)
def pool(paths: Sequence[str], level: float, **given: Any) -> None:
    """Pool the models of several imputations, by Rubin's rules."""
    import logitry

    style = Style.take(given)
    models = [(path, options.open_model(path)) for path in paths]
    style.show(logitry.pool(options.as_dict("The list of models", models), level))


def _open(arguments: Sequence[str]) -> list[tuple[str, "Model"]]:
    """Files of one name in several folders go by their whole paths."""
    stems, models = [Path(each).stem for each in dict.fromkeys(arguments)], []
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not path or os.path.exists(argument):  # noqa: PTH110  (It allows any length.)
            stem = Path(argument).stem
            name, path = stem if stems.count(stem) == 1 else argument, argument
        models.append((name, options.open_model(path)))
    return models
