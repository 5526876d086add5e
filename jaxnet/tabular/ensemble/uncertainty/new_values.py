"""Errors at values of a number that training never had, which the test errors can't show.

Each is a standard deviation for each row, on the scale that `predict` answers on.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri, stdtrit

from jaxnet.tabular.features.schema import Cells, PerRow

Predict = Callable[[Cells], PerRow]

# Nothing shows how a trend goes on, so this share of what it adds counts as an error.
_EXTRAPOLATION_SHARE = 1 / 3
# A value within this share of a step of a level is that level, rounded.
_ROUNDING = 0.01


def extrapolation_std(predict: Predict, cells: Cells, inside: Cells) -> PerRow:
    """A share of the change in the prediction from the nearest cells `inside` the range."""
    std, rows = np.zeros(cells.rows), (abs(inside.numbers - cells.numbers) > 0).any(axis=1)
    if rows.any():
        std[rows] = abs(predict(cells.take(rows)) - predict(inside.take(rows)))
    return _EXTRAPOLATION_SHARE * std


def interpolation_std(
    predict: Predict, cells: Cells, levels: Float[np.ndarray, "numbers levels"]
) -> PerRow:
    """At a new level of a number, how far its known `levels` lie off their neighbours' line.

    That is little for a dose, and much for the numbers of subjects too few to be tested.
    """
    steps, gaps = np.diff(levels), np.zeros(cells.numbers.shape)
    for number in np.flatnonzero(np.isfinite(levels).any(axis=1)):
        distances = abs(cells.numbers[:, [number]] - levels[number])
        gaps[:, number] = np.fmin.reduce(distances, axis=1) / np.nanmedian(steps[number])
    rows, numbers = np.nonzero(gaps > _ROUNDING)
    if not len(rows):
        return np.zeros(cells.rows)
    known, steps = levels[numbers], steps[numbers]
    pairs, places = np.nonzero(np.isfinite(known))
    moved, answers = cells.take(rows[pairs]), np.full(known.shape, np.nan)
    moved.numbers[np.arange(moved.rows), numbers[pairs]] = known[pairs, places]
    answers[pairs, places] = predict(moved)
    misses = np.diff(np.diff(answers) / steps) / (1 / steps[:, 1:] + 1 / steps[:, :-1])
    # So few levels show their spread only roughly.
    student = stdtrit(np.bincount(pairs) - 1, 0.95) / ndtri(0.95)
    scales = student * np.minimum(2 * gaps[rows, numbers], 1)
    return np.sqrt(np.bincount(rows, scales**2 * np.nanmean(misses**2, axis=1), cells.rows))
