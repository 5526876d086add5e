"""Finding whether rows depend on the rows before them in time.

If they do, a model that has seen the day before and the day after only fills in a gap, which is
far easier than the forecast that it will be used for.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.stats import trim_mean

from jaxnet.tabular.features.labelled import RowIndices

PerRow = Float[np.ndarray, " rows"]

# A steady curve over numbered days looks just like one over doses, so only its name can tell.
_NAMES_A_TIME = re.compile(r"\b(date|time|timestamp|day|week|month|quarter|year|period)s?\b")
_FEWEST_MOMENTS, _FEWEST_IN_A_PANEL = 20, 6
_MOST_AXES, _MOST_KEYS, _MOST_REGRESSORS = 4, 8, 30
_LAGS = (1, 2, 4, 8)


class Timeline(NamedTuple):
    """When each row was, and which series of a panel it is of.

    `column` is None where the times are no input. `keys` are the columns that tell the series.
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


def find_timeline(
    columns: pd.DataFrame, dates: Collection[str], target: PerRow, units: RowIndices
) -> Timeline | None:
    """The order that the target depends on. Rows that share a number in `units` are replicates."""
    numbers = columns.select_dtypes(float).dropna(axis=1, thresh=len(columns) // 2)
    firsts = np.unique(units, return_index=True)[1]
    is_time = {name: name in dates or names_a_time(name) for name in numbers.columns}
    axes = [name for name in numbers.columns if name in dates or _is_schedule(numbers[name])]
    for name in sorted(axes, key=lambda name: (name not in dates, not is_time[name]))[:_MOST_AXES]:
        # A row with no time can't be shown to be new, so it only ever trains.
        moments = numbers[name].fillna(numbers[name].min()).to_numpy()
        timeline = timeline_along(moments, name, columns, target)
        # Replicates follow each other closely too, and a panel's series may look like replicates.
        rows = np.arange(len(units)) if timeline.keys else firsts
        sample, others = timeline.take(rows), columns.drop(columns=name).iloc[rows]
        if not _is_long(sample):
            continue
        rest = _unexplained(sample, target[rows], others)
        is_clock = is_time[name] and _is_schedule(numbers[name])
        if is_clock and (_persists(sample, target[rows]) or _persists(sample, rest)):
            return timeline
        if not _is_sorted(target) and _wanders(sample, rest):
            return timeline
    by_row = Timeline(np.arange(len(units), dtype=float), None, np.zeros(len(units), int), ())
    return by_row if _drifts(by_row.take(firsts), numbers.iloc[firsts], target[firsts]) else None


def previous(timeline: Timeline, values: PerRow) -> PerRow:
    """For each row, the mean of `values` at the moment before it in its series, or NaN."""
    grouped = pd.Series(values).groupby([timeline.series, timeline.moments])
    return np.asarray(grouped.mean().groupby(level=0).shift().to_numpy()[grouped.ngroup()])


def names_a_time(name: str) -> bool:
    return bool(_NAMES_A_TIME.search(words(name)))


def words(name: str) -> str:
    """Of a name such as PassengerId, row_no or Sample #."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name).lower().strip()


def _series(
    columns: pd.DataFrame, time: str | None
) -> Iterator[tuple[tuple[str, ...], RowIndices]]:
    """Ways to tell series apart: by a column of few values, or by all such text at once."""
    counts = columns.drop(columns=[time] if time else []).nunique()
    few = counts[(counts > 1) & (counts <= len(columns) / _FEWEST_IN_A_PANEL)].index
    labels = [name for name in few if columns[name].dtype == "category"]
    codes = [name for name in few if name not in labels]
    choices = [[name] for name in (*labels, *codes)][:_MOST_KEYS]
    together = dict.fromkeys(map(tuple, (*choices, labels, labels[:2], codes[:2])))
    for keys in filter(None, together):
        yield keys, columns.groupby(list(keys), dropna=False, observed=True).ngroup().to_numpy()


def _drifts(by_row: Timeline, numbers: pd.DataFrame, target: PerRow) -> bool:
    """With no time among the inputs, a model can tell when a row was only if some drift too."""
    inputs = numbers.loc[:, numbers.nunique() > _FEWEST_MOMENTS]
    # Many files list like beside like, so only small steps count.
    drifting = inputs.loc[:, inputs.diff().var() < 0.2 * inputs.var()]
    return (
        drifting.shape[1] >= 2
        and not any(map(_is_sorted, (target, *drifting.fillna(0).to_numpy().T)))
        and _wanders(by_row, _unexplained(by_row, target, numbers))
    )


def _is_schedule(column: pd.Series) -> bool:
    """Whether the rows are in its order, or come at even steps with as many at each."""
    moments, counts = np.unique(present := column.dropna().to_numpy(), return_counts=True)
    if len(moments) < _FEWEST_IN_A_PANEL:
        return False
    steps = np.diff(moments)
    is_even = np.mean(abs(steps / np.median(steps) - 1) < 0.15) > 0.7
    is_balanced = np.mean(counts == np.median(counts)) > 0.8
    return _is_sorted(present) or bool(is_even and is_balanced)


def _is_sorted(values: PerRow) -> bool:
    """As a whole, or in runs. Sorted values step at random, as a walk does, but only one way."""
    moves = np.sign(np.diff(values))
    return bool(abs(moves.sum()) > 0.65 * abs(moves).sum())


def _is_long(timeline: Timeline) -> bool:
    """Many moments, or a few at which every series has its row."""
    moments = len(np.unique(timeline.moments))
    is_panel = pd.MultiIndex.from_arrays([timeline.series, timeline.moments]).is_unique
    return moments >= (_FEWEST_IN_A_PANEL if timeline.keys and is_panel else _FEWEST_MOMENTS)


def _unexplained(timeline: Timeline, target: PerRow, columns: pd.DataFrame) -> PerRow:
    """What a line on the likeliest columns leaves. It is fitted to steps: walks agree by luck."""
    common = [name for name, c in columns.items() if c.dtype == float or c.nunique() < 20]
    if not common:
        return target
    inputs = pd.get_dummies(columns[common], dtype=float)
    x = ((inputs - inputs.mean()) / inputs.std()).fillna(0).to_numpy()
    order = np.lexsort([timeline.moments, timeline.series])
    dx, dy = np.diff(x[order], axis=0), np.diff(target[order])
    likeliest = np.argsort(-abs(dy @ dx))[: min(_MOST_REGRESSORS, len(x) // 10)]
    return np.asarray(target - x[:, likeliest] @ np.linalg.lstsq(dx[:, likeliest], dy)[0])


def _persists(timeline: Timeline, values: PerRow) -> bool:
    """Whether a value above its series' usual one is clearly followed by another."""
    ranks = pd.Series(values).rank()
    ranks -= ranks.groupby(timeline.series).transform("mean")
    pairs = pd.DataFrame({"now": ranks, "before": previous(timeline, ranks.to_numpy())})
    moments = pairs.groupby([timeline.series, timeline.moments]).mean().dropna()
    by_row, by_moment = (table.corr().to_numpy()[0, 1] for table in (pairs, moments))
    return bool(by_row > 0.15 and by_moment > 3.5 / np.sqrt(len(moments)))


def _wanders(timeline: Timeline, values: PerRow) -> bool:
    """Whether the values move like a random walk, and not like noise around a smooth curve.

    Take each value's distance from the line between two neighbours. As the neighbours' lag doubles,
    its square stays the same for noise, doubles for a walk, and grows 16 times for a curve.
    """
    means = pd.Series(values).groupby([timeline.series, timeline.moments]).mean()
    series, t, y = (np.asarray(v) for v in (*map(means.index.get_level_values, (0, 1)), means))
    roughness = []
    for lag in _LAGS:
        before, now, after = slice(None, -2 * lag), slice(lag, -lag), slice(2 * lag, None)
        whole: Bool[np.ndarray, " triples"] = series[before] == series[after]
        if whole.sum() < _FEWEST_MOMENTS:
            return False
        share = (t[now] - t[before])[whole] / (t[after] - t[before])[whole]
        off = (y[now] - y[before])[whole] - share * (y[after] - y[before])[whole]
        roughness.append(trim_mean(abs(off), 0.15) ** 2)
    if min(roughness) <= 1e-18 * y.var():
        return False
    growth = np.diff(np.log(roughness))
    return bool(growth[:2].sum() > max(0.4, 9 / np.sqrt(len(y))) and growth.max() < np.log(4))
