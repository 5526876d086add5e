"""Rows that only summarize others, such as totals and means, found by their arithmetic."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxnet.tabular.reading.cells.column import Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.labels import flag, line_list

_MOST_COLUMNS = 50
_FEWEST_ROWS = 8
_NEARBY_ROWS = 2000
# The user is asked about a marked row whose match is likelier than this by chance.
_WEAK_CHANCE = 0.02
_TOTAL = re.compile(r"(?i:(?:grand )?totals?|sum|summe|gesamt):?")
_MOST_AT_AN_END = 12
# How many statistics come before the quantiles, which a row of data may well equal.
_MOMENTS = 7
# A row is skipped if the chance that data would match so well is below this.
_CHANCE = 1e-4
_SAMPLE_ROWS = 2000
_LONGEST_GROUP = 4096
_MOST_OTHERS = 3


class _Grid(NamedTuple):
    """A table's numbers, the place value of each one's last digit, and each row's line."""

    values: Float[np.ndarray, "rows columns"]
    steps: Float[np.ndarray, "rows columns"]
    lines: Int[np.ndarray, " rows"]

    def take(self, rows: slice | Bool[np.ndarray, " rows"]) -> "_Grid":
        # Statistics run down the columns, many times faster if each is contiguous.
        return _Grid(*(np.asfortranarray(array[rows]) for array in self))

    def first_columns(self, count: int | None) -> "_Grid":
        return _Grid(self.values[:, :count], self.steps[:, :count], self.lines)

    def without_middles(self, body: "_Grid") -> "_Grid":
        """A copy with NaN for each cell that equals the midrange of its column in `body`.

        The centre point of a designed experiment equals the mean, so such a cell is no evidence.
        """
        middle = (np.fmin.reduce(body.values) + np.fmax.reduce(body.values)) / 2
        blank = np.where(np.isclose(self.values, middle, rtol=1e-9, atol=0), np.nan, 0)
        return _Grid(self.values + blank, self.steps + blank, self.lines)


class _Match(NamedTuple):
    odd: set[str]  # the columns in which the row stands out
    marked: bool
    statistic: int
    chance: float


def without_summaries(cells: pd.DataFrame, context: Context) -> pd.DataFrame:
    """The rows of data. Raises an error if a row could be either data or a summary."""
    columns, keep = [context.column(c) for _, c in cells.items()], context.options.keep_lines
    found, doubtful = _summary_lines(columns, only_marked=context.is_new_data)
    if not context.is_new_data and (asked := [line for line in doubtful if line not in keep]):
        no, yes = (" ".join(flag(f"{do}-lines", n) for n in asked) for do in ("skip", "keep"))
        raise ValueError(
            f"line {asked[0]} may be data, or a total or another statistic of the rest; "
            f"pass {no} to leave it out, or {yes}"
        )
    if lines := [line for line in found if line not in keep]:
        what = f"line{'s' * (len(lines) > 1)} {line_list(lines, 12)} as totals or other statistics"
        context.note(f"Skipped {what} of the rest", flags="--keep-lines keeps one")
    else:
        context.columns = {column.name: column for column in columns}  # to parse them only once
    return cells.drop(index=lines)


def _summary_lines(columns: Sequence[Column], only_marked: bool) -> tuple[list[int], list[int]]:
    """The lines of subtotals and of summaries at either end, and the lines that are in doubt.

    A row is *marked* if it is written unlike the others, as with a label or more decimals.
    """
    numeric = [column for column in columns if column.numerals.valid.mean() > 0.5]
    if not numeric:
        return [], []
    lines, values, steps = columns[0].cells.index, [], []
    for column in numeric[:_MOST_COLUMNS]:
        decimal = column.numerals.evident_decimal or "."
        values.append(column.numerals.values(decimal).reindex(lines))
        steps.append(column.numerals.steps(decimal).reindex(lines))
    table = _Grid(np.array(values).T, np.array(steps).T, lines.to_numpy())

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
        found, doubtful = _subtotal_lines(table), []
        for direction in (1, -1):
            rest = table.take(~np.isin(table.lines, found)).take(slice(None, None, direction))
            block, unsure = _at_the_end(rest, columns, only_marked)
            found += block[unsure:]
            doubtful += block[:unsure]
    found += _called_total(columns)
    return sorted({*found}), sorted({*doubtful} - {*found})


