import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.features.leaks import find_leaks
from jaxnet.tabular.features.splitting.dependence import find_dependence

X, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, 300))
Y = X + NOISE
SICK = Y > 2


@pytest.mark.parametrize(
    ("column", "y", "is_leak"),
    [
        (100 * Y, Y, True),
        (np.exp(-3 * Y).round(6), Y, True),
        (Y + OTHER / 20, Y, True),
        (np.where(OTHER > 1, np.nan, Y), Y, True),
        (np.where(SICK, "ward", "home"), SICK, True),
        (np.where(SICK, abs(OTHER), 0), SICK, True),
        (np.where(SICK, OTHER, np.nan), SICK, True),
        (Y + OTHER / 6, Y, False),
        (Y + OTHER / 2, SICK, False),
        ([f"P{rank:03.0f}" for rank in pd.Series(Y).rank()], SICK, False),
    ],
)
def test_a_column_that_gives_the_target_away(posed, dependence, column, y, is_leak):
    x = {"x": X, "suspect": column}
    assert find_leaks(*posed(x, y), dependence(x, y)).columns == ["suspect"] * is_leak


def test_a_sorted_target_and_the_time_of_a_walk_are_no_leaks(posed, dependence):
    walk = (NOISE + 1).cumsum()
    for x, y in (
        ({"day": pd.date_range("2024", periods=300), "x": X}, walk),
        ({"site": ["a"] * 300, "x": X}, np.sort(Y)),
    ):
        assert not find_leaks(*posed(x, y), dependence(x, y)).columns


A, B, C, *REST = np.random.default_rng(1).uniform(1, 100, (12, 300))


@pytest.mark.parametrize(
    ("inputs", "y", "names"),
    [
        ({"a": A.round(), "b": B.round()}, A.round() + B.round(), "ab"),
        ({"a": A, "b": np.where(X > 2, np.nan, B), "c": C}, (A + B + C).round(1), "abc"),
        ({"a": 100 * A, "b": 100 * A + B}, B, "ab"),
        ({"a": A, "b": B}, A / B**2, "ab"),
        ({"a": A, "b": B}, A + B + NOISE, ""),
    ],
    ids=["a sum", "rounded, with gaps", "a small difference", "a ratio", "a good line"],
)
def test_columns_that_give_it_away_together(posed, inputs, y, names):
    x = inputs | {f"other {index}": column for index, column in enumerate(REST)}
    examples, schema = posed(x, y)
    leaks = find_leaks(examples, schema, find_dependence(examples, schema, independent_rows=True))
    assert leaks == (list(names), bool(names))
