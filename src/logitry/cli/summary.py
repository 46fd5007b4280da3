"""`logitry summary`, and the presentation of a model that it shares with `logitry fit`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console, options

if TYPE_CHECKING:
    import polars as pl

    from logitry.data.files import Files
    from logitry.model import Model

_EXAMPLES = """\b
Examples:
  logitry summary model.json
  logitry summary model.json --format latex > table.tex
  logitry summary model.json train.csv --lr-tests --marginal-effects
"""
_TITLES = {
    "profile_intervals": "Profile-likelihood intervals",
    "lr_tests": "Likelihood-ratio tests",
    "marginal_effects": "Average marginal effects",
}

presenting = options.group(
    "What to print",
    {
        "--json as_json": options.flag("Print strict JSON."),
        "--format style": options.choice("How to print tables.", "text", "markdown", "latex"),
        "--level": options.LEVEL,
        "--profile-intervals": options.flag("Add profile-likelihood intervals."),
        "--lr-tests": options.flag("Add a likelihood-ratio test of each variable."),
        "--marginal-effects": options.flag("Add the average marginal effects."),
    },
)


@dataclass(frozen=True)
class Presentation:
    """What the user asked to see of a model. `extras` are the tables that need rows."""

    as_json: bool
    style: str
    level: float
    extras: list[str]

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Presentation":
        as_json, style = given.pop("as_json"), given.pop("style")
        if as_json and style:
            raise click.UsageError("Give --json or --format, not both.")
        extras = [name for name in _TITLES if given.pop(name)]
        return cls(as_json, style or "text", given.pop("level"), extras)

    def as_dict(self, model: "Model", files: "Files | None") -> dict[str, Any]:
        report = asdict(model.report) if model.report else {}
        report.pop("history", None)
        facts = ("n_rows", "n_dropped", "dropped", "left_out", "log_likelihood", "aic", "bic")
        settings = ("alpha", "l1_ratio", "firth", "training_error_rate", "baseline_error_rate")
        return {
            "outcome": model.schema.outcome,
            "classes": model.classes,
            "status": report.get("status"),
            **{name: getattr(model, name) for name in (*facts, *settings)},
            "report": report or None,
            "warnings": [console.as_flags(notice) for notice in model.notices],
            "coefficients": model.coefficients(options.check_level(self.level, model)).to_dicts(),
            **{name: table.to_dicts() for name, table in self._extras(model, files).items()},
        }

    def as_text(self, model: "Model", files: "Files | None") -> str:
        from logitry.report.summary import render_table

        summary = model.summary(options.check_level(self.level, model))
        # Standard error has the warnings already, but a table for a document must carry its own.
        notes = (
            note for note in summary.notes if self.style != "text" or note not in model.notices
        )
        summary = replace(summary, notes=tuple(map(console.as_flags, notes)))
        parts = [str(summary) if self.style == "text" else getattr(summary, f"to_{self.style}")()]
        for name, table in self._extras(model, files).items():
            parts += [self.remark(_TITLES[name]), render_table(table, self.style)]
        if model.training_error_rate is not None:
            parts.append(
                self.remark(
                    f"Training error rate: {model.training_error_rate:.1%} "
                    f"(majority baseline {model.baseline_error_rate:.1%})"
                )
            )
        return "\n\n".join(part.rstrip() for part in parts)

    def remark(self, text: str) -> str:
        """Our own words beside the tables, in a form that cannot break the document."""
        if self.style == "latex":
            return "\n".join(f"% {line}" for line in text.splitlines())
        return f"```text\n{text}\n```" if self.style == "markdown" and "\n" in text else text

    def _extras(self, model: "Model", files: "Files | None") -> dict[str, "pl.DataFrame"]:
        return {
            name: getattr(model, name)(files, *([] if name == "lr_tests" else [self.level]))
            for name in self.extras
        }


@click.command(cls=options.Command, epilog=_EXAMPLES)
@options.model_argument
@click.argument("sources", metavar="[FILE...]", nargs=-1)
@presenting
@options.reading
def summary(model_path: str, sources: Sequence[str], **given: Any) -> None:
    """Print the coefficients of a saved model.

    Profile intervals, likelihood-ratio tests and marginal effects also need the training FILE.
    """

    presentation = Presentation.take(given)
    reads = any(value not in (None, (), False) for value in given.values())
    if presentation.extras and not sources:
        flag = presentation.extras[0].replace("_", "-")
        raise click.UsageError(f"--{flag} needs the training data: name its file after MODEL.")
    if (sources or reads) and not presentation.extras:
        raise click.UsageError(
            "Data is read only for --profile-intervals, --lr-tests or --marginal-effects."
        )
    model = options.open_model(model_path)
    files = options.open_files(sources, given) if sources else None
    if presentation.as_json:
        console.show(console.as_json(presentation.as_dict(model, files)))
        return
    text = presentation.as_text(model, files)
    for notice in model.notices:
        if files is None or notice not in files.notices:
            console.tell(console.as_flags(notice), "When fitted:", "cyan")
    console.show(text)
