"""The forms in which tables are printed."""

import html
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from logitry.cli import console, options

if TYPE_CHECKING:
    import polars as pl

    from logitry.report.document import Summary

DOCUMENTS = ("text", "markdown", "latex", "html")

styling = options.group(
    "What to print",
    {
        "--json as_json": options.flag("Print strict JSON."),
        "--format style": options.option(
            "text (default), markdown, latex, html, or csv for one table alone.",
            "FORMAT",
            type=click.Choice([*DOCUMENTS, "csv"]),
        ),
    },
)


@dataclass(frozen=True)
class Style:
    name: str  # One of the `DOCUMENTS`, "csv" or "json".

    @classmethod
    def take(cls, given: dict[str, Any]) -> "Style":
        as_json, name = given.pop("as_json"), given.pop("style")
        if as_json and name:
            raise click.UsageError("Give --json or --format, not both.")
        return cls("json" if as_json else name or "text")

    def show(self, table: "pl.DataFrame") -> None:
        """Print a table that is the whole result."""
        from logitry.data.files.writing import write_table

        if self.name == "csv":
            with console.writing(None) as file:
                write_table(iter([table]), file, ".csv", escape_formulas=True)
        else:
            console.show(
                console.as_json(table.to_dicts()) if self.name == "json" else self.table(table)
            )

    def table(self, table: "pl.DataFrame") -> str:
        from logitry.report.document import render_table

        return render_table(table, self.name)

    def document(self, summary: "Summary") -> str:
        summary = replace(summary, notes=tuple(map(console.as_flags, summary.notes)))
        return str(summary) if self.name == "text" else getattr(summary, f"to_{self.name}")()

    def remark(self, text: str) -> str:
        """Our own words beside the tables, in a form that cannot break the document."""
        if self.name == "latex":
            return "\n".join(f"% {line}" for line in text.splitlines())
        if self.name == "html":
            tag = "pre" if "\n" in text else "p"
            return f"<{tag}>{html.escape(text)}</{tag}>"
        return f"```text\n{text}\n```" if self.name == "markdown" and "\n" in text else text
