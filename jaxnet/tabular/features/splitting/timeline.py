"""A table's order in time, as one series or a panel of several.

A model that has seen the day before and the day after only interpolates, which is far easier than
the forecast that it will be used for.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from jaxnet.tabular.features.schema import Mask, Outputs, PerRow, RowIndices
from jaxnet.tabular.features.splitting.mixed_model import Hypothesis, Kernel, curves, same, sample

# The fewest distinct times for one series, and for a panel.
FEWEST_TIMES, FEWEST_IN_A_PANEL = 20, 6
_MOST_KEYS = _MOST_JUMPS = 8
# In steps of time: a sampled stretch, a short memory, and the sharpest bend of a smooth curve.
_STRETCH, _MEMORY, _BEND = 16, 3, 8


class Timeline(NamedTuple):
    """Each row's time, and its `series`, which the columns in `keys` identify.

    The columns that the time comes from, if any, are first among the `hidden` ones, the coarsest
    first. A smooth curve along it with up to `bends` bends is no dependence.
    """

    times: PerRow
    series: RowIndices
    hidden: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    bends: float = np.inf

    @classmethod
    def along(
        cls, times: PerRow, names: list[str], columns: pd.DataFrame, target: PerRow
    ) -> "Timeline":
        """Split into series, if that makes the last value a clearly better forecast."""
        target = pd.Series(target).rank().to_numpy()

        def naive_error(timeline: Timeline) -> float:
            before = np.nan_to_num(timeline.previous(target), nan=target.mean())
            return float(np.mean((target - before) ** 2))

        single = cls(times, np.zeros(len(times), int), tuple(names))
        panels = (
            single._replace(series=s, keys=k) for k, s in _panels(columns.drop(columns=names))
        )
        best = min(panels, key=naive_error, default=single)
        return best if naive_error(best) < 0.8 * naive_error(single) else single

    @property
    def column(self) -> str | None:
        return next(iter(self.hidden), None)

    def previous(self, values: PerRow) -> PerRow:
        """For each row, the mean of `values` at the previous time in its series, or NaN."""
        grouped = pd.Series(values).groupby([self.series, self.times])
        return np.asarray(grouped.mean().groupby(level=0).shift().to_numpy()[grouped.ngroup()])

    def sample(self, eligible: Mask) -> RowIndices:
        stretches = np.unique_inverse(self.times).inverse_indices // _STRETCH
        return sample(pd.factorize(self.series * len(eligible) + stretches)[0], eligible, _STRETCH)

    def hypothesis(self, rows: RowIndices, y: Outputs, slopes: Kernel) -> Hypothesis:
        """Errors linger in each series, for a few steps or as in a random walk."""
        distinct, series, rivals = np.unique(self.times), same(self.series[rows]), []
        steps = (self.times[rows] - distinct[0]) / np.median(np.diff(distinct, prepend=-np.inf))
        apart, span = abs(steps[:, None] - steps), np.ptp(steps) or 1
        if self.bends:
            *smooth, bent_slopes = curves(steps, max(span / self.bends, _BEND), slopes)
            # In a short panel, slopes that change would absorb each series' own course.
            rivals = [same(steps), *smooth, *[bent_slopes] * (len(distinct) >= FEWEST_TIMES)]
        if self.bends == np.inf:
            jumps = DecisionTreeRegressor(max_leaf_nodes=_MOST_JUMPS).fit(steps[:, None], y)
            rivals.append(same(jumps.apply(steps[:, None])))
        lingering = [series * np.exp(-apart / scale) for scale in (_MEMORY, span)]
        controls = [series, series * same(steps)]
        return Hypothesis(lingering, controls, rivals, misfit=0.02)


def _panels(columns: pd.DataFrame) -> Iterator[tuple[tuple[str, ...], RowIndices]]:
    """Ways to split rows into series: by one column of few values, or by several at once."""
    counts = columns.nunique()
    few = counts[(counts > 1) & (counts <= len(columns) / FEWEST_IN_A_PANEL)].index
    labels = [name for name in few if columns[name].dtype == "category"]
    codes = [name for name in few if name not in labels]
    choices = [[name] for name in (*labels, *codes)][:_MOST_KEYS]
    for keys in filter(None, dict.fromkeys(map(tuple, (*choices, labels, labels[:2], codes[:2])))):
        yield keys, columns.groupby(list(keys), dropna=False, observed=True).ngroup().to_numpy()
