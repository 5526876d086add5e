import chex
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import CLASSIC, KEY, XOR, assert_close, assert_equals_solo_runs, blobs

import jaxnet as jn
from jaxnet.engine import runner, tile, tiling

SHORT = CLASSIC.replace(hidden=(3,), epochs=60, batch_size=2)


def test_a_seed_is_the_same_run_whatever_else_is_in_the_sweep(builds):
    first = jn.sweep(SHORT, XOR, 20)
    builds.clear()
    other = jn.sweep(SHORT, XOR, [17, 900, 3], {"learning_rate": [0.3, 0.05]})
    again = jn.sweep(SHORT, XOR, 20)
    assert not builds
    assert_close(other.net([3, 5]), first.net([17, 3]), 1e-5)
    assert_equals_solo_runs(other, range(6), 1e-3)
    pd.testing.assert_frame_equal(again.runs, first.runs, check_exact=True)
    assert first.runs["loss"].nunique() == 20


@pytest.mark.slow
def test_users_functions_see_a_variable_that_has_changed(builds):
    now = {"start": 0.5, "rows": np.zeros((500, 2), np.float32)}
    recipe = jn.Recipe(
        hidden=(), epochs=0, initializer=lambda _, shape, dtype: np.full(shape, now["start"], dtype)
    )
    record = {"output": lambda net: jn.forward(net, now["rows"]).max()}

    def weighted_sum():
        return jax.scipy.special.logit(jn.sweep(recipe, XOR, 1, record=record).curves["output"])

    assert weighted_sum() == 0
    builds.clear()
    assert weighted_sum() == 0
    assert not builds
    now["rows"] = np.eye(500, 2, -250, np.float32)
    assert weighted_sum() == pytest.approx(0.5, abs=1e-5)
    now["start"] = 2
    assert weighted_sum() == pytest.approx(2, abs=1e-5)


def test_where_the_calls_end_makes_no_difference(monkeypatch):
    whole = jn.sweep(SHORT, XOR, 20, record_at=range(61))
    monkeypatch.setattr(tile, "_CALL_SECONDS", 0)
    step_by_step = jn.sweep(SHORT, XOR, 20, record_at=range(61))
    chex.assert_trees_all_equal(whole.curves, step_by_step.curves)
    chex.assert_trees_all_equal(whole.net(range(20)), step_by_step.net(range(20)))


def test_solved_at_is_when_a_run_solved_for_good():
    def worst(net):
        return abs(jn.forward(net, XOR.x)[:, 0] - XOR.y).max()

    result = jn.sweep(
        SHORT.replace(learning_rate=0.4), XOR, 100, record={"worst": worst}, record_at=range(61)
    )
    within = result.curves["worst"] <= 0.4
    expected = [np.flatnonzero(~run).max() + 1 if run[-1] else np.nan for run in within]
    np.testing.assert_array_equal(result.runs["solved_at"], expected)
    assert result.runs["solved"].tolist() == within[:, -1].tolist()
    assert (within.argmax(axis=1) < expected).any(), "some run should solve, slip and solve again"


@pytest.mark.slow
def test_from_one_start_only_the_order_of_rows_differs():
    start = jn.init(KEY, (2, 3, 1), "silu", "sigmoid")
    result = jn.sweep(SHORT, XOR, 5, start=start)
    np.testing.assert_allclose(
        result.curves["loss"][:, 0], jn.loss(start, XOR.x, XOR.y, "bce"), 1e-6
    )
    assert result.runs["loss"].nunique() == 5
    assert_equals_solo_runs(result, [4], 1e-3)