def _at_the_end(
    table: _Grid, columns: Sequence[Column], only_marked: bool
) -> tuple[list[int], int]:
    """The lines of the last block of summaries, and how many of its first rows may be data."""
    rows = len(table.lines)
    for first in range(max(3, rows - _MOST_AT_AN_END), rows):
        body, matched, unmatched = table.take(slice(first)), {}, []
        block = table.take(slice(first, None)).without_middles(body)
        for row, line in enumerate(block.lines):
            odd = {c.name for c in columns if _stands_out(c, line, body.lines[-_NEARBY_ROWS:])}
            marked = bool(odd or (block.steps[row] < np.fmin.reduce(body.steps)).any())
            if not marked and (only_marked or first < _FEWEST_ROWS):
                break
            if best := _best_fit(block, row, body, marked):
                matched[row] = _Match(odd, marked, *best)
            elif odd:
                unmatched.append(odd)
            else:
                break
        else:
            if matched and _is_summary([*matched.values()], unmatched):
                is_weak = math.prod(match.chance for match in matched.values()) > _WEAK_CHANCE
                return list(map(int, block.lines)), len(block.lines) if is_weak else min(matched)
    return [], 0


def _is_summary(matches: list[_Match], unmatched: list[set[str]]) -> bool:
    """Whether a block is summaries. `unmatched` has the odd columns of rows with no match."""
    odd, marks, kinds, chances = zip(*matches, strict=True)
    # A row of data may well repeat the smallest, the largest or the middle one.
    is_telling = min(kinds) < _MOMENTS or len(set(kinds)) > 1
    is_certain = is_telling and math.prod(chances) < _CHANCE
    # An unmarked row beside marked ones is a summary only on its own evidence.
    if any(marks) and not all(match.marked or match.chance < _CHANCE for match in matches):
        return False
    if unmatched:
        shared = set.intersection(*odd)
        return is_certain and bool(shared) and all(shared <= own for own in unmatched)
    return (is_telling or math.prod(chances) < 0.25) if any(marks) else is_certain


def _best_fit(table: _Grid, row: int, body: _Grid, marked: bool) -> tuple[int, float] | None:
    """The statistic that `row` matches, and the chance of that. Unmarked, all cells must match."""
    # Two columns rule out most rows, at a fraction of the cost.
    for width in (None,) if marked else (2, None):
        narrow, its_body = table.first_columns(width), body.first_columns(width)
        chances, shares = _fit_row(narrow, row, its_body, _statistics_of(its_body.values))
        # A row of data may repeat the smallest or the largest in most columns, but seldom in all.
        may_differ = marked & (np.arange(len(shares)) < _MOMENTS)
        chances = np.where((shares == 1) | (may_differ & (shares > 0.5)), chances, np.inf)
        if np.isinf(chances).all() and not np.isnan(narrow.values[row]).all():
            return None
    return (int(chances.argmin()), float(chances.min())) if chances.min() < 1 else None


def _stands_out(column: Column, line: int, nearby: Int[np.ndarray, " nearby"]) -> bool:
    """Whether a cell alone is empty, or a word among numbers, or new where labels repeat.

    Numbered labels such as S1 and S2 count as one.
    """
    if column.numerals.valid.get(line):
        return False
    cell, others = column.cells.loc[line], column.cells.loc[nearby]
    if not cell:
        return bool((others != "").all())
    if line not in column.entries:  # a word for a missing value
        return False
    if not re.search(r"\d", cell) and others.str.contains(r"\d|^$").all():
        return True
    forms = others.str.replace(r"[0-9]+", "0", regex=True)
    is_new = (forms != re.sub(r"[0-9]+", "0", cell)).all() and forms.nunique() <= len(forms) / 5
    # A label that several rows have is that of a small group.
    return bool(is_new and (column.cells == cell).sum() <= 2)


def _called_total(columns: Sequence[Column]) -> list[int]:
    """The last line, if its only word is Total. It is skipped even if its sums are out of date."""
    lines = columns[0].cells.index
    words = [c for c in columns if lines[-1] in c.entries and not c.numerals.valid.loc[lines[-1]]]
    if len(lines) < 3 or len(words) != 1:
        return []
    cells = words[0].cells
    is_total = _TOTAL.fullmatch(cells.iloc[-1]) and (cells == cells.iloc[-1]).sum() == 1
    return [int(lines[-1])] if is_total else []


def _statistics_of(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "kinds columns"]:
    """The sum, mean, count, standard deviation and its relatives, and then the quartiles."""
    count, deviation = (~np.isnan(values)).sum(axis=0), np.nanstd(values, axis=0, ddof=1)
    moments = [np.nansum(values, axis=0), np.nanmean(values, axis=0), count, deviation]
    moments += [deviation * np.sqrt(1 - 1 / count), deviation**2, deviation / np.sqrt(count)]
    return np.vstack([*moments, np.nanquantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)])


