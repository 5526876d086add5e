"""Inferring the bounds of a numeric target. Lying on one side of a number is no evidence."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from jaxnet.tabular.features.schema import PerRow

Values = Float[np.ndarray, " values"]

# The upper ends of a proportion and of a percentage.
_CEILINGS = (1.0, 100.0)
_FEWEST_IN_A_PILE = 5
# A number that no value crosses is a bound if the errors should have carried this many past it.
# Zero needs fewer, as more quantities end there.
_CROSSINGS_OF_ZERO, _CROSSINGS_OF_A_CEILING = 1.0, 2.0
_STANDARD_ERRORS = 3.0


class Support(NamedTuple):
    """The least and the most that a target can be."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(cls, y: Values, *, multiplicative: bool = False) -> Self:
        """The bounds that the values alone show. A `multiplicative` target never reaches zero."""
        return cls(_floor(y, multiplicative), -_floor(-y, False))

    @classmethod
    def of_fit(
        cls, y: Values, predictions: PerRow, errors: PerRow, multiplicative: bool, drifts: bool
    ) -> Self:
        """The bounds that the values, held-out `predictions` and their absolute `errors` show.

        A target that `drifts` over time gets no ceiling at 1 or 100, as it may be about to pass
        one.
        """
        predictions = predictions.clip(y.min(), y.max())
        low = _floor(y, multiplicative or _ends_at_zero(predictions, errors))
        high = -_floor(-y, _ends_at_zero(-predictions, errors))
        if y.min() >= 0 and not drifts:
            reach = 2 * y.max() - np.quantile(y, 0.9)
            for top in (top for top in _CEILINGS if y.max() <= top <= reach):
                if _crossings(top - predictions, errors) >= _CROSSINGS_OF_A_CEILING:
                    low, high = _floor(y, True), min(high, top)
        return cls(low, high)


def _floor(y: Values, ends_at_zero: bool) -> float:
    values, counts = np.unique(y, return_counts=True)
    # Values pile up where a scale ends, or where an instrument's range does.
    if len(values) > 2 and counts[0] >= max(_FEWEST_IN_A_PILE, 3 * np.median(counts), counts[1]):
        return float(values[0])
    return float(values[0] / 10) if values[0] == 0 or (values[0] > 0 and ends_at_zero) else -np.inf


def _ends_at_zero(predictions: PerRow, errors: PerRow) -> bool:
    """Whether errors shrink towards zero, or should have carried some values below zero."""
    a, b = (rankdata(values) / (len(values) + 1) - 0.5 for values in (predictions, errors))
    shrink = a @ b > _STANDARD_ERRORS * np.sqrt((a @ a) * (b @ b) / len(a))
    return bool(shrink or _crossings(predictions, errors) >= _CROSSINGS_OF_ZERO)


def _crossings(distances: PerRow, errors: PerRow) -> float:
    """The expected count of rows to cross a bound at `distances`, given shuffled, signed errors."""
    larger = len(errors) - np.searchsorted(np.sort(errors), distances, side="right")
    return float(larger.mean() / 2)
