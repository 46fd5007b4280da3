"""`logitry summary`, and the presentation of a model that it shares with `logitry fit`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console, options, tables
from logitry.cli.styles import Style, styling
from logitry.cli.tables import Tables

if TYPE_CHECKING:
    import polars as pl

    from logitry.data.files import Files
    from logitry.model import Model
    from logitry.report.evaluation import Evaluation

_EXAMPLES = """\b
Examples:
  logitry summary model.json --format latex > table.tex
  logitry summary model.json --odds-ratios --per age 10 --contrast 'job[a] - job[b]'
  logitry summary model.json train.csv --lr-tests --margins --at age 30 --at age 60 --by job
  logitry summary model.json train.csv --diagnostics --format csv > rows.csv
"""
_FACTS = (
    *("n_rows", "n_dropped", "dropped", "left_out", "class_totals"),
    *("n_sets", "n_uninformative_sets"),
    *("log_likelihood", "residual_deviance", "residual_df", "aic", "bic"),
    *("alpha", "l1_ratio", "firth", "training_error_rate", "baseline_error_rate"),
    *("group_lasso", "at_limit", "class_weights"),
)


def presenting(command: Callable[..., None]) -> Callable[..., None]:
    level = options.group("What to print", {"--level": options.LEVEL})
    return styling(level(tables.from_model(tables.from_rows(command))))


@dataclass(frozen=True)
class Presentation:
    """What the user asked to see of a model."""

    style: Style
    level: float
    tables: Tables

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Presentation":
        style, wanted = Style.take(given), Tables.take(given)
        if style.name == "csv" and len(wanted.names) > 1:
            raise click.UsageError("--format csv holds one table. Ask for one, or use --json.")
        return cls(style, given.pop("level"), wanted)

    def prepare(
        self, model: "Model", files: "Files | None", **tests: "Evaluation"
    ) -> Callable[[], None]:
        """Do all that can fail, and return what prints it. `tests` are out of sample, by name."""
        has_interval = any(tested.optimism is None for tested in tests.values())
        level = self.level if has_interval else options.check_level(self.level, model)
        extras = self.tables.of(model, files, level)
        if self.style.name == "csv":
            (table,) = extras.values() or [model.coefficients(level)]
            return partial(self.style.show, table)
        if self.style.name == "json":
            result = self._as_dict(model) | {name: each.to_dicts() for name, each in extras.items()}
            result |= {name: each.to_dict() for name, each in tests.items()}
            return partial(console.show, console.as_json(result))
        return partial(console.show, self._as_text(model, extras, tests))

    def _as_dict(self, model: "Model") -> dict[str, Any]:
        report = asdict(model.report) if model.report else {}
        report.pop("history", None)
        return {
            "outcome": model.schema.outcome,
            "classes": model.classes,
            "family": model.family,
            "status": report.get("status"),
            **{name: getattr(model, name) for name in _FACTS},
            "report": report or None,
            "warnings": [console.as_flags(notice) for notice in model.notices],
            "coefficients": model.coefficients(self.level).to_dicts(),
        }

    def _as_text(
        self, model: "Model", extras: dict[str, "pl.DataFrame"], tests: dict[str, "Evaluation"]
    ) -> str:
        style, summary = self.style, model.summary(self.level)
        # Standard error has the warnings already, but a table for a document must carry its own.
        notes = (
            note for note in summary.notes if style.name != "text" or note not in model.notices
        )
        parts = [style.document(replace(summary, notes=tuple(notes)))]
        for name, table in extras.items():
            if model._df and {"z", "t", "p_value"} & {*table.columns} == {"z", "p_value"}:
                table = table.rename({"z": "t"})  # As a survey's summary heads it.
            parts += [style.remark(self.tables.title(name)), style.table(table)]
        if model.training_error_rate is not None:
            baseline = "of sets; guessing" if model.n_sets else "majority baseline"
            parts.append(
                style.remark(
                    f"Training error rate: {model.training_error_rate:.1%} "
                    f"({baseline} {model.baseline_error_rate:.1%})"
                )
            )
        for tested in tests.values():
            from logitry.report.evaluation import figures_as_text

            parts.append(
                style.remark(f"Out of sample, from {tested.method}:\n{figures_as_text(tested)}")
            )
        return "\n\n".join(part.rstrip() for part in parts)


@click.command(cls=options.Command, epilog=_EXAMPLES)
@options.model_argument
@click.argument("sources", metavar="[FILE...]", nargs=-1)
@presenting
@options.reading
def summary(model_path: str, sources: Sequence[str], **given: Any) -> None:
    """Print the coefficients of a saved model, and further tables.

    A model holds no rows, so some tables also need the training FILE.
    """
    presentation = Presentation.take(given)
    reads = any(value not in (None, (), False) for value in given.values())
    readers = presentation.tables.needing_rows
    if readers and not sources:
        flag = tables.as_flag(readers[0])
        raise click.UsageError(f"{flag} needs rows, such as the training data. Name a FILE too.")
    if (sources or reads) and not readers:
        flags = (tables.as_flag(name) for name, kind in tables.KINDS.items() if kind.needs_rows)
        raise click.UsageError(f"Data is read only for one of {', '.join(flags)}.")
    model = options.open_model(model_path)
    files = options.open_files(sources, given) if sources else None
    show = presentation.prepare(model, files)
    for notice in () if presentation.style.name == "json" else model.notices:
        if files is None or notice not in files.notices:
            console.tell(console.as_flags(notice), "When fitted:", "cyan")
    show()
