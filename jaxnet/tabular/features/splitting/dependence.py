"""What ties a table's rows to each other: copies, replicates, groups or time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxnet.tabular.features.labelled import Examples, RowIndices
from jaxnet.tabular.features.schema import Cells, Schema
from jaxnet.tabular.features.splitting.copies import find_copies
from jaxnet.tabular.features.splitting.replicates import Replicates, find_replicates
from jaxnet.tabular.features.splitting.time_order import PerRow, Timeline, timeline_along
from jaxnet.tabular.features.splitting.time_search import find_timeline
from jaxnet.tabular.reading.labels import quote

# A class needs this many units to be trained on, stopped on and scored.
_FEWEST_UNITS = 3


class Dependence(NamedTuple):
    """Rows that share a number in `units` share a fold.

    `findings` say what the data showed beyond what the user gave, and what follows from it.
    """

    units: RowIndices
    timeline: Timeline | None
    copies: int
    findings: list[str]


def find_dependence(
    examples: Examples, schema: Schema, groups: Any, times: Any, independent_rows: bool
) -> Dependence:
    """Groups or times that are given stand in for any that the data might show."""
    if sum([groups is not None, times is not None, independent_rows]) > 1:
        raise ValueError("folds follow groups or times, not both, or take rows as independent")
    units = find_copies(examples)
    copies = len(units) - int(units.max()) - 1
    if groups is not None:
        return Dependence(join(units, _codes("groups", groups)), None, copies, [])
    if independent_rows:
        return Dependence(units, None, copies, [])
    columns, y = as_columns(examples.cells, schema), examples.y.astype(float)
    if times is not None:
        return Dependence(units, _given_timeline(times, columns, y), copies, [])

    replicates = _replicates(examples, columns, units)
    sets = units if replicates is None else replicates.sets
    dates = [name for name, kind in schema.kinds.items() if kind == "date"]
    timeline = find_timeline(columns, dates, y, sets)
    findings = [] if timeline is None else [_about_time(timeline)]
    if replicates is None or (timeline and timeline.keys):
        return Dependence(units, timeline, copies, findings)
    return Dependence(sets, timeline, copies, [_about_replicates(replicates), *findings])


def as_columns(cells: Cells, schema: Schema) -> pd.DataFrame:
    """Each input once: a number or a date as floats, and text as categories."""
    places, firsts = np.unique(schema.number_columns, return_index=True)
    names = np.array(schema.names, object)
    numbers = pd.DataFrame(cells.numbers[:, firsts], columns=names[places])
    labels = pd.DataFrame(cells.labels, columns=names[schema.label_columns]).astype("category")
    return pd.concat([numbers, labels], axis=1)


def _replicates(examples: Examples, columns: pd.DataFrame, copies: RowIndices) -> Replicates | None:
    firsts = np.unique(copies, return_index=True)[1]
    y = examples.y[firsts]
    found = find_replicates(columns.iloc[firsts], y, bool(examples.classes))
    if found is None:
        return None
    if examples.classes:
        sets_in_class = pd.Series(found.sets).groupby(y).transform("nunique")
        if sets_in_class.median() < _FEWEST_UNITS:
            return None  # the sets are the classes themselves
    return found._replace(sets=pd.factorize(found.sets[copies])[0])


def _given_timeline(times: Any, columns: pd.DataFrame, y: PerRow) -> Timeline:
    codes = _codes("times", times)
    same = (str(name) for name, c in columns.select_dtypes(float).items() if _is_in_step(c, codes))
    column = next(same, None)
    moments = codes.astype(float) if column is None else columns[column].to_numpy()
    return timeline_along(moments, column, columns, y)


def _is_in_step(column: pd.Series, codes: RowIndices) -> bool:
    return np.array_equal(pd.factorize(column, sort=True)[0], codes)


def _about_replicates(replicates: Replicates) -> str:
    sizes = np.bincount(replicates.sets)
    sizes = sizes[sizes > 1]
    which = "" if replicates.column is None else f", each with its {quote(replicates.column)}"
    return (
        f"{sizes.sum():,} rows are near copies, like replicates of one sample: {len(sizes):,} sets "
        f"of about {np.median(sizes):.0f}{which}. A model could recite one from the others, so "
        "each set stays in one fold, and the score is for new samples."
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
