import jax.numpy as jnp
import optax
import pytest
from helpers import XOR

import jaxnet as jn
from jaxnet.population.behaviour import behaviour_of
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
        return behaviour_of(recipe, architecture_of(recipe, XOR, None), {})

    assert behaviour(2.0) == behaviour(2.0) != behaviour(2.0001)
