"""Finding whether rows depend on the rows before them in time.

If they do, a model that has seen the day before and the day after only fills in a gap, which is
far easier than the forecast that it will be used for.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy.stats import trim_mean
from sklearn.preprocessing import SplineTransformer

from jaxnet.tabular.features.labelled import RowIndices
from jaxnet.tabular.features.splitting.shared_error import shared_error
from jaxnet.tabular.features.splitting.time_axes import is_even, is_schedule, is_sorted, time_axes
from jaxnet.tabular.features.splitting.time_order import (
    FEWEST_IN_A_PANEL,
    PerRow,
    Timeline,
    timeline_along,
)

_FEWEST_MOMENTS, _MOST_REGRESSORS = 20, 30
_MOST_KNOTS, _DATE_KNOTS, _MOMENTS_A_KNOT = 16, 3, 15
_LAGS = (1, 2, 4, 8)


def find_timeline(
    columns: pd.DataFrame,
    dates: Collection[str],
    names: list[str],
    target: PerRow,
    units: RowIndices,
) -> Timeline | None:
    """The order that the target depends on.

    Rows that share a number in `units` are replicates, and `names` are columns that name subjects.
    """
    numbers = columns.select_dtypes(float).dropna(axis=1, thresh=len(columns) // 2)
    firsts = np.unique(units, return_index=True)[1]
    for moments, (name, *finer), kind in time_axes(numbers, dates, names, target):
        timeline = timeline_along(moments, name, columns.drop(columns=finer), target)
        # Replicates follow each other closely too, and a panel's series may look like replicates.
        rows = np.arange(len(units)) if timeline.keys else firsts
        sample, others = timeline.take(rows), columns.drop(columns=[name, *finer]).iloc[rows]
        if not _is_long(sample):
            continue
        rest = _unexplained(sample, target[rows], others)
        is_clock = kind != "numbers" and is_schedule(moments)
        # A log's next rows are later, so even a smooth trend or season has to be forecast.
        is_log = (
            is_clock
            and is_even(moments)
            and (kind == "dates" or (kind == "periods" and _has_one_row_each(sample)))
        )
        if is_log and any(_persists(sample, _ranks(sample, v)) for v in (target[rows], rest)):
            return timeline
        # A trend goes by the column itself, and not by the file's order among its ties.
        along = sample._replace(moments=numbers[name].fillna(numbers[name].min()).to_numpy()[rows])
        # The effect of a date of birth is gentle, while a reaction may rise and fall sharply.
        knots = _DATE_KNOTS if kind == "dates" else _MOST_KNOTS
        off = _off_trend(sample if finer else along, rest, knots)
        # A spline misses a sharp bend by a little, which is no dependence.
        spread = pd.Series(rest).groupby(sample.series).var(ddof=0).mean()
        if is_clock and _persists(sample, off) > 0.005 * spread:
            return timeline
        if not is_sorted(target) and _wanders(sample, rest) and _wanders(sample, off):
            return timeline
    by_row = Timeline(np.arange(len(units), dtype=float), None, np.zeros(len(units), int), ())
    return by_row if _drifts(by_row.take(firsts), numbers.iloc[firsts], target[firsts]) else None


def _drifts(by_row: Timeline, numbers: pd.DataFrame, target: PerRow) -> bool:
    """With no time among the inputs, a model can tell when a row was only if some drift too."""
    inputs = numbers.loc[:, numbers.nunique() > _FEWEST_MOMENTS]
    # Many files list like beside like, so only small steps count.
    drifting = inputs.loc[:, inputs.diff().var() < 0.2 * inputs.var()]
    return (
        drifting.shape[1] >= 2
        and not any(map(is_sorted, (target, *drifting.fillna(0).to_numpy().T)))
        and _wanders(by_row, _unexplained(by_row, target, numbers))
    )


def _is_long(timeline: Timeline) -> bool:
    """Many moments, or a few at which every series has its row."""
    is_panel = timeline.keys and _has_one_row_each(timeline)
    return len(np.unique(timeline.moments)) >= (FEWEST_IN_A_PANEL if is_panel else _FEWEST_MOMENTS)


def _has_one_row_each(timeline: Timeline) -> bool:
    return bool(pd.MultiIndex.from_arrays([timeline.series, timeline.moments]).is_unique)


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


def _ranks(timeline: Timeline, values: PerRow) -> PerRow:
    """Less their series' mean."""
    ranks = pd.Series(values).rank()
    return (ranks - ranks.groupby(timeline.series).transform("mean")).to_numpy()


def _persists(timeline: Timeline, errors: PerRow) -> float:
    """The squared error that a moment shares with the one before it in its series."""
    means = pd.Series(errors).groupby([timeline.series, timeline.moments]).mean().to_frame()
    return shared_error(means.to_numpy(), means.groupby(level=0).shift().to_numpy())


def _off_trend(timeline: Timeline, values: PerRow, most_knots: int) -> PerRow:
    """What a cubic spline over time leaves. Short series share one, each at its own level."""
    off = values - pd.Series(values).groupby(timeline.series).transform("mean").to_numpy()
    is_long = np.bincount(timeline.series)[timeline.series] >= _FEWEST_MOMENTS
    for rows in pd.Series(off).groupby(np.where(is_long, timeline.series, -1)).indices.values():
        moments, places = np.unique_inverse(timeline.moments[rows])
        if len(moments) >= FEWEST_IN_A_PANEL:
            knots = min(most_knots, 2 + len(moments) // _MOMENTS_A_KNOT)
            spline = SplineTransformer(knots, knots="quantile")
            basis = spline.fit_transform(moments[:, None])[places]
            off[rows] -= basis @ np.linalg.lstsq(basis, off[rows])[0]
    return np.asarray(off)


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
