"""What chooses doesn't score, and no verdict on a recipe says more than its runs show."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import XOR

import jaxnet as jn

LINE = jn.Model(lambda key: jnp.zeros((1, 1)), lambda w, x: x @ w)


def noise(key, rows):
    return tuple(jax.random.normal(key, (2, rows, 1)))


def test_keep_best_is_not_scored_by_the_rows_that_chose():
    recipe = jn.Recipe(model=LINE, loss="mse", optimizer="sgd", batch_size=1, epochs=30)
    grid, test = {"learning_rate": [1e-4, 0.1]}, jn.Task(noise, 8)
    result = jn.sweep(recipe, jn.Task(noise, 50), 500, grid, test=test, keep_best=True)
    assert "is worse than" in repr(
        jn.compare(result, {"learning_rate": 0.1}, {"learning_rate": 1e-4})
    )
    # No weight can have a true loss below the noise's 1.
    assert (
        result.curves["test_loss"][500:].min(axis=1).mean()
        < 0.95
        < 1
        < result.runs["test_loss"][500:].mean()
    )


@pytest.mark.parametrize("held_out", ["test", pytest.param("folds", marks=pytest.mark.slow)])
def test_on_labels_that_are_noise_the_winner_scores_as_guessing_does(held_out):
    grid = {"learning_rate": np.geomspace(0.003, 1, 10), "weight_decay": np.geomspace(0.001, 1, 4)}
    found, luckiest = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        data = jn.Dataset(random.normal(size=(100, 4)), random.integers(2, size=100))
        train, test = data.split()
        given = {"data": train, "test": test} if held_out == "test" else {"data": data, "folds": 4}
        result = jn.sweep(jn.Recipe(epochs=30), seeds=6, grid=grid, **given)
        found.append(jn.findings(result))
        luckiest.append(result.runs.groupby(result.keys)["test_accuracy"].mean().max())
    scores = np.mean([each.score for each in found])
    assert scores == pytest.approx(0.5, abs=0.04)
    assert np.mean(luckiest) > scores + 0.03
    assert sum(each.low < 0.5 < each.high for each in found) >= 11
    assert (
        sum(each.verdict.startswith("No setting is shown to beat guessing") for each in found) >= 11
    )


def test_what_was_learnt_is_not_called_guessing_and_what_wasnt_is():
    train, test = jn.datasets.circles().split()
    grid = {"learning_rate": [0.03, 0.1]}
    learnt = jn.findings(jn.sweep(jn.Recipe(epochs=150), train, 10, grid, test=test))
    assert learnt.verdict.startswith("The best of 2")
    assert 0.8 < learnt.low < learnt.score
    grid = {"learning_rate": [0.001, 0.003]}
    guessed = jn.findings(jn.sweep(jn.Recipe(epochs=30), jn.datasets.spirals(), 50, grid))
    assert guessed.verdict.startswith("Nothing was learnt")
    assert guessed.more_seeds is None


def scaled(z, y, *, scale=1.0):
    return scale * jnp.sum((z - y) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "grid",
    [{"loss": ["mse", jn.Loss("small", lambda z, y: 1e-3 * scaled(z, y))]}, {"scale": [1, 1e-3]}],
)
def test_losses_that_differ_by_definition_are_not_ranked(grid, tmp_path):
    knobs = {"scale": 1.0} if "scale" in grid else {}
    recipe = jn.Recipe(loss=jn.Loss("scaled", scaled), knobs=knobs, epochs=20)
    jn.save(tmp_path / "saved", jn.sweep(recipe, jn.datasets.sine(), 10, grid))
    found = jn.findings(jn.load(tmp_path / "saved"))
    assert found.best is None
    assert "different losses" in found.verdict


def test_a_record_is_ranked_in_its_direction():
    record = {"error": lambda net: abs(jn.forward(net, XOR.x).ravel() - XOR.y).max()}
    grid = {"learning_rate": [1e-4, 0.05]}
    found = jn.findings(
        jn.sweep(jn.Recipe(epochs=100), XOR, 20, grid, record=record, minimize="error")
    )
    assert (found.metric, found.best, found.rivals) == ("error", {"learning_rate": 0.05}, [])


def test_runs_that_until_stops_are_looked_at_at_the_same_epochs():
    result = jn.sweep(jn.Recipe(), XOR, 50, {"epochs": [1000, 1700]}, until="solved")
    for metric in ("loss", "stopped_at"):
        assert jn.compare(result, {"epochs": 1000}, {"epochs": 1700}, metric).difference == 0


def test_a_rate_needs_five_seeds():
    result = jn.sweep(jn.Recipe(epochs=100), XOR, 2, {"learning_rate": [1e-4, 0.05]})
    with pytest.raises(ValueError, match="at least 5 seeds"):
        jn.compare(result, {"learning_rate": 1e-4}, {"learning_rate": 0.05}, "solved")


def test_added_columns_are_metrics_and_are_saved(tmp_path):
    result = jn.sweep(jn.Recipe(epochs=100), XOR, 20, {"learning_rate": [1e-4, 0.05]})
    result.runs["twice"] = 2 * result.runs["loss"]
    result.runs["note"] = pd.Categorical(["=a", None] * 20)
    result.runs["when"], result.runs["shape"] = pd.Timestamp("2020-01-02"), [(1, 2)] * 40
    jn.save(tmp_path / "saved", result)
    loaded, sides = jn.load(tmp_path / "saved"), ({"learning_rate": 1e-4}, {"learning_rate": 0.05})
    pd.testing.assert_frame_equal(loaded.runs, result.runs, check_categorical=False)
    twice, once = (jn.compare(loaded, *sides, metric).difference for metric in ("twice", "loss"))
    assert twice == pytest.approx(2 * once)
