"""A table with its title and notes, as text, Markdown, LaTeX or HTML."""

import html
from dataclasses import dataclass

import polars as pl

from logitry.report import layout
from logitry.report.frames import grid_of
from logitry.report.layout import Grid

# LaTeX never breaks a table, and drops what runs off the page. This many rows leave room for notes.
_PAGE_ROWS = 36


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
        notes = map(layout.markdown_paragraph, self.notes)
        title = f"**{layout.markdown(self.title).strip()}**" if self.title.strip() else ""
        parts = [title, self._grid.markdown(), facts, *notes]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """A table environment for each page. It needs the booktabs and graphicx packages."""
        notes = (*(f"{label}: {text}." for label, text in self.facts), *self.notes)
        title, pages = layout.latex(self.title), _latex_pages(self._grid)
        first = rf"\caption{{{title}}}"
        later = rf"\addtocounter{{table}}{{-1}}\caption[]{{{title} (continued)}}"
        tables = [
            [later if i else first, r"\medskip", page] if title else [page]
            for i, page in enumerate(pages)
        ]
        if notes:
            tables[-1] += [
                r"\par\medskip",
                r"\begin{minipage}{\linewidth}\footnotesize\raggedright",
                *map(layout.latex, notes),
                r"\end{minipage}",
            ]
        opening, closing = r"\begin{table}[htbp]\centering\small", r"\end{table}"
        return "\n".join(line for table in tables for line in (opening, *table, closing))

    def to_html(self) -> str:
        """A fragment with inline styles. Shown in a browser, it pastes into a word processor."""
        facts = "<br>\n".join(html.escape(f"{label}: {text}") for label, text in self.facts)
        notes = (f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        title = self.title and f"<strong>{html.escape(self.title)}</strong>"
        above = (f"<p>{part}</p>" for part in (title, facts) if part)
        # The class keeps a notebook from reading a $ in a name as the start of a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        page = "\n".join([opening, *above, self._grid.html(), *notes, "</div>"])
        # A fragment cannot declare its encoding, and ASCII needs none.
        return page.encode("ascii", "xmlcharrefreplace").decode()

    def _repr_html_(self) -> str:
        return self.to_html()


def _latex_pages(grid: Grid) -> list[str]:
    """Return a tabular for each page, shrunk if it is wider than the text."""
    fitted = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return [f"{fitted}\n{page.latex()}}}" for page in grid.pages(_PAGE_ROWS)]


def render_table(frame: pl.DataFrame, style: str) -> str:
    """Set one of a model's result tables without title or notes: text, markdown, latex or html."""
    grid = grid_of(frame, {})
    return "\n\n".join(_latex_pages(grid)) if style == "latex" else getattr(grid, style)()
