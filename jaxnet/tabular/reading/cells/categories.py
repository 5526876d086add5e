"""A column as labels: which cells mean missing, and which are spellings of one label."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from jaxnet.tabular.reading.cells.column import NA_MARKERS, Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.labels import flag, label_key, quote

_FEWEST_ROWS = 3


def to_labels(column: Column, context: Context) -> pd.Series:
    labels = column.cells[~column.cells.isin(_markers(column, context))]
    if context.has_conventions:
        meant = _known_spellings(labels, context.learnt.labels.get(column.name, []))
    else:
        meant, apart = _usual_spellings(labels, context.options.spellings)
        if apart and not context.options.spellings:
            _note_case(labels, apart, context)
    if not meant:
        return labels
    context.note(
        f"In column {quote(column.name)}, read {quote(meant)} as {quote(meant.values())}",
        flags="" if context.has_conventions else "--spellings apart keeps them apart",
    )
    return labels.mask(labels.isin(meant), labels.map(meant))


def note_numbers_among_text(column: Column, context: Context) -> None:
    entries, valid = column.entries, column.numerals.valid
    flags = f"{flag('number-columns', column.name)} makes numbers" if valid.all() else ""
    if valid.all() and len(valid):
        why = "its cells look like codes" if column.numerals.are_codes else "it is stored as text"
    elif valid.mean() >= 0.1 or entries.str.match(r"\W{0,2}\d").mean() >= 0.5:
        where = context.place(valid.idxmin())
        why = f"{quote(entries[~valid].iloc[0])} on {where} is not a plain number"
    else:
        return
    python = "the dtype 'category' says that it is meant so"
    context.note(f"Column {quote(column.name)} is read as text: {why}", flags, python)


def _markers(column: Column, context: Context) -> set[str]:
    listed = {"", *context.missing}
    usual = NA_MARKERS - listed - {*context.not_missing}
    if (known := context.learnt.labels.get(column.name)) is not None:
        return listed | (usual - {*known})
    if context.has_nulls:
        return listed
    if not context.has_conventions:
        usual = {marker for marker in usual if not _is_label(marker, column, context)}
    return listed | usual


def _is_label(marker: str, column: Column, context: Context) -> bool:
    """Whether a two-letter missing marker is an abbreviation, as NA is for North America."""
    if not (len(marker) == 2 and marker.isalpha() and (found := column.cells == marker).any()):
        return False
    shape = "[A-Z]{2,5}" if marker.isupper() else "[a-z]{2}"
    fits_in = bool(column.entries.drop_duplicates().str.fullmatch(shape).mean() > 0.5)
    users = [other for other in context.columns.values() if (other.cells == marker).any()]
    is_only_here = users == [column]
    if column.name == context.target and (fits_in or (found.mean() > 0.1 and is_only_here)):
        raise context.error(
            column.cells[found],
            f"may be a label or mean missing, in {found.sum():,} rows",
            flags=f"pass --not-missing {marker} for a label, or --missing {marker} to drop them",
        )
    if fits_in and is_only_here:
        context.note(
            f"In column {quote(column.name)}, {quote(marker)} is read as a label like the others",
            flags=f"--missing {marker} makes it missing",
        )
    return fits_in and is_only_here


def _note_case(labels: pd.Series, apart: list[list[str]], context: Context) -> None:
    if labels.name == context.target:
        usual, other, *_ = apart[0]
        raise context.error(
            labels[labels == other],
            f"differs from {quote(usual)} only in letter case, and both are common",
            flags="pass --spellings apart if they are different classes, or --spellings merge",
        )
    if not context.in_python:
        context.note(
            f"In column {quote(str(labels.name))}, {quote(s for group in apart for s in group)} "
            "stay apart, as letter case seems to matter",
            flags="--spellings merge merges them",
        )


def _usual_spellings(labels: pd.Series, rule: str | None) -> tuple[dict[str, str], list[list[str]]]:
    """A map from rare spellings to the most frequent, and the sets of spellings that stay apart.

    A spelling is common when it has at least the square root of its label's rows. If two are
    common, letter case has a meaning, and none is merged.
    """
    counts = labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    variants, apart = dict[str, str](), []
    for usual, *others in _grouped(counts.index, label_key).values():
        if not others:
            continue
        is_common = counts[others[0]] >= max(_FEWEST_ROWS, counts[[usual, *others]].sum() ** 0.5)
        if rule == "apart" or (rule is None and is_common):
            apart.append([usual, *others])
        else:
            variants |= dict.fromkeys(others, usual)
    return variants, apart


def _known_spellings(labels: pd.Series, known: list[str]) -> dict[str, str]:
    """The known label that each new spelling stands for, where only one can be meant."""
    alike = _grouped(known, _loose_key)
    meant = {new: alike.get(_loose_key(new), []) for new in labels.unique() if new not in known}
    return {new: found[0] for new, found in meant.items() if len(found) == 1}


def _loose_key(label: str) -> str:
    """A key that also matches 1.0 with 1, and 2134 with 02134, as other programs rewrite labels."""
    return re.sub(r"^0*(\d+)(?:[.,]00?)?$", r"\1", label_key(label))


def _grouped(labels: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(key(label), []).append(label)
    return groups
