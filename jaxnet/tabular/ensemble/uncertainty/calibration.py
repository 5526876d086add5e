"""Conformal prediction intervals, by CV+ (Barber, Candès, Ramdas and Tibshirani, 2021)."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

from jaxnet.tabular.ensemble.member import LARGEST_LOG, Member
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.ensemble.uncertainty.noise import Drift, NoiseFitter, fit_drift, with_prediction
from jaxnet.tabular.features.schema import Cells, PerRow, RowIndices
from jaxnet.tabular.features.splitting.splits import CrossValidation, LaterTimes, NewSubjects

Bounds = tuple[PerRow, PerRow]
ByMember = Float[np.ndarray, "members rows"]

# This many errors fix a coverage to within about half a point.
_MOST_ERRORS = 4000
_ROWS_AT_ONCE = 512
DEFAULT_COVERAGE = 0.9
# Fewer errors than this can't give an interval of the default coverage.
_FEWEST_ERRORS = 9
# The weight of the member that validated on a row. It is under half, as the row shaped it a little.
_VALIDATION_SHARE = 1 / 3
# A prediction is well beyond a bound when it lies this many mean errors outside both the bound and
# all but this share of the test predictions.
_TOLERATED_ERRORS, _ODD_SHARE = 3.0, 0.005


@dataclass(frozen=True, eq=False)
class Conformal:
    """Absolute test errors, each divided by its row's scale, and the member that made each.

    A member of -1 stands for the mean of all members.
    """

    errors: Float[np.ndarray, " tests"]
    members: Int[np.ndarray, " tests"]

    def bounds(
        self, predictions: ByMember, scales: PerRow, coverage: float, extra_std: PerRow | float = 0
    ) -> Bounds:
        """Quantiles, over test rows, of the member's prediction minus and plus its scaled error.

        `extra_std` is the standard deviation of further errors, which the test rows didn't have.
        """
        rank, mean = _conformal_rank(len(self.errors), coverage), predictions.mean(axis=0)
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


def _conformal_rank(count: int, coverage: float) -> int:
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


@dataclass(frozen=True, eq=False)
class Calibration:
    """With `logarithmic`, errors are those of logarithms, so an interval reaches further up.

    A prediction that would lie outside `tolerated` before clipping to `support` gets a warning.
    """

    conformal: Conformal
    noise: Member | None
    drift: Drift | None
    support: Support
    tolerated: Support
    logarithmic: bool

    def transform(self, values: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
        """The values on the scale that errors are measured on."""
        return np.log(values) if self.logarithmic else values

    def bounds(
        self, cells: Cells, predictions: ByMember, extra_std: PerRow, lags: PerRow, coverage: float
    ) -> Bounds:
        """`extra_std` is as for `Conformal.bounds`, on the scale of the errors.

        `lags` are how long before the table each row's series ended, which adds to its horizon.
        """
        mean, scales = predictions.mean(axis=0), np.ones(cells.rows)
        if self.noise is not None:
            scales = self.noise(with_prediction(cells, self.transform(mean)))[:, 0]
        if self.drift is not None:
            scales = scales * self.drift.growth(cells, self.drift.now - lags)
        bounds = self.conformal.bounds(self.transform(predictions), scales, coverage, extra_std)
        return self.untransform(bounds, mean)

    def untransform(self, bounds: Bounds, predictions: PerRow) -> Bounds:
        both = np.exp(np.minimum(bounds, LARGEST_LOG)) if self.logarithmic else np.array(bounds)
        lower, upper = both.clip(*self.support)
        return np.minimum(lower, predictions), np.maximum(upper, predictions)


def calibrate(
    members: list[Member], cv: CrossValidation, predictions: PerRow, seed: int
) -> tuple[Calibration, Bounds | None]:
    """A calibration from the test rows' `predictions`, and those rows' bounds from other folds."""
    forward, examples, test, owners = cv.timeline is not None, cv.examples, cv.test, cv.test_folds
    tested = list(zip(members, cv.scored_splits, strict=False))
    votes = [any(each.logarithmic for each in member.predictors) for member, _ in tested]
    misses = abs(test.y - predictions)
    support = Support.of_fit(examples.y, predictions, misses, any(votes), drifts=forward)
    # The ensemble errs less than one member does. A row of a large validation set is all but held
    # out too, so averaging in that member's prediction shows by how much.
    if paired := not forward and cv.groups.max() > len(examples.y) / 2:
        validated = np.empty(len(examples.y))
        for member, split in tested:
            validated[split.stop] = member(examples.cells.take(split.stop))[:, 0]
        predictions = predictions + _VALIDATION_SHARE * (validated[cv.test_rows] - predictions)
    predictions = predictions.clip(*support)
    logarithmic = bool(support.low > 0 and np.mean(votes) > 0.5)
    centers, y = np.log([predictions, test.y]) if logarithmic else (predictions, test.y)

    drift, scales = None, np.ones(len(y))
    if isinstance(cv.scope, LaterTimes):
        drift = fit_drift(members, cv, cv.scope.number, logarithmic)
        nows = [np.fmax.reduce(examples.cells.numbers[s.train, drift.number]) for s in cv.splits]
        scales = drift.growth(test.cells, np.take(nows, owners))
    groups = cv.groups[cv.test_rows] if isinstance(cv.scope, NewSubjects) else cv.test_rows
    noise = NoiseFitter(test.cells, centers, abs(y - centers) / scales, groups)
    # Each error is scaled by a noise model that has not seen it, as a new row's error will be.
    folds = [(np.flatnonzero(owners != k), np.flatnonzero(owners == k)) for k in range(len(tested))]
    for others, own in folds:
        scales[own] *= noise.scales(others, own)
    errors = abs(y - centers) / scales
    # Paired errors stand in for those of the members' mean, as do earlier members' in time order.
    kept = np.random.default_rng(seed).permutation(len(errors))[:_MOST_ERRORS]
    conformal = Conformal(errors[kept], np.where(forward or paired, -1, owners)[kept])
    tolerated = _tolerated(members, cv, support, _TOLERATED_ERRORS * misses.mean())
    calibration = Calibration(conformal, noise.member(), drift, support, tolerated, logarithmic)

    if min(len(others) for others, _ in folds) < _FEWEST_ERRORS:
        return calibration, None
    reach = scales * np.take([_quantile(errors, *fold, forward) for fold in folds], owners)
    return calibration, calibration.untransform((centers - reach, centers + reach), predictions)


def _tolerated(members: list[Member], cv: CrossValidation, bound: Support, slack: float) -> Support:
    """The range of unclipped predictions that is normal: ordinary rows overshoot a bound too."""
    free = cv.predict(map(Member.unbounded, members))
    low, high = np.quantile(free, [_ODD_SHARE, 1 - _ODD_SHARE])
    return Support(min(bound.low, low) - slack, max(bound.high, high) + slack)


def _quantile(errors: PerRow, others: RowIndices, own: RowIndices, forward: bool) -> float:
    """The conformal quantile of other folds' errors; in time order, of earlier folds' if enough."""
    known = errors[: own[0]] if forward and own[0] >= _FEWEST_ERRORS else errors[others]
    return float(np.sort(known)[_conformal_rank(len(known), DEFAULT_COVERAGE) - 1])
