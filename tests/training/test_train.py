import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import CLASSIC, KEY, XOR, assert_close, blobs, random_net, reference_loss

import jaxnet as jn

# With a rate of 1 on these one-hot rows, each weight shows when and how its row was used.
TALLY = jn.Loss("tally", lambda z, y: jnp.sum(z), lambda z, y: jnp.ones_like(z))


def tally(rows, keys, weights=None, **fields):
    recipe = jn.Recipe(
        hidden=(), loss=TALLY, initializer="zeros", optimizer="sgd", learning_rate=1, **fields
    )
    data = jn.Dataset(np.eye(rows), np.zeros(rows), weights)
    runs = jax.vmap(lambda key: jn.train(recipe, data, key))(jax.random.split(KEY, keys))
    return -np.asarray(runs.net.layers[0].weights)[..., 0]


@pytest.mark.parametrize(
    ("fields", "optimizer"),
    [
        (
            {"weight_decay": 0.1, "clip_norm": 0.3, "schedule": "cosine"},
            optax.chain(
                optax.clip_by_global_norm(0.3),
                optax.adamw(optax.cosine_decay_schedule(0.05, 60), weight_decay=0.1),
            ),
        ),
        (
            {"optimizer": "sgd", "momentum": 0.8, "schedule": lambda progress: 1 - progress},
            optax.sgd(lambda step: 0.05 * (1 - step.astype(float) / 60), 0.8),
        ),
        ({"optimizer": optax.lamb}, optax.lamb(0.05)),
    ],
)
def test_train_equals_a_loop_of_autodiff_and_optax(x64, fields, optimizer):
    data, net = blobs(11), random_net((3, 4, 4, 1), "gelu", "sigmoid")
    recipe = jn.Recipe(epochs=20, batch_size=4, shuffle=False, dtype="float64", **fields)
    run = jn.train(recipe, data, KEY, start=net)

    @jax.jit
    def step(net, state, x, y):
        value, gradients = jax.value_and_grad(reference_loss)(net, x, y[:, None], "bce")
        updates, state = optimizer.update(gradients, state, net)
        return optax.apply_updates(net, updates), state, value * len(x)

    state, losses = optimizer.init(net), np.zeros(20)
    for epoch, first in itertools.product(range(20), (0, 4, 8)):
        net, state, total = step(net, state, data.x[first : first + 4], data.y[first : first + 4])
        losses[epoch] += total / 11
    assert run.net.dtype == np.float64
    assert_close(tuple(run), (net, losses), 1e-6 if "clip_norm" in fields else 1e-9)


@pytest.mark.parametrize(("rows", "shares"), [(10, [1 / 10] * 10), (33, [1 / 32] * 32 + [1])])
def test_every_row_is_used_and_a_short_batch_has_its_own_mean(rows, shares):
    used = tally(rows, 5, epochs=1, batch_size=32)
    np.testing.assert_allclose(np.sort(used), [shares] * 5, rtol=1e-6)


def test_each_run_and_each_epoch_has_its_own_order():
    # Step s of the two epochs has the rate 8^s, so a row's total spells out its two steps.
    used = tally(4, 200, epochs=2, batch_size=1, schedule=lambda p: 8 ** jnp.round(8 * p))
    first, second = np.argsort(used.round() % 8**4), np.argsort(used)
    assert len(np.unique(first, axis=0)) == 24
    assert (first == second).all(axis=1).mean() < 0.15


def test_weights_count_even_in_batches_of_one():
    np.testing.assert_allclose(tally(3, 1, [0, 2, 4], epochs=1, batch_size=1), [[0, 1, 2]])


def test_float_fields_can_be_mapped_over_and_compile_nothing(compilations):
    recipe = CLASSIC.replace(epochs=7)
    jn.train(recipe, XOR, KEY)
    compilations.clear()
    solo = jn.train(recipe.replace(learning_rate=0.2, weight_decay=0.1), XOR, KEY)
    assert not compilations

    def at(rate):
        return jn.train(recipe.replace(learning_rate=rate, weight_decay=0.1), XOR, KEY).losses

    assert_close(jax.vmap(at)(np.array([0.1, 0.2]))[1], solo.losses, 1e-5)
    assert compilations


