"""Detecting inputs or targets of an unusual scale, and standardizing them."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxnet.training.architecture import Architecture
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.task import Data, Task
from jaxnet.training.objective import loss_of
from jaxnet.training.recipe import Recipe

# Starting weights and usual rates suit numbers within this factor of 1.
_USUAL = 10


class Scales(NamedTuple):
    """The training rows' means and standard deviations. Those of y are NaN unless regressing."""

    rows: int
    x_mean: Float[np.ndarray, " inputs"]
    x_spread: Float[np.ndarray, " inputs"]
    y_mean: float
    y_spread: float

    @property
    def input_scale(self) -> float:
        return _size(self.x_mean, self.x_spread)

    @property
    def target_scale(self) -> float:
        return _size(np.array(self.y_mean), np.array(self.y_spread))

    @property
    def are_unusual(self) -> bool:
        return bool(is_unusual(self.input_scale) | is_unusual(self.target_scale))

    def apply(self, data: Data) -> Data:
        """The data, standardized as the statements from `code` would do it."""
        if not self.are_unusual:
            return data
        classes = None if is_unusual(self.target_scale) else data.classes
        if not isinstance(data, Task):
            return Dataset(*self._rescaled(data.x, data.y), data.weights, classes=classes)

        @functools.wraps(data.draw)
        def draw(*arguments: Any, **knobs: Any) -> tuple[Any, Any]:
            return self._rescaled(*data.draw(*arguments, **knobs))

        return dataclasses.replace(data, draw=draw, classes=classes)

    def _rescaled(self, x: Any, y: Any) -> tuple[Any, Any]:
        if is_unusual(self.input_scale):
            x = (x - self.x_mean) / np.where(self.x_spread > 0, self.x_spread, 1)
        return x, (y - self.y_mean) / self.y_spread if is_unusual(self.target_scale) else y

    @property
    def target_divisor(self) -> float:
        return self.y_spread if is_unusual(self.target_scale) else 1.0

    def code(self, has_tolerance: bool) -> list[str]:
        """Statements to paste, for whichever of the inputs and targets needs them."""
        lines = []
        if is_unusual(self.input_scale):
            varying = "x.std(0)" if self.x_spread.all() else "np.where(np.ptp(x, 0), x.std(0), 1)"
            lines.append(f"x = (x - x.mean(0)) / {varying}")
        if is_unusual(self.target_scale):
            # Enough digits that the mean's rounding is small beside the spread.
            digits = 3 + int(np.log10(max(abs(self.y_mean) / self.y_spread, 1)))
            centred = f"y {'-' if self.y_mean >= 0 else '+'} {abs(self.y_mean):.{digits}g}"
            lines.append(f"y = ({centred}) / {self.y_spread:.3g}")
            lines += [f"tolerance = tolerance / {self.y_spread:.3g}"] * has_tolerance
        return lines


def scales_of(data: Dataset, recipe: Recipe, architecture: Architecture) -> Scales:
    loss = loss_of(recipe, architecture)
    counted = slice(None) if data.weights is None else np.asarray(data.weights) > 0
    x, y = (np.asarray(table, float)[counted] for table in (data.x, data.y))
    output = getattr(loss.output, "name", loss.output)
    is_regression = loss.name == "mse" and output == "linear"
    targets = (y.mean(), y.std() if np.ptp(y) else 1.0) if is_regression else (np.nan, np.nan)
    if recipe.model and (x == x.round()).all():
        # To a user's model, whole numbers may be indices.
        return Scales(len(data), np.zeros(x.shape[1]), np.ones(x.shape[1]), *targets)
    spread = np.where(np.ptp(x, axis=0), x.std(axis=0), 0)
    return Scales(len(data), x.mean(axis=0), spread, *targets)


def is_unusual(scale: Float[np.ndarray, " runs"] | float) -> np.ndarray:
    return np.asarray((scale > _USUAL) | (scale < 1 / _USUAL))


def _size(mean: Float[np.ndarray, "..."], spread: Float[np.ndarray, "..."]) -> float:
    """The largest column's root mean square; or its spread, where even that is small."""
    largest = float(np.hypot(mean, spread).max())
    return float(spread.max()) if largest <= _USUAL and 0 < spread.max() < 1 / _USUAL else largest
