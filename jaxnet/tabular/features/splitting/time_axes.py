"""Candidates for a table's time axis."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxnet.tabular.features.schema import PerRow

# Periods are numbered days or years. Times may be durations, such as a time of curing.
AxisKind = Literal["dates", "periods", "times", "numbers"]

# A steady curve over numbered days looks just like one over doses, so only its name can tell.
_NAMES_A_TIME = re.compile(r"\b(date|time|timestamp|day|week|month|quarter|year|period)s?\b")
_NAMES_A_PERIOD = re.compile(r"\b(date|timestamp|day|week|month|quarter|year|period)\b")
_NESTED_UNITS = ("year", "quarter|month|week", "day", "hour")
_YEARS = range(1800, 2101)
_MOST_AXES = 6
# The fewest distinct times for a panel, which has several series.
FEWEST_IN_A_PANEL = 6


class TimeAxis(NamedTuple):
    """Each row's time, and the `columns` that it comes from, the coarsest first."""

    times: PerRow
    columns: list[str]
    kind: AxisKind


def time_axes(
    numbers: pd.DataFrame, dates: Collection[str], subjects: Collection[str], target: PerRow
) -> list[TimeAxis]:
    """The candidates, the likeliest first. A column that names `subjects` is no coarse time."""
    # A row with no time is given the earliest, so that it is only ever used for training.
    filled, parts = numbers.fillna(numbers.min()), _calendar_parts(numbers)
    axes = [TimeAxis(filled[n].to_numpy(), [n], "dates") for n in filled.columns if n in dates]
    if len(parts) > 1 and is_schedule(times := _combined(filled[parts])):
        axes.append(TimeAxis(times, parts, "periods"))
    taken = {name for axis in axes for name in axis.columns}
    rest = [name for name in numbers.columns if name not in taken]
    for names in ([n for n in rest if names_a_time(n)], [n for n in rest if not names_a_time(n)]):
        # The coarsest goes first, or the months of each year would pass for a series of their own.
        coarse = [name for name in names if _is_coarse_time(filled[name].to_numpy(), target)]
        coarse = [name for name in coarse if name not in subjects]
        for name in sorted(coarse, key=lambda name: filled[name].nunique())[:2]:
            values = filled[name].to_numpy()
            is_calendar = kind_of_axis(filled[name]) != "numbers" and _is_balanced(values)
            kind: AxisKind = "times" if is_calendar else "numbers"
            axes.append(TimeAxis(_in_file_order(values), [name], kind))
        for name in names:
            if is_schedule(numbers[name].dropna().to_numpy()):
                axes.append(TimeAxis(filled[name].to_numpy(), [name], kind_of_axis(filled[name])))
    return axes[:_MOST_AXES]


def is_schedule(values: PerRow) -> bool:
    """Whether the values are sorted, or evenly spaced with as many rows at each."""
    if len(np.unique(values)) < FEWEST_IN_A_PANEL:
        return False
    return is_sorted(values) or (is_even(values) and _is_balanced(values))


def is_even(values: PerRow) -> bool:
    steps = np.diff(np.unique(values))
    return bool(np.mean(abs(steps / np.median(steps) - 1) < 0.15) > 0.7)


def is_sorted(values: PerRow) -> bool:
    """Whether the values mostly move one way, as when they are sorted as a whole or in runs."""
    moves = np.sign(np.diff(values))
    return bool(abs(moves.sum()) > 0.65 * abs(moves).sum())


def names_a_time(name: str) -> bool:
    return bool(_NAMES_A_TIME.search(words(name)))


def names_a_period(name: str) -> bool:
    return bool(_NAMES_A_PERIOD.search(words(name)))


def words(name: str) -> str:
    """A name such as PassengerId, row_no or Sample #, as lower-case words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name).lower().strip()


def kind_of_axis(column: pd.Series) -> AxisKind:
    if names_a_period(name := str(column.name)):
        return "periods"
    are_years = column.isin(_YEARS).all() and (np.diff(np.unique(column)) == 1).all()
    return "times" if are_years or names_a_time(name) else "numbers"


def _is_balanced(values: PerRow) -> bool:
    counts = np.unique_counts(values).counts
    return bool(np.mean(counts == np.median(counts)) > 0.8)


def _calendar_parts(numbers: pd.DataFrame) -> list[str]:
    """Columns for the year, month, day and hour. Of two for one unit, the finer counts."""
    parts = []
    for unit in _NESTED_UNITS:
        named = (name for name in numbers.columns if re.search(rf"\b({unit})\b", words(name)))
        if unused := [name for name in named if name not in parts]:
            parts.append(max(unused, key=lambda name: numbers[name].nunique()))
    return parts


def _combined(parts: pd.DataFrame) -> PerRow:
    times = np.zeros(len(parts))
    for part in parts.to_numpy().T:
        times = times * (np.ptp(part) + 1) + part - part.min()
    return times


def _is_coarse_time(values: PerRow, target: PerRow) -> bool:
    """Whether sorted values repeat, and the target doesn't jump where they change.

    The years of a monthly series pass, while numbered plots or doses don't.
    """
    moves, steps = np.diff(values), abs(np.diff(target))
    if not is_sorted(values) or np.mean(moves == 0) < 0.5:
        return False
    onward = moves * np.sign(moves).sum() > 0
    return bool(steps[onward].mean() < (2 + 1 / onward.sum()) * steps[moves == 0].mean())


def _in_file_order(values: PerRow) -> PerRow:
    """Distinct times, in which rows that share a value follow the file's order."""
    moves = np.sign(np.diff(values))
    runs = pd.Series(values).groupby(np.r_[0, abs(moves).cumsum()])
    within = runs.cumcount(ascending=bool(moves.sum() > 0)) / runs.transform("size")
    return np.asarray(np.unique_inverse(values).inverse_indices + within.to_numpy())
