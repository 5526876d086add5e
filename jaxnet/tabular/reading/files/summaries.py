"""Rows that only sum up others, such as totals and means, found by their arithmetic."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxnet.tabular.reading.cells.column import Column
from jaxnet.tabular.reading.files.arithmetic import (
    CHANCE,
    MOMENTS,
    MOST_AT_AN_END,
    NumberGrid,
    fit_row,
    statistics_of,
    subtotal_lines,
)

_MOST_COLUMNS = 50
_FEWEST_ROWS = 8
_NEARBY_ROWS = 2000
# A marked row that data would match more easily than this is asked about.
_WEAK_CHANCE = 0.02
_TOTAL = re.compile(r"(?i:(?:grand )?totals?|sum|summe|gesamt):?")


class _Match(NamedTuple):
    odd: set[str]  # the columns in which the row stands out
    marked: bool
    statistic: int
    chance: float


def summary_lines(columns: Sequence[Column], only_marked: bool) -> tuple[list[int], list[int]]:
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
    table = NumberGrid(np.array(values).T, np.array(steps).T, lines.to_numpy())

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
        found, doubtful = subtotal_lines(table), []
        for direction in (1, -1):
            rest = table.take(~np.isin(table.lines, found)).take(slice(None, None, direction))
            block, unsure = _at_the_end(rest, columns, only_marked)
            found += block[unsure:]
            doubtful += block[:unsure]
    found += _called_total(columns)
    return sorted({*found}), sorted({*doubtful} - {*found})


def _at_the_end(
    table: NumberGrid, columns: Sequence[Column], only_marked: bool
) -> tuple[list[int], int]:
    """The lines of the last block of summaries, and how many of its first rows may be data."""
    rows = len(table.lines)
    for first in range(max(3, rows - MOST_AT_AN_END), rows):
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
    is_telling = min(kinds) < MOMENTS or len(set(kinds)) > 1
    is_certain = is_telling and math.prod(chances) < CHANCE
    # A row of data mustn't go along with marked ones.
    if any(marks) and not all(match.marked or match.chance < CHANCE for match in matches):
        return False
    if unmatched:
        shared = set.intersection(*odd)
        return is_certain and bool(shared) and all(shared <= own for own in unmatched)
    return (is_telling or math.prod(chances) < 0.25) if any(marks) else is_certain


def _best_fit(
    table: NumberGrid, row: int, body: NumberGrid, marked: bool
) -> tuple[int, float] | None:
    """The statistic that `row` matches, and the chance of that. Unmarked, all cells must match."""
    # Two columns rule out most rows, at a fraction of the cost.
    for width in (None,) if marked else (2, None):
        narrow, its_body = table.first_columns(width), body.first_columns(width)
        chances, shares = fit_row(narrow, row, its_body, statistics_of(its_body.values))
        # A row of data may repeat the smallest or the largest in most columns, but seldom in all.
        may_differ = marked & (np.arange(len(shares)) < MOMENTS)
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
