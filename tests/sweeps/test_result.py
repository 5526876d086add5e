"""A result's answers are about what was trained, whatever is done to its table."""

import chex
import numpy as np
import pytest
from helpers import CLASSIC, XOR, random_net

import jaxnet as jn


@pytest.fixture
def result():
    grid = {"hidden": [2, 3], "batch_size": [None]}
    return jn.sweep(CLASSIC.replace(epochs=300), XOR, 30, grid)


def answers(result):
    return repr(result), repr(jn.compare(result, {"hidden": 3}, {"hidden": 2}))


@pytest.mark.parametrize(
    "change",
    [
        lambda runs: runs.sort_values("loss"),
        lambda runs: runs.sort_values("loss", ignore_index=True),
        lambda runs: runs[runs["solved"]],
    ],
)
def test_the_table_cannot_be_replaced_by_other_rows(result, change):
    before = answers(result)
    with pytest.raises(ValueError, match="sort a copy"):
        result.runs = change(result.runs)
    assert answers(result) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda runs: runs.sort_values("loss", inplace=True),
        lambda runs: runs.sort_values("loss", inplace=True, ignore_index=True),
        lambda runs: runs.drop(index=3, inplace=True),
    ],
)
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_table_sorted_in_place_is_put_back(result, change):
    result.runs["mine"] = 1
    before = answers(result)
    change(result.runs)
    with pytest.warns(UserWarning, match="put back"):
        assert answers(result) == before
    assert result.runs["mine"].sum() == len(result)


def test_columns_can_be_added(result):
    result.runs["twice"] = 2 * result.runs["loss"]
    result.runs = result.runs.assign(thrice=3 * result.runs["loss"])
    assert list(result.runs)[-2:] == ["twice", "thrice"]


def test_a_part_of_the_table_picks_its_own_networks(result):
    best = result.runs.iloc[result.where(hidden=3)].sort_values("loss").head(4)
    for part in (best, best.reset_index(drop=True)):
        chex.assert_trees_all_equal(result.net(part), result.net(best.index))
    chex.assert_trees_all_equal(result.net(best.iloc[1]), result.net(best.index[1]))
    reversed_marks = (result.runs.index == 7) & result.runs["seed"].notna()
    chex.assert_trees_all_equal(result.net(reversed_marks[::-1]), result.net([7]))
    with pytest.raises(ValueError, match="keep their column 'seed'"):
        result.net(best.drop(columns="seed"))
    with pytest.raises(ValueError, match="no run with"):
        result.net(best.assign(seed=99))


def test_labels_tell_of_the_starting_network():
    start = random_net((2, 2, 1), "tanh", "sigmoid")
    recipe = jn.Recipe(hidden=(64,), activation="relu", loss="mse", epochs=3)
    result = jn.sweep(recipe, XOR, 2, start=start)
    assert result.recipe(0) == recipe.replace(hidden=(2,), activation="tanh", output="sigmoid")
    assert len(result.where(hidden=2, activation="tanh")) == 2
    assert len(result.where(hidden=64)) == len(result.where(activation="relu")) == 0


@pytest.mark.parametrize("loss", ["hinge", "bce", "mse", "cross_entropy", "perceptron"])
@pytest.mark.slow
def test_predict_agrees_with_accuracy(loss, tmp_path):
    result = jn.sweep(jn.Recipe(hidden=(2,), loss=loss, epochs=8), XOR, 40)
    jn.save(tmp_path / "net", result.net(0))
    nets = [jn.load(tmp_path / "net"), result.replay(1).net, *map(result.net, range(2, 40))]
    right = [np.mean(jn.predict(net, XOR.x) == XOR.y) for net in nets]
    assert right == result.runs["accuracy"].tolist()
