"""What ties a table's rows to each other: copies, replicates, subjects or time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxnet.tabular.features.labelled import Examples, RowIndices
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.copies import find_copies
from jaxnet.tabular.features.splitting.replicates import find_replicates
from jaxnet.tabular.features.splitting.shared_error import Probe
from jaxnet.tabular.features.splitting.subjects import Subjects, find_subjects, shares_more
from jaxnet.tabular.features.splitting.time_order import PerRow, Timeline, timeline_along
from jaxnet.tabular.features.splitting.time_search import find_timeline
from jaxnet.tabular.reading.labels import quote


class Dependence(NamedTuple):
    """Rows that share a number in `units` always share a fold.

    `findings` say what the data showed beyond what the user gave, and what follows from it.
    """

    units: RowIndices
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
    """Groups or times that are given stand in for any that the data might show."""
    if sum([groups is not None, times is not None, independent_rows]) > 1:
        raise ValueError("folds follow groups or times, not both, or take rows as independent")
    units = find_copies(examples)
    copies = len(units) - int(units.max()) - 1
    if groups is not None or independent_rows:
        return Dependence(
            units if groups is None else join(units, _codes("groups", groups)), copies
        )

    columns, y = schema.columns(examples.cells), examples.y.astype(float)
    probe, dates = (
        Probe(columns, examples, units),
        [n for n, k in schema.kinds.items() if k == "date"],
    )
    if times is None:
        subjects, sets = find_subjects(probe, dates), find_replicates(probe)
        names = [each.key[0] for each in subjects if each.is_name]
        timeline = find_timeline(columns, dates, names, y, units if sets is None else sets)
    else:
        timeline, sets = _given_timeline(times, columns, y), None
        subjects = find_subjects(probe, dates)
    subjects = [each for each in subjects if not timeline or timeline.column not in each.key]
    if timeline and timeline.keys:
        sets = None  # the rows of a series may look like replicates
    elif timeline:
        subjects = [each for each in subjects if each.is_name]  # and a spell like a subject
    if sets is not None and not subjects:
        subjects = _described(sets, columns)
        sets = None if subjects else sets
    findings = [*map(_about_subjects, subjects)]
    if sets is not None and (not subjects or shares_more(probe, sets, subjects)):
        units, findings = sets, [*findings, _about_replicates(sets)]
    if timeline and times is None:
        findings.append(_about_time(timeline))
    return Dependence(units, copies, timeline, tuple(subjects), tuple(findings))


def _described(sets: RowIndices, columns: pd.DataFrame) -> list[Subjects]:
    """Sets that some columns tell apart exactly can be known again, as subjects can."""
    fixed = (columns.groupby(sets).nunique(dropna=False) == 1).all()
    if not fixed.any():
        return []
    subjects = Subjects.by(columns, *columns.columns[fixed])
    return [subjects] if subjects.lie_within(sets) else []


def _given_timeline(times: Any, columns: pd.DataFrame, y: PerRow) -> Timeline:
    codes = _codes("times", times)
    same = (str(name) for name, c in columns.select_dtypes(float).items() if _is_in_step(c, codes))
    column = next(same, None)
    moments = codes.astype(float) if column is None else columns[column].to_numpy()
    return timeline_along(moments, column, columns, y)


def _is_in_step(column: pd.Series, codes: RowIndices) -> bool:
    return np.array_equal(pd.factorize(column, sort=True)[0], codes)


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
    """Rows that share a number in either labelling end up sharing one."""
    rows = len(first)
    links = coo_array((np.ones(rows), (first, rows + second)), shape=(2 * rows, 2 * rows))
    _, components = connected_components(links, directed=False)
    return np.asarray(pd.factorize(components[first])[0])


def _codes(name: str, values: Any) -> RowIndices:
    codes, _ = pd.factorize(pd.Series(values), sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing value in row {codes.argmin()}: every row needs one")
    return codes