def test_classes_set_the_outputs_under_jit():
    recipe = jn.Recipe(loss="cross_entropy", epochs=1)
    run = jax.eval_shape(jn.train, recipe, blobs(9, classes=3), KEY)
    assert run.net.sizes == (3, 8, 3)
    assert jax.eval_shape(jn.train, recipe, XOR, KEY).net.sizes == (2, 8, 2)


def test_float32_stays_float32_with_the_switch_on(x64):
    recipe = jn.Recipe(batch_size=3, clip_norm=1, schedule="warmup_cosine")
    run = jax.eval_shape(jn.train, recipe, XOR, KEY)
    assert {array.dtype.name for array in jax.tree.leaves(run)} == {"float32"}
    with pytest.raises(ValueError, match="rescale"):
        jn.train(recipe, jn.Dataset(1.7e9 + np.arange(100)[:, None], np.zeros(100)), KEY)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jn.Recipe(learning_rat=1), "'learning_rat'.*learning_rate"),
        (lambda: jn.Recipe(optimizer="adma"), "adam, sgd"),
        (lambda: jn.Recipe(optimizer=optax.lion(0.1)), "function of the learning rate"),
        (lambda: jn.Recipe(schedule="cos"), "cosine"),
        (
            lambda: jn.train(jn.Recipe(schedule=optax.linear_schedule(1, 0, 2000)), XOR, KEY),
            "counts steps",
        ),
        (lambda: jn.train(jn.Recipe(optimizer=abs), XOR, KEY), "GradientTransformation"),
        (lambda: jn.Recipe(momentum=0.9), "would ignore"),
        (lambda: jn.Recipe(optimizer="sgd", weight_decay=0.1), "would ignore"),
        (lambda: jn.Recipe(optimizer=optax.lion, weight_decay=0.1), "would ignore"),
        (lambda: jn.Recipe(learning_rate=float("nan")), "learning_rate"),
        (lambda: jn.Recipe(learning_rate="0.1"), "one number"),
        (lambda: jn.Recipe(epochs=1.5), "whole number"),
        (lambda: jn.Recipe(batch_size=0), "at least 1"),
        (lambda: jn.Recipe(clip_norm=0), "None turns"),
        (lambda: jn.Recipe(output="tanh"), "needs a sigmoid output"),
        (lambda: jn.Recipe(loss="mse", output="step"), "perceptron"),
        (lambda: jn.Dataset([[0], [1]], [0, 1, 1]), r"\(2, 1\).*\(3,\)"),
        (lambda: jn.Dataset([], []), "no rows"),
        (lambda: jn.Dataset([[0], [None]], [0, 1]), "row 1, column 0"),
        (lambda: jn.Dataset([[0], [1]], [0, 1], [1, -1]), "negative"),
        (lambda: jn.Dataset([[0], [1]], [0, 1], [0, 0]), "all zero"),
        (lambda: jn.Dataset(1.7e9 + np.arange(100)[:, None], np.zeros(100)), "column 0.*rescale"),
        (lambda: jn.Dataset([[0], [1]], [1e-50, 2e-50]), "of y.*rescale"),
        (lambda: jn.train(jn.Recipe(dtype="float64"), XOR, KEY), "jax_enable_x64"),
        (lambda: jn.train(CLASSIC, (XOR.x, XOR.y), KEY), "Dataset"),
        (lambda: jn.train(CLASSIC, XOR, jax.random.split(KEY)), "jax.vmap"),
        (lambda: jn.train(CLASSIC, jn.datasets.sine(), KEY), "mse for numbers"),
        (lambda: jn.train(jn.Recipe(loss="cross_entropy"), jn.datasets.sine(), KEY), "indices"),
        (lambda: jn.train(jn.Recipe(epochs=2**31), XOR, KEY), "limit"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
