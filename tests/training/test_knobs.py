import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close
from own import LINE, SMALL, TAUGHT

import jaxnet as jn


def test_each_function_gets_the_knobs_that_it_names():
    def initializer(key, shape, dtype, *, spread=1.0):
        return spread * jax.random.normal(key, shape)

    def optimizer(rate, *, b1=0.9):
        return optax.adam(rate, b1)

    def schedule(progress, *, fall=0.0):
        return 1 - fall * progress

    def loss(z, y, *, power=2.0):
        return jnp.sum(abs(z - y + 0.1) ** power)

    def penalty(net, *, l1=0.0):
        return l1 * abs(net.layers[0].weights).sum()

    values = {"spread": 0.7, "b1": 0.5, "fall": 0.9, "power": 3.0, "l1": 0.2}
    fields = {f.__name__: f for f in (initializer, optimizer, schedule, loss, penalty)}
    recipe = jn.Recipe(**fields | {"loss": jn.Loss("power", loss)}, knobs=values, epochs=5)
    record = {"echo": lambda net, *, l1, unrelated=5: l1 + unrelated}
    result = jn.sweep(recipe.replace(l1=0), XOR, 1, {"l1": [0.2]}, record=record)

    pairs = zip(fields.items(), values.items(), strict=True)
    fixed = {field: functools.partial(f, **{knob: value}) for (field, f), (knob, value) in pairs}
    by_hand = jn.Recipe(**fixed | {"loss": jn.Loss("power", fixed["loss"])}, epochs=5)
    assert_close(result.net(0), jn.train(by_hand, XOR, KEY).net, 1e-4)
    assert result.runs["echo"][0] == pytest.approx(5.2)


@pytest.mark.slow
def test_floats_share_a_program_and_other_values_have_one_each(builds):
    recipe = jn.Recipe(model=SMALL, loss="mse", knobs={"width": 2, "noise": 0.5}, epochs=2)
    grid = {"width": np.array([2, 3]), "noise": [0, 0.25, np.float32(1)]}
    result = jn.sweep(recipe, TAUGHT, 2, grid)
    assert len(builds) == 2 * 3
    assert result.summary()[["width", "noise"]].to_numpy().tolist()[2:4] == [[2, 1], [3, 0]]
    (row,) = result.where(width=3, noise=0.25, seed=1)
    assert result.net(row)["out"].shape == (3,)
    assert result.recipe(row).knobs == {"width": 3, "noise": 0.25}
    assert_close(result.net(row), jn.train(result.recipe(row), TAUGHT, jax.random.key(1)).net, 1e-4)
    jn.sweep(recipe.replace(noise=7), TAUGHT, 12)
    assert len(builds) == 2 * 3


@pytest.mark.slow
def test_65536_values_of_two_knobs_compile_once(builds):
    model = jn.Model(lambda key, *, a, b: jnp.stack([a, b]), LINE.apply)
    recipe = jn.Recipe(model=model, knobs={"a": 0.0, "b": 0.0}, epochs=0)
    result = jn.sweep(recipe, XOR, 1, {"a": range(256), "b": range(256)})
    assert len(builds) == 3
    assert (result.net(np.arange(65536)) == result.runs[["a", "b"]].to_numpy()).all()


@pytest.mark.slow
def test_train_maps_over_a_knob():
    def last_loss(noise):
        recipe = jn.Recipe(model=LINE, loss="mse", knobs={"noise": noise}, epochs=3)
        return jn.train(recipe, TAUGHT, KEY).losses[-1]

    assert_close(jax.vmap(last_loss)(jnp.array([0.0, 2.0]))[1], last_loss(2.0), 1e-5)


@pytest.mark.parametrize(
    ("knobs", "options", "message"),
    [
        ({"epochs": 1}, {}, "knob 'epochs' would shadow the recipe's field"),
        ({"key": 1}, {}, "knob 'key' would shadow"),
        ({"seed": 1}, {}, "knob 'seed' would shadow a column"),
        ({"test_loss": 1}, {}, "knob 'test_loss' would shadow a column"),
        ({"size": 1}, {"record": {"size": lambda net, *, size: size}}, "shadow a record"),
        ({"nosie": 0.1}, {}, "nothing reads the knob 'nosie'"),
        ({"noise": np.ones(3)}, {}, "knob 'noise' must be a number"),
        ({"noise": 0.1}, {"grid": {"nosie": [1]}}, "unknown grid key 'nosie'.*noise"),
        ({"width": 2.0}, {}, "init 'init' (raised|can't be traced)"),
    ],
)
def test_a_mistake_is_refused(knobs, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jn.sweep(jn.Recipe(model=SMALL, loss="mse", knobs=knobs), TAUGHT, **options)


def test_a_knob_that_nothing_reads_is_refused_by_train_too():
    with pytest.raises(ValueError, match="nothing reads the knob 'noise'"):
        jn.train(jn.Recipe(knobs={"noise": 0.1}), XOR, KEY)
