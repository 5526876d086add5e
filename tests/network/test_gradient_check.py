import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, XOR, random_net

import jaxnet as jn


@pytest.mark.parametrize(
    "activation",
    ["relu", jn.Activation("max", lambda z: jnp.maximum(z, 0), lambda z: 1.0 * (z > 0))],
    ids=str,
)
def test_no_false_alarm_on_a_kink_in_float32(activation):
    net = jn.init(KEY, (2, 8, 1), activation, "sigmoid")
    assert not jn.trace(net, XOR.x).weighted_sums[0][0].any()
    check = jn.check_gradients(net, XOR.x, XOR.y, "bce")
    assert check.ok
    assert check.difference_error > 0
    assert not jax.config.jax_enable_x64


def test_no_false_alarm_where_the_gradient_vanishes():
    assert jn.check_gradients(jn.MLP([jn.Layer([[0], [0]], [0], "sigmoid")]), XOR.x, XOR.y, "bce")


def test_a_slightly_wrong_derivative_fails():
    wrong = jn.Activation("sine", jnp.sin, lambda z: 1.001 * jnp.cos(z))
    check = jn.check_gradients(random_net((2, 3, 1), wrong, "sigmoid"), XOR.x, XOR.y, "bce")
    assert not check.ok
    assert "WRONG" in str(check)


def test_differences_catch_what_autodiff_gets_wrong_too():
    cheating = jn.Loss("cheat", lambda z, y: jnp.sum(z * jax.lax.stop_gradient(z)), lambda z, y: z)
    net = random_net((2, 1), "tanh", "linear", dtype=np.float32)
    check = jn.check_gradients(net, XOR.x, XOR.y, cheating)
    assert check.autodiff_error < 1e-12
    assert not check.ok
