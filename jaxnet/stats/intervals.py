"""Intervals for a mean, a trimmed mean and the chance of winning, as functions of plain arrays.

A sample has the axes (tasks, seeds), with NaN where a task has fewer runs. Each task counts
equally. Any axes before those broadcast. `tail` is the chance of missing on each side.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy  # Its submodules load lazily, and a sweep of one setting needs none.
from jaxtyping import Float

Sample: TypeAlias = Float[np.ndarray, "*#pairs tasks _"]
Values: TypeAlias = Float[np.ndarray, "..."]

# A verdict tests both a statistic and the chance of winning, so they split the 5% error rate.
STATISTIC_TAIL, WINS_TAIL = 0.017, 0.0055
# The share of the runs that each statistic leaves out at either end.
TRIMS = {"mean": 0.0, "iqm": 0.25, "median": 0.5}
# With fewer seeds, two samples that don't overlap may be two modes of one distribution.
_SEEDS_TO_TRUST_A_GAP = 25


class Interval(NamedTuple):
    estimate: Any
    low: Any
    high: Any


class Design(NamedTuple):
    """Which runs depend on each other through their seed.

    Attributes:
        paired: The two sides share their seeds on each task.
        crossed: Each side uses the same seeds on all the tasks.
    """

    paired: bool = False
    crossed: bool = False


def nanmean(values: Values, axis: int = -1, keepdims: bool = False) -> Values:
    """The mean that ignores NaN, without NumPy's warning when every value is NaN."""
    if values.shape[axis] == 1:
        return values if keepdims else values.squeeze(axis)
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        total = np.where(known, values, 0).sum(axis, keepdims=keepdims)
        return np.asarray(total / known.sum(axis, keepdims=keepdims))


def wilson(rate: Any, trials: Any, z: Any = 1.959963984540054) -> tuple[Values, Values]:
    """Wilson's interval, by default 95%. Unlike SciPy's, it takes any rate and count of trials.

    >>> [round(float(limit), 3) for limit in wilson(0.0, 50)]
    [0.0, 0.071]
    """
    spread = z**2 / trials
    middle = (rate + spread / 2) / (1 + spread)
    half = np.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return np.where(rate == 0, 0, middle - half), np.where(rate == 1, 1, middle + half)


