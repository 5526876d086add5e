import numpy as np
import pytest

from jaxnet.tabular.ensemble.uncertainty.calibration import Conformal


def test_bounds_are_the_order_statistics_of_cv_plus_with_scaled_errors():
    rng = np.random.default_rng(0)
    errors, members = rng.exponential(size=49), rng.integers(0, 5, 49)
    predictions, scales = rng.normal(size=(5, 600)), rng.uniform(1, 3, 600)
    lower, upper = Conformal(errors, members).bounds(predictions, scales, 0.9)
    # Of 49 errors, the floor(0.1 * 50)th and the ceil(0.9 * 50)th.
    assert (lower == np.sort(predictions[members].T - np.outer(scales, errors))[:, 4]).all()
    assert (upper == np.sort(predictions[members].T + np.outer(scales, errors))[:, 44]).all()


@pytest.mark.parametrize(
    ("coverage", "message"),
    [
        (0.95, "9 scored rows support a coverage of at most 0.9"),
        (90.0, "such as 0.9"),
        (0.0, "between"),
    ],
)
def test_a_coverage_that_cannot_be_had(coverage, message):
    with pytest.raises(ValueError, match=message):
        Conformal(np.ones(9), np.zeros(9, int)).bounds(np.zeros((1, 1)), np.ones(1), coverage)
