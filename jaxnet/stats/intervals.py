"""Intervals for the difference between two sides, measured on the same seeds.

Seeds are the last axis, and any others broadcast. `tail` is the chance of missing on each side.
"""

import numpy as np
import scipy  # Its parts load on first use, which a sweep of one setting never makes.
from jaxtyping import Float

from jaxnet.stats.summary import wilson

BySeed = Float[np.ndarray, "*#pairs seeds"]
Limits = Float[np.ndarray, "*#pairs"]

# By this many seeds, a way of ending that 1 run in 50 has will nearly always have shown up.
_ENOUGH_SEEDS = 150


def rate_interval(a: BySeed, b: BySeed, tail: float = 0.025) -> tuple[Limits, Limits]:
    """Newcombe's paired interval (1998, method 10), which stays honest at rates of 0 and 1.

    It joins each side's Wilson interval through their correlation. A seed's value may be a share
    of folds; it then varies less than a 0 or 1 would, and the interval errs on the wide side.
    """
    seeds, rates = a.shape[-1], np.array(np.broadcast_arrays(a.mean(-1), b.mean(-1)))
    lows, highs = wilson(rates, np.array(seeds), -scipy.special.ndtri(tail))
    covariance = np.mean(a * b, -1) - rates.prod(0)
    covariance = np.where(covariance > 0, np.maximum(covariance - 0.5 / seeds, 0), covariance)
    scale = np.sqrt(np.prod(rates * (1 - rates), 0))
    correlation = covariance / np.where(scale > 0, scale, np.inf)

    def reach(first: Limits, second: Limits) -> Limits:
        square = first**2 - 2 * correlation * first * second + second**2
        return np.asarray(np.sqrt(np.maximum(square, 0)))

    below, above, difference = rates - lows, highs - rates, rates[0] - rates[1]
    return difference - reach(below[0], above[1]), difference + reach(above[0], below[1])


def mean_interval(
    a: BySeed, b: BySeed, span: Limits | float, tail: float = 0.025
) -> tuple[Limits, Limits]:
    """The paired t interval, stretched to allow for one more seed that ends badly for either side.

    Runs end in a few distinct ways, so losses are far from normal, and a handful of seeds may
    never show the way that matters most. That seed's difference is the most extreme one seen.
    With few seeds it is up to `span`: how far apart two runs of these settings can end.
    """
    differences, seeds = a - b, a.shape[-1]
    mean, error = differences.mean(-1), differences.std(-1, ddof=1) / np.sqrt(seeds)
    reach, doubt = (
        -scipy.special.stdtrit(seeds - 1, tail) * error,
        max(1 - seeds / _ENOUGH_SEEDS, 0),
    )

    def highest(values: BySeed) -> Limits:
        seen = values.max(-1)
        return _upper_bound(values, seen + doubt * np.maximum(span - seen, 0), tail)

    low, high = -highest(-differences), highest(differences)
    return np.minimum(mean - reach, low), np.maximum(mean + reach, high)


def _upper_bound(values: BySeed, top: Limits, tail: float) -> Limits:
    """Gaffke's bound on a mean: a quantile of a randomly weighted mean of the values and `top`.

    The beta distribution with that mean's two moments stands in for it. For values of 0 and 1,
    this is Clopper and Pearson's bound.
    """
    bottom = values.min(-1)
    width = top - bottom
    shares = np.concatenate([values - bottom[..., None], width[..., None]], -1)
    shares = shares / np.where(width > 0, width, 1)[..., None]
    mean, variance = shares.mean(-1), shares.var(-1) / (shares.shape[-1] + 1)
    size = mean * (1 - mean) / np.where(width > 0, variance, 1) - 1
    quantile = scipy.special.betainccinv(mean * size, (1 - mean) * size, tail)
    return np.where(width > 0, bottom + width * quantile, top)
