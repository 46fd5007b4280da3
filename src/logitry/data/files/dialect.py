"""Split delimited text into records, carefully, and work out which delimiter it uses."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from logitry.data.files import numbers
from logitry.data.files.layout import Row
from logitry.data.files.text import MAX_LINE_BYTES
from logitry.errors import InputError

_DELIMITERS = ",;\t|"
_SPACED_NAMES = re.compile(r'"[^"\n]*"( "[^"\n]*")+\n')  # As R's write.table begins.
_SAMPLE_ROWS = 50
_SAMPLE_CELLS = 50


class Records:
    """The records in some lines, with their cells trimmed.

    Iteration stops early at a record whose quote is still open at the end of the text, since the
    next block may close it. `used` counts the lines before that record.
    """

    def __init__(self, text: str, delimiter: str, first_line: int, name: str) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        # The csv module allows spaces before an opening quote, but none after a closing one.
        text = re.sub(f'" +(?=[{re.escape(delimiter.strip(" "))}\n])', '"', text)
        self._lines = [line + "\n" for line in text.split("\n")[:-1]]
        self._delimiter, self._first_line, self._name = delimiter, first_line, name
        self._exhausted = False
        self.used = 0

    def __iter__(self) -> Iterator[Row]:
        reader = csv.reader(
            self._feed(), delimiter=self._delimiter, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                line, self.used = self._first_line + self.used, reader.line_num
                yield Row(line, [cell.strip() for cell in cells])
        except csv.Error:
            if not self._exhausted:
                line = self._first_line + self.used
                raise quote_error(self._name, line, self._lines[self.used]) from None

    def _feed(self) -> Iterator[str]:
        yield from self._lines
        self._exhausted = True


def quote_error(name: str, line: int, text: str) -> InputError:
    return InputError(
        f"{name}, line {line}: a quoted cell is not closed where it should be, in "
        f'{text.strip()[:80]!r}. Close the quote, and write a quote inside it as "".'
    )


def declared_delimiter(text: str) -> str | None:
    """The delimiter of a first line such as `sep=;`, which Excel obeys."""
    match = re.match(r'"?sep=([\t -!#-~])"?[,;\t| ]*\n', text, re.IGNORECASE)
    return match[1] if match else None


def detect_delimiter(text: str, name: str) -> str:
    """The delimiter that gives the most rows of one width, and the most numbers in them."""
    if _SPACED_NAMES.match(text):
        return " "
    scores = {delimiter: _score(text, delimiter) for delimiter in _DELIMITERS if delimiter in text}
    # One column of decimal commas has no delimiter at all, as a semicolon would show.
    with_comma = next((line.strip() for line in text.split("\n") if "," in line), "")
    is_bare = ";" not in scores and "\t" not in scores
    if is_bare and (not with_comma or numbers.is_number(with_comma.strip('"'))):
        scores[";" if with_comma else ","] = _score(text, ";", unlikely=True)
    best = max(scores.values(), default=0)
    if best == 0:
        spaced = " " in text.strip().partition("\n")[0] and _score(text, " ", unlikely=True)
        return " " if spaced else next((each for each in _DELIMITERS if each in text[:200]), ",")
    winners = [delimiter for delimiter, score in scores.items() if score == best]
    if len(winners) > 1:
        raise InputError(
            f"{name} splits equally well at {winners[0]!r} and at {winners[1]!r}. "
            "Say which with --delimiter."
        )
    return winners[0]


def _score(text: str, delimiter: str, unlikely: bool = False) -> float:
    """An `unlikely` delimiter may give a single column, and counts only if it finds numbers.

    They must be most of the cells, or else a whole column among several in rows of one width.
    """
    rows = []
    try:
        for row in islice(Records(text, delimiter, 1, ""), _SAMPLE_ROWS):
            rows += [row.cells] if row.filled else []
    except InputError:
        pass  # Quotes that do not fit this delimiter: judge it by the rows before them.
    widths = Counter(len(cells) for cells in rows if unlikely or len(cells) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    body = [cells[:_SAMPLE_CELLS] for cells in rows if len(cells) == width][1:]
    numeric = [numbers.is_number(cell) for cells in body for cell in cells]
    share = sum(numeric) / max(len(numeric), 1)
    if unlikely and share <= 0.5:
        columns = zip(*body, strict=True) if width > 2 and len(widths) == 1 else ()
        if not any(all(map(numbers.is_number, column)) for column in columns):
            return 0
    return count * (1 + share)
