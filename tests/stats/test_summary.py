import jax
import numpy as np
import pandas as pd
import pytest
from helpers import XOR, blobs, random_net
from scipy import stats

import jaxnet as jn
from jaxnet.stats.summary import summarize

START = random_net((2, 2, 1), "tanh", "sigmoid")


def line(solved, folds=1, **columns):
    runs = pd.DataFrame({"solved": solved, "diverged": False, **columns})
    seeds, lines = runs.get("seed"), np.zeros(len(runs), int)
    values = runs.drop(columns=["seed", "fold"], errors="ignore").astype(float)
    return summarize(
        values, ["solved", "diverged"], lines, seeds, lines > 0, folds, "diverged"
    ).iloc[0]


@pytest.mark.parametrize("solved", [0, 1, 23, 50])
def test_the_interval_is_wilsons(solved):
    expected = stats.binomtest(solved, 50).proportion_ci(method="wilson")
    actual = line(np.arange(50) < solved)[["solved_low", "solved_high"]]
    assert actual.tolist() == pytest.approx(expected)


def test_folds_are_not_trials():
    summary = line([False] * 500, 10, seed=np.arange(500) % 50, fold=np.arange(500) // 50)
    assert summary[["runs", "solved_low", "solved_high"]].tolist() == pytest.approx(
        [500, 0, 0.071], abs=5e-4
    )


def test_a_seed_that_lacks_some_folds_is_left_out():
    summary = line([True, False, True], 2, seed=[0, 0, 1], fold=[0, 1, 0], loss=[1, 3, 9])
    assert summary[["trials", "solved_rate", "loss_median"]].tolist() == [1, 0.5, 2]


@pytest.mark.parametrize(
    ("fields", "start", "trials"),
    [
        ({}, None, 20),
        ({}, START, 1),
        ({"batch_size": 4}, START, 1),
        ({"batch_size": 2}, START, 20),
        ({"batch_size": 2, "shuffle": False}, START, 1),
        ({"batch_size": 2, "epochs": 0}, START, 1),
        ({"initializer": "zeros"}, None, 1),
        ({"init_scale": 0}, None, 1),
        ({"initializer": jax.nn.initializers.ones}, None, 1),
        ({"initializer": jax.nn.initializers.uniform(1)}, None, 20),
    ],
)
@pytest.mark.slow
def test_runs_that_cannot_differ_are_one_trial(fields, start, trials):
    result = jn.sweep(jn.Recipe(**{"hidden": (2,), "epochs": 3} | fields), XOR, 20, start=start)
    expected = stats.binomtest(0, trials).proportion_ci(method="wilson").high
    summary = result.summary().iloc[0]
    assert summary[["runs", "trials", "solved_high"]].tolist() == pytest.approx(
        [20, trials, expected]
    )
    assert ("distinct trials" in repr(result)) == (trials == 1)


def test_failures_count_in_the_quartiles():
    summary = line(
        [True, True, True, False, False],
        solved_at=[10, 20, 30, np.inf, np.inf],
        loss=[1, 2, 3, 4, np.inf],
    )
    assert summary[["solved_at_q25", "solved_at_median", "solved_at_q75"]].tolist() == [
        20,
        30,
        np.inf,
    ]
    assert summary[["loss_q25", "loss_median", "loss_q75"]].tolist() == [2, 3, 4]


def test_folds_are_stratified_even_if_the_rows_are_sorted():
    data = blobs(60, classes=3)
    data = data.take(np.argsort(data.y))
    folds = jn.make_folds(data, 5)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
    for train, test in folds:
        assert np.bincount(data.y[test].astype(int)).tolist() == [4, 4, 4]
        assert sorted([*train, *test]) == list(range(60))
    assert folds[0].test.tolist() != jn.make_folds(data, 5, seed=1)[0].test.tolist()
