"""The arguments and options that several commands share."""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console
from logitry.errors import InputError

if TYPE_CHECKING:
    from logitry.data.files import Files
    from logitry.model import Model

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".jsonl", ".dta", ".sav", ".sas7bdat"),
    *(".gz", ".zip", ".bz2", ".xz", ".zst"),
)


class Number(click.FloatRange):
    """Click's ranges let NaN through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


class Grouped(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click would keep the last value of a repeated option, and drop the others in silence.
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for param, count in Counter(given).items():
            if (
                count > 1
                and isinstance(param, click.Option)
                and not (param.multiple or param.is_flag)
            ):
                raise click.UsageError(f"{param.opts[-1]} can be given only once.", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(getattr(param, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def group(heading: str, options: dict[str, dict[str, Any]]) -> Decorator:
    """Add options under one heading. Each key is an option's declarations, spaced apart."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for names, settings in reversed(options.items()):
            command = click.option(*names.split(), cls=Grouped, heading=heading, **settings)(
                command
            )
        return command

    return decorate


def option(text: str, metavar: str | None = None, **settings: Any) -> dict[str, Any]:
    return {"help": text, "metavar": metavar, **settings}


def flag(text: str) -> dict[str, Any]:
    return {"help": text, "is_flag": True}


def choice(text: str, *values: str) -> dict[str, Any]:
    return {"help": text, "type": click.Choice(values)}


model_argument = click.argument("model_path", metavar="MODEL")
files_argument = click.argument("sources", metavar="FILE...", nargs=-1, required=True)
SHARE = Number(0, 1, min_open=True, max_open=True)
LEVEL = option("Confidence level of intervals (default 0.95).", "L", type=SHARE, default=0.95)
PER = option(
    "Give the odds ratio of this step in a number. Repeatable.",
    "VARIABLE STEP",
    type=(str, Number()),
    multiple=True,
)

reading = group(
    "Reading files",
    {
        "--input-format format": choice(
            "The kind of file.",
            "csv",
            "xlsx",
            "parquet",
            "jsonl",
            "svmlight",
            "stata",
            "spss",
            "sas",
        ),
        "--delimiter": option("Between cells: a character, tab or space.", "CHAR"),
        "--decimal": choice("The decimal mark.", ".", ","),
        "--encoding": option("Such as cp1251 or shift_jis.", "NAME"),
        "--sheet": option("A workbook's sheet, by name or number.", "SHEET"),
        "--header-row": option("The line of column names; 0 if none.", "N", type=int),
        "--na": option(
            "A marker of missing values; '' for none in text columns. Repeatable.",
            "TEXT",
            multiple=True,
        ),
        "--numeric": option(
            "Read as numbers, even with leading zeros or value labels. Repeatable.",
            "COLUMN",
            multiple=True,
        ),
        "--keep-case": flag("Keep labels apart that differ only in case."),
        "--memory-limit": option("Stream from disk to stay within this, such as 500MB.", "SIZE"),
    },
)

deciding = group(
    "Deciding",
    {
        "--threshold": option(
            "Predict the second of two classes above this probability.", "P", type=Number(0, 1)
        ),
        "--cost cost": option(
            "Decide for the least expected cost. Other mistakes cost 1. Repeatable.",
            "ACTUAL PREDICTED COST",
            type=(str, str, Number()),
            multiple=True,
        ),
        "--unknown": choice(
            "What to do with a level that the model never saw (default error).", "error", "ignore"
        )
        | {"default": "error"},
    },
)


def as_lists(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    lists: dict[Any, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return lists


def as_dict(subject: str, pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """A plain dict would keep only the last value of a name, in silence."""
    lists = as_lists(pairs)
    if repeated := [name for name, values in lists.items() if len(values) > 1]:
        raise click.UsageError(f"{subject} names {repeated[0]!r} twice.")
    return {name: value for name, (value,) in lists.items()}


def decision(options: dict[str, Any]) -> dict[str, Any]:
    """Take the deciding options out of a command's, as keywords for the model's methods."""
    costs = as_dict("--cost", ((each[:2], each[2]) for each in dict.fromkeys(options.pop("cost"))))
    threshold = options.pop("threshold")
    if costs and threshold is not None:
        raise click.UsageError("Give --threshold or --cost, not both.")
    return {"threshold": threshold, "costs": costs or None, "unknown": options.pop("unknown")}


def open_files(sources: Sequence[str], options: dict[str, Any]) -> "Files":
    """Take the reading options out of a command's, and open the files with them."""
    from logitry.data.files import Files, ReadOptions
    from logitry.datasets import ONE_THREAD

    given = {field.name: options.pop(field.name) for field in fields(ReadOptions)}
    given["na"] = given["na"] or None
    try:
        read_options, resources = (
            ReadOptions(**given),
            ONE_THREAD.within(options.pop("memory_limit")),
        )
    except InputError as error:
        raise click.UsageError(str(error)) from None
    if "-" in sources and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("'-' is standard input, but nothing is piped into it.")
    files = Files(sources, read_options, resources)
    console.never_respell(files.columns)
    return files


def open_model(path: str) -> "Model":
    from logitry.model import load

    model = load(path)
    console.never_respell(model.schema.kinds())
    return model


def check_level(level: float, model: "Model") -> float:
    if level != LEVEL["default"] and model.inference is None:
        raise click.UsageError("--level is for intervals, which a penalised model does not have.")
    return level


def refuse_table_name(output: str | None, what: str) -> None:
    """A slip such as `-o test.csv` must not put a model or a page in the place of data."""
    if output and Path(output).suffix.lower() in _TABLE_SUFFIXES:
        raise click.UsageError(f"The output is {what}, but {output} is the name of a table.")


def check_output(output: str | None, files: "Files | None", *other_inputs: str) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if output in (None, "-"):
        return
    target = Path(str(output)).expanduser()
    if target.is_dir():
        raise click.UsageError(f"The output {output} is a folder. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {target.parent}.")
    if not target.is_file():
        return
    paths = [*map(str, files.paths if files else ()), *other_inputs]
    inputs = [Path(path).expanduser().stat() for path in paths]
    with suppress(AttributeError, OSError, ValueError):
        inputs.append(os.fstat(sys.stdin.fileno()))
    if any(os.path.samestat(target.stat(), each) for each in inputs):
        raise click.UsageError(f"The output {output} is also an input. Choose another name.")
