import numpy as np
import pytest

from jaxnet.tabular.ensemble.target import Support, is_multiplicative

RNG = np.random.default_rng(0)
NORMAL, UNIFORM = RNG.normal(size=400), RNG.uniform(size=400)


@pytest.mark.parametrize(
    ("y", "low", "high"),
    [
        (NORMAL, -np.inf, np.inf),
        (np.exp(NORMAL), np.exp(NORMAL.min()) / 10, np.inf),
        (-np.exp(NORMAL), -np.inf, -np.exp(NORMAL.min()) / 10),
        (RNG.poisson(4, 400) * 1.0, 0, np.inf),
        (UNIFORM, UNIFORM.min() / 10, 1),
        (100 * UNIFORM, 10 * UNIFORM.min(), 100),
        (70 * UNIFORM, 7 * UNIFORM.min(), np.inf),
        (NORMAL.clip(-1, 1.5), -1, 1.5),
        (np.arange(1.0, 6).repeat(80), 0.1, np.inf),
    ],
    ids=["any", "positive", "negative", "counts", "share", "percent", "short", "censored", "grid"],
)
def test_support(y, low, high):
    assert Support.of(y) == pytest.approx((low, high))


def test_a_series_may_pass_a_round_number():
    assert Support.of(np.linspace(50, 99, 100), drifts=True).high == np.inf


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (np.exp(3 * UNIFORM + NORMAL / 3), True),
        (RNG.poisson(np.exp(4 * UNIFORM)) * 1.0, True),
        (1 + 10 * UNIFORM + NORMAL / 5, False),
        (np.exp(3 * UNIFORM) - 2, False),
    ],
    ids=["prices", "counts", "a line", "below zero"],
)
def test_the_scale_is_chosen_by_the_data(y, expected):
    assert is_multiplicative(UNIFORM[:, None], y) is expected
