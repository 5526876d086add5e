"""Which setting is best, which can't be told from it, and what it can be expected to score."""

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
    mean_of,
    wins_interval,
)
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import RunRows, Runs
from jaxnet.stats.samples import Side, are_paired, best_first, has_enough, sample, well_under_way

_MOST_SEEDS, _MOST_SEEDS_TRIED = 1_000_000, 1000


class Ranking:
    """The settings by their mean, from the best or, with no direction, from the highest.

    Attributes:
        order: Their places in `samples`, and `means` their means, in that order.
        can_tell: Whether there are seeds enough to say anything of luck.
    """

    def __init__(self, result: Runs, metric: Metric, rows: RunRows | None = None) -> None:
        self.result, self.metric = result, metric
        rows = well_under_way(result, metric, np.arange(len(result)) if rows is None else rows)
        (self.samples,), self.tasks, self.span, self.notes = sample(result, metric, [Side(rows)])
        self.design = Design(crossed=result.is_crossed)
        means, settings = self.samples.means(), self.samples.settings
        self.order = best_first(result, metric.sign * means, settings, result.settings)
        self.means, self.settings = means[self.order], settings[self.order]
        differing = np.bincount(result.settings, ~result.is_repeat)
        self.repeats = differing[self.settings] == 0
        self.can_tell = has_enough(self.samples.values, self.design) and not self.repeats.all()
        # Any pair might have come first, so the chance of a false alarm is shared among them all.
        self._pairs = max(math.comb(len(settings), 2), 1)

    def scores(self, rank: int) -> Float[np.ndarray, "tasks seeds"]:
        return np.asarray(self.samples.values[self.order[rank]])

    def leads(self) -> tuple[Bool[np.ndarray, " others"], Bool[np.ndarray, " others"]]:
        """Whether the first is surely ahead of each other, and whether it loses in most runs."""
        ahead, loses = np.zeros((2, len(self.order) - 1), bool)
        if not self.can_tell:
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
        """The first's score without the luck that got it chosen, and limits that allow for that.

        Half of the seeds and of the held-out data choose, and the other half score the choice.
        """
        samples, sign, own = self.samples, self.metric.sign, self.scores(0)
        score = float(self.means[0])
        if len(self.order) > 1:
            halves = [samples.of_seeds(np.s_[::2]), samples.of_seeds(np.s_[1::2])]
            if not np.isfinite(mean_of(halves[1].values)).all():
                if samples.halves is None:
                    return Interval(np.nan, np.nan, np.nan)
                halves = [samples, samples]
            fits = [scored.cross_fit(chooser, sign) for scored, chooser in (halves, halves[::-1])]
            if any(pick != self.order[0] for _, picks in fits for pick in picks):
                score = float(np.mean([mean_of(mean_of(values)) for values, _ in fits]))
        if not has_enough(own, self.design):
            return Interval(score, np.nan, np.nan)

        _, low, high = mean_interval(sign * own, None, self.design, self.span)
        surely = mean_interval(
            sign * own, None, self.design, self.span, STATISTIC_TAIL / (1 + rivals)
        )
        rows = np.flatnonzero(self.result.settings == self.settings[0])
        of_data = -scipy.special.ndtri(STATISTIC_TAIL) * self.result.sampling_error(
            self.metric, rows
        )
        below, above = np.hypot([surely.estimate - low, high - surely.estimate], of_data)
        limits = sign * np.array(
            [min(surely.low, sign * score - below), max(high, sign * score + above)]
        )
        return Interval(
            score, *np.sort(limits.clip(0, 1) if self.metric.is_share else limits).tolist()
        )

    def seeds_to_settle(self, rank: int) -> int | None:
        """How many more like these give four chances in five, or None if over a million."""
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
