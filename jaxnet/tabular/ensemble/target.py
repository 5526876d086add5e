"""What the training values show of a target of numbers: where it can lie, and its scale."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import RidgeCV

Reals = Float[np.ndarray, " rows"]

# Of a share and of a percentage.
_CEILINGS = (1.0, 100.0)
_FEWEST_IN_A_PILE = 5
# Below this ratio of its spread to its mean, a target's logarithm is almost a straight line of it.
_LEAST_VARIATION = 0.3
_MOST_ROWS = 2000


class Support(NamedTuple):
    """The least and the most that a target can be."""

    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(cls, y: Reals, *, drifts: bool = False) -> "Support":
        """A target that `drifts` over time may be passing a round number, not stopping at it."""
        low, high = _floor(y), -_floor(-y)
        if low >= 0 and not drifts:
            # A round number is a ceiling if the values would otherwise have run past it.
            reach = 2 * y.max() - np.quantile(y, 0.9)
            high = min([high, *(top for top in _CEILINGS if y.max() <= top <= reach)])
        return cls(low, high)


def logarithm(y: Reals) -> Reals:
    """Of values that aren't negative. Zeros are lifted a little, and the rest with them."""
    return np.asarray(np.log(y if y.min() > 0 else y + y.mean() / 10))


def is_multiplicative(x: Float[np.ndarray, "rows inputs"], y: Reals) -> bool:
    """Whether a linear model makes the logarithms likelier than the values, as in Box and Cox."""
    if y.min() < 0 or y.std() <= _LEAST_VARIATION * y.mean() or not x.size or len(y) < 3:
        return False
    rows = np.s_[:: 1 + len(y) // _MOST_ROWS]
    logs = logarithm(y)[rows]
    # Times the geometric mean, errors in logarithms are in the target's units.
    both = np.column_stack([y[rows], logs * np.exp(logs.mean())]) / y.mean()
    ridge = RidgeCV(np.logspace(-3, 4, 8), alpha_per_target=True).fit(x[rows], both)
    return bool(ridge.best_score_[1] > ridge.best_score_[0])


def _floor(y: Reals) -> float:
    values, counts = np.unique(y, return_counts=True)
    # Values pile up where a scale ends, or where an instrument's range does.
    if len(values) > 2 and counts[0] >= max(_FEWEST_IN_A_PILE, 3 * np.median(counts), counts[1]):
        return float(values[0])
    return float(values[0] / 10) if values[0] >= 0 else -np.inf
