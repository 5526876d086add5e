import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close

import jaxnet as jn
from jaxnet.training.fingerprints import trace_of, trace_of_user_code
from jaxnet.training.preparation import architecture_of

NOW = {}


def scaled(z, *_):
    return NOW["factor"] * z


def same(z, *_):
    return z


@pytest.mark.parametrize(
    "fields",
    [
        {"activation": jn.Activation("mine", scaled, same)},
        {"activation": jn.Activation("mine", same, scaled)},
        {"loss": "mse", "output": jn.Activation("mine", scaled, same)},
        {"loss": jn.Loss("mine", scaled, same)},
        {"loss": jn.Loss("mine", same, scaled)},
        {"initializer": lambda key, shape, dtype: scaled(jnp.ones(shape))},
        {"optimizer": lambda rate: optax.lion(rate, b2=scaled(0.1))},
        {"optimizer": lambda rate: optax.adagrad(rate, initial_accumulator_value=scaled(0.1))},
        {"schedule": scaled},
    ],
)
def test_every_function_of_a_recipe_counts_as_it_is_now(fields):
    recipe = jn.Recipe(**fields)

    def behaviour(factor):
        NOW["factor"] = factor
        return trace_of_user_code(recipe, architecture_of(recipe, XOR)).digest

    assert behaviour(2.0) == behaviour(2.0) != behaviour(2.0001)


@pytest.mark.parametrize(
    "use",
    [
        lambda net, rows: rows,
        lambda net, rows: jn.forward(net, rows),
        lambda net, rows: jax.jit(lambda: jn.forward(net, jnp.asarray(rows)))(),
        lambda net, rows: jax.lax.cond(net.layers[0].bias[0] > 0, lambda: rows, lambda: -rows),
        lambda net, rows: jax.random.normal(KEY, rows.shape) * rows,
    ],
)
def test_every_number_of_a_large_captured_array_counts(use):
    recipe = jn.Recipe()

    def behaviour(place):
        rows = np.eye(500, 2, -place, np.float32)
        trace = trace_of(lambda _, net, __: use(net, rows), recipe, architecture_of(recipe, XOR))
        return trace.digest, trace.portable_digest

    assert behaviour(250) == behaviour(250)
    assert set(behaviour(250)).isdisjoint(behaviour(251))


@pytest.mark.slow
def test_a_result_is_looked_at_through_the_functions_that_made_it():
    recipe = jn.Recipe(activation=jn.Activation("mine", scaled), epochs=3)
    for NOW["factor"] in (1.0, 0.5):
        record = {"mine": lambda net: jn.loss(net, XOR.x, XOR.y, "bce")}
        result = jn.sweep(recipe, XOR, 1, record=record)
        assert_close(result.curves["mine"], result.curves["loss"], 1e-5)
        assert_close(result.replay(0).net, result.net(0), 1e-4)
