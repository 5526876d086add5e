"""Ranking settings: the best, those not significantly worse, and the best's expected score."""

import math
from typing import Any

import numpy as np
import scipy
from jaxtyping import Bool, Float

from jaxnet.stats.intervals import (
    STATISTIC_TAIL,
    WINS_TAIL,
    Design,
    Interval,
    mean_interval,
    nanmean,
    wins_interval,
)
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import RunRows, Runs
from jaxnet.stats.samples import (
    UNRELIABLE,
    Side,
    are_paired,
    best_first,
    failure_rates,
    has_enough_seeds,
    sample,
    without_unfinished,
)

_MOST_SEEDS, _MOST_SEEDS_TRIED = 1_000_000, 1000


class Ranking:
    """The settings by their mean, from the best or, with no direction, from the highest.

    Attributes:
        order: The settings' indices in `samples`, by rank. `means` and `settings` are by rank too.
        passed_over: Settings that would lead, though half of their runs or more failed.
        can_test: Whether there are enough distinct runs to test a difference.
    """

    def __init__(self, result: Runs, metric: Metric, rows: RunRows | None = None) -> None:
        self.result, self.metric = result, metric
        rows = without_unfinished(result, metric, np.arange(len(result)) if rows is None else rows)
        (self.samples,), self.tasks, self.span, self.notes = sample(result, metric, [Side(rows)])
        self.failure_rates = failure_rates(result, metric, rows)
        self.passed_over = self._unreliable_leaders()
        if len(self.passed_over):
            side = Side(rows[~np.isin(result.settings[rows], self.passed_over)])
            (self.samples,), self.tasks, self.span, self.notes = sample(result, metric, [side])
        self.design = Design(crossed=result.is_crossed)
        means, settings = self.samples.means(), self.samples.settings
        self.order = best_first(result, metric.sign * means, settings, result.settings)
        self.means, self.settings = means[self.order], settings[self.order]
        differing = np.bincount(result.settings, ~result.is_repeat)
        self.repeats = differing[self.settings] == 0
        self.can_test = (
            has_enough_seeds(self.samples.values, self.design) and not self.repeats.all()
        )
        # Any setting might have come first, so the Bonferroni correction is over all pairs.
        self._pairs = max(math.comb(len(settings), 2), 1)

    def _unreliable_leaders(self) -> RunRows:
        settings, merits = self.samples.settings, self.metric.sign * self.samples.means()
        is_reliable = self.failure_rates[settings] < UNRELIABLE
        best = merits[is_reliable].max() if is_reliable.any() else np.inf
        return np.asarray(settings[~is_reliable & (merits >= best)])

    def scores(self, rank: int) -> Float[np.ndarray, "tasks seeds"]:
        return np.asarray(self.samples.values[self.order[rank]])

    def first_against_rest(self) -> tuple[Bool[np.ndarray, " others"], Bool[np.ndarray, " others"]]:
        """Whether the first is significantly ahead of each other, or loses to it in most runs."""
        ahead, loses = np.zeros((2, len(self.order) - 1), bool)
        if not self.can_test:
            return ahead, loses
        values = self.metric.sign * self.samples.values
        paired = are_paired(self.result, self.samples, self.order[0], self.samples)[self.order[1:]]
        for is_paired in np.unique(paired).tolist():
            which, design = paired == is_paired, self.design._replace(paired=is_paired)
            first, others = values[self.order[:1]], values[self.order[1:][which]]
            gap = mean_interval(first, others, design, self.span, STATISTIC_TAIL / self._pairs)
            wins = wins_interval(first, others, design, WINS_TAIL / self._pairs)
            loses[which] = wins.high < 0.5
            ahead[which] = ((gap.low > 0) | (wins.low > 0.5)) & ~loses[which]
        return ahead & ~(self.repeats[0] & self.repeats[1:]), loses

    def expected(self, rivals: int) -> Interval:
        """The first setting's score and interval, corrected for the winner's curse.

        Half of the seeds and held-out rows select a setting, and the other half score it.
        """
        samples, sign, own = self.samples, self.metric.sign, self.scores(0)
        score = float(self.means[0])
        if len(self.order) > 1:
            halves = [samples.of_seeds(np.s_[::2]), samples.of_seeds(np.s_[1::2])]
            if not np.isfinite(nanmean(halves[1].values)).all():
                if samples.halves is None:
                    return Interval(np.nan, np.nan, np.nan)
                halves = [samples, samples]
            fits = [scored.cross_fit(chooser, sign) for scored, chooser in (halves, halves[::-1])]
            if any(pick != self.order[0] for _, picks in fits for pick in picks):
                score = float(np.mean([nanmean(nanmean(values)) for values, _ in fits]))
        if not has_enough_seeds(own, self.design):
            return Interval(score, np.nan, np.nan)

        _, low, high = mean_interval(sign * own, None, self.design, self.span)
        corrected = mean_interval(
            sign * own, None, self.design, self.span, STATISTIC_TAIL / (1 + rivals)
        )
        rows = np.flatnonzero(self.result.settings == self.settings[0])
        data_error = self.result.sampling_error(self.metric, rows)
        data_margin = -scipy.special.ndtri(STATISTIC_TAIL) * data_error
        below, above = np.hypot([corrected.estimate - low, high - corrected.estimate], data_margin)
        limits = sign * np.array(
            [min(corrected.low, sign * score - below), max(high, sign * score + above)]
        )
        return Interval(
            score, *np.sort(limits.clip(0, 1) if self.metric.is_share else limits).tolist()
        )

    def seeds_to_settle(self, rank: int) -> int | None:
        """The extra seeds for 80% power to separate `rank` from the first; None if over 1e6."""
        places, tail = self.order[[0, rank]], STATISTIC_TAIL / self._pairs
        paired = bool(are_paired(self.result, self.samples, places[0], self.samples)[places[1]])
        values: Any = self.metric.sign * self.samples.values[places]
        seeds, copies = int(np.sum(~np.isnan(values), -1).min()), 1
        widening = 1 - scipy.special.ndtri(0.8) / scipy.special.ndtri(tail)
        while True:
            first, second = np.tile(values, copies)
            gap = mean_interval(first, second, self.design._replace(paired=paired), self.span, tail)
            share = widening * (gap.estimate - gap.low) / gap.estimate
            if share < 1 or seeds * copies >= _MOST_SEEDS_TRIED:
                break
            copies *= 2
        # From there, a margin shrinks with the square root of the seeds.
        more = seeds * copies * max(share**2, 0.5) - seeds
        return None if more > _MOST_SEEDS else max(math.ceil(float(f"{more:.2g}")), 1)
