import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from scipy import stats

import jaxnet as jn
from jaxnet.sweeps.summary import summarize


def line(solved, **columns):
    runs = pd.DataFrame({"solved": solved, "diverged": False, **columns})
    return summarize(runs, [], np.zeros(len(runs), int)).iloc[0]


@pytest.mark.parametrize("solved", [0, 1, 23, 50])
def test_the_interval_is_wilsons(solved):
    expected = stats.binomtest(solved, 50).proportion_ci(method="wilson")
    actual = line(np.arange(50) < solved)[["solved_low", "solved_high"]]
    assert actual.tolist() == pytest.approx(expected)


def test_folds_are_not_trials():
    summary = line([False] * 500, seed=np.arange(500) % 50, fold=np.arange(500) // 50)
    assert summary[["runs", "solved_low", "solved_high"]].tolist() == pytest.approx(
        [500, 0, 0.071], abs=5e-4
    )


def test_failures_count_in_the_quartiles():
    summary = line(
        [True, True, True, False, False],
        solved_at=[10, 20, 30, np.nan, np.nan],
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
