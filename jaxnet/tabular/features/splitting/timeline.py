"""Finding whether a table is a time series, or a panel of several.

If it is, a model that has seen the day before and the day after only interpolates, which is far
easier than the forecast that it will be used for.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy.stats import trim_mean
from sklearn.preprocessing import SplineTransformer

from jaxnet.tabular.features.schema import PerRow, RowIndices
from jaxnet.tabular.features.splitting.shared_error import shared_error
from jaxnet.tabular.features.splitting.time_axes import (
    FEWEST_IN_A_PANEL,
    is_even,
    is_schedule,
    is_sorted,
    time_axes,
)

_MOST_KEYS = 8
_FEWEST_TIMES, _MOST_REGRESSORS = 20, 30
_MOST_KNOTS, _DATE_KNOTS, _TIMES_PER_KNOT = 16, 3, 15
_LAGS = (1, 2, 4, 8)


class Timeline(NamedTuple):
    """Each row's time, and the series of a panel that it belongs to.

    `column` is None if the time is no input, and the coarsest column if the time takes several.
    `keys` are the columns that identify the series.
    """

    times: PerRow
    column: str | None
    series: RowIndices
    keys: tuple[str, ...]

    def take(self, rows: RowIndices) -> "Timeline":
        return self._replace(times=self.times[rows], series=self.series[rows])


def timeline_along(
    times: PerRow, column: str | None, columns: pd.DataFrame, target: PerRow
) -> Timeline:
    """A timeline, split into series if that makes the last value a clearly better forecast."""
    target = pd.Series(target).rank().to_numpy()

    def naive_error(timeline: Timeline) -> float:
        before = previous(timeline, target)
        return float(np.mean((target - np.nan_to_num(before, nan=target.mean())) ** 2))

    single = Timeline(times, column, np.zeros(len(times), int), ())
    panels = (single._replace(series=s, keys=keys) for keys, s in _panel_keys(columns, column))
    best = min(panels, key=naive_error, default=single)
    return best if naive_error(best) < 0.8 * naive_error(single) else single


def previous(timeline: Timeline, values: PerRow) -> PerRow:
    """For each row, the mean of `values` at the previous time in its series, or NaN."""
    grouped = pd.Series(values).groupby([timeline.series, timeline.times])
    return np.asarray(grouped.mean().groupby(level=0).shift().to_numpy()[grouped.ngroup()])


def _panel_keys(
    columns: pd.DataFrame, time: str | None
) -> Iterator[tuple[tuple[str, ...], RowIndices]]:
    """Ways to split rows into series: by one column of few values, or by several at once."""
    counts = columns.drop(columns=[time] if time else []).nunique()
    few = counts[(counts > 1) & (counts <= len(columns) / FEWEST_IN_A_PANEL)].index
    labels = [name for name in few if columns[name].dtype == "category"]
    codes = [name for name in few if name not in labels]
    choices = [[name] for name in (*labels, *codes)][:_MOST_KEYS]
    together = dict.fromkeys(map(tuple, (*choices, labels, labels[:2], codes[:2])))
    for keys in filter(None, together):
        yield keys, columns.groupby(list(keys), dropna=False, observed=True).ngroup().to_numpy()


def find_timeline(
    columns: pd.DataFrame, dates: list[str], names: list[str], target: PerRow, groups: RowIndices
) -> Timeline | None:
    """The time order that the target depends on, if any.

    Rows that share a number in `groups` are replicates, and the columns in `names` name subjects.
    """
    numbers = columns.select_dtypes(float).dropna(axis=1, thresh=len(columns) // 2)
    firsts = np.unique(groups, return_index=True)[1]
    for times, (name, *finer), kind in time_axes(numbers, dates, names, target):
        timeline = timeline_along(times, name, columns.drop(columns=finer), target)
        # Replicates follow each other closely too, and a panel's series may look like replicates.
        rows = np.arange(len(groups)) if timeline.keys else firsts
        sample, others = timeline.take(rows), columns.drop(columns=[name, *finer]).iloc[rows]
        if not _is_long(sample):
            continue
        rest = _residuals(sample, target[rows], others)
        is_clock = kind != "numbers" and is_schedule(times)
        # A log's next rows are later, so even a smooth trend or season has to be forecast.
        is_calendar = kind == "dates" or (kind == "periods" and _has_one_row_each(sample))
        is_log = is_clock and is_even(times) and is_calendar
        if is_log and any(
            _autocovariance(sample, _centred_ranks(sample, v)) for v in (target[rows], rest)
        ):
            return timeline
        # The trend is fitted to the column itself, without the file's order among its ties.
        along = sample._replace(times=numbers[name].fillna(numbers[name].min()).to_numpy()[rows])
        # The effect of a date of birth is gentle, while a reaction may rise and fall sharply.
        knots = _DATE_KNOTS if kind == "dates" else _MOST_KNOTS
        off = _detrended(sample if finer else along, rest, knots)
        # A spline misses a sharp bend by a little, which is no dependence.
        spread = pd.Series(rest).groupby(sample.series).var(ddof=0).mean()
        if is_clock and _autocovariance(sample, off) > 0.005 * spread:
            return timeline
        if not is_sorted(target) and _is_random_walk(sample, rest) and _is_random_walk(sample, off):
            return timeline
    by_row = Timeline(np.arange(len(groups), dtype=float), None, np.zeros(len(groups), int), ())
    drifts = _drifts_in_file_order(by_row.take(firsts), numbers.iloc[firsts], target[firsts])
    return by_row if drifts else None


def _drifts_in_file_order(by_row: Timeline, numbers: pd.DataFrame, target: PerRow) -> bool:
    """Whether the target is a random walk down the file, and drifting inputs reveal the time."""
    inputs = numbers.loc[:, numbers.nunique() > _FEWEST_TIMES]
    # Many files put similar rows together, so only inputs that move in small steps count.
    drifting = inputs.loc[:, inputs.diff().var() < 0.2 * inputs.var()]
    return (
        drifting.shape[1] >= 2
        and not any(map(is_sorted, (target, *drifting.fillna(0).to_numpy().T)))
        and _is_random_walk(by_row, _residuals(by_row, target, numbers))
    )


def _is_long(timeline: Timeline) -> bool:
    """Whether there are many times, or a few in a panel with one row for each series and time."""
    is_panel = timeline.keys and _has_one_row_each(timeline)
    return len(np.unique(timeline.times)) >= (FEWEST_IN_A_PANEL if is_panel else _FEWEST_TIMES)


def _has_one_row_each(timeline: Timeline) -> bool:
    return bool(pd.MultiIndex.from_arrays([timeline.series, timeline.times]).is_unique)


def _residuals(timeline: Timeline, target: PerRow, columns: pd.DataFrame) -> PerRow:
    """The residuals of a linear model, fitted to differences to avoid spurious regression."""
    common = [name for name, c in columns.items() if c.dtype == float or c.nunique() < 20]
    if not common:
        return target
    inputs = pd.get_dummies(columns[common], dtype=float)
    x = ((inputs - inputs.mean()) / inputs.std()).fillna(0).to_numpy()
    order = np.lexsort([timeline.times, timeline.series])
    dx, dy = np.diff(x[order], axis=0), np.diff(target[order])
    likeliest = np.argsort(-abs(dy @ dx))[: min(_MOST_REGRESSORS, len(x) // 10)]
    return np.asarray(target - x[:, likeliest] @ np.linalg.lstsq(dx[:, likeliest], dy)[0])


def _centred_ranks(timeline: Timeline, values: PerRow) -> PerRow:
    """The values' ranks, minus the mean rank of their series."""
    ranks = pd.Series(values).rank()
    return (ranks - ranks.groupby(timeline.series).transform("mean")).to_numpy()


