"""A table of text cells, set for the terminal, Markdown, LaTeX or HTML. Users' text stays text."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import accumulate

Escape = Callable[[str], str]

_SYMBOLS = "±≤≥≠≈∞αβγδεζηθκλμνξπρστφχψωΓΔΘΛΠΣΦΨΩ"
_SYMBOL_NAMES = (
    "pm leq geq neq approx infty alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu "
    "nu xi pi rho sigma tau varphi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Psi Omega"
)
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, a bracket would be read as an optional argument.
    "]": "{]}",
    "*": "{*}",
    "'": r"\textquotesingle{}",  # Bare quotes curl, and join each other or a ! in ligatures.
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "²": r"\textsuperscript{2}",
    # What names often hold, and pdfLaTeX has only in mathematics.
    **{sign: rf"$\{name}$" for sign, name in zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True)},
    "−": "$-$",
    "×": r"$\times$",
}
_MOST_DECIMALS = 12  # Further digits of a ratio near 1 are rounding error.
_RULE = "1px solid"
_NUMBER = re.compile(r"([-+±<]?)(?:(inf)|([\d.]+)(?:e([-+]\d+))?)")


@dataclass(frozen=True)
class Grid:
    """The first `n_labels` columns are words, set to the left. The rest are numbers.

    spans: headings above the header, each with the number of columns that it covers.
    indented: the rows that belong under a heading row, as the levels of a factor do.
    n_totals: how many of the last rows stand below a rule.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    n_labels: int
    spans: tuple[tuple[str, int], ...] = ()
    indented: frozenset[int] = frozenset()
    n_totals: int = 0

    def text(self) -> str:
        lines = [[*map(one_line, self.header)], *self._body(one_line, one_line, "  ")]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        above = []
        for name, start, stop in self._spanned():
            name, room = one_line(name), sum(widths[start:stop]) + 2 * (stop - start - 1)
            widths[start] += max(_width(name) - room, 0)
            above.append(" " * (room - _width(name)) + name)
        header, *body = ("  ".join(self._padded(line, widths)).rstrip() for line in lines)
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        top = ["  ".join(above).rstrip()] if above else []
        return "\n".join([*top, header, rule, *self._ruled(body, rule)])

    def markdown(self) -> str:
        """Markdown has one row of headings, so a span's name goes before its first."""
        header = list(self.header)
        for name, start, _ in self._spanned():
            header[start] = f"{name} {header[start]}".strip()
        sides = [":--"] * self.n_labels + ["--:"] * (len(header) - self.n_labels)
        body = self._body(markdown, _markdown_number, "&emsp;")
        return "\n".join(f"| {' | '.join(row)} |" for row in (map(markdown, header), sides, *body))

    def latex(self) -> str:
        """The rules come from the booktabs package."""
        columns = "l" * self.n_labels + "r" * (len(self.header) - self.n_labels)
        lines = [map(latex, self.header), *self._body(latex, _latex_number, r"\quad ")]
        header, *rows = (" & ".join(line) + r" \\" for line in lines)
        above = []
        if self.spans:
            names = (rf"\multicolumn{{{n}}}{{c}}{{{latex(name)}}}" for name, n in self.spans)
            rules = (rf"\cmidrule(l){{{a + 1}-{b}}}" for name, a, b in self._spanned() if name)
            above = [" & ".join(names) + r" \\", " ".join(rules)]
        body = self._ruled(rows, r"\midrule")
        parts = [r"\toprule", *above, header, r"\midrule", *body, r"\bottomrule"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *parts, r"\end{tabular}"])

    def html(self) -> str:
        """Each cell carries its own style, since a word processor keeps no other when pasting."""

        def line(tag: str, cells: Sequence[str], look: str) -> str:
            sides = ["left"] * self.n_labels + ["right; white-space: nowrap"] * len(cells)
            pairs = zip(cells, sides, strict=False)
            return "".join(_html_cell(tag, cell, f"{side}{look}") for cell, side in pairs)

        top, bottom = f"; border-top: {_RULE}", f"; border-bottom: {_RULE}"
        head = [line("th", [*map(html.escape, self.header)], bottom + top * (not self.spans))]
        if self.spans:
            spans = (
                _html_cell("th", html.escape(name), "center" + top + bottom * bool(name), n)
                for name, n in self.spans
            )
            head.insert(0, "".join(spans))
        first_total, last = len(self.rows) - self.n_totals, len(self.rows) - 1
        body = [
            line("td", row, top * (i == first_total) + bottom * (i == last))
            for i, row in enumerate(self._body(html.escape, html.escape, "&#160;" * 4))
        ]
        head, body = ([f"<tr>{row}</tr>" for row in part] for part in (head, body))
        opening = '<table style="border-collapse: collapse">'
        return "\n".join([opening, "<thead>", *head, "</thead><tbody>", *body, "</tbody></table>"])

    def pages(self, size: int) -> list["Grid"]:
        """Cut into tables of `size` rows. The totals stay with the last."""
        starts = range(0, max(len(self.rows) - self.n_totals, 1), size)
        return [
            replace(
                self,
                rows=self.rows[start : None if start == starts[-1] else start + size],
                indented=frozenset(i - start for i in self.indented),
                n_totals=self.n_totals * (start == starts[-1]),
            )
            for start in starts
        ]

    def _spanned(self) -> list[tuple[str, int, int]]:
        stops = accumulate(n for _, n in self.spans)
        return [(name, stop - n, stop) for (name, n), stop in zip(self.spans, stops, strict=True)]

    def _body(self, words: Escape, numbers: Escape, indent: str) -> list[list[str]]:
        n = self.n_labels
        rows = [[*map(words, row[:n]), *map(numbers, row[n:])] for row in self.rows]
        for i in self.indented.intersection(range(len(rows))):
            rows[i][0] = indent + rows[i][0]
        return rows

    def _ruled(self, rows: list[str], rule: str) -> list[str]:
        return [*rows[: -self.n_totals], rule, *rows[-self.n_totals :]] if self.n_totals else rows

    def _padded(self, line: Sequence[str], widths: Sequence[int]) -> list[str]:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        cells = enumerate(zip(line, gaps, strict=True))
        return [cell + gap if i < self.n_labels else gap + cell for i, (cell, gap) in cells]


