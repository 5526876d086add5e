import copy

import numpy as np
import pytest
from helpers import CLASSIC, XOR, blobs

import jaxnet as jn

pytestmark = pytest.mark.slow

SLOW, GOOD = {"learning_rate": 0.001}, {"learning_rate": 0.05}


@pytest.fixture(scope="module")
def result():
    grid = {"learning_rate": [0.001, 0.05, 1e30], "init_scale": [1.0, 0.5]}
    return jn.sweep(CLASSIC.replace(hidden=(2,)), XOR, 200, grid)


def column(result, metric, **setting):
    return result.runs[metric].to_numpy(float)[result.where(**{"init_scale": 1} | setting)]


def compare(result, a, b, metric=None):
    return jn.compare(result, a | {"init_scale": 1}, b | {"init_scale": 1}, metric)


@pytest.mark.parametrize("metric", ["solved", "loss"])
def test_the_difference_is_a_minus_b(result, metric):
    found, mirrored = compare(result, GOOD, SLOW, metric), compare(result, SLOW, GOOD, metric)
    expected = np.mean(column(result, metric, **GOOD) - column(result, metric, **SLOW))
    assert found.low < found.difference == pytest.approx(expected)
    assert (mirrored.low, mirrored.high) == pytest.approx((-found.high, -found.low))
    assert "learning_rate=0.05, init_scale=1.0 is better than" in str(found)
    assert "is worse than" in str(mirrored)


def test_a_setting_is_no_better_than_itself(result):
    assert "could be luck" in str(compare(result, GOOD, GOOD))


def test_runs_that_never_solve_count_as_unfinished(result):
    found = compare(result, GOOD, SLOW, "solved_at")
    assert found.mean_a == np.nan_to_num(column(result, "solved_at", **GOOD), nan=2000).mean()
    assert "unsolved at epoch 2,000" in str(found)


def test_where_nothing_is_solved_the_default_metric_still_tells_settings_apart(result):
    unsolved = copy.copy(result)
    unsolved.runs = result.runs.assign(solved=False)
    assert compare(result, GOOD, SLOW).metric == "solved"
    assert compare(unsolved, GOOD, SLOW).metric == "accuracy"


def test_the_same_runs_solve_at_the_same_time_however_long_they_go_on():
    def compare_lengths(**options):
        result = jn.sweep(CLASSIC, XOR, 50, {"epochs": [300, 1000]}, **options)
        return jn.compare(result, {"epochs": 300}, {"epochs": 1000}, "solved_at")

    assert compare_lengths(record_at=range(100)).difference == 0
    with pytest.raises(ValueError, match="record_at"):
        compare_lengths()


def test_diverged_runs_rank_last(result):
    wrecked = copy.copy(result)
    wrecked.runs = result.runs.copy()
    wrecked.runs.loc[result.where(**SLOW), "loss"] = np.inf
    found = compare(wrecked, SLOW, GOOD, "loss")
    assert 0 < found.low < found.high < np.inf
    assert "200 diverged runs" in str(found)


def test_the_best_setting_is_chosen_on_other_seeds_than_it_is_measured_on(result):
    rigged = copy.copy(result)
    even, small = result.runs["seed"] % 2 == 0, result.runs["init_scale"] == 0.5
    rigged.runs = result.runs.assign(solved=even == small)
    found = jn.compare(rigged, GOOD, SLOW | {"init_scale": 1})
    assert (found.a["init_scale"], found.seeds, found.difference) == (0.5, 100, -1)


def test_repeating_folds_adds_no_confidence():
    data, grid = blobs(20), {"learning_rate": [0.001, 0.05]}
    folds, recipe = jn.make_folds(data, 2), jn.Recipe(epochs=5)
    once = jn.sweep(recipe, data, 10, grid, folds=folds)
    often = jn.sweep(recipe, data, 10, grid, folds=folds * 10)
    for metric in ("test_loss", "solved"):
        few, many = (jn.compare(result, GOOD, SLOW, metric) for result in (once, often))
        assert (many.low, many.high, many.seeds) == pytest.approx((few.low, few.high, 10), 1e-3)
    with pytest.raises(ValueError, match="folds are not independent"):
        jn.compare(jn.sweep(recipe, data, 1, grid, folds=folds * 10), GOOD, SLOW)


@pytest.mark.parametrize(
    ("a", "metric", "message"),
    [
        ({"learning_rate": 7}, None, r"no run has learning_rate=7.*0\.001, 0\.05"),
        ({"rate": 7}, None, "learning_rate"),
        ({"solved": True}, None, "bias"),
        (GOOD, "test_loss", "solved, solved_at"),
    ],
)
def test_bad_requests(result, a, metric, message):
    with pytest.raises(ValueError, match=message):
        jn.compare(result, a, SLOW, metric)
