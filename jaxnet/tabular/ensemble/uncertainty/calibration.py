"""From the members' errors on their scored rows to intervals for new rows."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jaxnet.tabular.ensemble.member import Member
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.ensemble.target import Reals
from jaxnet.tabular.ensemble.uncertainty.conformal import Bounds, Conformal, conformal_rank
from jaxnet.tabular.ensemble.uncertainty.drift import Drift, fit_drift
from jaxnet.tabular.ensemble.uncertainty.noise import NoiseFitter, with_prediction
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.schema import Cells
from jaxnet.tabular.features.splitting.scope import Later, Unseen
from jaxnet.tabular.features.splitting.splits import Split, Validation

_REPORTED_COVERAGE = 0.9
# Fewer errors than this support no interval of that coverage.
_FEWEST_ERRORS = 9
_LARGEST_LOG = 300.0
# The share of the member that was stopped on a row. It is under half, as it has had a look.
_PARTNER = 1 / 3
# An answer is well beyond a bound when it is this many mean errors further out than the bound, and
# than all but this share of the scored rows' answers.
_TOLERATED_ERRORS, _ODD_SHARE = 3.0, 0.005


@dataclass(frozen=True, eq=False)
class Calibration:
    """With `logarithmic`, errors are those of logarithms, so an interval reaches further up.

    An answer that would pass `tolerated` if nothing held it back is well beyond the `support`.
    """

    conformal: Conformal
    noise: Member | None
    drift: Drift | None
    support: Support
    tolerated: Support
    logarithmic: bool

    def warp(self, values: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
        """To the scale that errors are measured on."""
        return np.log(values) if self.logarithmic else values

    def bounds(
        self,
        cells: Cells,
        predictions: Float[np.ndarray, "members rows"],
        doubts: Reals,
        coverage: float,
    ) -> Bounds:
        """`doubts` are as for `Conformal.bounds`, on the scale of errors."""
        mean, scales = predictions.mean(axis=0), np.ones(cells.rows)
        if self.noise is not None:
            scales = self.noise(with_prediction(cells, self.warp(mean)))[:, 0]
        if self.drift is not None:
            scales = scales * self.drift.growth(cells)
        warped = self.conformal.bounds(self.warp(predictions), scales, coverage, doubts)
        return self.unwarp(warped, mean)

    def unwarp(self, bounds: Bounds, predictions: Reals) -> Bounds:
        both = np.exp(np.minimum(bounds, _LARGEST_LOG)) if self.logarithmic else np.array(bounds)
        lower, upper = both.clip(*self.support)
        return np.minimum(lower, predictions), np.maximum(upper, predictions)


def calibrate(
    examples: Examples,
    members: list[Member],
    validation: Validation,
    predictions: Reals,
    seed: int,
) -> tuple[Calibration, Bounds | None]:
    """`predictions` are of the scored rows. Also gives their 90% bounds, each from other folds."""
    forward, scored = validation.timeline is not None, examples.take(validation.scored)
    judged = list(zip(members, validation.judged, strict=False))
    owners = np.repeat(np.arange(len(judged)), [len(split.score) for _, split in judged])
    votes = [any(each.logarithmic for each in member.predictors) for member, _ in judged]
    misses = abs(scored.y - predictions)
    support = Support.of_fit(
        examples.y, predictions, misses, multiplicative=any(votes), drifts=forward
    )
    # The ensemble errs less than its members do. Where a fold is stopped on many independent rows,
    # each of those is all but held out from it too, and two members' answers show by how much.
    paired = not forward and validation.units.max() > len(examples.y) / 2
    if paired:
        stopping = np.empty(len(examples.y))
        for member, split in judged:
            stopping[split.stop] = member(examples.cells.take(split.stop))[:, 0]
        predictions = predictions + _PARTNER * (stopping[validation.scored] - predictions)
    predictions = predictions.clip(*support)
    logarithmic = bool(support.low > 0 and np.mean(votes) > 0.5)
    centers, y = np.log([predictions, scored.y]) if logarithmic else (predictions, scored.y)

    drift, growth = None, np.ones(len(y))
    if isinstance(validation.scope, Later):
        time, last = validation.scope.number, validation.splits[-1]
        drift = fit_drift(examples, time, judged, last, logarithmic)
        nows = [np.fmax.reduce(examples.cells.numbers[split.train, time]) for _, split in judged]
        growth = drift.growth(scored.cells, np.take(nows, owners))
    is_new = isinstance(validation.scope, Unseen)
    units = validation.units[validation.scored] if is_new else validation.scored
    noise = NoiseFitter(scored.cells, centers, abs(y - centers) / growth, units)
    scales = growth.copy()
    # An error is measured against a model of the noise that has not seen it, as a new one will be.
    folds = [(np.flatnonzero(owners != k), np.flatnonzero(owners == k)) for k in range(len(judged))]
    for others, own in folds:
        scales[own] *= noise.scales(others, own)
    errors = abs(y - centers) / scales
    # These errors stand in for the mean's, as do those of earlier members in time order.
    conformal = Conformal.of(errors, np.where(forward or paired, -1, owners), seed)
    tolerated = _tolerated(examples, judged, support, float(misses.mean()))
    calibration = Calibration(conformal, noise.member(), drift, support, tolerated, logarithmic)

    if min(len(others) for others, _ in folds) < _FEWEST_ERRORS:
        return calibration, None
    reach = scales * np.take([_quantile(errors, *fold, forward) for fold in folds], owners)
    return calibration, calibration.unwarp((centers - reach, centers + reach), predictions)


def _tolerated(
    examples: Examples, judged: list[tuple[Member, Split]], support: Support, error: float
) -> Support:
    """Ordinary rows overshoot a true bound too, as a line does where the values level off."""
    free = [member.unbounded()(examples.cells.take(split.score)) for member, split in judged]
    low, high = np.quantile(np.concatenate(free), [_ODD_SHARE, 1 - _ODD_SHARE])
    margin = _TOLERATED_ERRORS * error
    return Support(min(support.low, low) - margin, max(support.high, high) + margin)


def _quantile(
    errors: Reals, others: Int[np.ndarray, " others"], own: Int[np.ndarray, " own"], forward: bool
) -> float:
    """Of the other folds' errors; in time order, of the earlier ones', once there are enough."""
    known = errors[: own[0]] if forward and own[0] >= _FEWEST_ERRORS else errors[others]
    return float(np.sort(known)[conformal_rank(len(known), _REPORTED_COVERAGE) - 1])
