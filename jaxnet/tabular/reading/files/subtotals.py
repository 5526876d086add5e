"""Rows that sum up each group of a table."""

import numpy as np
from jaxtyping import Float

from jaxnet.tabular.reading.files.arithmetic import (
    CHANCE,
    MOMENTS,
    MOST_AT_AN_END,
    NumberGrid,
    fit_row,
    rounding,
    statistics_of,
)

_SAMPLE_ROWS = 2000
_LONGEST_GROUP = 4096
_MOST_OTHERS = 3


def subtotal_lines(table: NumberGrid) -> list[int]:
    """Those below their groups, or else those above, where a grand total may still come last."""
    below = [(table, others) for others in range(_MOST_OTHERS + 1)]
    above = [(table.take(slice(last, None, -1)), 0) for last in (-1, -2)]
    tries = (_below_groups(rows, others) for rows, others in below + above if len(rows.lines))
    return next(filter(None, tries), [])


def _below_groups(table: NumberGrid, others: int = 0) -> list[int]:
    """Where each group ends in its sum or mean, known statistics, and so many `others`."""
    found: list[int] = []
    start, chances, rows = 0, list[float](), len(table.lines)
    jumps = abs(np.diff(table.values[:_SAMPLE_ROWS], axis=0))
    usual_jump = np.nanmedian(jumps, axis=0) if rows > 1 else 0
    telling = table.without_middles(table).values
    while (end := _end_of_group(table, start, may_be_one_row=bool(found))) is not None:
        # Where rows are much like the one before, a running sum or mean is easy to hit.
        scale = np.fmax(usual_jump, abs(table.values[end] - table.values[end - 1]))
        each = 2 * rounding(telling[end], table.steps[end]) / scale
        chances.append(2 * (end - start) * np.where(each < 0.25, each, 1).prod())
        group = table.take(slice(start, end))
        statistics, start = statistics_of(group.values), end + 1
        while start < rows and _is_another(*fit_row(table, start, group, statistics)):
            start += 1
        if (start := start + others) > rows:
            return []
        found += map(int, table.lines[end:start])
    needed = CHANCE if rows - start <= MOST_AT_AN_END else CHANCE**2
    is_sure = len(chances) > 1 and np.median(chances) < 0.05 and np.prod(chances) < needed
    return found if is_sure else []


def _is_another(chances: Float[np.ndarray, " kinds"], shares: Float[np.ndarray, " kinds"]) -> bool:
    """Whether a row below a group's sum or mean gives its count or spread."""
    return bool(((shares == 1) & (chances < 1))[:MOMENTS].any())


def _end_of_group(table: NumberGrid, start: int, may_be_one_row: bool) -> int | None:
    """The first row whose numbers are each the sum or the mean of those since `start`."""
    for length in (64, _LONGEST_GROUP):
        values, steps, _ = table.take(slice(start, start + length))
        sums, counts = np.nancumsum(values[:-1], axis=0), (~np.isnan(values[:-1])).cumsum(axis=0)
        cells, room = values[1:], rounding(values, steps)[1:]
        fits = (abs(cells - sums) <= room) | (abs(cells - sums / counts) <= room)
        ends = (fits | np.isnan(cells)).all(axis=1) & fits.any(axis=1)
        if (longer := np.flatnonzero(ends[1:])).size:
            return start + 2 + int(longer[0])
    return start + 1 if may_be_one_row and ends[:1].any() else None
