import itertools

import numpy as np
import pytest
from scipy import stats

from jaxnet.stats.intervals import mean_interval, rate_interval


def outcomes(both, only_a, only_b, neither):
    counts = [both, only_a, only_b, neither]
    return np.repeat([1.0, 1, 0, 0], counts), np.repeat([1.0, 0, 1, 0], counts)


def test_rates_of_zero_and_one_keep_a_width():
    assert rate_interval(*outcomes(50, 0, 0, 0)) == pytest.approx((-0.0713, 0.0713), abs=1e-4)
    assert rate_interval(*outcomes(0, 50, 0, 0)) == pytest.approx((1 - 2**0.5 * 0.07135, 1), 1e-4)


def test_pairing_narrows_the_interval():
    alike, unrelated = rate_interval(*outcomes(45, 5, 5, 45)), rate_interval(*outcomes(*[25] * 4))
    assert alike[1] < unrelated[1] / 2


@pytest.mark.parametrize("seeds", [15, 40])
@pytest.mark.slow
def test_the_rate_interval_covers(seeds):
    """Exactly, over every table that the seeds could give."""
    tables = [(*t, seeds - sum(t)) for t in itertools.product(range(seeds + 1), repeat=3)]
    tables = np.array([table for table in tables if table[3] >= 0])
    low, high = np.array([rate_interval(*outcomes(*table)) for table in tables]).T
    for chances in [
        (0.25, 0.25, 0.25, 0.25),
        (0.45, 0.4, 0.02, 0.13),
        (0.97, 0.03, 0, 0),
        (0.47, 0.53, 0, 0),
        (0.01, 0.02, 0.05, 0.92),
        (0.4, 0.1, 0.05, 0.45),
    ]:
        truth = chances[1] - chances[2]
        weights = stats.multinomial.pmf(tables, seeds, chances)
        assert weights[(low <= truth) & (truth <= high)].sum() >= 0.93


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda random: random.normal(1, 1, 10), 1),
        (lambda random: random.lognormal(0, 0.75, 50), np.exp(0.75**2 / 2)),
        (lambda random: 0.35 * (random.random(50) < 0.15), 0.35 * 0.15),
    ],
    ids=["normal", "skewed", "some stuck"],
)
def test_the_mean_interval_covers(draw, mean):
    random = np.random.default_rng(0)
    a = np.array([draw(random) for _ in range(2000)])
    b = random.normal(0, 0.01, a.shape)
    low, high = mean_interval(a, b, span=np.ptp(np.hstack([a, b]), axis=1))
    assert np.mean((low <= mean) & (mean <= high)) >= 0.95


def test_with_many_seeds_the_mean_interval_is_the_usual_one():
    a, b = np.random.default_rng(0).normal(size=(2, 2000))
    usual = stats.ttest_rel(a, b).confidence_interval()
    assert mean_interval(a, b, span=10) == pytest.approx(usual, abs=0.003)


def test_for_two_values_it_is_at_least_clopper_and_pearsons():
    a = 1.0 * (np.arange(200) < 3)
    exact = stats.binomtest(3, 200).proportion_ci()
    assert mean_interval(a, 0 * a, span=1)[1] == pytest.approx(exact.high)
