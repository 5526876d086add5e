import dataclasses
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import own
import pytest
from helpers import XOR, assert_close
from own import FRESH, LINE, SMALL, TAUGHT

import jaxnet as jn
from jaxnet.cli.main import main
from jaxnet.engine import checkpoint, tile

RECIPE = jn.Recipe(
    model=SMALL,
    loss="mse",
    knobs={"dropout": 0.1, "width": 3},
    penalty=lambda params: 0.01 * params["bias"] ** 2,
    epochs=30,
    batch_size=5,
)
MASK = {"hidden": (np.eye(2, 3), np.ones(3)), "out": np.ones(3), "bias": 1}
OPTIONS = {
    "grid": {"dropout": [0.0, 0.2]},
    "test": TAUGHT,
    "mask": MASK,
    "until": lambda scores: scores["loss"] < 0.1,
    "record": {"offset": lambda params: params["bias"]},
}


@pytest.fixture(scope="module")
def result():
    return jn.sweep(RECIPE, FRESH, 6, **OPTIONS)


@pytest.fixture(scope="module")
def path(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "saved.jaxnet"
    jn.save(path, result)
    return path


def test_tables_and_plain_networks_open_without_the_functions(result, path, tmp_path):
    loaded = jn.load(path)
    jn.save(tmp_path / "again", loaded)
    for each in (loaded, jn.load(tmp_path / "again")):
        assert each.runs.equals(result.runs)
        assert each.summary().equals(result.summary())
        assert_close(each.net([1, 7]), result.net([1, 7]), 0)
    with pytest.raises(ValueError, match=r"functions=\[your (Task|Model)\]"):
        loaded.replay(0)


@pytest.mark.parametrize(
    "functions", [[SMALL, FRESH], [own.init, own.apply, own.draw, own.teacher]]
)
@pytest.mark.slow
def test_runs_replay_with_them(result, path, functions):
    loaded = jn.load(path, [*functions, RECIPE.penalty])
    assert_close(loaded.start(7), result.start(7), 0)
    assert_close(loaded.replay(7).net, result.net(7), 1e-4)


def test_a_model_that_has_changed_shape_is_refused(path):
    other = dataclasses.replace(SMALL, init=lambda key, *, width: own.init(key, width=width + 1))
    with pytest.raises(ValueError, match="model 'small' now has the arrays"):
        jn.load(path, [other])


@pytest.mark.slow
def test_functions_of_one_name_are_not_guessed_at(path):
    with pytest.raises(ValueError, match="several of the functions are called '<lambda>'"):
        jn.load(path, [RECIPE.penalty, OPTIONS["until"]])


@pytest.mark.slow
def test_a_grid_of_models_and_mlps_with_stacked_starts(tmp_path):
    grid = [{"model": [LINE, SMALL]}, {"hidden": [(2,)]}]
    result = jn.sweep(jn.Recipe(loss="mse", epochs=2), TAUGHT, 2, grid)
    assert list(result.runs["model"][::2]) == ["line", "small", None]
    again = jn.sweep(result.recipe(2), TAUGHT, 2, start=result.net([2, 3]))
    for each in (result, again):
        jn.save(tmp_path / "saved", each)
        loaded = jn.load(tmp_path / "saved")
        assert loaded.runs.equals(each.runs)
        for row in range(len(each)):
            assert_close(loaded.net(row), each.net(row), 0)
    assert_close(loaded.start([0, 1]), result.net([2, 3]), 0)


@pytest.mark.slow
def test_an_interrupted_sweep_goes_on_to_the_same_result(result, tmp_path, monkeypatch):
    def cut_short(self, train=tile.Tile.train):
        yield next(train(self))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        # In the middle of an epoch.
        patch.setattr(tile.Tile, "_next_stops", lambda *_: [(0, 2), (2, 0)])
        patch.setattr(tile.Tile, "train", cut_short)
        patch.setattr(checkpoint, "SAVE_SECONDS", 0)
        with pytest.raises(jn.SweepInterrupted):
            jn.sweep(RECIPE, FRESH, 6, checkpoint=tmp_path, **OPTIONS)
    assert list(tmp_path.glob("*tile*"))
    assert jn.sweep(RECIPE, FRESH, 6, checkpoint=tmp_path, **OPTIONS).runs.equals(result.runs)


def frozen(params, x):
    return x @ jax.lax.stop_gradient(params) + params[0]


def moving(params, x):
    return x @ params + params[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"recipe": {"model": jn.Model(LINE.init, frozen, name="m")}}, "your own functions"),
        ({"recipe": {"knobs": {"noise": 0.3}}}, "its recipe or grid"),
        ({"data": dataclasses.replace(TAUGHT, rows=13)}, "its data"),
        ({"data": FRESH}, "its data"),
        ({"mask": jnp.array([1, 0])}, "its starting network"),
        ({"start": jnp.ones(2)}, "its starting network"),
        ({"until": lambda scores: scores["loss"] < 0.2}, "your own functions"),
    ],
)
def test_the_checkpoint_of_another_sweep_is_refused(change, part, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen, "__name__", "moving")
    recipe = jn.Recipe(model=jn.Model(LINE.init, moving, name="m"), loss="mse", epochs=1)
    call = {"data": TAUGHT, "until": lambda scores: scores["loss"] < 0.1, "checkpoint": tmp_path}
    jn.sweep(recipe, **call)
    with pytest.raises(ValueError, match=part):
        jn.sweep(**call | change | {"recipe": recipe.replace(**change.get("recipe", {}))})


def test_a_model_that_ignores_its_key_is_one_trial():
    result = jn.sweep(jn.Recipe(model=LINE, epochs=3), XOR, 5)
    assert list(result.summary()["trials"]) == [1]


def test_a_result_can_be_pickled_if_its_functions_can():
    result = jn.sweep(jn.Recipe(model=SMALL, loss="mse", knobs={"noise": 1.0}, epochs=1), TAUGHT, 2)
    for each in (result, jn.sweep(jn.Recipe(epochs=1), XOR, 2)):
        assert_close(pickle.loads(pickle.dumps(each)).net(1), each.net(1), 0)


def test_an_edited_task_is_noticed(path):
    def draw(key, rows, weights):
        return own.draw(key, rows, -weights)

    with pytest.warns(UserWarning, match="aren't those that the sweep had"):
        jn.load(path, [SMALL, draw, own.teacher])


def test_the_commands_show_what_needs_no_function(path, tmp_path, capsys):
    assert main(["replay", str(path), "--row", "1"]) == 0
    assert "test_loss" in capsys.readouterr().out
    jn.save(tmp_path / "sizes", jn.sweep(jn.Recipe(epochs=1), {4: XOR, 8: XOR}, 5))
    assert main(["compare", str(tmp_path / "sizes"), "data=4", "data=8"]) == 0
    assert "data=4 and data=8 could be luck" in capsys.readouterr().out
