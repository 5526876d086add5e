import chex
import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.commands import sweep
from jaxnet.tabular.commands.problem import define_problem

ROWS = np.arange(40)


def sweep_data(problem, folds=None):
    return sweep.sweep_data(problem, folds)[0]


def table(**columns):
    random = np.random.default_rng(0)
    usual = {"size": random.normal(size=40), "zip": ["01", "02"] * 20, "y": random.normal(size=40)}
    return pd.DataFrame(usual | columns)


@pytest.mark.parametrize(
    ("y", "loss"), [(ROWS % 2 + 5, "bce"), (ROWS % 3, "cross_entropy"), (1e9 + ROWS, "mse")]
)
def test_a_whole_table_is_standardized(y, loss):
    data, its_loss, folds = sweep_data(
        define_problem(table(y=np.where(ROWS == 1, np.nan, y), id=ROWS), "y")
    )
    assert (data.x.shape, its_loss, folds) == ((39, 3), loss, None)
    np.testing.assert_allclose(data.x.std(axis=0), 1)
    assert abs(data.y).max() <= 2


def test_held_out_rows_have_no_say_in_what_is_learnt_from():
    frame = table()
    before, _, folds = sweep_data(define_problem(frame, "y"), 4)
    first, second, third = folds[0].test[:3]
    frame.loc[first, ["size", "y"]] = 1e3
    frame.loc[[second, third], ["size", "zip"]] = np.nan, "03"
    after = sweep_data(define_problem(frame, "y"), 4).dataset.take(folds[0].train)
    chex.assert_trees_all_equal(
        (after.x[:, :3], after.y), (before.x[folds[0].train], before.y[folds[0].train])
    )
    assert not after.x[:, 3:].any()


def test_a_rare_gap_is_no_wild_value():
    frame = table(size=np.where(ROWS == 0, np.nan, np.sin(ROWS)))
    assert abs(sweep_data(define_problem(frame, "y"), 4).dataset.x).max() < 2


def test_each_row_is_held_out_once_and_with_its_copies():
    _, _, folds = sweep_data(define_problem(pd.concat([table()] * 2, ignore_index=True), "y"), 2)
    assert sorted(np.concatenate([fold.test % 80 for fold in folds])) == list(range(80))
    for fold in folds:
        assert len(fold.train) == 40
        assert not set(fold.train % 40) & set(fold.test % 40)


def test_a_walk_is_held_out_forward_unless_its_rows_are_called_independent():
    walk = np.random.default_rng(0).normal(size=200).cumsum()
    frame = pd.DataFrame({"day": pd.date_range("2024", periods=200), "y": walk})
    data, notes = sweep.sweep_data(define_problem(frame, "y"), 4)
    assert [train.max() < test.min() for train, test in data.folds] == [True] * 4
    assert "--independent-rows" in notes[-1]
    data, notes = sweep.sweep_data(define_problem(frame, "y", independent_rows=True), 4)
    assert not notes
    assert all(train.max() > test.min() for train, test in data.folds)


def test_replicates_are_held_out_together_and_a_leak_is_named():
    random = np.random.default_rng(0)
    values = random.normal(size=(60, 5)).repeat(3, axis=0) + random.normal(0, 0.02, (180, 5))
    frame = pd.DataFrame(values, columns=[*"abcdy"])
    data, notes = sweep.sweep_data(define_problem(frame, "y"), 2)
    for train, test in data.folds:
        assert not set(train % 180 // 3) & set(test % 180 // 3)
    assert "near copies" in notes[0]
    _, notes = sweep.sweep_data(define_problem(frame.eval("cents = 100 * y"), "y"), 2)
    assert "'cents' gives the target away" in notes[-1]


def test_subjects_are_held_out_whole_and_their_names_are_no_input():
    random, pig = np.random.default_rng(0), np.arange(120) // 6
    frame = pd.DataFrame({"pig": pig.astype(str), "feed": random.normal(size=120)})
    frame["y"] = random.normal(size=20)[pig] + frame["feed"] / 3
    data, notes = sweep.sweep_data(define_problem(frame, "y"), 2)
    assert (data.dataset.x.shape[1], notes[-1]) == (1, "These folds score a new 'pig'.")
    assert not any(set(pig[train % 120]) & set(pig[test % 120]) for train, test in data.folds)


@pytest.mark.parametrize(
    ("group", "folds", "message"),
    [
        (None, 1, "at least 2"),
        ("bed", 5, "at least 5 groups.*, and there are 4"),
        (None, 9, "have 6"),
    ],
)
def test_impossible_folds(group, folds, message, monkeypatch):
    monkeypatch.setattr(sweep, "_MOST_VALUES_IN_ALL_FOLDS", 1000)
    with pytest.raises(ValueError, match=message):
        sweep_data(define_problem(table(bed=ROWS % 4), "y", group=group), folds)
