"""Finding rows that hold a statistic of other rows, and how likely such a match is by chance."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

MOST_AT_AN_END = 12
# The first MOMENTS statistics aren't quantiles, which a row of data may well equal.
MOMENTS = 7
# A row is skipped if the chance that data would match so well is below this.
CHANCE = 1e-4
_SAMPLE_ROWS = 2000
_LONGEST_GROUP = 4096
_MOST_OTHERS = 3


class NumberGrid(NamedTuple):
    """A table's numbers, the place value of each one's last digit, and each row's line."""

    values: Float[np.ndarray, "rows columns"]
    steps: Float[np.ndarray, "rows columns"]
    lines: Int[np.ndarray, " rows"]

    def take(self, rows: slice | Bool[np.ndarray, " rows"]) -> "NumberGrid":
        return NumberGrid(self.values[rows], self.steps[rows], self.lines[rows])

    def first_columns(self, count: int | None) -> "NumberGrid":
        return NumberGrid(self.values[:, :count], self.steps[:, :count], self.lines)

    def without_middles(self, body: "NumberGrid") -> "NumberGrid":
        """A copy with NaN for each cell that equals the midrange of its column in `body`.

        The centre point of a designed experiment equals the mean, so such a cell is no evidence.
        """
        middle = (np.fmin.reduce(body.values) + np.fmax.reduce(body.values)) / 2
        blank = np.where(np.isclose(self.values, middle, rtol=1e-9, atol=0), np.nan, 0)
        return NumberGrid(self.values + blank, self.steps + blank, self.lines)


def statistics_of(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "kinds columns"]:
    """The sum, mean, count, standard deviation and its relatives, and then the quartiles."""
    count, deviation = (~np.isnan(values)).sum(axis=0), np.nanstd(values, axis=0, ddof=1)
    moments = [np.nansum(values, axis=0), np.nanmean(values, axis=0), count, deviation]
    moments += [deviation * np.sqrt(1 - 1 / count), deviation**2, deviation / np.sqrt(count)]
    return np.vstack([*moments, np.nanquantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)])


def fit_row(
    table: NumberGrid, row: int, body: NumberGrid, statistics: Float[np.ndarray, "kinds columns"]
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


def subtotal_lines(table: NumberGrid) -> list[int]:
    """The lines of subtotals below their groups, or else above them, with any grand total last."""
    below = [(table, others) for others in range(_MOST_OTHERS + 1)]
    above = [(table.take(slice(last, None, -1)), 0) for last in (-1, -2)]
    tries = (_below_groups(rows, others) for rows, others in below + above if len(rows.lines))
    return next(filter(None, tries), [])


def _below_groups(table: NumberGrid, others: int) -> list[int]:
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
        statistics, start = statistics_of(group.values), end + 1
        while start < rows and _is_count_or_spread(*fit_row(table, start, group, statistics)):
            start += 1
        if (start := start + others) > rows:
            return []
        found += map(int, table.lines[end:start])
    needed = CHANCE if rows - start <= MOST_AT_AN_END else CHANCE**2
    is_sure = len(chances) > 1 and np.median(chances) < 0.05 and np.prod(chances) < needed
    return found if is_sure else []


def _is_count_or_spread(
    chances: Float[np.ndarray, " kinds"], shares: Float[np.ndarray, " kinds"]
) -> bool:
    """Whether a row below a group's sum or mean gives its count or spread."""
    return bool(((shares == 1) & (chances < 1))[:MOMENTS].any())


def _end_of_group(table: NumberGrid, start: int, may_be_one_row: bool) -> int | None:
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
