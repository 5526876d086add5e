import copy

import numpy as np
import pytest
from helpers import CLASSIC, KEY, XOR, blobs, interrupted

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
    assert "learning_rate=0.05, init_scale=1 is better than" in str(found)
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


def test_an_interrupted_sweep_is_compared_on_what_both_sides_finished():
    data = {"easy": jn.datasets.or_(), "hard": XOR}
    whole = jn.sweep(jn.Recipe(hidden=(), epochs=200), data, 10, {"learning_rate": [0.05, 0.051]})
    part = interrupted(whole, np.arange(40) < 30)
    found = jn.compare(part, {"learning_rate": 0.051}, GOOD)
    assert (found.mean_a, found.mean_b, found.significant) == (1, 1, False)
    assert "interrupted" in str(found)
    assert "interrupted" not in str(jn.compare(whole, {"learning_rate": 0.051}, GOOD))
    assert jn.compare(part, GOOD | {"data": "easy"}, GOOD | {"data": "hard"}).difference == 1


def test_runs_that_cannot_differ_are_not_evidence():
    grid = [{"learning_rate": [0.05, 0.0501]}, {"learning_rate": [0.1], "batch_size": [2]}]
    start = jn.init(KEY, (2, 2, 1), "tanh", "sigmoid")
    result = jn.sweep(jn.Recipe(epochs=20), XOR, 20, grid, start=start)
    with pytest.raises(ValueError, match="one trial"):
        jn.compare(result, GOOD, {"learning_rate": 0.0501}, "loss")
    assert "Every seed of a gives" in str(jn.compare(result, GOOD, {"batch_size": 2}, "loss"))


@pytest.mark.parametrize("seeds", [10, 24])
def test_the_interval_covers_when_a_side_chooses_on_few_seeds(seeds):
    grid = {"hidden": [2, 3], "learning_rate": [0.01, 0.02, 0.05, 0.1, 0.2, 0.3]}
    many = jn.sweep(jn.Recipe(epochs=500), XOR, 100 * seeds, grid, record_at=[], keep_nets=False)
    b, misses = {"hidden": 3, "learning_rate": 0.02}, 0
    for batch in range(100):
        found = jn.compare(interrupted(many, many.runs["seed"] // seeds == batch), {}, b, "loss")
        mean_a, mean_b = (many.runs["loss"][many.where(**side)].mean() for side in (found.a, b))
        misses += not found.low <= mean_a - mean_b <= found.high
    assert misses <= 7
    with pytest.raises(ValueError, match="at least 10 seeds"):
        jn.compare(interrupted(many, many.runs["seed"] < 6), {}, b, "loss")


@pytest.mark.parametrize(
    ("a", "metric", "message"),
    [
        ({"learning_rate": 7}, None, r"no run has learning_rate=7.*0\.001, 0\.05"),
        ({"rate": 7}, None, "learning_rate"),
        ({"solved": True}, None, "bias"),
        (GOOD, "test_loss", "solved, loss"),
    ],
)
def test_bad_requests(result, a, metric, message):
    with pytest.raises(ValueError, match=message):
        jn.compare(result, a, SLOW, metric)
