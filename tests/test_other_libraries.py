"""Modules of Equinox and Flax as models."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, XOR, assert_close

import jaxnet as jn

eqx, linen, nnx = map(pytest.importorskip, ("equinox", "flax.linen", "flax.nnx"))


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        hidden = linen.Dropout(0.05, deterministic=not train)(jnp.tanh(linen.Dense(8)(x)))
        return linen.Dense(1)(hidden)


class Nnx(nnx.Module):
    def __init__(self, rngs):
        self.first, self.last = nnx.Linear(2, 8, rngs=rngs), nnx.Linear(8, 1, rngs=rngs)

    def __call__(self, x):
        return self.last(jnp.tanh(self.first(x)))


def equinox(key):
    mlp = eqx.nn.MLP(2, 1, 8, 1, activation=lambda z: jnp.tanh(z), key=key)
    return eqx.nn.Sequential([eqx.nn.Dropout(0.01), mlp])


LIBRARIES = {
    "equinox": jn.Model(
        equinox, lambda net, x, *, key: eqx.nn.inference_mode(net, key is None)(x, key=key)
    ),
    "linen": jn.Model(
        lambda key: Linen().init(key, jnp.zeros(2), False),
        lambda net, x, *, key: Linen().apply(net, x, key is not None, rngs=key),
    ),
    "nnx": jn.Model(lambda key: Nnx(nnx.Rngs(key)), lambda net, x: net(x)),
}


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
def test_modules_of_other_libraries_sweep_on_the_kernel(library, tmp_path):
    model = LIBRARIES[library]
    recipe = jn.Recipe(model=model, epochs=300)
    result = jn.sweep(recipe, XOR, 16, backend="kernel")
    assert result.runs["solved"].mean() > 0.7
    net = result.net(0)
    assert type(net) is type(model.init(KEY))
    assert_close(result.replay(0).losses[-1], jn.train(recipe, XOR, KEY).losses[-1], 1e-6)

    jn.save(tmp_path / "saved", result)
    loaded = jn.load(tmp_path / "saved", [model])
    assert_close(loaded.outputs(3, XOR.x), result.outputs(3, XOR.x), 0)
    again = jn.sweep(recipe.replace(epochs=0), XOR, 16, start=loaded.net(np.arange(16)))
    assert_close(again.runs["loss"].to_numpy(), result.runs["loss"].to_numpy(), 1e-5)
