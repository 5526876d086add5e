"""The scale that suits a target of numbers."""

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import RidgeCV

Reals = Float[np.ndarray, " rows"]

# Below this ratio of its spread to its mean, a target's logarithm is almost a straight line of it.
_LEAST_VARIATION = 0.3
_MOST_ROWS = 2000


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
