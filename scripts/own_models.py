"""The benchmark's two models that jaxnet doesn't know, as a user would write them."""

from typing import Any

import jax
import jax.numpy as jnp
from gallery import superposition

import jaxnet as jn

WIDTH, BLOCKS = 12, 2


def tied_weights() -> tuple[jn.Recipe, jn.Task]:
    model, knobs = jn.Model(superposition.init, superposition.apply), {"sparsity": 0.8}
    recipe = jn.Recipe(model=model, loss="mse", knobs=knobs, learning_rate=0.01, epochs=500)
    return recipe, jn.Task(superposition.draw, rows=256, fresh=True)


def residual(inputs: int) -> jn.Recipe:
    def init(key: jax.Array) -> Any:
        first, last, *keys = jax.random.split(key, BLOCKS + 2)
        draw = jax.nn.initializers.lecun_uniform()
        blocks = [
            {"w": draw(k, (WIDTH, WIDTH)), "b": jnp.zeros(WIDTH), "gain": jnp.ones(WIDTH)}
            for k in keys
        ]
        return {"in": draw(first, (inputs, WIDTH)), "blocks": blocks, "out": draw(last, (WIDTH, 1))}

    def apply(params: Any, x: jax.Array, *, key: jax.Array | None, dropout: float) -> Any:
        kept = jnp.ones((BLOCKS, WIDTH))
        if key is not None:
            kept = jax.random.bernoulli(key, 1 - dropout, kept.shape) / (1 - dropout)
        hidden = x @ params["in"]
        for block, factor in zip(params["blocks"], kept, strict=True):
            normed = block["gain"] * jax.nn.standardize(hidden)
            hidden += factor * jax.nn.gelu(normed @ block["w"] + block["b"])
        return hidden @ params["out"]

    model, knobs = jn.Model(init, apply), {"dropout": 0.1}
    return jn.Recipe(model=model, loss="mse", knobs=knobs, learning_rate=0.01, epochs=500)
