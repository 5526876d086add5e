"""Rows that only sum up others, such as totals and means, found by their arithmetic."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnet.tabular.reading.cells.column import Column

_MOST_AT_AN_END = 12
_MOST_COLUMNS = 50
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
    table = _Numbers(np.column_stack(values), np.column_stack(steps), lines.to_numpy())

    def is_marked(line: int, body: Int[np.ndarray, " body"]) -> bool:
        return any(_stands_out(column, line, body) for column in columns)

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
        found = _below_groups(table)
        for direction in (1, -1):
            rest = table.take(~np.isin(table.lines, found)).take(slice(None, None, direction))
            found += _at_the_end(rest, is_marked, only_marked)
    return sorted({*found, *_called_total(columns)})


def _at_the_end(
    table: _Numbers, is_marked: Callable[[int, Int[np.ndarray, " body"]], bool], only_marked: bool
) -> list[int]:
    rows = len(table.lines)
    for count in range(min(_MOST_AT_AN_END, rows - 3), 0, -1):
        body = table.take(slice(rows - count))
        statistics, chance, is_telling = _statistics(body.values), 1.0, False
        for row in range(rows - count, rows):
            chances, shares = _fit(table, row, body, statistics)
            if shares.max() <= 0.5:
                break
            marked = is_marked(table.lines[row], body.lines)
            # Unmarked, a row has to fit in every cell.
            chances = np.where(shares > 0.5 if marked else shares == 1, chances, np.inf)
            if chances.min() >= 1 or (not marked and (only_marked or len(body.lines) < 8)):
                break
            chance *= chances.min() * (_CHANCE if marked else 1)
            # A row of data may well repeat the smallest, the largest or the middle one.
            is_telling |= marked or int(chances.argmin()) < _MOMENTS
        else:
            if is_telling and chance < _CHANCE:
                return list(map(int, table.lines[rows - count :]))
    return []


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
    each = np.fmax(alike, 2 * room / scale)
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
    start, groups, chance, rows = 0, 0, 1.0, len(table.lines)
    while (end := _end_of_group(table, start, may_be_one_row=bool(found))) is not None:
        group = table.take(slice(start, end))
        statistics = _statistics(group.values)
        # Rows that all repeat one another are their own mean, and so are no evidence.
        chance *= min(1, _fit(table, end, group, statistics)[0].min() * (end - start) / 10)
        start, groups = end + 1, groups + 1
        while start < rows and _is_another(*_fit(table, start, group, statistics)):
            start += 1
        found += map(int, table.lines[end:start])
    covers_all = rows - start <= _MOST_AT_AN_END
    return found if groups > 1 and chance < (_CHANCE if covers_all else _CHANCE**2) else []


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


def _stands_out(column: Column, line: int, body: Int[np.ndarray, " body"]) -> bool:
    """Whether a cell has a form that none of the body's has, or is new where labels repeat."""
    cell, others = column.cells.loc[line], column.cells.loc[body]
    if not cell:
        return bool((others != "").all())
    if not re.search(r"\d", cell) and others.str.contains(r"\d|^$").all():
        return True
    is_text = column.numerals.valid.mean() < 0.5
    return bool(is_text and (others != cell).all() and others.nunique() <= len(others) / 5)


def _called_total(columns: Sequence[Column]) -> list[int]:
    """A last row whose only word is Total goes even if its sums are out of date."""
    lines = columns[0].cells.index
    words = [c for c in columns if lines[-1] in c.entries and not c.numerals.valid.loc[lines[-1]]]
    if len(lines) < 3 or len(words) != 1:
        return []
    cells = words[0].cells
    is_total = _TOTAL.fullmatch(cells.iloc[-1]) and (cells == cells.iloc[-1]).sum() == 1
    return [int(lines[-1])] if is_total else []
