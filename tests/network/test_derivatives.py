import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, XOR, assert_close, blobs

import jaxnet as jn
from jaxnet.network.activations import HIDDEN
from jaxnet.network.derivatives import check_activation, check_loss
from jaxnet.network.losses import LOSSES


def centred(z):
    return jnp.tanh(z - z.mean())


@pytest.mark.parametrize("fn", [jnp.sin, centred])
def test_autodiff_supplies_what_is_left_out(fn):
    net = jn.init(KEY, (2, 3, 1), jn.Activation("mine", fn))
    quartic = jn.Loss("quartic", lambda z, y: jnp.sum((z - y) ** 4))
    assert jn.check_gradients(net, XOR.x, XOR.y, quartic).ok


@pytest.mark.parametrize("name", HIDDEN)
def test_right_derivatives_pass(name):
    copy = jn.Activation("copy", HIDDEN[name].fn, HIDDEN[name].derivative)
    assert check_activation(copy, 5) is None


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.slow
def test_right_gradients_pass(name):
    # Cross-entropy's is right only for targets that sum to 1.
    copy = jn.Loss("copy", LOSSES[name].value, LOSSES[name].gradient)
    assert check_loss(copy, np.eye(3)) is None


@pytest.mark.parametrize(
    ("fn", "derivative"),
    [
        (jnp.sin, lambda z: -jnp.cos(z)),
        (jnp.tanh, lambda z: 1 - z**2),
        (jnp.tanh, lambda z: 1.02 * (1 - jnp.tanh(z) ** 2)),
        (jax.nn.leaky_relu, lambda z: 1.0 * (z > 0)),
        (jax.nn.relu6, lambda z: 1.0 * (z > 0)),
        (centred, lambda z: 1 - centred(z) ** 2),
    ],
)
def test_a_wrong_derivative_is_refused(fn, derivative):
    recipe = jn.Recipe(activation=jn.Activation("mine", fn, derivative))
    with pytest.raises(ValueError, match=r"activation 'mine' is wrong.*check=False"):
        jn.sweep(recipe, XOR)


def test_a_wrong_gradient_is_refused_wherever_it_would_train():
    halved = jn.Loss("squares", lambda z, y: jnp.sum((z - y) ** 2), lambda z, y: z - y)
    recipe = jn.Recipe(loss=halved)
    with pytest.raises(ValueError, match="loss 'squares' is wrong"):
        jn.train(recipe, XOR, KEY)
    with pytest.raises(ValueError, match="loss 'squares' is wrong"):
        jax.jit(lambda key: jn.train(recipe, XOR, key))(KEY)


def test_a_gradient_that_forgets_its_knob_is_refused():
    loss = jn.Loss("scaled", lambda z, y, *, size: size * jnp.sum(z * y), lambda z, y: y)
    with pytest.raises(ValueError, match="loss 'scaled' is wrong"):
        jn.sweep(jn.Recipe(loss=loss, knobs={"size": 1.0}), XOR, grid={"size": [1, 2]})


def test_a_surrogate_is_allowed_on_request_and_used():
    straight = jn.Activation("sign", jnp.sign, lambda z: 1.0 * (abs(z) < 1), check=False)
    recipe, data = jn.Recipe(activation=straight, epochs=3), blobs(8)
    first, last = (jn.train(recipe.replace(learning_rate=r), data, KEY).net for r in (0, 0.1))
    assert abs(last.layers[0].weights - first.layers[0].weights).max() > 0.1


def test_a_function_that_autodiff_cant_follow_keeps_its_derivative():
    def cube(z):
        return jax.lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * z), (0, z))[1]

    looped, plain = (
        jn.Activation("cube", cube, lambda z: 3 * z**2),
        jn.Activation("cube", lambda z: z**3),
    )
    nets = [jn.train(jn.Recipe(activation=a, epochs=2), XOR, KEY).net for a in (looped, plain)]
    assert_close(*map(jax.tree.leaves, nets), 1e-5)
