"""`logitry fit`."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console, fit_options, options
from logitry.cli.summary import Presentation, presenting
from logitry.cli.tables import as_flag
from logitry.errors import InputError

if TYPE_CHECKING:
    from logitry.data.files import Files
    from logitry.model import Model
    from logitry.report.evaluation import Evaluation

_EXAMPLES = """\b
Examples:
  logitry fit penguins.csv --target sex
  logitry fit loans.xlsx --formula 'default ~ log(income) + age * job' -o model.json
  logitry fit loans.csv --target default --alpha cv --l1-ratio 1 --holdout 0.2
  logitry fit loans.csv --target default --bootstrap 200 --wald-tests --goodness-of-fit
  logitry fit 'logs/*.csv.gz' --target clicked --memory-limit 500MB --json
"""
# Each flag for out-of-sample figures, with their name in JSON.
_SCHEMES = {"holdout": "holdout", "folds": "cross_validation", "bootstrap": "bootstrap"}
# A smaller file is done before anyone could read its progress.
_PROGRESS_BYTES = 20 << 20
# A smaller table is read in no time. A larger one would hold up any complaint about the options.
_READ_AHEAD_BYTES = range(16 << 20, 1 << 30)


@click.command(cls=options.Command, epilog=_EXAMPLES)
@options.files_argument
@click.option("-o", "--output", metavar="FILE", help="Save the model, as JSON.")
@fit_options.columns
@fit_options.estimation
@fit_options.design
@fit_options.testing
@presenting
@options.reading
@fit_options.solving
def fit(sources: Sequence[str], output: str | None, **given: Any) -> None:
    """Fit a model to a table, and print its coefficients."""
    presentation = Presentation.take(given)
    scheme = {name: value for name in _SCHEMES if (value := given.pop(name))}
    _check_usage(given, output, scheme, presentation)
    if given["threads"] and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(given["threads"])  # It reads this once, as it loads.
    files = options.open_files(sources, given)
    options.check_output(output, files)
    options.refuse_table_name(output, "a model in JSON")
    model, tested = _fit(files, given, scheme, presentation.level)
    tests = {_SCHEMES[name]: tested for name in scheme if tested}
    show = presentation.prepare(model, files, **tests)
    # After all that can fail, so that a failed command leaves an older model in place.
    if output:
        model.save(output)
    show()
    if output:
        console.tell(f"Saved the model to {output}.")


def _fit(
    files: "Files", given: dict[str, Any], scheme: dict[str, Any], level: float
) -> tuple["Model", "Evaluation | None"]:
    from logitry.data.source import fits_in_memory

    scheduler, keywords = given.pop("scheduler"), _keywords(given, files)
    is_local = not scheduler and fits_in_memory(files, files.resources)
    if scheme and not is_local:
        raise InputError(
            f"--{min(scheme)} needs every row in the memory of this process, which "
            f"{'--scheduler rules out' if scheduler else 'the memory limit does not allow'}. "
            "Keep a test file aside for logitry evaluate."
        )
    if is_local and files.size in _READ_AHEAD_BYTES:
        _read_while_importing(files, keywords)
    if scheme:
        from logitry.fitting.out_of_sample import Scheme, fit_and_validate

        interval: dict[str, Any] = {} if "bootstrap" in scheme else {"level": level}
        seed = keywords.pop("seed", None)
        return fit_and_validate(files, Scheme(**scheme | interval, seed=seed), **keywords)
    from logitry import fitting
    from logitry.datasets.cluster import connect

    with connect(scheduler) if scheduler else nullcontext() as client:
        sent = copy(files)
        sent.resources = replace(files.resources, client=client)
        return fitting.fit(sent if client else files, **keywords), None


def _read_while_importing(files: "Files", keywords: dict[str, Any]) -> None:
    """Polars parses without the interpreter, which can load the solvers in the meantime."""
    from logitry.data.learning.request import Request
    from logitry.datasets.dataset import keep_freed_memory

    keep_freed_memory()
    load = partial(import_module, "logitry.fitting")  # A failure comes again later.
    if isinstance(keywords.get("cv"), str):
        keywords = keywords | {"cluster": keywords["cv"]}
    files.read_ahead(Request.of(files.columns, keywords).kinds(), meanwhile=load)


def _check_usage(
    given: dict[str, Any], output: str | None, scheme: dict[str, Any], presentation: Presentation
) -> None:
    mistakes = {
        "Give the outcome with --target COLUMN, or a --formula; exactly one of them.": (
            (given["target"] is None) == (given["formula"] is None)
        ),
        f"Give --{' or --'.join(list(scheme)[:2])}, not both.": len(scheme) > 1,
        "--seed draws the rows for --holdout, --folds, --bootstrap or --alpha cv; give one.": (
            given["seed"] is not None and not scheme and not isinstance(given["alpha"], str)
        ),
        "--format csv holds one table, and no out-of-sample figures. Use --json.": (
            scheme and presentation.style.name == "csv"
        ),
        "A model is saved to a file, not to standard output. --json prints its figures.": (
            output in ("-", "")
        ),
    }
    if message := next((message for message, made in mistakes.items() if made), None):
        raise click.UsageError(message)


def _keywords(given: dict[str, Any], files: "Files") -> dict[str, Any]:
    """The options that were given, so that `logitry.fit` alone owns the defaults."""
    keywords = {name: value for name, value in given.items() if value not in (None, ())}
    if "limits" in keywords:
        keywords["limits"] = [(name, ends) for name, *ends in keywords["limits"]]
    if "class_weight" in keywords:
        keywords["class_weight"] = _class_weights(keywords["class_weight"])
    for name in ("penalty_factor", "limits", "monotone", "class_weight"):
        if isinstance(pairs := keywords.get(name), tuple | list):
            keywords[name] = options.as_dict(as_flag(name), pairs)
    if "start" in keywords:
        from logitry.model import load

        keywords["start"] = load(keywords["start"])
    if re.fullmatch("-?[0-9]{1,18}", keywords.get("cv", "")):
        keywords["cv"] = int(keywords["cv"])
    keywords.setdefault("progress", sys.stderr.isatty() and files.size > _PROGRESS_BYTES)
    return keywords


def _class_weights(given: tuple[str, ...]) -> Any:
    if given == ("balanced",):
        return "balanced"
    try:
        return [(label, float(weight)) for label, weight in (text.rsplit("=", 1) for text in given)]
    except ValueError:
        raise click.UsageError(
            "--class-weight is balanced, or CLASS=WEIGHT such as bad=5."
        ) from None
