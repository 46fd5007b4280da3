"""The fit as a table to read or publish."""

import html
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from logitry.analysis.tables import PENALISED, coefficients
from logitry.data.tables.table import OUTCOME
from logitry.fitted.fitted import Fitted
from logitry.inference import FEW_CLUSTERS, MAX_COEFFICIENTS, Inference, wording
from logitry.report import layout
from logitry.report.layout import Grid

MAX_ROWS = 500
# LaTeX never breaks a table, and drops what runs off the page. This many rows leave room for notes.
_PAGE_ROWS = 36
_HEADINGS = {
    "std_error": "Std. error",
    "z": "z",
    "df": "df",
    "p_value": "p",
    "ci_low": "CI low",
    "ci_high": "CI high",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, show it in a notebook, or call `to_markdown`, `to_latex` or `to_html`."""

    title: str
    facts: tuple[tuple[str, str], ...]
    _grid: Grid
    notes: tuple[str, ...]

    @property
    def header(self) -> tuple[str, ...]:
        return self._grid.header

    @property
    def rows(self) -> tuple[tuple[str, ...], ...]:
        return self._grid.rows

    def __repr__(self) -> str:
        width = max((len(label) for label, _ in self.facts), default=0)
        facts = "\n".join(f"{label:{width}}  {layout.one_line(text)}" for label, text in self.facts)
        notes = map(layout.paragraph, self.notes)
        parts = [layout.one_line(self.title), facts, self._grid.text(), *notes]
        return "\n\n".join(filter(None, parts))

    def to_markdown(self) -> str:
        facts = "\n".join(f"- {label}: {layout.markdown(text)}" for label, text in self.facts)
        notes = map(layout.markdown, self.notes)
        parts = [f"**{layout.markdown(self.title)}**", self._grid.markdown(), facts, *notes]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """A table environment for each page. It needs the booktabs and graphicx packages."""
        notes = (*(f"{label}: {text}." for label, text in self.facts), *self.notes)
        title, pages = layout.latex(self.title), _latex_pages(self._grid)
        first = rf"\caption{{{title}}}"
        later = rf"\addtocounter{{table}}{{-1}}\caption[]{{{title} (continued)}}"
        tables = [[later if i else first, r"\medskip", page] for i, page in enumerate(pages)]
        tables[-1] += [
            r"\par\medskip",
            r"\begin{minipage}{\linewidth}\footnotesize\raggedright",
            *map(layout.latex, notes),
            r"\end{minipage}",
        ]
        opening, closing = r"\begin{table}[htbp]\centering\small", r"\end{table}"
        return "\n".join(line for table in tables for line in (opening, *table, closing))

    def to_html(self) -> str:
        facts = "<br>\n".join(f"{label}: {html.escape(text)}" for label, text in self.facts)
        notes = (f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        title = f"<p><strong>{html.escape(self.title)}</strong></p>"
        # The class keeps a notebook from reading a $ in a name as the start of a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return "\n".join([opening, title, f"<p>{facts}</p>", self._grid.html(), *notes, "</div>"])

    def _repr_html_(self) -> str:
        return self.to_html()


def summary(model: Fitted, level: float) -> Summary:
    # No Polars query is run here, since those hang in a forked child.
    table, notes = coefficients(model, level), _notes(model)
    shown = np.arange(len(table))
    if model.alpha and model.l1_ratio and len(table) > 50:
        cells = zip(table["term"].to_list(), table["estimate"].to_list(), strict=True)
        shown = np.flatnonzero([term == "Intercept" or bool(estimate) for term, estimate in cells])
        if n_zeros := len(table) - len(shown):
            notes.insert(0, f"{n_zeros:,} coefficients are zero and not shown.")
    if len(shown) > MAX_ROWS:
        notes.insert(0, f"These are {MAX_ROWS} of {len(shown):,} rows; coefficients() has all.")
    columns = {column.name: column.gather(shown[:MAX_ROWS]) for column in table}
    wanted = list(columns)
    if len(shown) and not columns["estimate"].is_finite().any():
        wanted = ["class", "term", "estimate"]
    elif columns["std_error"].null_count() == len(columns["term"]):
        wanted = ["class", "term", "estimate", "odds_ratio"]
    is_unreferenced = model.schema.width > 1 and model.inference is None
    unwanted = {"odds_ratio": is_unreferenced, "class": len(model.classes) == 2}
    table = pl.DataFrame([columns[name] for name in wanted if not unwanted.get(name)])
    names = {"ci_low": f"{100 * level:g}% low", "ci_high": f"{100 * level:g}% high"}
    grid = _grid(table, _HEADINGS | names, _remarks(model))
    return Summary(_title(model), tuple(_facts(model).items()), grid, tuple(notes))


def render_table(frame: pl.DataFrame, style: str) -> str:
    """Set one of a model's result tables in the manner of its summary: text, markdown or latex."""
    grid = _grid(frame, _HEADINGS, {})
    return "\n\n".join(_latex_pages(grid)) if style == "latex" else getattr(grid, style)()


def _latex_pages(grid: Grid) -> list[str]:
    """Return a tabular for each page, shrunk if it is wider than the text."""
    fitted = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    starts = range(0, max(len(grid.rows), 1), _PAGE_ROWS)
    pages = (replace(grid, rows=grid.rows[start : start + _PAGE_ROWS]) for start in starts)
    return [f"{fitted}\n{page.latex()}}}" for page in pages]


def _grid(frame: pl.DataFrame, headings: dict[str, str], remarks: dict[int, str]) -> Grid:
    """`remarks` are words that stand in place of some rows' numbers."""
    header = [headings.get(name, name.replace("_", " ").capitalize()) for name in frame.columns]
    n_labels = sum(kind == pl.String for kind in frame.dtypes)
    rows = []
    for i, row in enumerate(frame.iter_rows(named=True)):
        cells = [_cell(name, value) for name, value in row.items()]
        if i in remarks:
            cells[n_labels:] = [remarks[i]] + [""] * (len(cells) - n_labels - 1)
        rows.append(tuple(cells))
    return Grid(tuple(header), tuple(rows), n_labels)


def _cell(column: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if column == "z" and value is not None and abs(value) < 1e6:
        return f"{value:z.2f}"
    if column == "odds_ratio":
        return layout.ratio(value)
    return layout.p_value(value) if column == "p_value" else layout.number(value)


def _remarks(model: Fitted) -> dict[int, str]:
    if (inference := model.inference) is None:
        return {}
    first, (size, width) = int(not model.schema.intercept), model._parameters.shape
    redundant, separation = {each.term for each in inference.redundant}, inference.separation
    places = ((j, k) for k in range(width > 1, width) for j in range(first, size))
    return {
        row: "not estimable" if j in redundant else "±inf"
        for row, (j, k) in zip(range(MAX_ROWS), places, strict=False)
        if j in redundant or (separation and separation.undetermined[j, k])
    }


def _title(model: Fitted) -> str:
    classes = model.classes
    outcome = f" of {model.schema.outcome}" if model.schema.outcome != OUTCOME else ""
    if len(classes) == 2:
        return f"Logistic regression{outcome}: log-odds of {classes[1]!r} against {classes[0]!r}"
    if model.inference is None:
        return f"Softmax regression{outcome}: scores of {len(classes):,} classes"
    return f"Softmax regression{outcome}: log-odds of each class against {classes[0]!r}"


def _facts(model: Fitted) -> dict[str, str]:
    facts, report = {}, model.report
    if model.schema.formula:
        facts["Formula"] = model.schema.formula
    if model.schema.offset:
        facts["Offset"] = ", ".join(model.schema.offset)
    if report is None or model.log_likelihood is None:
        return facts
    facts["Rows"] = f"{model.n_rows:,}"
    if model.total_weight != model.n_rows:
        facts["Rows"] += f", with a total weight of {model.total_weight:,.10g}"
    if model.n_dropped:
        facts["Rows"] += f" ({model.n_dropped:,} more dropped for missing values)"
    facts["Method"] = f"{_method(model)}; {report.status}"
    facts["Log-likelihood"] = f"{model.log_likelihood:z,.2f}"
    return facts | (_likelihood_facts(model, model.inference) if model.inference else {})


def _method(model: Fitted) -> str:
    if not model.alpha:
        return "Firth's bias reduction" if model.firth else "maximum likelihood"
    kind = {0.0: "ridge", 1.0: "lasso"}.get(
        model.l1_ratio, f"elastic net, l1_ratio={model.l1_ratio:g}"
    )
    return f"{kind}, alpha={model.alpha:.4g}" + " by cross-validation" * bool(model.validation)


def _likelihood_facts(model: Fitted, inference: Inference) -> dict[str, str]:
    if inference.class_weighted:
        return {"Standard errors": "robust (HC0), for class weights"}
    fitted, null = model.log_likelihood or 0.0, inference.null_log_likelihood
    facts = {"Deviance": f"{-2 * fitted:z,.2f} (null {-2 * null:z,.2f})"}
    if inference.penalized_log_likelihood is not None:
        facts["Log-likelihood"] = (
            f"{fitted:z,.2f} (penalised {inference.penalized_log_likelihood:z,.2f})"
        )
    facts["AIC, BIC"] = f"{model.aic:,.2f}, {model.bic:,.2f}"
    if null:
        facts["McFadden's R²"] = f"{1 - fitted / null:z.4f}"
    if inference.cov == "HC0":
        facts["Standard errors"] = "robust (HC0)"
    elif inference.n_clusters:
        facts["Standard errors"] = f"by {model.schema.cluster} ({inference.n_clusters:,} clusters)"
    return facts


def _notes(model: Fitted) -> list[str]:
    inference, notes = model.inference, []
    if levels := _reference_levels(model):
        notes.append(f"Reference levels: {levels}.")
    if model.report and model.report.status in ("max_iter", "stalled"):
        notes.append("The fit stopped short of the optimum, so these numbers are not final.")
    if inference is None:
        return notes + [PENALISED] * bool(model.alpha)
    if inference.redundant:
        notes.append(wording.redundancy(inference.redundant, model.terms))
    if inference.separation:
        notes.append(wording.separation(inference.separation, model.terms, model.classes))
    if inference.class_weighted:
        notes.append(wording.CLASS_WEIGHTED)
    if inference.n_clusters and inference.n_clusters < FEW_CLUSTERS:
        notes.append(wording.few_clusters(inference.n_clusters))
    size = len(model._parameters) * (len(model.classes) - 1)
    if size > MAX_COEFFICIENTS:
        notes.append(wording.too_large(size))
    elif inference.covariance_factor is None:
        notes.append("There are no standard errors, because the likelihood is flat at this point.")
    return notes


def _reference_levels(model: Fitted) -> str:
    if model.inference is None:
        return ""
    factors = [(name, own) for name, own in model.schema.design.inputs.items() if own]
    terms = set(model.terms) if factors else set()
    names = [name for column, own in factors if (name := f"{column}[{own[0]}]") not in terms]
    return ", ".join(names[:20]) + ", ..." * bool(names[20:])
