import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.commands.problem import define_problem

ROWS = 40
COUNTER = np.arange(1.0, ROWS + 1)
SCATTERED = np.random.default_rng(0).permutation(1000)[:ROWS].astype(float)


def table(**columns):
    return pd.DataFrame({"size": np.sin(COUNTER), "y": np.cos(COUNTER)} | columns)


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("PassengerId", SCATTERED, "an identifier"),
        ("order_no", SCATTERED, "an identifier"),
        ("Sample #", COUNTER % 20, "an identifier"),
        ("patient", COUNTER, "an identifier"),
        ("tag", [f"N{i}" for i in range(ROWS)], "an identifier"),
        ("remark", [f"seen near the nest {i}" for i in range(ROWS)], "free text"),
        ("site", "north", "constant"),
        ("spare", np.nan, "empty"),
        ("patient id", COUNTER % 10, None),
        ("price", SCATTERED, None),
        ("acid", SCATTERED, None),
        ("number of visits", SCATTERED, None),
        ("day", COUNTER, None),
        ("stamp", 1.7e9 + COUNTER, None),
        ("ticked", ["x", None] * 20, None),
        ("answer", [f"I agree with part {i % 8}" for i in range(ROWS)], None),
    ],
)
def test_which_columns_are_left_out(name, column, reason):
    problem = define_problem(table(**{name: column}), "y")
    assert problem.left_out.get(name) == reason
    assert (name in problem.features) == (reason is None)


def test_keep_ignore_and_group_overrule_the_guesses():
    frame = table(id=COUNTER, site=COUNTER % 4)
    problem = define_problem(frame, " Y", keep=["ID"], ignore=["size"], group="site")
    assert list(problem.features) == ["id"]
    assert problem.fold_options["groups"].equals(frame["site"])


@pytest.mark.parametrize(("years", "suggested"), [(COUNTER // 4, True), (COUNTER % 9, False)])
def test_a_time_that_the_rows_are_sorted_by_is_pointed_out(years, suggested):
    advice = define_problem(table(year=years), "y").advice_on_folds([])
    assert ("--time year" in "".join(advice)) == suggested


@pytest.mark.parametrize(
    ("y", "asked", "task"),
    [
        (["a", "b"] * 20, None, "classes"),
        (COUNTER % 3, None, "classes"),
        (COUNTER % 3, "numbers", "numbers"),
        (COUNTER % 3 / 2, None, "numbers"),
        (COUNTER % 20, None, "numbers"),
        (COUNTER % 20, "classes", "classes"),
    ],
)
def test_the_task(y, asked, task):
    assert define_problem(table(y=y), "y", asked).task == task


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": 1.0}, {}, "is always '1.0'"),
        ({"y": np.nan}, {}, "is empty"),
        ({"y": pd.date_range("2024", periods=ROWS)}, {}, "holds dates"),
        ({"y": ["a", "b"] * 20}, {"task": "numbers"}, "--number-columns y"),
        ({}, {"task": "classes"}, "40 different values in 40 rows"),
        ({}, {"task": "guess"}, "choose from classes, numbers"),
        ({"size": 1.0}, {}, "no column is left.*'size': constant"),
        ({"bed": [1, np.nan] * 20}, {"group": "bed"}, "empty in 20 of its rows"),
        ({}, {"ignore": ["y"]}, "two roles"),
        ({}, {"time": "size", "independent_rows": True}, "give one"),
        ({"when": ["May", "June"] * 20}, {"time": "when"}, "needs dates or numbers"),
    ],
)
def test_jobs_that_make_no_sense(columns, options, message):
    with pytest.raises(ValueError, match=message):
        define_problem(table(**columns), "y", **options)
