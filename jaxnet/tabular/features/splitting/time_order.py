"""When each row was, and which rows came before it in its series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.tabular.features.labelled import RowIndices

PerRow = Float[np.ndarray, " rows"]

FEWEST_IN_A_PANEL = 6
_MOST_KEYS = 8


class Timeline(NamedTuple):
    """When each row was, and which series of a panel it is of.

    `column` is None where the times are no input, and the coarsest where they take several.
    `keys` are the columns that tell the series.
    """

    moments: PerRow
    column: str | None
    series: RowIndices
    keys: tuple[str, ...]

    def take(self, rows: Int[np.ndarray, " some"]) -> "Timeline":
        return self._replace(moments=self.moments[rows], series=self.series[rows])


def timeline_along(
    moments: PerRow, column: str | None, columns: pd.DataFrame, target: PerRow
) -> Timeline:
    """With the series, if any, in which the last value says most about the next."""
    target = pd.Series(target).rank().to_numpy()

    def miss(timeline: Timeline) -> float:
        before = previous(timeline, target)
        return float(np.mean((target - np.nan_to_num(before, nan=target.mean())) ** 2))

    single = Timeline(moments, column, np.zeros(len(moments), int), ())
    panels = (single._replace(series=s, keys=keys) for keys, s in _series(columns, column))
    best = min(panels, key=miss, default=single)
    return best if miss(best) < 0.8 * miss(single) else single


def previous(timeline: Timeline, values: PerRow) -> PerRow:
    """For each row, the mean of `values` at the moment before it in its series, or NaN."""
    grouped = pd.Series(values).groupby([timeline.series, timeline.moments])
    return np.asarray(grouped.mean().groupby(level=0).shift().to_numpy()[grouped.ngroup()])


def _series(
    columns: pd.DataFrame, time: str | None
) -> Iterator[tuple[tuple[str, ...], RowIndices]]:
    """Ways to tell series apart: by a column of few values, or by all such text at once."""
    counts = columns.drop(columns=[time] if time else []).nunique()
    few = counts[(counts > 1) & (counts <= len(columns) / FEWEST_IN_A_PANEL)].index
    labels = [name for name in few if columns[name].dtype == "category"]
    codes = [name for name in few if name not in labels]
    choices = [[name] for name in (*labels, *codes)][:_MOST_KEYS]
    together = dict.fromkeys(map(tuple, (*choices, labels, labels[:2], codes[:2])))
    for keys in filter(None, together):
        yield keys, columns.groupby(list(keys), dropna=False, observed=True).ngroup().to_numpy()
