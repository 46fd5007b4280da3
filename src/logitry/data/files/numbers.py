"""The ways in which people write numbers, and the lack of one."""

import re
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

from logitry.data.tables.spellings import SPREADSHEET_ERRORS

#: Compared in lower case. In a column of numbers none of these can mean anything else.
MISSING_MARKERS = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "(null)", "\\n"),
    *("none", "nil", "missing", "?", ".", "..", "-", "--", "–", "—"),
    *map(str.lower, SPREADSHEET_ERRORS),
)
_MARKER_SET = frozenset(MISSING_MARKERS)

_CURRENCY = "(?:US|[ACR])?[$]|[€£¥₹₩₽₺₪₫₱฿]"
_UNIT = f"{_CURRENCY}|%"
_SPACING = "[ \u00a0\u202f\u2009'’]"


def _pattern(decimal: str) -> str:
    """Digits with this decimal mark, whose thousands the other mark or a space may group."""
    point, group = ("[.]", ",") if decimal == "." else (",", "[.]")
    gap = f"(?:{group}|{_SPACING})"
    western = f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+"
    indian = f"[1-9][0-9]?(?:{gap}[0-9]{{2}})+{gap}[0-9]{{3}}"
    whole = f"(?:[0-9]+|{western}|{indian})"
    digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)"
    amount = rf"{digits}(?:[eE][-+]?[0-9]+)?(?:\s?(?:{_UNIT}))?"
    sign, currency = "[-+−]", rf"(?:(?:{_CURRENCY})\s?)"
    signed = f"(?:{sign}?{currency}?|{currency}{sign}){amount}|{sign}?(?i:inf|infinity)"
    # Accountants put a negative amount in brackets, or its sign last. But 65- is a label.
    return rf"^(?:{signed}|\({currency}?{amount}\)|{whole}{point}[0-9]{{1,2}}-)$"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
#: Every number matches this, and most words do not.
ROUGH_PATTERN = r"^[^A-Za-z]*(?:[A-Z]{1,2}[$])?[^A-Za-z]*(?:[0-9]|[iI][nN][fF])"
_COMPILED = {decimal: re.compile(pattern) for decimal, pattern in PATTERNS.items()}


def is_number(cell: str) -> bool:
    return bool(_COMPILED["."].match(cell) or _COMPILED[","].match(cell))


def _decimals_of(cell: str) -> str:
    """The decimal marks under which a cell is a number: none, one or both."""
    return "".join(decimal for decimal, pattern in _COMPILED.items() if pattern.match(cell))


def is_marker(cell: str) -> bool:
    return cell.lower() in _MARKER_SET


def evident_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if they prove just one."""
    proven = {_decimals_of(cell) for cell in cells if "." in cell or "," in cell} & {".", ","}
    return proven.pop() if len(proven) == 1 else None


def units(cells: pl.Series) -> pl.Series:
    """The currency or percent sign of each number, or an empty string."""
    return cells.str.extract(f"({_UNIT})").fill_null("")


def parse_plain(cells: pl.Series, whole: bool) -> pl.Series:
    """Numbers as programs write them. Anything else becomes null."""
    return cells.cast(pl.Int64 if whole else pl.Float64, strict=False)


@lru_cache(1)  # Every column of a file asks.
def among(markers: tuple[str, ...]) -> list[float]:
    """The markers of missing values that are numbers."""
    return parse_plain(pl.Series(markers, dtype=pl.String), whole=False).drop_nulls().to_list()


def as_plain_numbers(cells: pl.Series, decimal: str | None) -> pl.Series | None:
    """The column as numbers, if no cell needs interpreting. Fractions need a known `decimal`."""
    # The first cells turn most columns away, before the cost of converting them all.
    head = cells.slice(0, 20)
    if any(cell and not (is_marker(cell) or is_number(cell)) for cell in head.to_list()):
        return None
    for whole in (True, False) if decimal else (True,):
        if _all_plain(head, decimal, whole) is None:
            continue
        if (values := _all_plain(cells, decimal, whole)) is not None:
            padded = whole and cells.str.contains("^0[0-9]").any()
            return None if padded or values.null_count() == len(values) else values
    return None


def _all_plain(cells: pl.Series, decimal: str | None, whole: bool) -> pl.Series | None:
    # Swapping the marks makes a point fail where commas are the rule.
    swap = decimal == "," and not whole
    values = parse_plain(cells.str.replace_many([",", "."], [".", ","]) if swap else cells, whole)
    if values.null_count() == cells.null_count():
        return values
    failed = cells.filter(values.is_null()).drop_nulls().unique()
    return values if len(failed) < len(MISSING_MARKERS) and all(map(is_marker, failed)) else None


def parse_written(cells: pl.Series, decimal: str, whole: bool) -> pl.Series:
    """Numbers as people write them. The cells are known to match the pattern or to be missing."""
    group = "," if decimal == "." else "[.]"
    bare = cells.str.replace_all(rf"{_UNIT}|{_SPACING}|{group}|\s|\)", "")
    if bare.str.ends_with("-").any():
        bare = bare.str.replace("^(.+)-$", "-$1")
    return parse_plain(bare.str.replace_many(["(", "−", ","], ["-", "-", "."]), whole)
