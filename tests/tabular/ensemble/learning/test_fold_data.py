import numpy as np
import pytest

from jaxnet.tabular.ensemble.learning.fold_data import is_multiplicative

RNG = np.random.default_rng(0)
NORMAL, UNIFORM = RNG.normal(size=400), RNG.uniform(size=400)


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
