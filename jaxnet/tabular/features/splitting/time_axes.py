"""Proposing the orders in time that a table's rows may follow."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from jaxnet.tabular.features.schema import PerRow
from jaxnet.tabular.features.splitting.timeline import FEWEST_IN_A_PANEL, FEWEST_TIMES, Timeline

# A steady curve over numbered days looks just like one over doses, so only its name can tell.
# Periods are numbered days or years, while times may be durations, such as a time of curing.
NAMES_A_TIME = re.compile(r"\b(date|time|timestamp|day|week|month|quarter|year|period)s?\b")
NAMES_A_PERIOD = re.compile(r"\b(date|timestamp|day|week|month|quarter|year|period)\b")
_NESTED_UNITS = ("year", "quarter|month|week", "day", "hour")
_YEARS = range(1800, 2101)
_MOST_AXES = 6
# The effect of a date of birth is gentle, while a reaction may rise and fall sharply.
_BENDS = {"dates": 2, "periods": 16, "times": 16, "numbers": np.inf}


def propose_timelines(
    columns: pd.DataFrame, dates: Collection[str], subjects: list[str], target: PerRow
) -> Iterator[Timeline]:
    """The likeliest first. The columns that name `subjects` are no times."""
    numbers = columns.drop(columns=subjects).select_dtypes(float)
    numbers = numbers.dropna(axis=1, thresh=len(columns) // 2)
    for times, names, kind in islice(_axes(numbers, dates, target), _MOST_AXES):
        timeline = Timeline.along(times, names, columns, target)
        is_clock = kind != "numbers" and _is_schedule(times)
        one_each = pd.MultiIndex.from_arrays([timeline.series, times]).is_unique
        fewest = FEWEST_IN_A_PANEL if is_clock and timeline.keys and one_each else FEWEST_TIMES
        if len(np.unique(times)) < fewest or (_is_sorted(target) and not is_clock):
            continue
        if is_clock and _is_even(times) and (kind == "dates" or (kind == "periods" and one_each)):
            # A log's next rows are later, so a trend counts too, even one that inputs account for.
            yield timeline._replace(bends=0)
            yield timeline._replace(bends=0, hidden=(*names, *columns.columns))
        else:
            yield timeline._replace(bends=_BENDS[kind if is_clock else "numbers"])
    # Many files put similar rows together, so their order counts only if inputs drift along it.
    steps = numbers.diff()
    drifting = numbers.loc[:, ((steps != 0).mean() > 0.5) & (steps.var() < 0.2 * numbers.var())]
    if drifting.shape[1] >= 2 and not any(map(_is_sorted, (target, *drifting.fillna(0).T.values))):
        yield Timeline(np.arange(len(target), dtype=float), np.zeros(len(target), int))


def kind_of_axis(column: pd.Series) -> str:
    if NAMES_A_PERIOD.search(name := words(str(column.name))):
        return "periods"
    are_years = column.isin(_YEARS).all() and (np.diff(np.unique(column)) == 1).all()
    return "times" if are_years or NAMES_A_TIME.search(name) else "numbers"


def words(name: str) -> str:
    """A name such as PassengerId, row_no or Sample #, as lower-case words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name).lower().strip()


def _axes(
    numbers: pd.DataFrame, dates: Collection[str], target: PerRow
) -> Iterator[tuple[PerRow, list[str], str]]:
    """Each row's time, the columns that it comes from, and their kind."""
    # A row with no time is given the earliest, so that it is only ever used for training.
    times, parts = _calendar(filled := numbers.fillna(numbers.min()))
    rest = [name for name in numbers.columns if name not in dates]
    yield from ((filled[n].to_numpy(), [n], "dates") for n in numbers.columns if n in dates)
    if len(parts) > 1 and _is_schedule(times):
        yield times, parts, "periods"
        rest = [name for name in rest if name not in parts]
    named = [name for name in rest if NAMES_A_TIME.search(words(name))]
    for names in (named, [name for name in rest if name not in named]):
        # The coarsest goes first, or the months of each year would pass for a series of their own.
        coarse = [name for name in names if _is_coarse_time(filled[name].to_numpy(), target)]
        for name in sorted(coarse, key=lambda name: filled[name].nunique())[:2]:
            values = filled[name].to_numpy()
            is_calendar = kind_of_axis(filled[name]) != "numbers" and _is_balanced(values)
            yield _in_file_order(values), [name], "times" if is_calendar else "numbers"
        for name in (name for name in names if _is_schedule(numbers[name].dropna().to_numpy())):
            yield filled[name].to_numpy(), [name], kind_of_axis(filled[name])


def _is_schedule(values: PerRow) -> bool:
    """Whether the values are sorted, or evenly spaced with as many rows at each."""
    if len(np.unique(values)) < FEWEST_IN_A_PANEL:
        return False
    return _is_sorted(values) or (_is_even(values) and _is_balanced(values))


def _is_even(values: PerRow) -> bool:
    steps = np.diff(np.unique(values))
    return bool(np.mean(abs(steps / np.median(steps) - 1) < 0.15) > 0.7)


def _is_sorted(values: PerRow) -> bool:
    """Whether the values mostly move one way, as when they are sorted as a whole or in runs."""
    moves = np.sign(np.diff(values))
    return bool(abs(moves.sum()) > 0.65 * abs(moves).sum())


def _is_balanced(values: PerRow) -> bool:
    counts = np.unique_counts(values).counts
    return bool(np.mean(counts == np.median(counts)) > 0.8)


def _calendar(numbers: pd.DataFrame) -> tuple[PerRow, list[str]]:
    """One time from columns for the year, month, day and hour. Of two alike, the finer counts."""
    times, parts = np.zeros(len(numbers)), []
    for unit in _NESTED_UNITS:
        named = (name for name in numbers.columns if re.search(rf"\b({unit})\b", words(name)))
        if unused := [name for name in named if name not in parts]:
            parts.append(max(unused, key=lambda name: numbers[name].nunique()))
            part = numbers[parts[-1]].to_numpy()
            times = times * (np.ptp(part) + 1) + part - part.min()
    return times, parts


def _is_coarse_time(values: PerRow, target: PerRow) -> bool:
    """Whether sorted values repeat, and the target doesn't jump where they change.

    The years of a monthly series pass, while numbered plots or doses don't.
    """
    moves, steps = np.diff(values), abs(np.diff(target))
    if not _is_sorted(values) or np.mean(moves == 0) < 0.5:
        return False
    onward = moves * np.sign(moves).sum() > 0
    return bool(steps[onward].mean() < (2 + 1 / onward.sum()) * steps[moves == 0].mean())


def _in_file_order(values: PerRow) -> PerRow:
    """Distinct times, in which rows that share a value follow the file's order."""
    moves = np.sign(np.diff(values))
    runs = pd.Series(values).groupby(np.r_[0, abs(moves).cumsum()])
    within = runs.cumcount(ascending=bool(moves.sum() > 0)) / runs.transform("size")
    return np.asarray(np.unique_inverse(values).inverse_indices + within.to_numpy())