def _autocovariance(timeline: Timeline, errors: PerRow) -> float:
    """The significant covariance of each time's mean error with that of the time before, or 0."""
    means = pd.Series(errors).groupby([timeline.series, timeline.times]).mean().to_frame()
    return shared_error(means.to_numpy(), means.groupby(level=0).shift().to_numpy())


def _detrended(timeline: Timeline, values: PerRow, most_knots: int) -> PerRow:
    """The residuals of a cubic spline over time. Short series share one, at their own levels."""
    off = values - pd.Series(values).groupby(timeline.series).transform("mean").to_numpy()
    is_long = np.bincount(timeline.series)[timeline.series] >= _FEWEST_TIMES
    for rows in pd.Series(off).groupby(np.where(is_long, timeline.series, -1)).indices.values():
        times, places = np.unique_inverse(timeline.times[rows])
        if len(times) >= FEWEST_IN_A_PANEL:
            knots = min(most_knots, 2 + len(times) // _TIMES_PER_KNOT)
            spline = SplineTransformer(knots, knots="quantile")
            basis = spline.fit_transform(times[:, None])[places]
            off[rows] -= basis @ np.linalg.lstsq(basis, off[rows])[0]
    return np.asarray(off)


def _is_random_walk(timeline: Timeline, values: PerRow) -> bool:
    """Whether the values move like a random walk, and not like noise around a smooth curve.

    Take each value's distance from the line between two neighbours. As the neighbours' lag doubles,
    its square stays the same for noise, doubles for a walk, and grows 16 times for a curve.
    """
    means = pd.Series(values).groupby([timeline.series, timeline.times]).mean()
    series, t, y = (np.asarray(v) for v in (*map(means.index.get_level_values, (0, 1)), means))
    roughness = []
    for lag in _LAGS:
        before, now, after = slice(None, -2 * lag), slice(lag, -lag), slice(2 * lag, None)
        whole: Bool[np.ndarray, " triples"] = series[before] == series[after]
        if whole.sum() < _FEWEST_TIMES:
            return False
        share = (t[now] - t[before])[whole] / (t[after] - t[before])[whole]
        off = (y[now] - y[before])[whole] - share * (y[after] - y[before])[whole]
        roughness.append(trim_mean(abs(off), 0.15) ** 2)
    if min(roughness) <= 1e-18 * y.var():
        return False
    growth = np.diff(np.log(roughness))
    return bool(growth[:2].sum() > max(0.4, 9 / np.sqrt(len(y))) and growth.max() < np.log(4))
