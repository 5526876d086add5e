import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from jaxnet.tabular.ensemble.settings import Settings

pytestmark = pytest.mark.slow


def by_fifths(covered, order):
    return np.array([part.mean() for part in np.array_split(covered[np.argsort(order)], 5)])


@pytest.mark.parametrize("noisy", [0, 1], ids=["with the prediction", "with another column"])
def test_intervals_follow_the_noise(fitted, noisy):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 100, (6000, 3))
    y = x[:, 0] + 0.2 * x[:, noisy] * rng.normal(size=6000)
    result = fitted(x[:1000], y[:1000])
    fresh = by_fifths(result.covers(x[1000:], y[1000:]), x[1000:, noisy])
    (lower, upper), scored = result.held_out.bounds, result.held_out.cv.test_rows
    held_out = by_fifths((lower <= y[scored]) & (y[scored] <= upper), x[scored, noisy])
    np.testing.assert_allclose([fresh, held_out], 0.9, atol=0.06)


def test_even_noise_gets_even_intervals(fitted):
    rng = np.random.default_rng(0)
    x = rng.uniform(-5, 5, (500, 4))
    _, lower, upper = fitted(x, x[:, 0] + rng.normal(size=500)).estimate(x)
    np.testing.assert_allclose(np.quantile(upper - lower, [0.05, 0.95]), 3.3, rtol=0.2)


def test_intervals_cover_fresh_rows_over_many_tables(fitted):
    covered = []
    for seed in range(5):
        x, y = make_friedman1(1200, noise=2, random_state=seed)
        covered.append(fitted(x[:200], y[:200], Settings(steps=512)).covers(x[200:], y[200:]))
    assert 0.87 < np.mean(covered) < 0.96


def test_those_of_small_tables_with_little_noise_cover_no_more_than_was_asked(fitted):
    covered = []
    for seed in range(4):
        x, noise = np.split(np.random.default_rng(seed).uniform(size=(1150, 3)), [2], axis=1)
        y = np.sin(6 * x[:, 0]) + x[:, 1] + noise[:, 0] / 15
        covered.append(fitted(x[:150], y[:150]).covers(x[150:], y[150:]))
    assert 0.87 < np.mean(covered) < 0.93


def test_a_skewed_price_gets_positive_answers_that_suit_its_size(fitted):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3500, 2))
    median = np.exp(5 + 1.7 * x[:, 0] + 0.3 * x[:, 1])
    y = median * rng.lognormal(0, 0.3, 3500)
    result = fitted(x[:500], y[:500])
    predictions, lower, upper = result.estimate(x[500:])
    assert lower.min() > 0
    assert np.quantile(abs(np.log(predictions / median[500:])), 0.95) < 0.35
    assert np.quantile(upper / lower, 0.95) < 5
    np.testing.assert_allclose(by_fifths(result.covers(x, y)[500:], median[500:]), 0.9, atol=0.07)


def test_a_share_stays_between_0_and_1(fitted):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    share = 1 / (1 + np.exp(-2 * x[:, 0] + rng.normal(size=400)))
    answers = np.array(fitted(x, share).estimate(3 * x))
    assert answers.min() >= 0
    assert answers.max() <= 1


def test_the_intervals_of_random_walks_widen_with_the_horizon(fitted):
    days, covered = np.arange(600.0), []
    for seed in range(6):
        level = np.random.default_rng(seed).normal(size=600).cumsum()
        result = fitted(days[:500], level[:500], Settings(steps=256), times=days[:500])
        predictions, lower, upper = result.estimate(days[500:])
        assert abs(predictions[0] - level[499]) < (upper - lower)[-1] / 2
        assert (upper - lower)[-1] > 1.3 * (upper - lower)[0]
        covered.append(result.covers(days[500:], level[500:]))
    assert np.mean(covered) > 0.8


def test_those_of_a_steady_process_do_not(fitted):
    rng, days = np.random.default_rng(0), np.arange(600.0)
    x = np.column_stack([days, rng.normal(size=600)])
    y = 3 * x[:, 1] + rng.normal(size=600)
    _, lower, upper = fitted(x[:500], y[:500], times=days[:500]).estimate(x[500:])
    assert np.median(upper - lower) == pytest.approx(3.3, rel=0.4)
