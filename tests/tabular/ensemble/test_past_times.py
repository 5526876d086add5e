import numpy as np
import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.estimators import EnsembleRegressor, TableWarning
from jaxnet.tabular.ensemble.settings import Settings

pytestmark = pytest.mark.slow

QUICK = Settings(folds=4, steps=256)


def growth(rng, rows):
    years, other = rng.integers(1995, 2024, rows), rng.normal(size=rows)
    y = np.exp(0.08 * (years - 1995) + 0.2 * other + rng.normal(0, 0.1, rows))
    return np.column_stack([years, other]), y


def peak(rng, rows):
    times, other = rng.uniform(0, 60, rows), rng.normal(size=rows)
    y = 80 * np.exp(-(((times - 25) / 15) ** 2)) + 2 * other + rng.normal(0, 2, rows)
    return np.column_stack([times, other]), y


@pytest.mark.parametrize("draw", [growth, peak])
def test_times_inside_the_training_range_are_covered(fitted, draw):
    rng = np.random.default_rng(0)
    (x, y), new = draw(rng, 240), draw(rng, 1000)
    result = fitted(x, y, QUICK, times=x[:, 0])
    assert result.covers(*new).mean() > 0.86
    assert result.error(*new) < 0.25 * y.std()
    outputs = result.model.outputs(result.cells(new[0]))
    np.testing.assert_array_equal(outputs[:, 0], result.estimate(new[0])[0])


def test_a_walk_is_filled_in_and_grows_uncertain_on_both_sides(fitted):
    days, level = np.arange(600.0), np.random.default_rng(0).normal(size=600).cumsum()
    result = fitted(days[::2], level[::2], QUICK, times=days[::2])
    assert result.covers(days[1::2], level[1::2]).mean() > 0.86
    _, lower, upper = result.estimate([-300.0, 0.0, 300.0, 900.0])
    before, first, middle, after = upper - lower
    assert min(before, after) > 1.3 * max(first, middle)


def test_a_series_that_ends_early_is_forecast_from_its_own_end(tmp_path):
    (shop, day), covered = np.indices((4, 120)).reshape(2, -1), []
    x, ahead = pd.DataFrame({"shop": shop.astype(str), "day": day}), (shop == 0) & (day >= 60)
    for seed in range(6):
        y = np.random.default_rng(seed).normal(size=(4, 120)).cumsum(axis=1).ravel() + 10 * shop
        with pytest.warns(TableWarning):
            jn.save(tmp_path / "model", EnsembleRegressor(steps=256).fit(x[~ahead], y[~ahead]))
        with pytest.warns(TableWarning, match="later than any training row of its 'shop' in 60"):
            lower, upper = jn.load(tmp_path / "model").predict_interval(x[ahead])
        assert (upper - lower)[-1] > 1.3 * (upper - lower)[0]
        covered.append((lower <= y[ahead]) & (y[ahead] <= upper))
    # A walk's errors move together, so six of them measure the coverage only roughly.
    assert np.mean(covered) > 0.7


def test_classes_of_the_past_are_told(fitted):
    days = np.arange(600.0)
    season = (days // 150 % 2).astype(int)
    result = fitted(days[::2], season[::2], QUICK, times=days[::2])
    chosen = result.model.outputs(result.cells(days[1::2])).argmax(axis=1)
    assert np.mean(chosen == season[1::2]) > 0.95
