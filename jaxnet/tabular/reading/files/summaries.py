"""Rows that only summarize others, such as totals and means, found by their arithmetic."""

import math
import re
import warnings
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.tabular.reading.cells.column import Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.labels import flag, line_list

_TOTAL = re.compile(r"(?i:(?:grand )?totals?|sum|summe|gesamt):?")
_FEWEST_ROWS, _NEARBY_ROWS, _MOST_COLUMNS = 8, 2000, 50
_MOST_AT_AN_END, _LONGEST_GROUP, _MOST_OTHERS = 12, 4096, 3
# How many statistics come before the quantiles, which a row of data may well equal.
_MOMENTS = 7
# A match is certain if its chance is below the first of these, and asked about above the second.
_CHANCE, _WEAK_CHANCE = 1e-4, 0.02


class _Grid(NamedTuple):
    """A table's numbers, the place value of each one's last digit, and each row's line."""

    values: Float[np.ndarray, "rows columns"]
    steps: Float[np.ndarray, "rows columns"]
    lines: Int[np.ndarray, " rows"]

    def take(self, rows: Any) -> "_Grid":
        # Statistics run down the columns, many times faster if each is contiguous.
        return _Grid(*(np.asfortranarray(array[rows]) for array in self))

    def rounding(self) -> Float[np.ndarray, "rows columns"]:
        return np.asarray(self.steps / 2 + 1e-9 * abs(self.values))

    def without_middles(self, body: "_Grid") -> "_Grid":
        """With NaN for the midranges of `body`, as a design's centre point equals its mean."""
        middle = (np.fmin.reduce(body.values) + np.fmax.reduce(body.values)) / 2
        blank = np.where(np.isclose(self.values, middle, rtol=1e-9, atol=0), np.nan, 0)
        return _Grid(self.values + blank, self.steps + blank, self.lines)


class _Match(NamedTuple):
    odd: set[str]  # the columns in which the row stands out
    marked: bool  # whether it is written unlike the others, as with a label or more decimals
    statistic: int
    chance: float


def without_summaries(cells: pd.DataFrame, context: Context) -> pd.DataFrame:
    """The rows of data. Raises an error if a row could be either data or a summary."""
    columns, keep = [context.column(c) for _, c in cells.items()], {*context.options.keep_lines}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
        found, doubtful = _summary_lines(columns, only_marked=context.is_new_data)
    if not context.is_new_data and (asked := sorted(doubtful - found - keep)):
        no, yes = (" ".join(flag(f"{do}-lines", n) for n in asked) for do in ("skip", "keep"))
        raise ValueError(
            f"line {asked[0]} may be data, or a total or another statistic of the rest; "
            f"pass {no} to leave it out, or {yes}"
        )
    if lines := sorted(found - keep):
        what = f"line{'s' * (len(lines) > 1)} {line_list(lines, 12)} as totals or other statistics"
        context.note(f"Skipped {what} of the rest", flags="--keep-lines keeps one")
    else:
        context.columns = {column.name: column for column in columns}  # to parse them only once
    return cells.drop(index=lines)


def _summary_lines(columns: list[Column], only_marked: bool) -> tuple[set[int], set[int]]:
    """The lines of subtotals and of summaries at either end, and the lines that are in doubt."""
    numeric = [c.numerals for c in columns if c.numerals.valid.mean() > 0.5][:_MOST_COLUMNS]
    if not numeric:
        return set(), set()
    lines, marks = columns[0].cells.index, [(n, n.evident_decimal or ".") for n in numeric]
    values = np.transpose([n.values(mark).reindex(lines) for n, mark in marks])
    steps = np.transpose([n.steps(mark).reindex(lines) for n, mark in marks])
    table = _Grid(values, steps, lines.to_numpy())
    # Subtotals lie below their groups, or else above them, perhaps with a grand total last.
    layouts = [(table, others) for others in range(_MOST_OTHERS + 1)]
    layouts += [(table.take(np.s_[last::-1]), 0) for last in (-1, -2)[: len(lines)]]
    found, doubtful = next(filter(None, starmap(_subtotals, layouts)), []), list[int]()
    for direction in (1, -1):
        rest = table.take(np.flatnonzero(~lines.isin(found))[::direction])
        block, unsure = _at_the_end(rest, columns, only_marked)
        found, doubtful = found + block[unsure:], doubtful + block[:unsure]
    # A last line whose only word is Total goes even if its sums are out of date.
    words = [c.cells for c in columns if not c.numerals.valid.get(lines[-1], True)]
    if len(lines) > 2 and len(words) == 1 and _TOTAL.fullmatch(word := words[0].iloc[-1]):
        found += [int(lines[-1])] * int((words[0] == word).sum() == 1)
    return {*found}, {*doubtful}