def test_a_diverging_run_harms_no_other_and_ranks_last():
    recipe = jn.Recipe(activation="relu", loss="mse", optimizer="sgd", clip_norm=1, epochs=10)
    result = jn.sweep(recipe, XOR, 3, {"learning_rate": [0.1, 1e30]})
    assert_equals_solo_runs(result, range(3))
    wrecked = result.runs[3:]
    assert result.runs["diverged"].tolist() == [False] * 3 + [True] * 3
    assert (wrecked[["loss", "accuracy", "solved"]] == [np.inf, 0, False]).all(axis=None)
    line = result.summary().iloc[1]
    assert line[["diverged", "solved_rate", "loss_median"]].tolist() == [3, 0, np.inf]


@pytest.mark.slow
def test_thousands_of_datasets_share_one_program(builds):
    recipe = jn.Recipe(hidden=(2,), epochs=5)
    data = {f"set {i}": blobs(5 + i % 3, seed=i) for i in range(3000)}
    test = {name: blobs(4 + i % 2, seed=-1 - i + 10**4) for i, name in enumerate(reversed(data))}
    result = jn.sweep(recipe, data, 1, test=test)
    assert len(builds) == 3
    assert result.runs["data"].tolist() == list(data)
    assert_equals_solo_runs(result, [1, 2998])
    expected = jn.loss(result.net(2998), test["set 2998"].x, test["set 2998"].y, "bce")
    assert result.runs["test_loss"][2998] == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.slow
def test_keep_best_returns_the_best_recorded_network():
    train, test = blobs(12), blobs(40, seed=1)
    result = jn.sweep(jn.Recipe(epochs=100), train, 8, test=test, keep_best=True)
    runs, curve = result.runs, result.curves["test_loss"]
    assert (runs["best_epoch"] < 100).all()
    assert runs["best_epoch"].tolist() == result.epochs[curve.argmin(axis=1)].tolist()
    losses = jax.vmap(lambda net: jn.loss(net, test.x, test.y, "bce"))(result.net(range(8)))
    assert_close(losses, curve.min(axis=1), 1e-5)
    assert (runs["test_loss"] >= curve.min(axis=1) - 0.01).all()
    slow = jn.sweep(jn.Recipe(epochs=100, learning_rate=1e-4), test, 8, test=test, keep_best=True)
    assert (slow.runs["best_epoch"] == 100).all()


@pytest.mark.slow
def test_numbers_are_solved_only_to_a_given_tolerance(x64):
    recipe = jn.Recipe(hidden=(), loss="mse", optimizer="sgd", epochs=300, dtype="float64")
    data = jn.Dataset([[-1], [0], [1]], [1 - 1e-9, 3, 5 + 1e-9])
    result = jn.sweep(recipe.replace(learning_rate=0.3), data, 2)
    assert "accuracy" not in result.runs
    assert result.runs["solved"].isna().all()
    assert result.summary()["solved_rate"].isna().all()
    assert result.net(0).layers[0].weights[0, 0] == pytest.approx(2 + 1e-9, abs=1e-12)
    strict = jn.sweep(recipe, data, 2, {"learning_rate": [0.3, 0.001]}, tolerance=1e-6)
    assert strict.runs["solved"].tolist() == [True, True, False, False]


def test_a_list_of_grids_with_mixed_lengths_and_losses():
    grids = [{"loss": ["hinge"], "epochs": [200]}, {"learning_rate": [0.05, 0.05]}]
    result = jn.sweep(SHORT, XOR, 20, grids, record_at=[0, 50, 100], keep_nets=False)
    assert result.summary().iloc[:, :4].to_dict("list") == {
        "loss_function": ["hinge", "bce"],
        "epochs": [200, 60],
        "learning_rate": [0.05, 0.05],
        "runs": [20, 20],
    }
    assert np.isnan(result.curves["loss"]).sum(axis=0).tolist() == [0, 0, 20]
    hinge = result.runs.iloc[result.where(loss="hinge")]
    assert hinge["solved"].tolist() == (hinge["accuracy"] == 1).tolist()
    assert hinge["solved"].sum() > 0
    with pytest.raises(ValueError, match="keep_nets"):
        result.net(0)


