"""Columns that predict the target too well to have been known before it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.dependence import Dependence, as_columns
from jaxnet.tabular.reading.labels import quote

# The share of the target's variation that a column may leave unexplained and still give it away.
_LEFT_OF_NUMBERS, _LEFT_OF_CLASSES = 0.005, 0.04
_FEWEST_ROWS = 30


def find_leaks(examples: Examples, schema: Schema, dependence: Dependence) -> list[str]:
    """The columns that each tell the target alone. A table's only input is just its subject."""
    # One row of each unit, as any column that tells replicates apart also tells their target.
    rows = np.random.default_rng(0).permutation(np.unique(dependence.units, return_index=True)[1])
    columns, y = as_columns(examples.cells.take(rows), schema), examples.y[rows]
    if (columns.nunique(dropna=False) > 1).sum() == 1:
        return []
    if dependence.timeline and dependence.timeline.column:
        columns = columns.drop(columns=dependence.timeline.column)
    values = y.astype(float) if examples.classes else pd.Series(y).rank().to_numpy()
    most = _LEFT_OF_CLASSES if examples.classes else _LEFT_OF_NUMBERS
    return [
        name
        for name in columns.columns
        if any(
            _unexplained(v, bool(examples.classes)) < most for v in _in_order(values, columns[name])
        )
    ]


def about_leaks(names: list[str]) -> str:
    subject = "Column {} gives" if len(names) == 1 else "Each of the columns {} gives"
    return (
        f"{subject.format(quote(names))} the target away almost exactly. If it is made from the "
        "target, or won't be known when you predict, the score means nothing until it is left out."
    )


def _in_order(
    values: Float[np.ndarray, " rows"], column: pd.Series
) -> Iterator[Float[np.ndarray, " some"]]:
    """Sorted by the column: with its gaps, which may tell something, and without them."""
    keys = (column.cat.codes if column.dtype == "category" else column).to_numpy(float)
    ordered = values[np.argsort(keys, kind="stable")]
    # Labels that hardly repeat, such as sample names, may be in the target's order by accident.
    if column.dtype != "category" or column.nunique() <= len(column) / 2:
        yield ordered
        if len(column) / 2 < column.count() < len(column):
            yield ordered[: column.count()]


def _unexplained(ordered: Float[np.ndarray, " some"], are_classes: bool) -> float:
    """How much each value differs from the next, as a share of how much any two differ."""
    if len(ordered) < _FEWEST_ROWS or np.ptp(ordered) == 0:
        return 1.0
    if not are_classes:
        return float(np.mean(np.diff(ordered) ** 2) / (2 * ordered.var()))
    shares = np.unique_counts(ordered).counts / len(ordered)
    return float(np.mean(np.diff(ordered) != 0) / (1 - np.sum(shares**2)))
