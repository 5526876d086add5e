import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SINE, XOR, assert_close, random_net, reference_loss
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

import jaxnet as jn

HIDDEN = ["linear", "sigmoid", "tanh", "relu", "leaky_relu", "gelu", "silu", SINE]
ENDINGS = [
    ("sigmoid", "bce"),
    ("softmax", "cross_entropy"),
    ("linear", "hinge"),
    ("step", "perceptron"),
    ("softmax", "mse"),
]
CASES = [(name, name, "mse") for name in HIDDEN] + [("tanh", *ending) for ending in ENDINGS]


@pytest.mark.parametrize(("activation", "output", "loss"), CASES, ids=str)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32 - 1))
def test_backprop_agrees_with_autodiff_and_differences(x64, activation, output, loss, seed):
    random = np.random.default_rng(seed)
    sizes = (*random.integers(1, 6, random.integers(2, 4)), random.integers(2, 5))
    rows = random.integers(1, 8)
    net = random_net(sizes, activation, output, seed)
    x, weights = random.normal(size=(rows, sizes[0])), random.uniform(0.1, 2, rows)
    y = np.eye(sizes[-1])[random.integers(0, sizes[-1], rows)]
    point, unravel = ravel_pytree(net)

    @jax.jit
    def opinions(point):
        def at(point):
            return reference_loss(unravel(point), x, y, loss, weights)

        slopes = jax.vmap(lambda step: (at(point + step) - at(point - step)) / 2e-6)
        return at(point), jax.grad(at)(point), slopes(1e-6 * jnp.eye(len(point)))

    expected, autodiff, differences = opinions(point)
    value, gradients = jn.backprop(net, x, y, loss, weights)
    ours = np.concatenate([np.ravel(array) for array in jax.tree.leaves(gradients)])
    assert jax.tree.structure(gradients) == jax.tree.structure(net)
    assert_close((value, ours), (expected, autodiff), 1e-9)
    np.testing.assert_allclose(ours, differences, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("name", HIDDEN[1:-1])
def test_values_and_slopes_are_those_of_jax_nn_at_zero_too(name):
    z = jnp.array([-30.0, -1.0, 0.0, 1.0, 30.0])
    ours = jn.Layer([[1]], [0], name).activation
    theirs = jax.jit(jax.vmap(jax.value_and_grad(getattr(jax.nn, name))))(z)
    assert_close(jax.jit(lambda z: (ours.fn(z), ours.derivative(z)))(z), theirs, 1e-6)


def test_a_confident_mistake_under_bce():
    value, gradients = jn.backprop(jn.MLP([jn.Layer([[0]], [100], "sigmoid")]), [[1]], [0], "bce")
    assert (value, gradients.layers[0].bias[0]) == (100, 1)


def test_a_confident_right_answer_keeps_its_digits():
    def at(*logits):
        net = jn.MLP([jn.Layer([[0, 0]], logits, "softmax")])
        return jn.backprop(net, [[1]], [0], "cross_entropy")

    assert at(10, 0)[0] == pytest.approx(np.log1p(np.exp(-10)), rel=1e-5)
    np.testing.assert_allclose(at(20, 0)[1].layers[0].bias, [-np.exp(-20), np.exp(-20)], rtol=1e-5)
    _, gradients = jn.backprop(jn.MLP([jn.Layer([[0]], [20], "sigmoid")]), [[1]], [1], "bce")
    np.testing.assert_allclose(gradients.layers[0].bias, -np.exp(-20), rtol=1e-5)


def test_backprop_uses_the_derivative_that_it_is_given():
    doubled = jn.Activation("tanh", jnp.tanh, lambda z: 2 - 2 * jnp.tanh(z) ** 2)
    nets = [random_net((2, 3, 1), activation, "sigmoid") for activation in ("tanh", doubled)]
    plain, twice = (jn.backprop(net, XOR.x, XOR.y, "bce")[1].layers[0].weights for net in nets)
    assert_close(twice, 2 * plain, 1e-6)
