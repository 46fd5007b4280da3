"""A table of text cells, set for the terminal, Markdown, LaTeX or HTML. Users' text stays text."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
}
_MOST_DECIMALS = 12  # Further digits of a ratio near 1 are rounding error.
_NUMBER = re.compile(r"([-+±<]?)(?:(inf)|([\d.]+)(?:e([-+]\d+))?)")


@dataclass(frozen=True)
class Grid:
    """The first `n_labels` columns are words, set to the left. The rest are numbers."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    n_labels: int

    def text(self) -> str:
        lines = [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        header, *body = ("  ".join(self._padded(line, widths)).rstrip() for line in lines)
        return "\n".join([header, "-" * (sum(widths) + 2 * len(widths) - 2), *body])

    def markdown(self) -> str:
        n_numbers = len(self.header) - self.n_labels
        lines = [self._escaped(row, markdown, str) for row in (self.header, *self.rows)]
        lines.insert(1, [":--"] * self.n_labels + ["--:"] * n_numbers)
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def latex(self) -> str:
        """The rules come from the booktabs package."""
        columns = "l" * self.n_labels + "r" * (len(self.header) - self.n_labels)
        lines = [map(latex, self.header)]
        body = [self._escaped(row, latex, _latex_number) for row in self.rows]
        header, *rows = (" & ".join(line) + r" \\" for line in (*lines, *body))
        parts = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *parts, r"\end{tabular}"])

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            sides = ("left" if i < self.n_labels else "right" for i in range(len(cells)))
            return "".join(
                f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )

        body = "\n".join(f"<tr>{line('td', row)}</tr>" for row in self.rows)
        head = f"<thead><tr>{line('th', self.header)}</tr></thead>"
        return f"<table>\n{head}\n<tbody>\n{body}\n</tbody>\n</table>"

    def _padded(self, line: Sequence[str], widths: Sequence[int]) -> list[str]:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        cells = enumerate(zip(line, gaps, strict=True))
        return [cell + gap if i < self.n_labels else gap + cell for i, (cell, gap) in cells]

    def _escaped(self, row: Sequence[str], words: Any, numbers: Any) -> list[str]:
        return [*map(words, row[: self.n_labels]), *map(numbers, row[self.n_labels :])]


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
    """What a ratio says is its distance from 1, so at least two digits of that are shown."""
    if value is None or not 0 < abs(value - 1) < 1e-3:
        return number(value)
    return f"{value:.{min(1 - math.floor(math.log10(abs(value - 1))), _MOST_DECIMALS)}f}"


def p_value(value: float | None) -> str:
    return "" if value is None else "<0.0001" if value < 1e-4 else f"{value:.4f}"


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


def latex(text: str) -> str:
    signs = unicodedata.normalize("NFC", one_line(text))  # pdfLaTeX has no combining accents.
    escaped = "".join(_LATEX.get(sign, sign) for sign in signs)
    return re.sub(r"([-,])(?=\1)", r"\1\\kern0pt ", escaped)  # Doubled, these would merge.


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