def _fit_row(
    table: _Grid, row: int, body: _Grid, statistics: Float[np.ndarray, "kinds columns"]
) -> tuple[Float[np.ndarray, " kinds"], Float[np.ndarray, " kinds"]]:
    """For each statistic: how likely `row`'s match is by chance, and the share of cells matched."""
    cells, steps = table.values[row], table.steps[row]
    tolerance = np.tile(_rounding(cells, steps), (len(statistics), 1))
    # A total may have been taken before its terms were rounded.
    tolerance[0] += np.sqrt(np.nansum(np.where(body.steps < 1, body.steps, 0) ** 2, axis=0))
    fits = abs(statistics - cells) <= tolerance
    fits[0] |= fits[1]  # one row may total the amounts and average the prices
    tolerance[0] = np.where(fits[1], tolerance[1], tolerance[0])
    scale = np.fmax(statistics[3], abs(cells - statistics[1]))
    alike = (abs(body.values - cells) <= tolerance[1]).mean(axis=0)
    as_far_out = (abs(body.values - statistics[1]) >= abs(cells - statistics[1])).sum(axis=0)
    rarity = (1 + as_far_out) / len(body.lines) * statistics[3] / scale
    each = np.fmax(alike, 2 * tolerance / scale * rarity)
    # In a column that counts from 0, each row is the count of those above it.
    each[2, abs(cells - statistics[-1]) <= 1] = 1
    # Many cells that each fit easily, like the zeros of a sparse table, prove nothing.
    chances = np.where(fits & (each < 0.25), each, 1).prod(axis=1) * len(statistics)
    return chances, fits.sum(axis=1) / max(1, (~np.isnan(cells)).sum())


def _rounding(
    values: Float[np.ndarray, "*cells"], steps: Float[np.ndarray, "*cells"]
) -> Float[np.ndarray, "*cells"]:
    return np.asarray(steps / 2 + 1e-9 * abs(values))


def _subtotal_lines(table: _Grid) -> list[int]:
    """The lines of subtotals below their groups, or else above them, with any grand total last."""
    below = [(table, others) for others in range(_MOST_OTHERS + 1)]
    above = [(table.take(slice(last, None, -1)), 0) for last in (-1, -2)]
    tries = (_below_groups(rows, others) for rows, others in below + above if len(rows.lines))
    return next(filter(None, tries), [])


def _below_groups(table: _Grid, others: int) -> list[int]:
    """The lines that end each group: its sum or mean, any count or spread, and `others` more."""
    found: list[int] = []
    start, chances, rows = 0, list[float](), len(table.lines)
    jumps = abs(np.diff(table.values[:_SAMPLE_ROWS], axis=0))
    usual_jump = np.nanmedian(jumps, axis=0) if rows > 1 else 0
    telling = table.without_middles(table).values
    while (end := _end_of_group(table, start, may_be_one_row=bool(found))) is not None:
        # Where rows are much like the one before, a running sum or mean is easy to hit.
        scale = np.fmax(usual_jump, abs(table.values[end] - table.values[end - 1]))
        each = 2 * _rounding(telling[end], table.steps[end]) / scale
        chances.append(2 * (end - start) * np.where(each < 0.25, each, 1).prod())
        group = table.take(slice(start, end))
        statistics, start = _statistics_of(group.values), end + 1
        while start < rows and _is_count_or_spread(*_fit_row(table, start, group, statistics)):
            start += 1
        if (start := start + others) > rows:
            return []
        found += map(int, table.lines[end:start])
    needed = _CHANCE if rows - start <= _MOST_AT_AN_END else _CHANCE**2
    is_sure = len(chances) > 1 and np.median(chances) < 0.05 and np.prod(chances) < needed
    return found if is_sure else []


def _is_count_or_spread(
    chances: Float[np.ndarray, " kinds"], shares: Float[np.ndarray, " kinds"]
) -> bool:
    """Whether a row below a group's sum or mean gives its count or spread."""
    return bool(((shares == 1) & (chances < 1))[:_MOMENTS].any())


def _end_of_group(table: _Grid, start: int, may_be_one_row: bool) -> int | None:
    """The first row whose numbers are each the sum or the mean of those since `start`."""
    for length in (64, _LONGEST_GROUP):
        values, steps, _ = table.take(slice(start, start + length))
        sums, counts = np.nancumsum(values[:-1], axis=0), (~np.isnan(values[:-1])).cumsum(axis=0)
        cells, tolerance = values[1:], _rounding(values, steps)[1:]
        fits = (abs(cells - sums) <= tolerance) | (abs(cells - sums / counts) <= tolerance)
        ends = (fits | np.isnan(cells)).all(axis=1) & fits.any(axis=1)
        if (longer := np.flatnonzero(ends[1:])).size:
            return start + 2 + int(longer[0])
    return start + 1 if may_be_one_row and ends[:1].any() else None
