"""Whether a row gives a statistic of other rows, and how easily data would do so by chance."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

MOST_AT_AN_END = 12
# Of the statistics, so many come before those that a row of data may equal.
MOMENTS = 7
# A row goes when the chance that data would fit so well is below this.
CHANCE = 1e-4


class NumberGrid(NamedTuple):
    """A table's numbers, what their last digits are worth, and the lines that they are on."""

    values: Float[np.ndarray, "rows columns"]
    steps: Float[np.ndarray, "rows columns"]
    lines: Int[np.ndarray, " rows"]

    def take(self, rows: slice | Bool[np.ndarray, " rows"]) -> "NumberGrid":
        return NumberGrid(self.values[rows], self.steps[rows], self.lines[rows])

    def first_columns(self, count: int | None) -> "NumberGrid":
        return NumberGrid(self.values[:, :count], self.steps[:, :count], self.lines)

    def without_middles(self, body: "NumberGrid") -> "NumberGrid":
        """Blank where a cell is just halfway between the ends of the body's column.

        The centre point of a designed experiment is its mean too, so such a cell proves nothing.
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
    """For each statistic: the chance that data would fit it as the row does, and in what share."""
    cells, steps = table.values[row], table.steps[row]
    room = np.tile(rounding(cells, steps), (len(statistics), 1))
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


def rounding(
    values: Float[np.ndarray, "*cells"], steps: Float[np.ndarray, "*cells"]
) -> Float[np.ndarray, "*cells"]:
    return np.asarray(steps / 2 + 1e-9 * abs(values))