def test_ctrl_c_leaves_the_finished_runs_in_reach(monkeypatch):
    whole, outcomes, calls = jn.sweep(SHORT, XOR, 2000), tile.Tile.outcomes, []

    def interrupt_the_third(self):
        calls.append(self)
        if len(calls) >= 3:
            raise KeyboardInterrupt
        return outcomes(self)

    monkeypatch.setattr(tile.Tile, "outcomes", interrupt_the_third)
    monkeypatch.setattr(tiling, "_TILE_SECONDS", 0)
    monkeypatch.setattr(runner, "_STOP_SECONDS", 60)
    with pytest.raises(KeyboardInterrupt) as caught:
        jn.sweep(SHORT, XOR, 2000)
    part = caught.value.result
    assert 0 < len(part) < 2000
    seeds = part.runs["seed"].to_numpy()
    pd.testing.assert_frame_equal(part.runs, whole.runs.iloc[seeds].reset_index(drop=True))
    chex.assert_trees_all_equal(part.net(-1), whole.net(seeds[-1]))
    assert f"{len(part):,} of 2,000 runs" in repr(part)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"learning_rat": [1]}}, "'learning_rat'.*learning_rate"),
        ({"grid": {"learning_rate": 0.1}}, "list of values"),
        ({"grid": {"activation": "relu"}}, "list of values"),
        ({"grid": {"hidden": (4, 4)}}, "one value or several"),
        ({"grid": {"hidden": []}}, "no values"),
        ({"grid": {"momentum": [0, 0.9]}}, "would ignore"),
        ({"grid": {"dtype": ["float32", "float64"]}}, "jax_enable_x64"),
        ({"grid": {"optimizer": ["adam", optax.lion(0.1)]}}, "function of the learning rate"),
        ({"seeds": 0}, "at least 1"),
        ({"seeds": [1, 1]}, "repeated"),
        ({"seeds": [-1]}, r"\[0, 2\^32\)"),
        ({"seeds": [2**32]}, r"\[0, 2\^32\)"),
        ({"seeds": [0.5]}, "whole numbers"),
        ({"seeds": 2**32}, r"GiB of memory.*keep_nets=False.*record_at=\[\]"),
        ({"seeds": range(1, 2**32)}, "GiB of memory"),
        ({"grid": {"hidden": [(10**6, 10**6)]}}, "arrays smaller"),
        ({"data": {}}, "empty"),
        ({"data": {"a": XOR, "b": jn.datasets.sine()}}, "data 'b'.*bce"),
        ({"data": {"a": XOR}, "test": {"b": XOR}}, "data's names"),
        ({"test": blobs(4)}, r"test: x has shape \(4, 3\)"),
        ({"test": XOR, "folds": 2}, "not both"),
        ({"folds": 5}, "at least as many rows"),
        ({"folds": [([0, 1], [1, 2])]}, "trains and tests on row 1"),
        ({"folds": [([0, 1], [4])]}, "row 4"),
        ({"folds": [([True, False], [3])]}, "whole row numbers"),
        ({"folds": iter([])}, "only once"),
        ({"keep_best": True}, "held-out"),
        ({"record_at": [61]}, "ends at 60"),
        ({"record": {"loss": len}}, "jaxnet's own"),
        ({"tolerance": -1}, "tolerance"),
        ({"backend": "llvm"}, "auto, kernel, xla"),
        ({"devices": 99}, "99 devices"),
        ({"devices": "tpu"}, "no TPU"),
        (
            {"start": jn.MLP([jn.Layer([[0], [0]], [0], "sigmoid")]), "grid": {"hidden": [2]}},
            "fixes",
        ),
    ],
)
def test_bad_input_is_refused_before_any_program_is_built(options, message, monkeypatch):
    monkeypatch.delattr("jaxnet.sweeps.running.Queue")
    with pytest.raises((ValueError, TypeError), match=message):
        jn.sweep(SHORT, **{"data": XOR, **options})
