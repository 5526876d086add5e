"""Experiments as a user would write them."""

import jax
import jax.numpy as jnp

import jaxnet as jn


def init(key, *, width=3):
    return {"place": jax.random.normal(key, (width,)), "moves": 0, "key": key}


def step(state, key, *, rate=0.1, noise=0.05):
    place = (1 - rate) * state["place"] + noise * jax.random.normal(key, state["place"].shape)
    return state | {"place": place, "moves": state["moves"] + 1}, {"size": abs(place).sum()}


def measure(state):
    error = jnp.sum(state["place"] ** 2)
    return {
        "error": error,
        "solved": error < 0.05,
        "place": state["place"],
        "moves": state["moves"],
    }


def run(key, rate=0.1, *, length=20, shape="round"):
    def move(place, key):
        place = (1 - rate) * place + 0.05 * jax.random.normal(key, (2,))
        return place, jnp.sum(place**2) if shape == "round" else abs(place).max()

    place, errors = jax.lax.scan(move, jnp.ones(2), jax.random.split(key, length))
    outer = jnp.outer(place, place)
    return {"error": errors[-1], "near": errors[-1] < 0.1, "errors": errors, "outer": outer}


DESCENT = jn.Experiment(init, step, measure, steps=40, name="descent")