def _at_the_end(table: _Grid, columns: list[Column], only_marked: bool) -> tuple[list[int], int]:
    """The lines of the last block of summaries, and how many of its first rows may be data."""
    for first in range(max(3, len(table.lines) - _MOST_AT_AN_END), len(table.lines)):
        body, matched, unmatched = table.take(np.s_[:first]), {}, []
        block = table.take(np.s_[first:]).without_middles(body)
        for row, line in enumerate(block.lines):
            odd = {c.name for c in columns if _stands_out(c, line, body.lines[-_NEARBY_ROWS:])}
            marked = bool(odd or (block.steps[row] < np.fmin.reduce(body.steps)).any())
            # Two columns rule out most rows, at a fraction of the cost.
            may_match = not only_marked and first >= _FEWEST_ROWS
            if not (marked or (may_match and _chances(block, row, body, width=2).min() < np.inf)):
                break
            if (chances := _chances(block, row, body, marked)).min() < 1:
                matched[row] = _Match(odd, marked, int(chances.argmin()), chances.min())
            elif odd:
                unmatched.append(odd)
            else:
                break
        else:
            if matched and _is_summary([*matched.values()], unmatched):
                is_weak = math.prod(match.chance for match in matched.values()) > _WEAK_CHANCE
                return block.lines.tolist(), len(block.lines) if is_weak else min(matched)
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


def _chances(
    table: _Grid, row: int, body: _Grid, marked: bool = False, width: int | None = None
) -> Float[np.ndarray, " statistics"]:
    """For each statistic of `body`, the chance that data matches it as `row` does, or infinity."""
    cells, values = table.values[row, :width], body.values[:, :width]
    count, deviation = (~np.isnan(values)).sum(axis=0), np.nanstd(values, axis=0, ddof=1)
    moments = [np.nansum(values, axis=0), mean := np.nanmean(values, axis=0), count, deviation]
    moments += [deviation * np.sqrt(1 - 1 / count), deviation**2, deviation / np.sqrt(count)]
    statistics = np.vstack([*moments, np.nanquantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)])
    tolerance = np.tile(table.take([row]).rounding()[:, :width], (len(statistics), 1))
    # A total may have been taken before its terms were rounded.
    tolerance[0] += np.linalg.norm(np.where(body.steps < 1, body.steps, 0)[:, :width], axis=0)
    fits = abs(statistics - cells) <= tolerance
    fits[0] |= fits[1]  # one row may total the amounts and average the prices
    tolerance[0] = np.where(fits[1], tolerance[1], tolerance[0])
    scale = np.fmax(deviation, abs(cells - mean))
    alike = (abs(values - cells) <= tolerance[1]).mean(axis=0)
    rarity = (1 + (abs(values - mean) >= abs(cells - mean)).sum(axis=0)) / len(values)
    each = np.fmax(alike, 2 * tolerance * rarity * deviation / scale**2)
    # In a column that counts from 0, each row is the count of those above it.
    each[2, abs(cells - statistics[-1]) <= 1] = 1
    # Many cells that each fit easily, like the zeros of a sparse table, prove nothing.
    chances = np.where(fits & (each < 0.25), each, 1).prod(axis=1) * len(statistics)
    # A row of data may repeat the smallest or the largest in most columns, but seldom in all.
    misses, filled = np.sum(~fits & ~np.isnan(cells), axis=1), np.sum(~np.isnan(cells))
    may_differ = marked & (np.arange(len(misses)) < _MOMENTS) & (misses < filled / 2)
    return np.where((misses == 0) | may_differ, chances, np.inf)


def _subtotals(table: _Grid, others: int) -> list[int]:
    """The lines that end each group: its sum or mean, any count or spread, and `others` more."""
    found, start, chances, rows = list[int](), 0, list[float](), len(table.lines)
    values, rounding = table.values, table.without_middles(table).rounding()
    usual_jump = np.nanmedian(abs(np.diff(values[:_NEARBY_ROWS], axis=0)), axis=0)
    while (end := _end_of_group(table, start, may_be_one_row=bool(found))) is not None:
        # Where rows are much like the one before, a running sum or mean is easy to hit.
        each = 2 * rounding[end] / np.fmax(usual_jump, abs(values[end] - values[end - 1]))
        chances.append(2 * (end - start) * np.where(each < 0.25, each, 1).prod())
        group, start = table.take(np.s_[start:end]), end + 1
        while start < rows and _chances(table, start, group)[:_MOMENTS].min() < 1:
            start += 1
        if (start := start + others) > rows:
            return []
        found += table.lines[end:start].tolist()
    needed = _CHANCE if rows - start <= _MOST_AT_AN_END else _CHANCE**2
    is_sure = len(chances) > 1 and np.median(chances) < 0.05 and np.prod(chances) < needed
    return found if is_sure else []


def _end_of_group(table: _Grid, start: int, may_be_one_row: bool) -> int | None:
    """The first row whose numbers are each the sum or the mean of those since `start`."""
    for length in (64, _LONGEST_GROUP):
        values = (part := table.take(np.s_[start : start + length])).values
        sums, counts = np.nancumsum(values[:-1], axis=0), (~np.isnan(values[:-1])).cumsum(axis=0)
        cells, tolerance = values[1:], part.rounding()[1:]
        fits = (abs(cells - sums) <= tolerance) | (abs(cells - sums / counts) <= tolerance)
        ends = (fits | np.isnan(cells)).all(axis=1) & fits.any(axis=1)
        if (longer := np.flatnonzero(ends[1:])).size:
            return start + 2 + int(longer[0])
    return start + 1 if may_be_one_row and ends[:1].any() else None
