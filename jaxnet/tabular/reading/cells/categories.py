"""A column as labels: which cells mean missing, and which are spellings of one label."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from jaxnet.tabular.reading.cells.column import NA_MARKERS, Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.labels import flag, label_key, quote

_FEWEST_ROWS = 3


def to_labels(column: Column, context: Context) -> pd.Series:
    labels, flags = column.cells[~column.cells.isin(_markers(column, context))], ""
    if context.training:
        meant = _known_spellings(labels, context.training.labels.get(column.name, []))
    else:
        meant, flags = _usual_spellings(labels, context), "--spellings apart keeps them apart"
    if not meant:
        return labels
    read = f"read {quote(meant)} as {quote(meant.values())}"
    context.note(f"In column {quote(column.name)}, {read}", flags)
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
    usual = NA_MARKERS - listed - context.not_missing
    if (known := context.learnt.labels.get(column.name)) is not None:
        return listed | (usual - {*known})
    if context.has_nulls:
        return listed
    return listed | {m for m in usual if context.training or not _is_label(m, column, context)}


def _is_label(marker: str, column: Column, context: Context) -> bool:
    """Whether a two-letter missing marker is an abbreviation, as NA is for North America."""
    if not (len(marker) == 2 and marker.isalpha() and (found := column.cells == marker).any()):
        return False
    shape = "[A-Z]{2,5}" if marker.isupper() else "[a-z]{2}"
    fits_in = bool(column.entries.drop_duplicates().str.fullmatch(shape).mean() > 0.5)
    is_only_here = sum((other.cells == marker).any() for other in context.columns.values()) == 1
    if column.name == context.target and (fits_in or (found.mean() > 0.1 and is_only_here)):
        complaint = f"may be a label or mean missing, in {found.sum():,} rows"
        flags = f"pass --not-missing {marker} for a label, or --missing {marker} to drop them"
        context.refuse(column.cells[found], complaint, flags)
    if is_label := bool(fits_in and is_only_here):
        how = f"In column {quote(column.name)}, {quote(marker)} is read as a label like the others"
        context.note(how, f"--missing {marker} makes it missing")
    return is_label


def _usual_spellings(labels: pd.Series, context: Context) -> dict[str, str]:
    """A map from rare spellings to the most frequent.

    A spelling is common when it has at least the square root of its label's rows. If two are
    common, letter case has a meaning, and none is merged.
    """
    counts = labels.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    variants, apart, rule = dict[str, str](), list[str](), context.options.spellings
    for usual, *others in (g for g in _grouped(counts.index, label_key).values() if len(g) > 1):
        is_common = counts[others[0]] >= max(_FEWEST_ROWS, counts[[usual, *others]].sum() ** 0.5)
        if rule is None and is_common:
            apart += [usual, *others]
        elif rule != "apart":
            variants |= dict.fromkeys(others, usual)
    if apart and labels.name == context.target:
        complaint = f"differs from {quote(apart[0])} only in letter case, and both are common"
        flags = "pass --spellings apart if they are different classes, or --spellings merge"
        context.refuse(labels[labels == apart[1]], complaint, flags)
    if apart and not context.in_python:
        why = f"{quote(apart)} stay apart, as letter case seems to matter"
        context.note(f"In column {quote(str(labels.name))}, {why}", "--spellings merge merges them")
    return variants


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
