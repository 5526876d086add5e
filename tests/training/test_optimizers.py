import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_close

import jaxnet as jn

COSINE = optax.cosine_decay_schedule(0.1, 300)


def chained(optimizer):
    return optax.chain(optax.clip_by_global_norm(0.5), optimizer, optax.scale(0.7))


def descend(optimizer, dtype):
    noise = np.random.default_rng(0).normal(size=(300, 3)).astype(dtype)

    def step(carry, noise):
        params, state = carry
        grads = {"a": params["a"] - 2 + noise, "b": 1e-6 * params["b"]}
        updates, state = optimizer.update(grads, state, params)
        return (optax.apply_updates(params, updates), state), params

    params = {"a": jnp.ones(3, dtype), "b": jnp.ones((), dtype)}
    return jax.lax.scan(step, (params, optimizer.init(params)), noise)[1]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (jn.adam(0.05), optax.adam(0.05)),
        (jn.adam(0.01, 0.8, 0.9, 1e-4, 0.3), optax.adamw(0.01, 0.8, 0.9, 1e-4, weight_decay=0.3)),
        (jn.adam(COSINE), optax.adam(COSINE)),
        (jn.sgd(0.1), optax.sgd(0.1)),
        (jn.sgd(COSINE, 0.9), optax.sgd(COSINE, 0.9)),
        (jn.sgd(0.1, 0.9, nesterov=True), optax.sgd(0.1, 0.9, nesterov=True)),
        (chained(jn.adam(0.05)), chained(optax.adam(0.05))),
        (chained(jn.sgd(0.1, 0.5)), chained(optax.sgd(0.1, 0.5))),
    ],
)
def test_equal_to_optax_over_300_steps(x64, ours, theirs):
    assert_close(descend(ours, np.float64), descend(theirs, np.float64), 1e-10)


def test_adam_equals_optax_in_float32():
    assert_close(descend(jn.adam(0.05), np.float32), descend(optax.adam(0.05), np.float32), 1e-5)


def test_bad_hyperparameters_are_refused():
    with pytest.raises(ValueError, match=r"b2 must be in \[0, 1\)"):
        jn.adam(0.1, b2=1)
    with pytest.raises(ValueError, match="learning_rate"):
        jn.sgd(-0.1)
    decaying = jn.adam(0.1, weight_decay=0.1)
    with pytest.raises(ValueError, match="needs the parameters"):
        decaying.update(jnp.ones(1), decaying.init(jnp.ones(1)))


@pytest.mark.parametrize("optimizer", [jn.adam(0.1), jn.sgd(0.1)])
def test_a_gradient_of_another_shape_is_refused(optimizer):
    with pytest.raises(ValueError, match="shaped like the parameters"):
        optimizer.update({"w": np.ones((3, 1))}, optimizer.init({"w": np.ones(3)}))
