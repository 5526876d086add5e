"""How a table's rows depend on each other: as copies, replicates, subjects or a time series."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxnet.tabular.features.schema import Examples, PerRow, RowIndices, Schema
from jaxnet.tabular.features.splitting.replicates import find_copies, find_replicates
from jaxnet.tabular.features.splitting.shared_error import DependenceTest
from jaxnet.tabular.features.splitting.subjects import Subjects, find_subjects, shares_more
from jaxnet.tabular.features.splitting.timeline import Timeline, find_timeline, timeline_along
from jaxnet.tabular.reading.labels import quote


class Dependence(NamedTuple):
    """Rows that share a number in `groups` always share a fold.

    `copies` counts the repeated rows. `findings` are sentences on what was detected in the data.
    """

    groups: RowIndices
    copies: int
    timeline: Timeline | None = None
    subjects: tuple[Subjects, ...] = ()
    findings: tuple[str, ...] = ()


def find_dependence(
    examples: Examples,
    schema: Schema,
    groups: Any = None,
    times: Any = None,
    independent_rows: bool = False,
) -> Dependence:
    """Given `groups` or `times` replace any that the data might show."""
    if sum([groups is not None, times is not None, independent_rows]) > 1:
        raise ValueError("folds follow groups or times, not both, or take rows as independent")
    together = find_copies(examples)
    copies = len(together) - int(together.max()) - 1
    if groups is not None:
        return Dependence(join(together, _codes("groups", groups)), copies)
    if independent_rows:
        return Dependence(together, copies)

    columns, y = schema.columns(examples.cells), examples.y.astype(float)
    dates = [name for name, kind in schema.kinds.items() if kind == "date"]
    test = DependenceTest(columns, examples, together)
    subjects = find_subjects(test, dates)
    if times is None:
        sets, names = find_replicates(test), [each.key[0] for each in subjects if each.is_name]
        timeline = find_timeline(columns, dates, names, y, together if sets is None else sets)
    else:
        sets, timeline = None, _given_timeline(times, columns, y)
    subjects = [each for each in subjects if not timeline or timeline.column not in each.key]
    # The rows of a series may look like replicates, and a stretch of time like a subject.
    if timeline and timeline.keys:
        sets = None
    elif timeline:
        subjects = [each for each in subjects if each.is_name]
    if sets is not None and not subjects and (subjects := _as_subjects(sets, columns)):
        sets = None
    findings = [*map(_about_subjects, subjects)]
    if sets is not None and (not subjects or shares_more(test, sets, subjects)):
        together, findings = sets, [*findings, _about_replicates(sets)]
    if timeline and times is None:
        findings.append(_about_time(timeline))
    return Dependence(together, copies, timeline, tuple(subjects), tuple(findings))


def _as_subjects(sets: RowIndices, columns: pd.DataFrame) -> list[Subjects]:
    """The sets as subjects, if some columns identify them exactly, so that they can recur."""
    fixed = (columns.groupby(sets).nunique(dropna=False) == 1).all()
    if not fixed.any():
        return []
    subjects = Subjects.by(columns, *columns.columns[fixed])
    return [subjects] if subjects.nested_in(sets) else []


def _given_timeline(times: Any, columns: pd.DataFrame, y: PerRow) -> Timeline:
    """A timeline along the input that is in the same order as `times`, if there is one."""
    codes = _codes("times", times)
    for name, column in columns.select_dtypes(float).items():
        if np.array_equal(pd.factorize(column, sort=True)[0], codes):
            return timeline_along(column.to_numpy(), str(name), columns, y)
    return timeline_along(codes.astype(float), None, columns, y)


def _about_subjects(subjects: Subjects) -> str:
    return (
        f"Rows that share their {quote(subjects.key)} are alike in ways that the other columns "
        f"don't explain ({subjects.size:,} sets). So a score for new ones must hold each set out "
        "whole."
    )


def _about_replicates(sets: RowIndices) -> str:
    sizes = np.bincount(sets)
    sizes = sizes[sizes > 1]
    return (
        f"{sizes.sum():,} rows are near copies, like replicates of one sample: {len(sizes):,} sets "
        f"of about {np.median(sizes):.0f}. A model could recite one from the others, so each set "
        "stays in one fold, and the score is for new samples."
    )


def _about_time(timeline: Timeline) -> str:
    order = "in the table" if timeline.column is None else f"by {quote(timeline.column)}"
    within = f", within each {quote(timeline.keys)}" if timeline.keys else ""
    return (
        f"The target depends on the rows just before it {order}{within}. Shuffled folds would "
        "only fill in gaps, so each fold is scored on later rows than it learnt from."
    )


def join(first: RowIndices, second: RowIndices) -> RowIndices:
    """The finest grouping in which rows that share a number in either argument share one."""
    rows = len(first)
    links = coo_array((np.ones(rows), (first, rows + second)), shape=(2 * rows, 2 * rows))
    _, components = connected_components(links, directed=False)
    return np.asarray(pd.factorize(components[first])[0])


def _codes(name: str, values: Any) -> RowIndices:
    codes, _ = pd.factorize(pd.Series(values), sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing value in row {codes.argmin()}: every row needs one")
    return codes
