"""Conformal intervals by CV+ (Barber, Candès, Ramdas and Tibshirani, 2021)."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

from jaxnet.tabular.features.schema import PerRow

Bounds = tuple[PerRow, PerRow]
ByMember = Float[np.ndarray, "members rows"]

# This many errors fix a coverage to within about half a point.
_MOST_ERRORS = 4000
_ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Conformal:
    """Absolute test errors, each divided by its row's scale, and the member that made each.

    A member of -1 stands for the mean of all members.
    """

    errors: Float[np.ndarray, " tests"]
    members: Int[np.ndarray, " tests"]

    @classmethod
    def of(cls, errors: PerRow, members: Int[np.ndarray, " rows"], seed: int) -> "Conformal":
        kept = np.random.default_rng(seed).permutation(len(errors))[:_MOST_ERRORS]
        return cls(errors[kept], members[kept])

    def bounds(
        self, predictions: ByMember, scales: PerRow, coverage: float, extra_std: PerRow | float = 0
    ) -> Bounds:
        """Quantiles, over test rows, of the member's prediction minus and plus its scaled error.

        `extra_std` is the standard deviation of further errors, which the test rows didn't have.
        """
        rank, mean = conformal_rank(len(self.errors), coverage), predictions.mean(axis=0)
        lower, upper = np.empty((2, predictions.shape[1]))
        for first in range(0, len(lower), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            centers = np.column_stack([predictions.T[rows], mean[rows]])[:, self.members]
            errors = scales[rows, None] * self.errors
            lower[rows] = -np.partition(errors - centers, rank - 1)[:, rank - 1]
            upper[rows] = np.partition(errors + centers, rank - 1)[:, rank - 1]
        extra = ndtri((1 + coverage) / 2) * extra_std
        lower, upper = np.minimum(lower, mean), np.maximum(upper, mean)
        below, above = (np.hypot(reach, extra) - reach for reach in (mean - lower, upper - mean))
        return lower - below, upper + above


def conformal_rank(count: int, coverage: float) -> int:
    """The rank among `count` errors that a new error stays within with probability `coverage`."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage}")
    rank = max(1, math.ceil(round(coverage * (count + 1), 9)))
    if rank > count:
        most = math.floor(10_000 * count / (count + 1)) / 10_000
        raise ValueError(
            f"{count:,} scored rows support a coverage of at most {most}, not {coverage}"
        )
    return rank
