import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close
from own import SMALL

import jaxnet as jn

RECIPE = jn.Recipe(hidden=3, epochs=20)
SEEDS = [7, 3, 11]


def one_of(stack, index):
    return jax.tree.map(lambda array: array[index], stack)


@pytest.fixture(scope="module", params=[RECIPE, jn.Recipe(model=SMALL, epochs=20)])
def first(request):
    return jn.sweep(request.param, XOR, SEEDS)


@pytest.mark.slow
def test_the_starts_are_those_that_the_runs_had(first):
    recipe, starts = first.recipe(0), first.start([0, 1, 2])
    assert_close(
        first.start(1), jn.train(recipe.replace(epochs=0), XOR, jax.random.key(3)).net, 1e-6
    )
    # Reversed, so that only the stack can explain the result.
    again = jn.sweep(
        recipe, XOR, 3, {"learning_rate": [0.01, 0.05]}, start=one_of(starts, np.s_[::-1])
    )
    assert_close(again.net([5, 4, 3]), first.net([0, 1, 2]), 1e-4)
    assert_close(again.start([5, 1, 0]), starts, 0)
    assert_close(again.replay(5).net, first.net(0), 1e-4)
    assert list(again.summary()["trials"]) == [3, 3]


@pytest.mark.slow
def test_masked_weights_are_zero_throughout(first, backend):
    masks = jax.tree.map(lambda array: array > -0.2, first.net([0, 1, 2]))
    # Noise would move them, and their gradients would count in the clipping.
    noisy = first.recipe(0).replace(optimizer=lambda r: optax.noisy_sgd(r, key=0), clip_norm=0.01)
    result = jn.sweep(noisy, XOR, SEEDS, mask=masks, backend=backend)
    for nets in (result.start([0, 1, 2]), result.net([0, 1, 2])):
        for mask, array in zip(*map(jax.tree.leaves, (masks, nets)), strict=True):
            assert not array[~mask].any()
    solo = jn.train(noisy, XOR, jax.random.key(11), mask=one_of(masks, 2))
    assert_close(result.net(2), solo.net, 1e-4)


@pytest.mark.slow
def test_masking_a_unit_is_like_not_having_it():
    net = jn.init(KEY, (2, 3, 1), output="sigmoid", initializer="uniform")
    (first, last), keep = net.layers, jnp.array([1.0, 1, 0])
    small = jn.MLP(
        [
            jn.Layer(first.weights[:, :2], first.bias[:2], "tanh"),
            jn.Layer(last.weights[:2], last.bias, "sigmoid"),
        ]
    )
    mask = jn.MLP([jn.Layer([keep] * 2, keep, "tanh"), jn.Layer(keep[:, None], [1], "sigmoid")])
    recipe = RECIPE.replace(clip_norm=0.05, optimizer="sgd", learning_rate=1.0)
    masked, narrow = (
        jn.sweep(recipe, XOR, 2, start=net, mask=mask),
        jn.sweep(recipe, XOR, 2, start=small),
    )
    for column in ("loss", "grad_norm"):
        assert_close(masked.runs[column].to_numpy(), narrow.runs[column].to_numpy(), 1e-5)
    assert masked.is_repeat.all()


@pytest.mark.parametrize("name", ["start", "mask"])
def test_one_that_doesnt_fit_is_refused(first, name):
    recipe, stack = first.recipe(0), jax.tree.map(jnp.ones_like, first.net([0, 1, 2]))
    with pytest.raises(ValueError, match=f"{name} is a stack of 3 networks, and there are 5 seeds"):
        jn.sweep(recipe, XOR, 5, **{name: stack})
    with pytest.raises(ValueError, match="stack of 3"):
        jn.train(recipe, XOR, KEY, **{name: stack})
    with pytest.raises((TypeError, ValueError), match=r"shaped like the network|jaxnet\.MLP"):
        jn.sweep(recipe, XOR, 3, **{name: {"out": jnp.ones(4)}})
    with pytest.raises(ValueError, match=f"{name} has nan"):
        jn.sweep(recipe, XOR, 3, **{name: jax.tree.map(lambda a: a * np.nan, stack)})


def test_a_mask_of_another_width_is_refused():
    mask = jax.tree.map(jnp.ones_like, jn.init(KEY, (2, 4, 1)))
    with pytest.raises(ValueError, match=r"mask\.layers\[0\]\.weights has the shape \(2, 4\)"):
        jn.sweep(RECIPE, XOR, mask=mask)
