"""Models and tasks as a user would write them."""

import jax
import jax.numpy as jnp

import jaxnet as jn


def init(key, *, width=4):
    first, second = jax.random.split(key)
    return {
        "hidden": (jax.random.normal(first, (2, width)), jnp.zeros(width)),
        "out": 0.5 * jax.random.normal(second, (width,)),
        "bias": 0.0,
    }


def apply(params, x, *, key=None, dropout=0.0):
    weights, bias = params["hidden"]
    hidden = jnp.tanh(x @ weights + bias)
    if key is not None:
        hidden *= (jax.random.uniform(key, hidden.shape) >= dropout) / (1 - dropout)
    return hidden @ params["out"] + params["bias"]


def teacher(key):
    return jax.random.normal(key, (2,))


def draw(key, rows, weights, *, noise=0.1):
    x, error = jnp.split(jax.random.normal(key, (rows, 3)), [2], axis=1)
    return x, x @ weights + noise * error[:, 0]


SMALL = jn.Model(init, apply, name="small")
LINE = jn.Model(lambda key: jnp.zeros(2), lambda weights, x: x @ weights, name="line")
TAUGHT = jn.Task(draw, 12, setup=teacher)
FRESH = jn.Task(draw, 12, setup=teacher, fresh=True)
