import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.uncertainty.new_values import interpolation_std
from jaxnet.tabular.features.schema import Cells

NAN = np.nan
LEVELS = np.array([[0, 2, 4, 6], [NAN, NAN, NAN, NAN], [0, 1, 4, NAN]])


def stds(predict, *rows):
    cells = Cells(np.array(rows, float), np.empty((len(rows), 0), object))
    return interpolation_std(lambda each: predict(*each.numbers.T), cells, LEVELS)


def student(levels):
    return stats.t.ppf(0.95, levels - 1) / stats.norm.ppf(0.95)


def test_levels_on_a_line_add_nothing():
    np.testing.assert_allclose(stds(lambda a, b, c: 3 * a * b + c, [3, 5, 2]), 0, atol=1e-12)


def test_a_new_level_is_as_unsure_as_the_known_ones_are_jagged():
    rows = [3, 1, 0], [3, 10, 0], [2.5, 1, 0], [99, 1, 0], [2.001, 1, 0], [2, 1, 0], [NAN, 1, 0]
    found = stds(lambda a, b, c: a % 4 * b, *rows)
    np.testing.assert_allclose(found, student(4) * np.array([2, 20, 1, 2, 0, 0, 0]))


def test_the_variances_of_several_numbers_add_up():
    found = stds(lambda a, b, c: a % 4 + c**2, [3, 0, 0], [0, 0, 2.5], [3, 0, 2.5])
    np.testing.assert_allclose(found[:2], [2 * student(4), 3 * student(3)])
    assert found[2] == pytest.approx(np.hypot(*found[:2]))


@pytest.mark.slow
def test_a_new_tree_among_four_gets_a_wide_interval_and_a_new_dose_does_not(fitted):
    rng = np.random.default_rng(0)
    tree, dose = rng.choice([1, 2, 4, 5], 400), rng.choice([0, 2, 4, 6, 8], 400)
    frame = pd.DataFrame({"tree": tree, "dose": dose})
    y = np.take([0, 2, -2, 0, 2, -2], tree) + dose + rng.normal(0, 0.3, 400)
    result = fitted(frame, y, Settings(folds=5))
    _, lower, upper = result.estimate(pd.DataFrame({"tree": [2, 2, 3], "dose": [4, 5, 4]}))
    known, new_dose, _ = upper - lower
    assert known < new_dose < 1.5
    assert lower[2] < 4 - 2
    assert upper[2] > 4 + 2
