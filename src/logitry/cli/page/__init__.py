"""The HTML report: one page with no scripts and no outside files, drawn in inline SVG."""

import math
from importlib.resources import files as package_files
from typing import Any

import jinja2
import polars as pl

import logitry
from logitry.cli.console import as_flags
from logitry.cli.page import charts
from logitry.cli.page.checks import run_checks
from logitry.cli.page.effects import draw_effects, has_effects
from logitry.cli.page.regions import draw_regions
from logitry.cli.page.sample import sample
from logitry.data.files import Files
from logitry.errors import recorded_warnings, some
from logitry.inference.wording import SURVEY
from logitry.model import Model
from logitry.plot.style import top_probability
from logitry.report import layout, outline
from logitry.report.document import Summary
from logitry.report.evaluation import amount, headline_figures, is_of_training_rows
from logitry.report.summary import remarks

_MOST_NAMED = 30
_MOST_TERMS = 200
_MOST_CLASSES = 30


def render(model: Model, files: Files, level: float, **decision: Any) -> str:
    with recorded_warnings() as recorded:
        evaluation = model.evaluate(files, level=level, **decision)
    training = is_of_training_rows(evaluation, model)
    # The latest warnings of a fit are its gravest: separation comes after skipped titles.
    notices = [*reversed(model.notices), *([] if training else [*files.notices, *recorded])]
    coefficients, summary = model.coefficients(level), model.summary(level)
    top = top_probability(evaluation.calibration["predicted", "observed"].to_numpy().max())
    rows = sample(model, files) if has_effects(model) else None
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": _figure, "amount": amount, "p_value": _p_value, "some": some}
    template = (package_files(__name__) / "report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        version=logitry.__version__,
        model=model,
        kind=outline.kind(model),
        facts=_facts(model, summary),
        notes=[note for note in summary.notes if note.startswith(("Reference levels", SURVEY))],
        notices=list(dict.fromkeys(map(as_flags, notices))),
        source=files.name,
        training=training,
        level=level,
        evaluation=evaluation,
        figures=headline_figures(evaluation),
        forest=charts.forest(_terms_to_show(model, coefficients)),
        most_terms=_MOST_TERMS,
        most_classes=_MOST_CLASSES,
        roc=charts.lines(evaluation.roc, "false_positive_rate", "true_positive_rate"),
        calibration=charts.lines(evaluation.calibration, "predicted", "observed", top),
        calibration_ticks=charts.ticks(0, top),
        regions=rows and draw_regions(model, rows, decision["threshold"], decision["costs"]),
        sample=rows,
        effects=rows and draw_effects(model, rows, level),
        event=outline.subject(model, 1, {}),
        splines=some(outline.curves(model), _MOST_NAMED),
        checks=run_checks(model, files, training),
        colours=charts.COLOURS,
    )


def _facts(model: Model, summary: Summary) -> list[tuple[str, str]]:
    schema = model.schema
    facts = {
        "Outcome": f"{schema.outcome}: {some(map(str, model.classes), _MOST_NAMED)}",
        "Predictors": some(list(schema.design.inputs), _MOST_NAMED),
        "Left out": some([f"{name} ({why})" for name, why in model.left_out.items()], _MOST_NAMED),
        "Weights": schema.weights,
        "Missing values": some(
            [f"{count:,} in {name}" for name, count in model.dropped.items()], _MOST_NAMED
        ),
        **dict(summary.facts),
    }
    return [(name, value) for name, value in facts.items() if value]


def _terms_to_show(model: Model, coefficients: pl.DataFrame) -> pl.DataFrame:
    """The terms in their own order; of very many, those with the largest estimates."""
    words = remarks(model)
    shown = [words.get(row, "").replace("±inf", "0 or ∞") for row in range(len(coefficients))]
    terms = coefficients.with_columns(remark=pl.Series(shown, dtype=pl.String))
    terms = terms.filter(~pl.col("term").is_in(outline.without_odds_ratio(model)))
    rank = pl.col("estimate").abs().fill_null(0).rank("ordinal", descending=True)
    return terms.with_columns(total=pl.len()).filter(rank <= _MOST_TERMS)


def _figure(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    if not 1e-3 <= abs(value) < 1e5:
        return f"{value:.1e}"
    if 0 < abs(value - 1) < 0.01:  # An odds ratio of 1.00003 per dollar must not read as 1.000.
        return layout.ratio(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def _p_value(value: float | None) -> str:
    return layout.p_value(value, 3) or "–"
