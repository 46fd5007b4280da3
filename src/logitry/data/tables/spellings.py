"""Text cells as labels: which spellings are one label, and which mean that it is missing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from logitry.data.tables.columns import as_label

#: What a spreadsheet writes for a formula that failed, and SPSS for a missing value.
SPREADSHEET_ERRORS = (
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#N/D", "#¡VALOR!", "#¡DIV/0!"),
)
#: Fewer than in a column of numbers, because `-`, `none` or `Na` may well be a label.
MISSING_MARKERS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"),
    "None",
    *SPREADSHEET_ERRORS,
)
#: How a column that is known to be true or false may say so, in lower case.
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_ANSWERS = {"yes", "no", "y", "n", "true", "false"}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:")


def missing_labels(labels: Collection[str], used_for_numbers: Collection[str]) -> set[str]:
    """The markers that mean "missing" among these labels. `NA` and `None` may be real."""
    missing = {marker for marker in MISSING_MARKERS if marker in labels}
    others = [label for label in labels if label not in missing]
    answers = all(label.lower() in _ANSWERS for label in others)
    if not answers and all(re.fullmatch("[A-Z]{2,5}", label) for label in others):
        missing.discard("NA")  # Among EU and APAC it is North America; among ZA and BW, Namibia.
    if not answers and "None" not in used_for_numbers:
        missing.discard("None")  # As in None, Mild, Severe.
    return missing


def merged_spellings(counts: Mapping[str, int], keep_case: bool) -> dict[str, str]:
    """Map each label that is another spelling of some label onto the one that stands for both.

    The style that is commonest in the whole column wins, not the commonest spelling of each label:
    `Yes` beside `no` would sort the other way round, and so change the reference level.
    """
    groups = _groups(counts, keep_case)
    if len(groups) == len(counts):
        return {}
    styles: Counter[int] = Counter()
    for label, count in counts.items():
        styles[_style(label)] += count
    merged: dict[str, str] = {}
    for group in groups.values():
        best = max(group, key=lambda s: (styles[_style(s)], _style(s), counts[s], s))
        merged |= {label: best for label in group if label != best}
    return merged


def levels_by_key(levels: Iterable[str], keep_case: bool = False) -> dict[str, str]:
    """Each level under its `key`, but for those that share one, which no other label can spell."""
    groups = _groups(levels, keep_case)
    return {each: group[0] for each, group in groups.items() if len(group) == 1}


def onto_levels(labels: Collection[str], levels: Sequence[str], keep_case: bool) -> dict[str, str]:
    """Map each label that is not a known level, but spells exactly one of them, onto it."""
    unknown = set(labels).difference(levels)
    known = levels_by_key(levels, keep_case) if unknown else {}
    return {label: known[each] for label in unknown if (each := key(label, keep_case)) in known}


def key(label: str, keep_case: bool = False) -> str:
    """What all the spellings of a label have in common."""
    spaced = " ".join(unicodedata.normalize("NFKC", label).split())
    if _TIMESTAMP.match(spaced):  # Writers differ in the T, in trailing zeros and at midnight.
        with suppress(ValueError):
            spaced = str(as_label(datetime.fromisoformat(spaced)))
    return spaced if keep_case else spaced.casefold()


def _groups(labels: Iterable[str], keep_case: bool) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[key(label, keep_case)].append(label)
    return groups


def _style(label: str) -> int:
    return 2 if label.islower() else 0 if label.isupper() else 1
