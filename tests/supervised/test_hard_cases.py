"""Recipes and data that are unusual, and must still be trained as they were meant."""

import functools

import chex
import jax
import numpy as np
import optax
import pytest
from helpers import XOR, assert_close, assert_equals_solo_runs, blobs

import jaxnet as jn
from jaxnet.engine import tile

SHORT = jn.Recipe(hidden=(3,), epochs=20)


@pytest.mark.parametrize("fields", [{}, {"optimizer": "sgd", "clip_norm": 1}])
def test_a_run_stopped_dead_by_an_overflow_has_diverged(fields):
    x = np.linspace(1, 2, 8)[:, None] * 1e10
    recipe = SHORT.replace(hidden=(), loss="mse", **fields)
    assert jn.sweep(recipe, jn.Dataset(x, 3 * x), 3).runs["diverged"].all()
    assert not jn.sweep(recipe, jn.Dataset(x / 1e10, 3 * x / 1e10), 3).runs["diverged"].any()


@pytest.mark.slow
def test_a_row_of_weight_zero_has_no_effect():
    plain = blobs(6)
    padded = jn.Dataset(np.r_[[[1e30] * 3], plain.x], np.r_[1e30, plain.y], np.r_[0, np.ones(6)])
    recipe = SHORT.replace(activation="relu", loss="mse")
    with_row, without = (jn.sweep(recipe, data, 2, test=data) for data in (padded, plain))
    assert_close(with_row.curves, without.curves, 1e-5)
    net = without.net(0)
    expected = jn.backprop(net, plain.x, plain.y, "mse")
    for backprop in (jn.backprop, jax.jit(jn.backprop, static_argnums=3)):
        assert_close(backprop(net, padded.x, padded.y, "mse", padded.weights), expected, 1e-5)


def test_a_schedule_reaches_a_rate_that_an_optimizer_keeps_in_its_state():
    grid = {"optimizer": [optax.adam, optax.inject_hyperparams(optax.adam)]}
    losses = jn.sweep(SHORT.replace(schedule="linear"), XOR, 1, grid).curves["loss"]
    assert_close(losses[0], losses[1], 1e-4)


@pytest.mark.slow
def test_a_seed_is_its_own_run_under_the_rbg_generator():
    with jax.default_prng_impl("rbg"):
        assert_equals_solo_runs(jn.sweep(SHORT, XOR, [5, 2, 9]), range(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer",
    [functools.partial(optax.adam, mu_dtype="bfloat16"), functools.partial(optax.noisy_sgd, key=0)],
    ids=["bfloat16", "a key"],
)
def test_any_optimizers_state_is_checkpointed(optimizer, tmp_path, monkeypatch):
    recipe, train = SHORT.replace(optimizer=optimizer), tile.Tile.train
    expected = jn.sweep(recipe, XOR, 3)
    assert_equals_solo_runs(expected, [2], 1e-2)

    def stop_early(self):
        next(train(self))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tile, "_CALL_SECONDS", 0)
        patch.setattr(tile.Tile, "train", stop_early)
        with pytest.raises(jn.SweepInterrupted):
            jn.sweep(recipe, XOR, 3, checkpoint=tmp_path)
    assert list(tmp_path.glob("*tile*"))
    chex.assert_trees_all_equal(
        jn.sweep(recipe, XOR, 3, checkpoint=tmp_path).curves, expected.curves
    )


def test_an_optimizer_that_needs_the_loss_is_refused_with_the_cause():
    recipe = SHORT.replace(optimizer=optax.lbfgs)
    for call in (
        lambda: jn.sweep(recipe, XOR, 1),
        lambda: jn.train(recipe, XOR, jax.random.key(0)),
    ):
        with pytest.raises(TypeError, match="needs more than gradients"):
            call()


def test_another_librarys_class_is_named_in_full():
    with pytest.raises(TypeError, match=r"jaxnet.MLP.*not equinox\.nn\.MLP"):
        jn.forward(type("MLP", (), {"__module__": "equinox.nn"})(), XOR.x)
