"""Where the values of a grid field go along an axis, and which of them get a tick."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from jaxnet.analysis.pictures.drawing import literal

_MOST_NAMED_NUMBERS = 8
_LONGEST_NAME = 16


class FieldScale:
    """Maps a field's values to an axis: categorical, or numeric if there are many numbers.

    Attributes:
        levels: The distinct values: numbers and widths in order, and names as they were given.
        codes: For each value of the column, its index in `levels`.
        positions: For each level, its coordinate.
    """

    def __init__(self, column: "pd.Series[Any]") -> None:
        self.name = str(column.name)
        self.levels = sorted(dict.fromkeys(column), key=_order)
        index = {level: place for place, level in enumerate(self.levels)}
        self.codes = np.array([index[value] for value in column])
        numbers = np.array([_number(level) for level in self.levels])
        known = numbers[np.isfinite(numbers)]
        self.is_numeric = len(known) > _MOST_NAMED_NUMBERS and bool(np.isfinite(numbers[1:]).all())
        self.is_log = self.is_numeric and is_log_spaced(known[known != 0])
        self.positions = numbers if self.is_numeric else np.arange(len(numbers), dtype=float)
        # None, or 0 on a log scale, has no position, so it goes just beyond the left end.
        self._off_scale = int(np.sum(np.isnan(self.positions) | (self.is_log & (numbers == 0))))
        low, high = self.transform(self.positions[[self._off_scale, -1]])
        beyond = low - 0.15 * (high - low) * np.arange(self._off_scale, 0, -1)
        self.positions[: self._off_scale] = 10**beyond if self.is_log else beyond

    @property
    def coordinates(self) -> Float[np.ndarray, " values"]:
        return np.asarray(self.positions[self.codes])

    def transform(self, positions: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """Positions as they are spaced on screen: their logarithms, on a log scale."""
        return np.log10(positions) if self.is_log else positions

    def apply_to(self, axis: Axis, room: int, *, cells: bool = False) -> None:
        """Scale and label an axis `room` characters long. With `cells`, level i is drawn at i."""
        ticks, labels = self._ticks(room)
        if cells:
            cell_of = np.arange(len(self.levels))
            ticks = np.interp(self.transform(ticks), self.transform(self.positions), cell_of)
            # An off-scale value is only one cell wide, so its label may touch the next.
            clear = np.diff(ticks, prepend=-np.inf) > self.is_numeric * len(cell_of) / 16
            ticks, labels = ticks[clear], [labels[i] for i in np.flatnonzero(clear)]
        elif self.is_log:
            axis.axes.set(**{f"{_direction(axis)}scale": "log"})
        crowded = _direction(axis) == "x" and (max(map(len, labels)) + 1) * len(labels) > room
        tilt: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(ticks, labels, **tilt if crowded else {})
        axis.set_minor_locator(NullLocator())
        axis.set_label_text(literal(self.name))

    def _ticks(self, room: int) -> tuple[Float[np.ndarray, " ticks"], list[str]]:
        if not self.is_numeric:
            named = np.arange(0, len(self.levels), -(-len(self.levels) // (room // 3)))
            return self.positions[named], _short_names([self.levels[i] for i in named])
        low, high = self.positions[[self._off_scale, -1]]
        most = max(3, room // 8)
        whole = not any(isinstance(level, float) for level in self.levels)
        locators = [
            *(LogLocator(subs=subs, numticks=99) for subs in [(1,), (1, 3), (1, 2, 5)]),
            MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3),
        ]
        for locator in locators if self.is_log else locators[-1:]:
            ticks = np.asarray(locator.tick_values(low, high), float)
            slack = 1e-6 * np.abs(ticks)
            ticks = ticks[(ticks + slack >= low) & (ticks - slack <= high)]
            if len(ticks) >= 3:
                break
        ticks = ticks[:: -(-len(ticks) // (most + 1))]
        labels = _short_names([*self.levels[: self._off_scale], *ticks.tolist()])
        return np.concatenate([self.positions[: self._off_scale], ticks]), labels


def is_log_spaced(numbers: Float[np.ndarray, " levels"]) -> bool:
    """Whether numbers, which are in order, lie more evenly on a log scale than on a linear one.

    >>> is_log_spaced(np.geomspace(0.01, 1, 9)), is_log_spaced(np.linspace(0.01, 1, 9))
    (True, False)
    """

    def unevenness(values: Float[np.ndarray, " levels"]) -> float:
        return float(np.std((values - values[0]) / np.ptp(values) - np.linspace(0, 1, len(values))))

    wide = numbers[0] > 0 and numbers[-1] >= 8 * numbers[0]
    return bool(wide and unevenness(np.log(numbers)) < unevenness(numbers))


def is_scattered(*scales: FieldScale) -> bool:
    """Whether the settings fill few of the fields' combinations, as a random search does."""
    combinations = np.prod([float(len(scale.levels)) for scale in scales])
    filled = len(set(zip(*(scale.codes for scale in scales), strict=True)))
    return bool(combinations > max(64, 3 * filled))


def _direction(axis: Axis) -> str:
    return "x" if axis is axis.axes.xaxis else "y"


def _number(value: Any) -> float:
    """The value as a float, or NaN. A single hidden layer counts as its width."""
    value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
    return float(value) if isinstance(value, Real) else np.nan


def _order(value: Any) -> tuple[Any, ...]:
    if isinstance(value, tuple) and all(isinstance(width, int) for width in value):
        return 1, len(value), *value
    return (0,) if value is None else (1, 1, value) if isinstance(value, Real) else (2,)


def _short_names(values: list[Any]) -> list[str]:
    """Labels rounded to three digits and shortened, unless two would then be the same."""
    rounded = [float(f"{value:.3g}") if isinstance(value, float) else value for value in values]
    short = [literal(value, _LONGEST_NAME) for value in rounded]
    return short if len(set(short)) == len(values) else [literal(value) for value in values]
