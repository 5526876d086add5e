import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.features.schema import Examples, Schema
from jaxnet.tabular.features.splitting.dependence import find_dependence
from jaxnet.tabular.features.splitting.replicates import find_copies
from jaxnet.tabular.features.splitting.splits import LaterTimes, split_rows


def examples(x, y, classes=None):
    frame = pd.DataFrame(x).rename(columns=str)
    return Examples(Schema.of(frame).cells(frame), np.asarray(y), np.ones(len(y)), classes)


def shuffled_folds(rows, groups, count, seed):
    dependence = find_dependence(rows, schema_of(rows), groups=groups)
    return split_rows(rows, schema_of(rows), dependence, count, seed, 3)[0].splits


def forward_folds(rows, times, count):
    dependence = find_dependence(rows, schema_of(rows), times=times)
    return split_rows(rows, schema_of(rows), dependence, count, 0, 3)[0].splits


def schema_of(rows):
    return Schema.of(pd.DataFrame(rows.cells.numbers).rename(columns=str))


def noise(rows):
    return np.random.default_rng(0).normal(size=(rows, 3))


def assert_kept_apart(folds, labels):
    for fold in folds:
        parts = [set(labels[rows]) for rows in fold]
        assert all(parts)
        assert sum(map(len, parts)) == len(set(labels))


def test_every_row_has_one_role_in_a_fold_and_is_scored_once():
    folds = shuffled_folds(examples(noise(53), noise(53)[:, 0]), None, 10, 0)
    assert_kept_apart(folds, np.arange(53))
    assert sorted(np.concatenate([fold.score for fold in folds])) == list(range(53))


def test_a_table_sorted_by_class_gets_stratified_folds():
    y = np.repeat([0, 1, 2], [50, 30, 20])
    for fold in shuffled_folds(examples(noise(100), y, 3), None, 10, 0):
        assert list(np.bincount(y[fold.score])) == list(np.bincount(y[fold.stop])) == [5, 3, 2]


def test_every_member_learns_from_a_class_of_two_rows():
    y = np.repeat([0, 1], [58, 2])
    assert all(
        y[fold.train].any() for fold in shuffled_folds(examples(noise(60), y, 2), None, 10, 0)
    )


def test_classes_that_are_all_smaller_than_the_number_of_folds():
    y = np.arange(60) % 20
    assert_kept_apart(shuffled_folds(examples(noise(60), y, 20), None, 10, 0), np.arange(60))


def test_copies_stay_together_even_with_gaps():
    x, originals = noise(40), np.tile(np.arange(40), 3)
    x[::2, 1] = np.nan
    folds = shuffled_folds(examples(x[originals], originals % 2, 2), None, 10, 0)
    assert_kept_apart(folds, originals)


def test_an_identifier_does_not_hide_a_copy():
    frame = pd.DataFrame(np.tile(noise(20), (2, 1))).assign(id=[f"n{i}" for i in range(40)])
    assert list(find_copies(examples(frame, frame[0]))) == [*range(20)] * 2


def test_rows_that_repeat_by_chance_are_not_copies():
    bits = np.random.default_rng(0).integers(0, 2, (400, 5))
    assert len(set(find_copies(examples(bits, bits.sum(axis=1) % 2, 2)))) == 400


@pytest.mark.parametrize(("columns", "pasted"), [(5, 300), (5, 100), (4, 300), (4, 150)])
def test_a_survey_pasted_twice_has_copies_though_rows_could_repeat_by_chance(columns, pasted):
    random = np.random.default_rng(0)
    x, y = random.integers(0, 5, (300, columns)), random.integers(0, 2, 300)
    for target in (y, x[:, 0] % 2):
        assert len(set(find_copies(examples(x[:, :4], target, 2)))) == 300
    rows = [*range(300), *range(pasted)]
    units = find_copies(examples(x[rows], y[rows], 2))
    assert list(units[300:]) == list(units[:pasted])


def test_groups_stay_together_and_a_copy_joins_two():
    x, groups = noise(80), np.repeat(list("abcdefgh"), 10)
    x[79] = x[0]
    folds = shuffled_folds(examples(x, x[:, 0]), groups, 10, 0)
    assert len(folds) == 7
    assert_kept_apart(folds, np.where(groups == "h", "a", groups))


def test_time_order_trains_on_the_past_and_splits_no_moment():
    times = pd.to_datetime("2024-01-01") + pd.to_timedelta(np.arange(120) * 7 % 40, "D")
    *tested, last = forward_folds(examples(noise(120), noise(120)[:, 0]), times, 5)
    assert len(tested) == 5
    for train, stop, score in tested:
        assert times[train].max() < times[stop].min() <= times[stop].max() < times[score].min()
    assert len(last.train) + len(last.stop) == 120


def test_a_later_copy_of_a_training_row_is_not_scored():
    x = noise(60)
    x[59] = x[0]
    assert all(59 not in f.score for f in forward_folds(examples(x, x[:, 0]), np.arange(60), 5))


@pytest.mark.parametrize(
    ("groups", "message"),
    [(["a", "b"] * 10, "at least 3 groups.*, and there are 2"), ([*range(19), None], "row 19")],
)
def test_unusable_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        shuffled_folds(examples(noise(20), noise(20)[:, 0]), groups, 10, 0)


def test_a_time_is_later_by_its_own_series_if_that_has_ended(posed):
    """Shop a is daily to day 20, b stops on day 8, and weekly c is not yet due after day 14."""
    days = [*range(21), *range(9), 0, 7, 14]
    x = {"shop": np.repeat(["a", "b", "c"], [21, 9, 3]), "day": days}
    examples, schema = posed(x, np.zeros(33))
    later = LaterTimes.after(examples.cells, schema, 0, ["shop"])
    new = posed({"shop": [*"abcdb"], "day": [15, 15, 15, 15, 5]}, np.zeros(5))[0].cells
    assert list(later.last_times(new, schema)) == [20, 8, 20, 20, 8]
    assert list(later.contains(new, schema)) == [False, True, False, False, False]