def mean_interval(
    a: Sample, b: Sample | None, design: Design, span: float = 0, tail: float = STATISTIC_TAIL
) -> Interval:
    """A t interval for mean(a) - mean(b), widened if the runs are skewed or multimodal.

    Scores often have a few modes, and a sample may miss one. So the interval allows for an unseen
    run as far from the rest as the widest gap between any runs, or as the known `span`.
    """
    sides = [a] if b is None else [a, b]
    if design.crossed:
        sides = [nanmean(side, -2, keepdims=True) for side in sides]
    slack = np.maximum(span, _widest_gap(sides[0]))
    if b is not None:
        between = np.maximum(*(_nanmin(x) - _nanmax(y) for x, y in (sides, sides[::-1])))
        doubt = 2 - 2 * np.minimum(*map(_count, sides)) / _SEEDS_TO_TRUST_A_GAP
        slack = np.maximum(slack, np.maximum(_widest_gap(sides[1]), between * doubt.clip(0, 1)))
    # Rates have no tails, as they are bounded by 0 and 1.
    has_tails = span != 1 or max(np.nanmax(abs(side)) for side in sides) > 1
    parts = _independent_parts(sides, design)
    counts, means, variances = _moments(parts)
    slack = np.concatenate([slack] * (parts.shape[-2] // slack.shape[-1]), -1)
    total, z = variances.sum(-1), -scipy.special.ndtri(tail)
    student = _t_quantile(variances, counts, tail) * np.sqrt(total)

    def margin(ahead: Values, behind: Values) -> Values:
        """The margin on one side: a score bound for the least certain part, z for the rest."""
        # If the runs have a long tail on this side, an unseen run may be further out still.
        further = 6 * has_tails * (ahead - 1.5 * behind).clip(0)
        width = np.maximum(ahead + further, slack) + behind
        scale = np.where(width > 0, width, 1)
        prior = np.maximum((slack / scale) ** 2, 0.25)
        _, high = score_interval(behind / scale, variances / scale**2, counts, z, prior)
        own = high * width - behind
        widened = np.sqrt(z**2 * total + (own**2 - z**2 * variances).max(-1))
        return np.asarray(np.maximum(widened, student))

    above, below = (_nanmax(parts) - means).clip(0), (means - _nanmin(parts)).clip(0)
    mean, tasks = means.sum(-1), sides[0].shape[-2]
    limits = mean, mean - margin(below, above), mean + margin(above, below)
    return Interval(*(each / tasks for each in limits))


def wins_interval(a: Sample, b: Sample, design: Design, tail: float = WINS_TAIL) -> Interval:
    """An interval for the chance that a's run beats b's on the same task; a tie counts half.

    That is Mann and Whitney's statistic, with Brunner and Munzel's variance.
    """
    sides, tasks = list(_placements(a, b)), a.shape[-2]
    wins = nanmean(nanmean(sides[0]))
    if design.crossed:
        sides, tasks = [nanmean(side, -2, keepdims=True) for side in sides], 1
    _, _, variances = _moments(_independent_parts(sides, design))
    # If two sides never overlap, that is about as unlikely as this many heads in a row.
    trials = 1.5 * tasks**2 / (1 / np.minimum(*map(_count, sides))).sum(-1)
    z = -scipy.special.ndtri(tail)
    return Interval(wins, *score_interval(wins, variances.sum(-1) / tasks**2, trials, z, 1))


def trimmed_interval(
    a: Sample, b: Sample | None, design: Design, trim: float, tail: float = STATISTIC_TAIL
) -> Interval:
    """An interval for a's trimmed mean minus b's, with a share `trim` cut from each end.

    Each side's limits come from moving the kept share up and down its sorted runs, by its sampling
    error. For the median that is the usual interval between two order statistics.
    """
    first, first_scores = _trimmed(a, design, trim, tail)
    if b is None:
        return first
    second, second_scores = _trimmed(b, design, trim, tail)
    correlation = 0.0
    if design.paired:
        x, y = (np.nan_to_num(s - nanmean(s, keepdims=True)) for s in (first_scores, second_scores))
        # Shrunk, as a few seeds can agree by luck.
        correlation = np.sum(x * y) / (np.sqrt(np.sum(x * x) * np.sum(y * y)) + 1.5)

    def margin(one: float, other: float) -> float:
        return float(np.sqrt(one**2 - 2 * correlation * one * other + other**2))

    difference = first.estimate - second.estimate
    below = margin(first.estimate - first.low, second.high - second.estimate)
    above = margin(first.high - first.estimate, second.estimate - second.low)
    return Interval(difference, difference - below, difference + above)


def interval_of(
    statistic: str, a: Sample, b: Sample | None, design: Design, span: float = 0
) -> Interval:
    if statistic == "mean":
        return mean_interval(a, b, design, span)
    return trimmed_interval(a, b, design, TRIMS[statistic])


def is_heavy_tailed(sample: Sample) -> bool:
    """Whether an outlier suggests a tail so heavy that unseen runs may decide the mean."""
    squares = (sample - nanmean(sample, keepdims=True)) ** 2
    counts, totals = _count(sample), np.nansum(squares, -1)
    shares = _nanmax(squares) / np.where(totals > 0, totals, 1)
    # Grubbs's test for an outlier among normal scores, at one in a thousand.
    t = -scipy.special.stdtrit(np.maximum(counts - 2, 1), 0.0005 / counts.sum())
    is_outlier = shares > (1 - 1 / counts) * t**2 / (counts - 2 + t**2)
    return bool((is_outlier & (counts > 2) & (_nanmax(squares) > 0.1 * totals.sum())).any())


def score_interval(
    share: Values, variance: Values, trials: Any, z: float, prior: Any
) -> tuple[Values, Values]:
    """Wilson's interval at the effective sample size for `variance`; near 0 or 1, at `trials`.

    The variance is shrunk as if `prior` more trials had gone the other way.
    """
    doubt = prior / trials
    return wilson(share, (share * (1 - share) + doubt) / (variance + doubt / trials), z)


def _trimmed(sample: Sample, design: Design, trim: float, tail: float) -> tuple[Interval, Values]:
    """One sample's trimmed mean with its interval, and its winsorized scores scaled to [0, 1]."""
    known = ~np.isnan(sample)
    order = np.argsort(sample[known])
    weights = np.broadcast_to(1 / _count(sample)[:, None] / len(sample), sample.shape)[known][order]
    values, runs = sample[known][order], len(order)
    edges = np.append(0, np.cumsum(weights))

    def mean_between(start: float, end: float) -> float:
        # Pad each end with an unseen run, a little beyond the minimum or the maximum.
        beyond = values[[0, -1]] + np.ptp(values) / runs * np.array([-1, 1])
        reached = np.concatenate([[start], edges.clip(start, end), [end]])
        return float(np.average(np.insert(beyond, 1, values), weights=np.diff(reached)))

    # Whole runs are cut, as by SciPy's `trim_mean`. A median keeps a run's worth.
    cut = min(int(trim * runs), (runs - 1) / 2) / runs
    lowest, highest = values[
        edges[1:].searchsorted([cut + 1e-9, 1 - cut - 1e-9]).clip(max=runs - 1)
    ]
    # Runs that tie at a single cut count on whichever side gives the larger variance.
    scores = max(
        ((side + 0 * sample) for side in (sample > lowest, sample >= lowest)), key=np.nanvar
    )
    if highest > lowest:
        scores = ((sample - lowest) / (highest - lowest)).clip(0, 1)
    scores = nanmean(scores, -2, keepdims=True) if design.crossed else scores
    counts, _, variances = _moments(scores)
    variance = variances.sum() / len(scores) ** 2 + 0.25 / counts.sum() ** 2
    shift = _t_quantile(variances, counts, tail) * np.sqrt(variance)
    limits = (mean_between(cut + each, 1 - cut + each) for each in (0, -shift, shift))
    return Interval(*limits), scores


def _independent_parts(sides: list[Sample], design: Design) -> Values:
    """Independent sets of runs, whose means add up to the sum of the tasks' differences."""
    if len(sides) == 1:
        return sides[0]
    if design.paired:
        return np.asarray(sides[0] - sides[1])
    return np.concatenate(np.broadcast_arrays(sides[0], -sides[1]), -2)


def _moments(parts: Values) -> tuple[Values, Values, Values]:
    """Each part's count, its mean, and the variance of that mean."""
    counts, means = _count(parts), nanmean(parts)
    squares = np.nansum((parts - means[..., None]) ** 2, -1)
    return counts, means, squares / (counts * (counts - 1))


def _t_quantile(variances: Values, counts: Values, tail: float) -> Values:
    """Student's t quantile, at the Welch-Satterthwaite degrees of freedom rounded to a tenth."""
    shares = variances + np.finfo(float).tiny
    shares = shares / shares.sum(-1, keepdims=True)
    freedom = (1 / (shares**2 / (counts - 1)).sum(-1)).round(1)
    distinct, places = np.unique(freedom, return_inverse=True)
    return np.asarray(-scipy.special.stdtrit(distinct, tail)[places].reshape(freedom.shape))


def _placements(a: Sample, b: Sample) -> tuple[Values, Values]:
    """For each run, the share of the other side's runs on its task that lie below it."""
    pooled = np.concatenate(np.broadcast_arrays(a, b), -1)
    order, seeds = np.argsort(pooled), a.shape[-1]
    ranked = np.take_along_axis(pooled, order, -1)
    is_b, places = order >= seeds, np.arange(2 * seeds)
    # For each group of ties, its first position and the position after its last.
    differs = np.diff(ranked, prepend=np.nan, append=np.nan) != 0
    first = np.maximum.accumulate(places * differs[..., :-1], -1)
    ends = np.where(differs[..., 1:], places + 1, 2 * seeds)
    after = np.minimum.accumulate(ends[..., ::-1], -1)[..., ::-1]
    b_before = np.concatenate([np.zeros_like(first[..., :1]), np.cumsum(is_b, -1)], -1)
    b_below = sum(np.take_along_axis(b_before, each, -1) for each in (first, after)) / 2
    np.put_along_axis(
        pooled, order, np.where(is_b, (first + after) / 2 - b_below, b_below) + 0 * ranked, -1
    )
    return pooled[..., :seeds] / _count(b)[..., None], pooled[..., seeds:] / _count(a)[..., None]


def _widest_gap(sample: Values) -> Values:
    return np.asarray(np.fmax.reduce(np.diff(np.sort(sample)), -1, initial=0))


def _count(sample: Values) -> Values:
    return np.asarray(np.sum(~np.isnan(sample), -1), float)


def _nanmax(sample: Values) -> Values:
    return np.asarray(np.fmax.reduce(sample, -1))


def _nanmin(sample: Values) -> Values:
    return np.asarray(np.fmin.reduce(sample, -1))