def number(value: float | None) -> str:
    """Four decimals, so that the points line up, unless those would show too little or too much."""
    if value is None:
        return ""
    if isinstance(value, int) or value == 0:
        return f"{value + 0:.0f}".replace("-0", "0")
    if math.isinf(value):
        return f"{value:+}"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 else f"{value:.2e}"


def ratio(value: float | None) -> str:
    """What a ratio says is its distance from 1, so two digits of that show, unless it is noise."""
    if value is None or not 10.0**-_MOST_DECIMALS < abs(value - 1) < 1e-3:
        return number(value)
    return f"{value:.{min(1 - math.floor(math.log10(abs(value - 1))), _MOST_DECIMALS)}f}"


def short_ratios(logs: Sequence[float]) -> list[str]:
    """Set a ratio and the ends of its interval, from their logarithms, as a journal would.

    That is with two decimals, and more where those would show only 1.00 or 0.00.
    """
    size = max((abs(log) for log in logs if not math.isnan(log)), default=0)
    is_near = 10.0**-_MOST_DECIMALS < size < 0.05
    near_one = min(1 - math.floor(math.log10(size)), _MOST_DECIMALS) if is_near else 2

    def short(log: float) -> str:
        if abs(log) > 1e6:
            return "∞" if log > 0 else "0"
        value = Decimal(log).exp()  # A float would overflow at e⁷¹⁰.
        if not 1e-4 <= value < 1e5:
            return f"{value:.1e}"
        places = 1 - value.adjusted() if value < 0.05 else near_one if value < 100 else 0
        return f"{value:.{places}f}"

    return ["" if math.isnan(log) else short(log) for log in logs]


def p_value(value: float | None, places: int = 4) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"<{10**-places:.{places}f}" if value < 10**-places else f"{value:.{places}f}"


def paragraph(text: str) -> str:
    return textwrap.fill(one_line(text), 96, break_on_hyphens=False, break_long_words=False)


def one_line(text: str) -> str:
    """Spell out line breaks and control codes, which would break a row or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def markdown(text: str) -> str:
    special = r"[\\`*|<>$~&]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])"
    return re.sub(special, r"\\\g<0>", one_line(text))


def markdown_paragraph(text: str) -> str:
    """At the start of a line, further signs would open a heading, a list, a link or code."""
    return re.sub(r"^(?=[-+#\[])|^(\d+)(?=[.)](?: |$))", r"\1\\", markdown(text).lstrip())


def latex(text: str) -> str:
    signs = unicodedata.normalize("NFC", one_line(text))  # pdfLaTeX has no combining accents.
    escaped = "".join(_LATEX.get(sign, sign) for sign in signs)
    return re.sub(r"([-,])(?=\1)", r"\1\\kern0pt ", escaped)  # Doubled, these would merge.


def _html_cell(tag: str, content: str, alignment: str, n_columns: int = 1) -> str:
    span = f' colspan="{n_columns}"' * (n_columns > 1)
    return f'<{tag}{span} style="padding: 4px 8px; text-align: {alignment}">{content}</{tag}>'


def _markdown_number(cell: str) -> str:
    return cell if _NUMBER.fullmatch(cell) else markdown(cell)


def _latex_number(cell: str) -> str:
    if not (match := _NUMBER.fullmatch(cell)):
        return latex(cell)
    sign, infinite, digits, power = match.groups()
    size = r"\infty" if infinite else digits + (rf" \times 10^{{{int(power)}}}" if power else "")
    sign = {"±": r"\pm", "<": "{<}"}.get(sign, sign)
    return f"${sign}{size}$"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (sign for sign in text if not unicodedata.combining(sign))
    return sum(1 + (unicodedata.east_asian_width(sign) in "WF") for sign in visible)
