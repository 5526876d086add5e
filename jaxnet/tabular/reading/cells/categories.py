"""A column as labels: which of them mean missing, and which are spellings of one another."""

import pandas as pd

from jaxnet.tabular.reading.cells.column import MARKERS, Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.spellings import known_spellings, usual_spellings
from jaxnet.tabular.reading.labels import flag, quote


def to_labels(column: Column, context: Context, table: list[Column]) -> pd.Series:
    labels = column.cells[~column.cells.isin(_markers(column, context, table))]
    if context.remembers:
        meant = known_spellings(labels, context.learnt.labels.get(column.name, []))
    else:
        meant, apart = usual_spellings(labels, context.options.spellings)
        if apart and not context.options.spellings:
            _remark_on_case(labels, apart, context)
    if not meant:
        return labels
    context.remarks.note(
        f"In column {quote(column.name)}, read {quote(meant)} as {quote(meant.values())}",
        flags="" if context.remembers else "--spellings apart keeps them apart",
    )
    return labels.mask(labels.isin(meant), labels.map(meant))


def note_numbers_among_text(column: Column, context: Context) -> None:
    entries, valid = column.entries, column.numerals.valid
    flags = f"{flag('number-columns', column.name)} makes numbers" if valid.all() else ""
    if valid.all() and len(valid):
        why = "its cells look like codes" if column.numerals.are_codes else "it is stored as text"
    elif valid.mean() >= 0.1 or entries.str.match(r"\W{0,2}\d").mean() >= 0.5:
        where = context.remarks.place(valid.idxmin())
        why = f"{quote(entries[~valid].iloc[0])} on {where} is not a plain number"
    else:
        return
    python = "the dtype 'category' says that it is meant so"
    context.remarks.note(f"Column {quote(column.name)} is read as text: {why}", flags, python)


def _markers(column: Column, context: Context, table: list[Column]) -> set[str]:
    listed = {"", *context.missing}
    usual = MARKERS - listed - {*context.not_missing}
    if (known := context.learnt.labels.get(column.name)) is not None:
        return listed | (usual - {*known})
    if context.has_nulls:
        return listed
    if context.remembers:
        return listed | usual
    return listed | {marker for marker in usual if not _is_label(marker, column, context, table)}


def _is_label(marker: str, column: Column, context: Context, table: list[Column]) -> bool:
    """Two letters may be short for something, as NA is for North America."""
    if not (len(marker) == 2 and marker.isalpha() and (found := column.cells == marker).any()):
        return False
    shape = "[A-Z]{2,5}" if marker.isupper() else "[a-z]{2}"
    fits_in = bool(column.entries.drop_duplicates().str.fullmatch(shape).mean() > 0.5)
    is_used_elsewhere = any((other.cells == marker).any() for other in table if other is not column)
    if column.name == context.target and (
        fits_in or (found.mean() > 0.1 and not is_used_elsewhere)
    ):
        raise context.remarks.error(
            column.cells[found],
            f"may be a label or mean missing, in {found.sum():,} rows",
            flags=f"pass --not-missing {marker} for a label, or --missing {marker} to drop them",
        )
    if fits_in and not is_used_elsewhere:
        context.remarks.note(
            f"In column {quote(column.name)}, {quote(marker)} is read as a label like the others",
            flags=f"--missing {marker} makes it missing",
        )
    return fits_in and not is_used_elsewhere


def _remark_on_case(labels: pd.Series, apart: list[list[str]], context: Context) -> None:
    if labels.name == context.target:
        usual, other, *_ = apart[0]
        raise context.remarks.error(
            labels[labels == other],
            f"differs from {quote(usual)} only in letter case, and both are common",
            flags="pass --spellings apart if they are different classes, or --spellings merge",
        )
    if not context.in_python:
        context.remarks.note(
            f"In column {quote(str(labels.name))}, {quote(s for group in apart for s in group)} "
            "stay apart, as letter case seems to matter",
            flags="--spellings merge merges them",
        )
