"""Convert a column that holds labels, and say what was made of its odd spellings."""

from collections.abc import Sequence

import polars as pl

from logitry.data.files.reader import Reader
from logitry.data.files.streams import Notify
from logitry.data.files.tally import Converter, Tally, trim
from logitry.data.tables import spellings
from logitry.errors import InputError, counted, some

_MOST_SHOWN = 4


def missing_markers(tally: Tally, levels: Sequence[str] | None, notify: Notify) -> set[str]:
    """The labels that mean "missing" in this column. A known level never does."""
    seen, given = tally.labels, tally.options.na
    if levels is not None or seen is None:
        return set(spellings.MISSING_MARKERS if given is None else given).difference(levels or ())
    for_numbers = set().union(*(reader.habits.missing_markers for reader in tally.marks))
    missing = spellings.missing_labels(seen, for_numbers) if given is None else set(given)
    for marker in (m for m in spellings.MISSING_MARKERS if m in seen and m not in (given or ())):
        found = (
            f"In column {tally.name!r}, {marker!r} ({counted(seen[marker], 'cell')}) was read as"
        )
        if marker in missing:
            notify(f"{found} missing. If it is a real label, give --na ''.")
        else:
            notify(f"{found} a label. If it means missing, give --na {marker}.")
    return missing


def to_booleans(tally: Tally, missing: set[str]) -> Converter:
    # Among too many labels to count, the few that were noted show a stray as well.
    seen = tally.words.values | tally.numbers.values if tally.labels is None else tally.labels
    truths = {
        label: spellings.BOOLEANS.get(label.lower()) for label in seen if label not in missing
    }
    for label, truth in truths.items():
        if truth is None:
            raise InputError(f"Column {tally.name!r} holds {label[:60]!r}, not true or false.")
    return lambda column, _: trim(column).replace_strict(
        truths, default=None, return_dtype=pl.Boolean
    )


def to_text(
    tally: Tally, levels: Sequence[str] | None, missing: set[str], notify: Notify
) -> Converter:
    seen, keep_case = tally.labels, tally.options.keep_case
    counts = {label: count for label, count in (seen or {}).items() if label not in missing}
    if levels is None:
        merged = spellings.merged_spellings(counts, keep_case)
    else:
        merged = spellings.onto_levels(counts, levels, keep_case)
    if merged:
        shown = [f"{a[:40]!r} as {b[:40]!r}" for a, b in sorted(merged.items())]
        notify(
            f"Column {tally.name!r} spells a label in several ways: read "
            f"{some(shown, _MOST_SHOWN)}. Give --keep-case if case matters."
        )
    changes = {**merged, **{label: None for label in missing if seen is None or label in seen}}
    if not changes and not tally.untidy:
        return unchanged
    return lambda column, _: trim(column).replace({"": None, **changes})


def unchanged(column: pl.Series, reader: Reader) -> pl.Series:
    return column
