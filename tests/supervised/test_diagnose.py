import numpy as np
import pytest
from helpers import CLASSIC, XOR

import jaxnet as jn


def diagnosis(data=XOR, seeds=200, **fields):
    return jn.diagnose(jn.sweep(CLASSIC.replace(**fields), data, seeds), trials=False)


@pytest.mark.parametrize(
    ("cause", "fields"),
    [
        ("solved", {}),
        ("symmetric", {"init_scale": 0}),
        ("saturated", {"learning_rate": 20}),
        ("still_learning", {"learning_rate": 1e-4}),
        ("underpowered", {"hidden": ()}),
        ("underpowered", {"activation": "linear"}),
        ("dead_units", {"activation": "relu", "learning_rate": 20}),
        ("symmetric", {"activation": "relu", "initializer": "zeros"}),
        ("diverged", {"loss": "mse", "optimizer": "sgd", "learning_rate": 9}),
    ],
)
@pytest.mark.slow
def test_runs_built_to_have_a_cause(cause, fields):
    table = diagnosis(**fields)
    found = table[table["cause"] == cause]
    assert len(found) >= 0.9 * len(table)
    assert not found["evidence"].str.contains(r"\bnan\b").any()
    assert (found["remedy"] != "").all() == (cause != "solved")


@pytest.mark.slow
def test_a_slow_linear_network_is_not_underpowered_for_a_linear_task():
    causes = diagnosis(jn.datasets.or_(), hidden=(), learning_rate=1e-5)["cause"]
    assert causes.value_counts().index[0] == "still_learning"
    assert "underpowered" not in set(causes)


@pytest.mark.parametrize("epochs", [50, 2000])
@pytest.mark.slow
def test_more_epochs_cure_still_learning_and_not_stuck(epochs):
    recipe = CLASSIC.replace(hidden=(2,), epochs=epochs)
    grid = {"learning_rate": [0.05 * 50 / epochs / 2, 0.05]}
    causes = jn.diagnose(jn.sweep(recipe, XOR, 200, grid))["cause"]
    solved = jn.sweep(recipe.replace(epochs=20 * epochs), XOR, 200, grid).runs["solved"]
    assert min(sum(causes == "still_learning"), sum(causes == "stuck")) > 50
    assert solved[causes == "still_learning"].mean() > 0.5
    assert solved[causes == "stuck"].mean() < 0.1


@pytest.mark.slow
def test_runs_that_look_settled_are_still_learning_if_their_like_go_on_to_solve():
    parity, recipe = jn.datasets.parity(6), jn.Recipe()
    causes = jn.diagnose(jn.sweep(recipe, parity, 128))["cause"]
    solved = jn.sweep(recipe.replace(epochs=20_000), parity, 128).runs["solved"]
    assert sum(causes == "still_learning") > 2 * sum(causes == "stuck")
    assert solved[causes == "still_learning"].mean() > 0.5


@pytest.mark.slow
def test_a_line_through_spirals_is_underpowered():
    assert set(diagnosis(jn.datasets.spirals(), 10, hidden=())["cause"]) == {"underpowered"}


def test_a_good_fit_with_no_tolerance_is_not_called_stuck():
    table = diagnosis(jn.datasets.sine(), 10, loss="mse", schedule="cosine", weight_decay=0.01)
    assert "stuck" not in set(table["cause"])
    assert table["remedy"][table["cause"].isna()].str.contains("tolerance").all()
    assert table["cause"].isna().any()


@pytest.mark.slow
def test_more_epochs_are_not_advised_while_the_held_out_loss_rises():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 8))
    train, test = jn.Dataset(x, x[:, 0] + random.normal(size=200)).split(0.7)
    recipe = jn.Recipe(hidden=(32,), loss="mse")
    result = jn.sweep(recipe, train, 20, {"learning_rate": [0.05, 1e-5]}, test=test)
    causes = jn.diagnose(result, trials=False)["cause"]
    assert (causes[:20] == "overfitting").mean() >= 0.9
    assert "overfitting" not in set(causes[20:])
