"""Where a target of numbers can lie. Lying on one side of a number doesn't make it a bound."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.stats import rankdata

from jaxnet.tabular.ensemble.target import Reals

# Of a share and of a percentage.
_CEILINGS = (1.0, 100.0)
_FEWEST_IN_A_PILE = 5
# How many values the errors should have carried past a number, for it to be a bound when none is.
# Zero needs fewer, as more quantities end there.
_MISSING_PAST_ZERO, _MISSING_PAST_A_CEILING = 1.0, 2.0
_STANDARD_ERRORS = 3.0


class Support(NamedTuple):
    """The least and the most that a target can be."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(cls, y: Reals, *, multiplicative: bool = False) -> "Support":
        """What the values show alone. A `multiplicative` target never reaches zero."""
        return cls(_floor(y, multiplicative), -_floor(-y, False))

    @classmethod
    def of_fit(
        cls,
        y: Float[np.ndarray, " known"],
        predictions: Reals,
        errors: Reals,
        *,
        multiplicative: bool,
        drifts: bool,
    ) -> "Support":
        """With what held-out `predictions` and their absolute `errors` show.

        A target that `drifts` over time may be passing a round number, not stopping at it.
        """
        predictions = predictions.clip(y.min(), y.max())
        low = _floor(y, multiplicative or _ends_at_zero(predictions, errors))
        high = -_floor(-y, _ends_at_zero(-predictions, errors))
        if y.min() >= 0 and not drifts:
            reach = 2 * y.max() - np.quantile(y, 0.9)
            for top in (top for top in _CEILINGS if y.max() <= top <= reach):
                if _crossings(top - predictions, errors) >= _MISSING_PAST_A_CEILING:
                    low, high = _floor(y, True), min(high, top)
        return cls(low, high)


def _floor(y: Reals, ends_at_zero: bool) -> float:
    values, counts = np.unique(y, return_counts=True)
    # Values pile up where a scale ends, or where an instrument's range does.
    if len(values) > 2 and counts[0] >= max(_FEWEST_IN_A_PILE, 3 * np.median(counts), counts[1]):
        return float(values[0])
    return float(values[0] / 10) if values[0] == 0 or (values[0] > 0 and ends_at_zero) else -np.inf


def _ends_at_zero(predictions: Reals, errors: Reals) -> bool:
    """Whether the errors would have carried values below it, or they shrink on the way to it."""
    a, b = (rankdata(values) / (len(values) + 1) - 0.5 for values in (predictions, errors))
    shrink = a @ b > _STANDARD_ERRORS * np.sqrt((a @ a) * (b @ b) / len(a))
    return bool(shrink or _crossings(predictions, errors) >= _MISSING_PAST_ZERO)


def _crossings(distances: Reals, errors: Reals) -> float:
    """How many rows would pass a line this far off, if any error could befall any, either way."""
    larger = len(errors) - np.searchsorted(np.sort(errors), distances, side="right")
    return float(larger.mean() / 2)
