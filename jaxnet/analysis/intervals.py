"""95% intervals for the difference between two sides, measured on the same seeds."""

import numpy as np
from jaxtyping import Float
from scipy import stats

from jaxnet.sweeps.summary import wilson

BySeed = Float[np.ndarray, " seeds"]

# With more seeds than this, skew no longer troubles the t interval.
_MOST_SEEDS_TO_RESAMPLE = 2000


def rate_interval(a: BySeed, b: BySeed) -> tuple[float, float]:
    """Newcombe's paired interval (1998, method 10), which stays honest at rates of 0 and 1.

    It joins each side's Wilson interval through their correlation. A seed's value may be a share
    of folds; it then varies less than a 0 or 1 would, and the interval errs on the wide side.
    """
    seeds, rates = len(a), np.array([a.mean(), b.mean()])
    lows, highs = wilson(rates, np.array(seeds))
    covariance = np.mean(a * b) - rates.prod()
    if covariance > 0:
        covariance = max(covariance - 0.5 / seeds, 0)
    scale = np.sqrt(np.prod(rates * (1 - rates)))
    correlation = covariance / scale if scale > 0 else 0

    def reach(first: float, second: float) -> float:
        return float(np.sqrt(max(first**2 - 2 * correlation * first * second + second**2, 0)))

    below, above, difference = rates - lows, highs - rates, float(rates[0] - rates[1])
    return difference - reach(below[0], above[1]), difference + reach(above[0], below[1])


def mean_interval(a: BySeed, b: BySeed) -> tuple[float, float]:
    """The paired t interval, stretched to hold the BCa bootstrap's.

    Losses are skewed, which the t interval ignores; the bootstrap alone is narrow on few seeds.
    """
    differences = a - b
    mean, error = float(differences.mean()), float(differences.std(ddof=1) / np.sqrt(len(a)))
    if error <= 1e-12 * abs(mean):
        return mean, mean
    low, high = stats.t.interval(0.95, len(a) - 1, mean, error)
    if 5 <= len(a) <= _MOST_SEEDS_TO_RESAMPLE:
        standard = (differences - mean) / error
        resampled = stats.bootstrap((standard,), np.mean, n_resamples=2000, rng=0)
        limits = mean + error * np.array(resampled.confidence_interval)
        low, high = min(low, limits[0]), max(high, limits[1])
    return float(low), float(high)
