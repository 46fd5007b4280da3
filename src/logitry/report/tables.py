"""`logitry.table`: the odds ratios of several models side by side, or any frame, for a paper."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from logitry.analysis.contrasts import contrast, units
from logitry.data.encoding.predictors import Factor
from logitry.errors import InputError, some
from logitry.fitted.fitted import Fitted, fitted_in
from logitry.matrices import Array
from logitry.report import frames, layout, outline, summary
from logitry.report.document import Summary
from logitry.report.layout import Grid
from logitry.report.outline import Labels, Steps, Variable
from logitry.report.ratios import REFERENCE, in_figures, log_odds_ratios

MOST_TERMS = 2000
_CURVES = "A curve has no one odds ratio. Its p-value tests all of its terms together."
_INTERACTIONS = (
    "Beside its variables' own rows, an interaction's rows are ratios of odds ratios. Each "
    "variable's own then holds where the others are at their reference level, or zero."
)


def table(
    x: Any,
    labels: Labels | None = None,
    *,
    per: Steps | None = None,
    level: float | None = None,
    title: str | None = None,
) -> Summary:
    """A table to print, or to export with `to_markdown`, `to_latex` or `to_html`.

    x: a dict from headings to models, whose odds ratios are set side by side; one model; or a
        Polars frame, which is set whole. A list of models shares one heading, as crude odds
        ratios do.
    labels: the text for names, such as {"lwt": "Weight (lb)", "race[2]": "Black"}.
    per: the step of a number that its odds ratio is for, such as {"age": 10}.
    level: of the Wald intervals, 0.95 by default.
    title: the caption.
    """
    if title is not None and not isinstance(title, str):
        raise InputError(f"title is the text of the caption, not {title!r}.")
    if not isinstance(x, pl.DataFrame):
        return _side_by_side(_named(x), labels, per, 0.95 if level is None else level, title)
    if per is not None or level is not None:
        raise InputError("per= and level= are for a table of models. A frame is set as it is.")
    if not x.width:
        raise InputError("This frame has no columns.")
    labels = outline.checked_labels(labels, frames.names_in(x) if labels else ())
    return Summary(title or "", (), frames.grid_of(x, labels), ())


class _Entry(NamedTuple):
    """What a column says of one variable: its own cells, and those of each of its rows."""

    variable: Variable
    own: tuple[str, str]
    cells: dict[str, tuple[str, str]]


@dataclass(frozen=True)
class _Column:
    """The odds ratios of one class, from the models that share a heading."""

    heading: str
    models: Sequence[Fitted]
    k: int
    entries: dict[str, _Entry]

    @property
    def has_tests(self) -> bool:
        return any(m.inference and m.inference.covariance_factor is not None for m in self.models)

    def cells(self, variable: str, term: str | None) -> tuple[str, str]:
        if (entry := self.entries.get(variable)) is None:
            return "", ""
        return entry.own if term is None else entry.cells.get(term, ("", ""))


def _side_by_side(
    named: dict[str, list[Fitted]], labels: Any, per: Any, level: float, title: str | None
) -> Summary:
    models = [*chain(*named.values())]
    labels = outline.checked_labels(labels, outline.names_in(models))
    steps = _steps(models, per)
    columns = [
        column
        for name, group in named.items()
        for column in _columns(name, group, labels, steps, level)
    ]
    entries = [entry for column in columns for entry in column.entries.values()]
    variables = {entry.variable.name: entry.variable for entry in entries}
    ratio = f"OR ({100 * level:g}% CI)"
    header, spans = ["Variable"], [("", 1)]
    for column in columns:
        header += [ratio, "p"] if column.has_tests else ["OR"]
        spans.append((column.heading, 1 + column.has_tests))

    def line(label: str, pairs: Sequence[tuple[str, str]]) -> tuple[str, ...]:
        kept = (pair[: 1 + c.has_tests] for c, pair in zip(columns, pairs, strict=True))
        return label, *chain(*kept)

    rows: list[tuple[str, ...]] = []
    indented = set()
    for name in sorted(variables, key=lambda name: variables[name].is_interaction):
        own = [entry.variable for entry in entries if entry.variable.name == name]
        label = max(own, key=lambda each: each.is_one_row).label  # It alone tells the step.
        rows.append(line(label, [column.cells(name, None) for column in columns]))
        levels = {row.term: row.label for each in own for row in each.rows if row.label}
        for term, label in levels.items():
            indented.add(len(rows))
            rows.append(line(label, [column.cells(name, term) for column in columns]))
    totals = [line(label, [(text, "") for text in texts]) for label, texts in _totals(columns)]
    has_spans = any(name for name, _ in spans)
    grid = Grid(
        tuple(header), (*rows, *totals), 1, (*spans,) * has_spans, frozenset(indented), len(totals)
    )
    events = {name: outline.event(group[0], labels) for name, group in named.items()}
    event, *others = dict.fromkeys(events.values())
    notes = [" ".join(f"{name}: odds of {each}." for name, each in events.items())] * bool(others)
    notes += _notes(named)
    if any(not entry.variable.rows for entry in entries):
        notes.append(_CURVES)
    if any(each.is_interaction for each in variables.values()):
        notes.append(_INTERACTIONS)
    if title is None:
        title = "Odds ratios" if others else f"Odds ratios for {event}"
    return Summary(title, (), grid, tuple(notes))


def _named(x: Any) -> dict[str, list[Fitted]]:
    given = x if isinstance(x, Mapping) else {"": x}
    named = {
        str(name): [
            _model(each) for each in (group if isinstance(group, list | tuple) else [group])
        ]
        for name, group in given.items()
    }
    if not named or not all(named.values()):
        raise InputError("There is no model to set in the table.")
    if isinstance(x, list | tuple):
        raise InputError(
            'Give the models headings: {"Crude": first, "Adjusted": second} sets them side by '
            'side, and {"Crude": [first, second]} in one column.'
        )
    for name, group in named.items():
        kinds = {(m.schema.outcome, m.classes, m.schema.ordered, not m.inference) for m in group}
        if len(kinds) > 1:
            raise InputError(
                f"The models of {name!r} share a column, so they need the same outcome and "
                "classes, and must all have a penalty or none. Give each kind its own heading."
            )
        if (size := max(model.schema.design.n_columns for model in group)) > MOST_TERMS:
            raise InputError(
                f"A table of models holds up to {MOST_TERMS:,} terms, not {size:,}. Filter "
                "model.odds_ratios(), and pass that frame."
            )
    return named


def _model(given: Any) -> Fitted:
    if (model := fitted_in(given)) is None:
        is_pandas = type(given).__module__.startswith("pandas")
        raise InputError(
            "table takes a Polars frame, a model, or a dict from headings to models, not this "
            f"{'pandas ' * is_pandas}{type(given).__name__}."
            + " Convert it with polars.from_pandas."
            * is_pandas
        )
    return model


def _steps(models: list[Fitted], per: Any) -> dict[Fitted, Steps]:
    """Give each model the steps that it can take. One that none can take is refused."""
    widest = max(models, key=lambda model: len(model.terms))
    if not isinstance(per, Mapping):
        units(widest, per)
    steps: dict[Fitted, Any] = {model: {} for model in models}
    for name, step in (per or {}).items():
        for model in models:
            with suppress(InputError):
                units(model, {name: step})
                steps[model][name] = step
        if not any(name in own for own in steps.values()):
            units(next((m for m in models if name in m.schema.design.inputs), widest), {name: step})
    return steps


def _columns(
    name: str, models: list[Fitted], labels: Labels, steps: dict[Fitted, Steps], level: float
) -> list[_Column]:
    entries: dict[int, dict[str, _Entry]] = {}
    for model in models:
        variables = outline.outline(model, labels, steps[model])
        for k, values in log_odds_ratios(model, level, steps[model]).items():
            found = entries.setdefault(k, {})
            for variable in variables:
                found.setdefault(variable.name, _entry(model, k, variable, values))
    first = models[0]

    def heading(k: int) -> str:
        if first.schema.family.width == 1:
            return name
        rival = f" vs {outline.class_name(first, 0, labels)}" if 0 not in entries else ""
        return f"{name}: " * bool(name) + outline.class_name(first, k, labels) + rival

    return [_Column(heading(k), models, k, found) for k, found in entries.items()]


def _entry(model: Fitted, k: int, variable: Variable, values: Array) -> _Entry:
    if not variable.rows:
        p_value = None
        if not np.isnan(values[variable.columns, 3]).any():
            terms = (model.terms[j] for j in variable.columns)
            each = [{t if model.schema.ordered else (model.classes[k], t): 1} for t in terms]
            p_value = contrast(model, each, 0.95, joint=True)["p_value"].item()
        return _Entry(variable, ("curve", layout.p_value(p_value, 3)), {})
    cells = {
        row.term: (REFERENCE, "")
        if row.column is None
        else (in_figures(values[row.column, :3]), layout.p_value(values[row.column, 3], 3))
        for row in variable.rows
    }
    return _Entry(
        variable, cells[variable.rows[0].term] if variable.is_one_row else ("", ""), cells
    )


def _totals(columns: list[_Column]) -> list[tuple[str, list[str]]]:
    counts: dict[str, list[list[float | None]]] = {
        "Rows": [[model.n_rows or None for model in column.models] for column in columns],
        "Total weight": [[m.total_weight or None for m in column.models] for column in columns],
        "Events": [[_events(model, column.k) for model in column.models] for column in columns],
        "Sets": [[model.n_sets for model in column.models] for column in columns],
    }
    if counts["Total weight"] == counts["Rows"]:
        del counts["Total weight"]
    totals = [(label, [*map(_extent, values)]) for label, values in counts.items()]
    return [(label, texts) for label, texts in totals if any(texts)]


def _events(model: Fitted, k: int) -> float | None:
    has_one_event = not model.schema.ordered or len(model.classes) == 2
    return model.class_totals[k] if model.class_totals and has_one_event else None


def _extent(counts: list[Any]) -> str:
    """Crude models may each have dropped other incomplete rows."""
    if None in counts:
        return ""
    return " to ".join(dict.fromkeys(map(summary.count, (min(counts), max(counts)))))


def _notes(named: dict[str, list[Fitted]]) -> list[str]:
    """Each note once, after the headings that it applies to unless that is all of them."""
    owners: dict[str, dict[str, None]] = {}
    for name, models in named.items():
        notes = [note for model in models for note in (*_methods(model), *summary.caveats(model))]
        counts = Counter(each.name for model in models for each in outline.outline(model, {}, {}))
        if repeated := [variable for variable, count in counts.items() if count > 1]:
            notes.append(f"Of the models that hold {some(repeated, 8)}, the first is shown.")
        for note in notes:
            owners.setdefault(note, {})[name] = None
    paragraphs: dict[str, list[str]] = {}
    for note, names in owners.items():
        lead = "" if len(names) == len(named) else f"{', '.join(names)}: "
        paragraphs.setdefault(lead, []).append(note)
    return [lead + " ".join(notes) for lead, notes in paragraphs.items()]


def _methods(model: Fitted) -> list[str]:
    notes = [f"Fitted by {summary.method(model)}."] if model.alpha or model.firth else []
    notes += ["The odds are taken to be proportional."] * model.schema.ordered
    if model.schema.within is not None:
        notes.append(f"Conditional on the sets of {model.schema.within}.")
    if survey := model.schema.survey:
        notes.append(f"The survey design has {summary.design(survey)}.")
        notes += ["Rows and events are unweighted."] * (survey.weights is not None)
    if kind := summary.standard_errors(model):
        notes.append(f"Standard errors are {'clustered ' * bool(model.schema.cluster)}{kind}.")
    if model.schema.offset:
        notes.append(f"With the offset {', '.join(model.schema.offset)}.")
    variables = [each for each in outline.outline(model, {}, {}) if not each.is_interaction]
    if names := outline.divided(model, variables):
        notes.append(f"No one row is the whole effect of {some(names, 8)}.")
    predictors = getattr(model.schema.design, "predictors", ())
    factors = {each.name for each in predictors if isinstance(each, Factor)}
    if any(len(each.rows) == len(each.columns) > 1 for each in variables if each.name in factors):
        notes.append("Where no level is the reference, compare the levels with one another.")
    return notes
