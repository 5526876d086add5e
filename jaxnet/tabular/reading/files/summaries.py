"""Rows that only sum up others, such as totals and means, found by their arithmetic."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.tabular.reading.cells.column import Column

_MOST_AT_AN_END = 12
_MOST_COLUMNS = 50
_FEWEST_ROWS = 8
_SAMPLE_ROWS = 2000
_LONGEST_GROUP = 4096
# Of the statistics, so many come before those that a row of data may equal.
_MOMENTS = 7
# A row goes when the chance that data would fit so well is below this.
_CHANCE = 1e-4
_TOTAL = re.compile(r"(?i:(?:grand )?totals?|sum|summe|gesamt):?")


class _Numbers(NamedTuple):
    """A table's numbers, what their last digits are worth, and the lines that they are on."""

    values: Float[np.ndarray, "rows columns"]
    steps: Float[np.ndarray, "rows columns"]
    lines: Int[np.ndarray, " rows"]

    def take(self, rows: slice | Bool[np.ndarray, " rows"]) -> "_Numbers":
        return _Numbers(self.values[rows], self.steps[rows], self.lines[rows])

    def first_columns(self, count: int | None) -> "_Numbers":
        return _Numbers(self.values[:, :count], self.steps[:, :count], self.lines)


def summary_lines(columns: Sequence[Column], only_marked: bool) -> list[int]:
    """Those below groups, and at either end. A marked row is also written unlike the others."""
    numeric = [column for column in columns if column.numerals.valid.mean() > 0.5]
    if not numeric:
        return []
    lines, values, steps = columns[0].cells.index, [], []
    for column in numeric[:_MOST_COLUMNS]:
        decimal = column.numerals.evident_decimal or "."
        values.append(column.numerals.values(decimal).reindex(lines))
        steps.append(column.numerals.steps(decimal).reindex(lines))
    table = _Numbers(np.array(values).T, np.array(steps).T, lines.to_numpy())

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
        found = _below_groups(table)
        for direction in (1, -1):
            rest = table.take(~np.isin(table.lines, found)) if found else table
            found += _at_the_end(rest.take(slice(None, None, direction)), columns, only_marked)
    return sorted({*found, *_called_total(columns)})


def _at_the_end(table: _Numbers, columns: Sequence[Column], only_marked: bool) -> list[int]:
    rows = len(table.lines)
    for first in range(max(3, rows - _MOST_AT_AN_END), rows):
        body, found = table.take(slice(first)), []
        for row in range(first, rows):
            marked = _is_marked(table, row, body, columns)
            if not marked and (only_marked or first < _FEWEST_ROWS):
                break
            if (best := _best_fit(table, row, body, marked)) is None:
                break
            found.append((marked, *best))
        else:
            marks, kinds, chances = map(np.array, zip(*found, strict=True))
            # A row of data may well repeat the smallest, the largest or the middle one.
            is_telling = kinds.min() < _MOMENTS or len(set(kinds)) > 1
            if marks.any():
                # A row of data mustn't go along with them.
                is_summary = (marks | (chances < _CHANCE)).all()
                is_summary &= is_telling or chances.prod() < 0.25
            else:
                is_summary = is_telling and chances.prod() < _CHANCE
            if is_summary:
                return list(map(int, table.lines[first:]))
    return []


def _best_fit(table: _Numbers, row: int, body: _Numbers, marked: bool) -> tuple[int, float] | None:
    """The statistic that a row gives, and the chance of so good a fit. Unmarked, all cells fit."""
    # Two columns rule out most rows, at a fraction of the cost.
    for width in (None,) if marked else (2, None):
        narrow, its_body = table.first_columns(width), body.first_columns(width)
        chances, shares = _fit(narrow, row, its_body, _statistics(its_body.values))
        # A row of data may repeat the smallest or the largest in most columns, but seldom in all.
        may_differ = marked & (np.arange(len(shares)) < _MOMENTS)
        chances = np.where((shares == 1) | (may_differ & (shares > 0.5)), chances, np.inf)
        if np.isinf(chances).all() and not np.isnan(narrow.values[row]).all():
            return None
    return (int(chances.argmin()), float(chances.min())) if chances.min() < 1 else None


def _statistics(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "kinds columns"]:
    """The sum, mean, count, standard deviation and its relatives, and then the quartiles."""
    count, deviation = (~np.isnan(values)).sum(axis=0), np.nanstd(values, axis=0, ddof=1)
    moments = [np.nansum(values, axis=0), np.nanmean(values, axis=0), count, deviation]
    moments += [deviation * np.sqrt(1 - 1 / count), deviation**2, deviation / np.sqrt(count)]
    return np.vstack([*moments, np.nanquantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)])


