"""Classic recipes, and figures that were computed or published elsewhere."""

import itertools

import jax
import numpy as np
import pytest
from helpers import CLASSIC, KEY, XOR

import jaxnet as jn

SINGLE_ROWS = CLASSIC.replace(
    hidden=(4,), loss="mse", output="sigmoid", optimizer="sgd", batch_size=1
)
SIGMOID = SINGLE_ROWS.replace(activation="sigmoid", learning_rate=0.25, epochs=10_000)
PERCEPTRON = jn.Recipe(
    hidden=(),
    loss="perceptron",
    initializer=jax.nn.initializers.uniform(1.0),
    optimizer="sgd",
    learning_rate=0.2,
    batch_size=1,
    epochs=200,
)


def test_the_perceptron_learns_or_and_and_but_never_xor(backend):
    gates = {name: jn.datasets.gate(name) for name in ("or", "and", "xor")}
    result = jn.sweep(PERCEPTRON, gates, 100, record_at=[25], backend=backend)
    assert result.summary()["solved_rate"].tolist() == [1, 1, 0]
    assert np.mean(result.curves["accuracy"][result.where(data="or")] == 1) > 0.5


@pytest.mark.parametrize(("inputs", "separable"), [(2, 14), (3, 104)])
@pytest.mark.slow
def test_the_counts_of_separable_functions(inputs, separable, backend):
    tables = itertools.product((0, 1), repeat=2**inputs)
    result = jn.sweep(
        PERCEPTRON, {table: jn.datasets.truth_table(table) for table in tables}, 2, backend=backend
    )
    assert result.summary()["solved_rate"].value_counts().to_dict() == {
        1: separable,
        0: 2 ** (2**inputs) - separable,
    }


def test_the_sigmoid_recipe():
    assert jn.forward(jn.train(SIGMOID, XOR, KEY).net, [1, 0])[0] > 0.8


def test_the_adam_recipe():
    losses = jn.train(CLASSIC.replace(initializer=None), XOR, KEY).losses
    assert losses[0] == pytest.approx(0.69, abs=0.1)
    assert losses[-1] < 0.001
    flat = jn.train(CLASSIC.replace(hidden=()), XOR, KEY)
    assert flat.losses[-1] == pytest.approx(np.log(2), abs=1e-6)
    np.testing.assert_allclose(jn.forward(flat.net, XOR.x), 0.5, atol=1e-3)


@pytest.mark.slow
def test_the_textbook_recipe(backend):
    recipe = SINGLE_ROWS.replace(learning_rate=0.5, epochs=5000)
    result = jn.sweep(
        recipe, XOR, 256, {"activation": ["tanh", "sigmoid", "relu"]}, backend=backend
    )
    tanh, sigmoid, relu = result.summary()["solved_rate"]
    assert min(tanh, sigmoid) > 0.9
    assert relu < 0.75
    assert jn.check_gradients(result.net(0), XOR.x, XOR.y, "mse").difference_error < 1e-5


@pytest.mark.parametrize(
    ("recipe", "rate", "their_seeds"),
    [
        (CLASSIC.replace(hidden=(2,)), 0.473, 10_000),
        (CLASSIC.replace(hidden=(3,)), 0.857, 10_000),
        (CLASSIC.replace(hidden=(4,)), 0.972, 10_000),
        (CLASSIC, 1.0, 10_000),
        (CLASSIC.replace(hidden=(2,), activation="relu"), 0.220, 10_000),
        (CLASSIC.replace(activation="relu"), 0.941, 10_000),
        (SIGMOID.replace(hidden=(2,), shuffle=False), 0.802, 2000),
        (SIGMOID.replace(shuffle=False), 1.0, 2000),
    ],
)
@pytest.mark.slow
def test_how_often_xor_is_solved_agrees_with_pytorch(recipe, rate, their_seeds, backend):
    error = np.sqrt(max(rate * (1 - rate), 0.001) * (1 / 2048 + 1 / their_seeds))
    solved = jn.sweep(recipe, XOR, 2048, backend=backend).runs["solved"]
    assert solved.mean() == pytest.approx(rate, abs=3.5 * error)
