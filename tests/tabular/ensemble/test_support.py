import numpy as np
import pytest

from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.support import Support

QUICK = Settings(folds=4, steps=256)
RNG = np.random.default_rng(0)
NORMAL, OTHER, UNIFORM = *RNG.normal(size=(2, 400)), RNG.uniform(size=400)
SHARE, NOISY_SHARE = (1 / (1 + np.exp(-2 * OTHER - noise)) for noise in (0, NORMAL / 2))
PRICE, NOISY_PRICE = np.exp(OTHER), np.exp(OTHER + NORMAL / 5)


def support(y, predictions, drifts=False):
    errors = abs(y - predictions)
    return Support.of_fit(y, predictions, errors, multiplicative=False, drifts=drifts)


@pytest.mark.parametrize(
    ("y", "low", "high"),
    [
        (NORMAL, -np.inf, np.inf),
        (RNG.poisson(4, 400) * 1.0, 0, np.inf),
        (NORMAL.clip(-1, 1.5), -1, 1.5),
        (np.arange(1.0, 6).repeat(80), -np.inf, np.inf),
    ],
    ids=["any", "counts", "censored", "grid"],
)
def test_what_the_values_show_alone(y, low, high):
    assert Support.of(y) == (low, high)


def test_a_multiplicative_target_stays_positive():
    assert Support.of(PRICE, multiplicative=True) == (PRICE.min() / 10, np.inf)


@pytest.mark.parametrize(
    ("y", "predictions", "low", "high"),
    [
        (NOISY_PRICE, PRICE, NOISY_PRICE.min() / 10, np.inf),
        (-NOISY_PRICE, -PRICE, -np.inf, -NOISY_PRICE.min() / 10),
        (NOISY_PRICE, np.full(400, PRICE.mean()), NOISY_PRICE.min() / 10, np.inf),
        (NOISY_SHARE, SHARE, NOISY_SHARE.min() / 10, 1),
        (100 * NOISY_SHARE, 100 * SHARE, 10 * NOISY_SHARE.min(), 100),
        (70 * NOISY_SHARE, 70 * SHARE, 7 * NOISY_SHARE.min(), np.inf),
    ],
    ids=["price", "debt", "unexplained", "share", "percent", "short"],
)
def test_a_bound_that_the_errors_run_into_is_found(y, predictions, low, high):
    assert support(y, predictions) == pytest.approx((low, high))


def test_noise_that_shrinks_towards_zero_shows_a_positive_quantity():
    line = 200 + 500 * UNIFORM
    assert support(line * (1 + NORMAL / 20), line).low > 0


@pytest.mark.parametrize(
    ("least", "most", "noise"),
    [(40, 97, 1.0), (0.3, 0.96, 0.015), (3, 25, 0.7), (-25, -3, 0.7)],
    ids=["weights", "densities", "warm", "cold"],
)
def test_a_line_that_stops_short_of_a_round_number_has_no_bound(least, most, noise):
    line = least + (most - least) * UNIFORM
    assert support(line + noise * NORMAL, line) == Support()


def test_a_series_may_pass_a_round_number():
    assert support(100 * NOISY_SHARE, 100 * SHARE, drifts=True).high == np.inf


@pytest.mark.slow
@pytest.mark.parametrize(("least", "most", "new"), [(40, 97, 108.0), (3, 25, -3.0)])
def test_a_line_is_followed_past_a_round_number(fitted, least, most, new):
    x = least + (most - least) * UNIFORM
    result = fitted(x, x + 0.7 * NORMAL, QUICK)
    predictions, lower, upper = result.estimate([new, x.mean()])
    assert predictions[0] == pytest.approx(new, abs=2)
    assert lower[0] < new < upper[0]
    assert (upper - lower)[0] > 1.5 * (upper - lower)[1]


@pytest.mark.slow
def test_only_an_answer_that_a_bound_holds_well_back_is_a_surprise(fitted):
    x = 5 * UNIFORM - 1
    result = fitted(x, (x + NORMAL / 20).clip(max=3.8), QUICK)
    (held,) = result.warnings(np.r_[6, x])
    assert (held.kind, held.rows.tolist()) == ("bound", [0])
    assert "bound of 3.8 " in str(held)
