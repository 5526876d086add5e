import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, SINE, XOR, random_net

import jaxnet as jn

NET = random_net((2, 3, 1), "tanh", "sigmoid", dtype=np.float32)
THREE = random_net((2, 3), "tanh", "softmax", dtype=np.float32)
STACK = jax.tree.map(lambda array: np.stack([array] * 5), NET)


def test_a_network_worked_by_hand():
    net = jn.MLP(
        [jn.Layer([[1, 1], [1, 1]], [0, -1], "relu"), jn.Layer([[1], [-2]], [0], "linear")]
    )
    sums, activations = jn.trace(net, XOR.x)
    assert sums[0].tolist() == [[0, -1], [1, 0], [1, 0], [2, 1]]
    assert activations[0].tolist() == [[0, 0], [1, 0], [1, 0], [2, 1]]
    assert jn.forward(net, XOR.x).tolist() == [[0], [1], [1], [0]]
    assert jn.forward(net, [0, 1]).tolist() == [1]
    assert jn.predict(net, XOR.x).tolist() == [0, 1, 1, 0]
    assert jn.predict(net, XOR.x, threshold=1.5).tolist() == [0, 0, 0, 0]
    assert jn.loss(net, XOR.x, [0, 1, 1, 2], "mse") == 1
    assert jn.loss(net, XOR.x, [0, 1, 1, 2], "mse", weights=[1, 1, 0, 2]) == 2


def test_every_spelling_of_the_data_gives_the_same_loss():
    expected = jn.loss(NET, XOR.x, XOR.y, "bce")
    for x, y in [
        (XOR.x, XOR.y[:, None]),
        (XOR.x.tolist(), [0, 1, 1, 0]),
        (XOR.x.astype(bool), XOR.y.astype(bool)),
        (jnp.asarray(XOR.x, int), jnp.asarray(XOR.y, int)),
    ]:
        assert jn.loss(NET, x, y, "bce") == expected
    assert jax.jit(jn.loss, static_argnums=3)(NET, XOR.x, XOR.y, "bce") == pytest.approx(expected)


def test_class_indices_equal_one_hot_rows():
    y = [2, 0, 1, 1]
    losses = [jn.loss(THREE, XOR.x, targets, "cross_entropy") for targets in (y, np.eye(3)[y])]
    assert losses[0] == losses[1]
    assert jn.predict(THREE, XOR.x).tolist() == np.argmax(jn.forward(THREE, XOR.x), 1).tolist()


def test_a_traced_class_index_out_of_range_poisons_the_loss():
    traced = jax.jit(lambda y: jn.loss(THREE, XOR.x, y, "cross_entropy"))
    assert np.isnan(traced(np.array([0, 1, 2, 3])))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jn.loss(NET, XOR.x, [0, 1, 1], "bce"), r"\(4, 2\).*\(3,\)"),
        (lambda: jn.loss(NET, XOR.x, np.zeros((4, 2)), "bce"), r"\(4, 2\).*\(4, 1\)"),
        (lambda: jn.forward(NET, np.zeros((4, 5))), r"\(4, 5\).*\(2, 3\)"),
        (lambda: jn.forward(NET, [[0, 0], [0, np.nan]]), "nan at row 1, column 1"),
        (lambda: jn.forward(NET, 3.0), r"shape \(\)"),
        (lambda: jn.loss(NET, XOR.x, [0, 1, np.inf, 0], "bce"), "y has inf at row 2"),
        (lambda: jn.forward(NET, np.zeros((0, 2))), "no rows"),
        (lambda: jn.forward(NET, [["a", "b"]]), "numbers"),
        (lambda: jn.forward(NET, [[0, 1], [1]]), "rectangular"),
        (lambda: jn.forward(NET, [[0, 1e39]]), "rescale"),
        (lambda: jn.loss(NET, XOR.x, [0, 1, 2, 0], "bce"), r"2 at row 2.*\[0, 1\]"),
        (lambda: jn.loss(NET, XOR.x, XOR.y, "hinge"), "needs a linear output, not sigmoid"),
        (lambda: jn.loss(NET, XOR.x, XOR.y, "bse"), "mse, bce, cross_entropy"),
        (lambda: jn.loss(THREE, XOR.x, [0, 1, 3, 0], "cross_entropy"), "3 at row 2.*0 to 2"),
        (lambda: jn.loss(THREE, XOR.x, [0, -1, 0, 0], "cross_entropy"), "-1 at row 1"),
        (lambda: jn.loss(THREE, XOR.x, np.ones((4, 3)), "cross_entropy"), "sum to 1"),
        (lambda: jn.forward(STACK, XOR.x), "stack of 5 networks.*jax.vmap"),
        (lambda: jn.forward(jn.MLP(NET.layers[::-1]), np.zeros((1, 3))), "gets 1 inputs"),
        (lambda: jn.init(KEY, (2, 1), output="softmax"), "softmax over one unit"),
        (lambda: jn.init(KEY, (2, 2, 1), "softmax"), "output only"),
        (lambda: jn.init(KEY, (2, 2, 1), "rleu"), "tanh, relu"),
        (lambda: jn.init(KEY, (2, 2, 1), jnp.sin), "needs a name"),
        (lambda: jn.init(KEY, (2, 0, 1)), "at least 1"),
        (lambda: jn.init(KEY, (2, 1), initializer="xavier"), "glorot, he"),
        (lambda: jn.init(KEY, (2, 1), dtype="float64"), "jax_enable_x64"),
        (lambda: jn.init(0, (2, 1)), r"jax.random.key\(0\)"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("duplicate", "activation"),
    [(copy.deepcopy, SINE), (lambda net: pickle.loads(pickle.dumps(net)), "tanh")],
)
def test_a_copy_is_the_same_network(duplicate, activation):
    net = random_net((2, 3, 3), activation, "softmax", dtype=np.float32)
    assert jax.tree.structure(duplicate(net)) == jax.tree.structure(net)
    assert jn.predict(duplicate(net), XOR.x).tolist() == jn.predict(net, XOR.x).tolist()