def _fit(
    table: _Numbers, row: int, body: _Numbers, statistics: Float[np.ndarray, "kinds columns"]
) -> tuple[Float[np.ndarray, " kinds"], Float[np.ndarray, " kinds"]]:
    """For each statistic: the chance that data would fit it as the row does, and in what share."""
    cells, steps = table.values[row], table.steps[row]
    room = np.tile(_rounding(cells, steps), (len(statistics), 1))
    # A total may have been taken before its terms were rounded.
    room[0] += np.sqrt(np.nansum(np.where(body.steps < 1, body.steps, 0) ** 2, axis=0))
    fits = abs(statistics - cells) <= room
    fits[0] |= fits[1]  # one row may total the amounts and average the prices
    room[0] = np.where(fits[1], room[1], room[0])
    scale = np.fmax(statistics[3], abs(cells - statistics[1]))
    alike = (abs(body.values - cells) <= room[1]).mean(axis=0)
    as_far_out = (abs(body.values - statistics[1]) >= abs(cells - statistics[1])).sum(axis=0)
    rarity = (1 + as_far_out) / len(body.lines) * statistics[3] / scale
    each = np.fmax(alike, 2 * room / scale * rarity)
    # In a column that counts from 0, each row is the count of those above it.
    each[2, abs(cells - statistics[-1]) <= 1] = 1
    # Many cells that each fit easily, like the zeros of a sparse table, prove nothing.
    chances = np.where(fits & (each < 0.25), each, 1).prod(axis=1) * len(statistics)
    return chances, fits.sum(axis=1) / max(1, (~np.isnan(cells)).sum())


def _rounding(
    values: Float[np.ndarray, "*cells"], steps: Float[np.ndarray, "*cells"]
) -> Float[np.ndarray, "*cells"]:
    return np.asarray(steps / 2 + 1e-9 * abs(values))


def _below_groups(table: _Numbers) -> list[int]:
    """Subtotals, where groups of rows one after another each end in their own sum or mean."""
    found: list[int] = []
    start, chances, rows = 0, list[float](), len(table.lines)
    jumps = abs(np.diff(table.values[:_SAMPLE_ROWS], axis=0))
    usual_jump = np.nanmedian(jumps, axis=0) if rows > 1 else 0
    while (end := _end_of_group(table, start, may_be_one_row=bool(found))) is not None:
        # Where rows are much like the one before, a running sum or mean is easy to hit.
        scale = np.fmax(usual_jump, abs(table.values[end] - table.values[end - 1]))
        each = 2 * _rounding(table.values[end], table.steps[end]) / scale
        chances.append(2 * (end - start) * np.where(each < 0.25, each, 1).prod())
        group = table.take(slice(start, end))
        statistics, start = _statistics(group.values), end + 1
        while start < rows and _is_another(*_fit(table, start, group, statistics)):
            start += 1
        found += map(int, table.lines[end:start])
    needed = _CHANCE if rows - start <= _MOST_AT_AN_END else _CHANCE**2
    is_sure = len(chances) > 1 and np.median(chances) < 0.05 and np.prod(chances) < needed
    return found if is_sure else []


def _is_another(chances: Float[np.ndarray, " kinds"], shares: Float[np.ndarray, " kinds"]) -> bool:
    """Whether a row below a group's sum or mean gives its count or spread."""
    return bool(((shares == 1) & (chances < 1))[:_MOMENTS].any())


def _end_of_group(table: _Numbers, start: int, may_be_one_row: bool) -> int | None:
    """The first row whose numbers are each the sum or the mean of those since `start`."""
    for length in (64, _LONGEST_GROUP):
        values, steps, _ = table.take(slice(start, start + length))
        sums, counts = np.nancumsum(values[:-1], axis=0), (~np.isnan(values[:-1])).cumsum(axis=0)
        cells, room = values[1:], _rounding(values, steps)[1:]
        fits = (abs(cells - sums) <= room) | (abs(cells - sums / counts) <= room)
        ends = (fits | np.isnan(cells)).all(axis=1) & fits.any(axis=1)
        if (longer := np.flatnonzero(ends[1:])).size:
            return start + 2 + int(longer[0])
    return start + 1 if may_be_one_row and ends[:1].any() else None


def _is_marked(table: _Numbers, row: int, body: _Numbers, columns: Sequence[Column]) -> bool:
    """Whether a row has more decimals than the body, or a cell that stands out from its column."""
    if (table.steps[row] < np.fmin.reduce(body.steps)).any():
        return True
    nearby = body.lines[-_SAMPLE_ROWS:]
    return any(_stands_out(column, table.lines[row], nearby) for column in columns)


def _stands_out(column: Column, line: int, nearby: Int[np.ndarray, " nearby"]) -> bool:
    """Whether a cell alone is empty, or a word among numbers, or new where labels repeat."""
    if column.numerals.valid.get(line):
        return False
    cell, others = column.cells.loc[line], column.cells.loc[nearby]
    if not cell:
        return bool((others != "").all())
    if not re.search(r"\d", cell) and others.str.contains(r"\d|^$").all():
        return True
    return bool((others != cell).all() and others.nunique() <= len(others) / 5)


def _called_total(columns: Sequence[Column]) -> list[int]:
    """A last row whose only word is Total goes even if its sums are out of date."""
    lines = columns[0].cells.index
    words = [c for c in columns if lines[-1] in c.entries and not c.numerals.valid.loc[lines[-1]]]
    if len(lines) < 3 or len(words) != 1:
        return []
    cells = words[0].cells
    is_total = _TOTAL.fullmatch(cells.iloc[-1]) and (cells == cells.iloc[-1]).sum() == 1
    return [int(lines[-1])] if is_total else []
