"""Sorting and what is built on it, against XLA."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

AWKWARD = np.float32([-np.inf, -2, -0.0, 0, 1, 1, 3, np.inf, np.nan, -np.nan])


def awkward(*shape, seed=0):
    return np.random.default_rng(seed).choice(AWKWARD, (19, *shape))


def test_ties_keep_their_order_and_nan_comes_last(target):
    def function(x):
        return jnp.sort(x).view(np.int32), jnp.argsort(x, 0, descending=True), jnp.sort(x[:0])

    target.check(function, awkward(3, 13))


def test_top_k(target):
    target.check(lambda x: (lax.top_k(x, 4), lax.top_k(x[0], 0)), awkward(2, 7))


@pytest.mark.slow
def test_every_length(target):
    lengths = (0, 1, 2, 3, 4, 5, 8, 9, 31, 32, 33, 300)
    x = np.random.default_rng(0).integers(-40, 40, (3, 300), np.int32)
    target.check(lambda x: [jnp.argsort(x[:length]) for length in lengths], x)


def test_the_network_sorts_all_zeros_and_ones(target):
    # A network that does so sorts everything of that length.
    bits = np.array(list(itertools.product([False, True], repeat=7)))
    np.testing.assert_array_equal(target(jnp.sort, bits), np.sort(bits))


@pytest.mark.slow
def test_several_keys_of_several_types(target):
    def function(a, b):
        keys = (a > 0, b, a, jnp.nan_to_num(b).astype(np.int8))
        return lax.sort(keys, 0, num_keys=2), lax.sort((a, a), num_keys=1), jnp.lexsort((a, b))

    target.check_sharing(function, awkward(6, 3), awkward(6, 3, seed=1))


@pytest.mark.slow
def test_what_is_built_on_sorting(target):
    def function(key):
        x = jax.random.randint(key, (12,), 0, 6).astype(float)
        return (
            jax.random.permutation(key, 50),
            jax.random.choice(key, 9, (4,), replace=False, p=jnp.arange(9.0) / 36),
            (jnp.median(x), jnp.quantile(x, 0.25), jnp.unique(x, size=7), jnp.partition(x, 3)),
            jax.grad(lambda x: jnp.sort(x) @ jnp.arange(12.0) + lax.top_k(x, 3)[0].sum())(x),
        )

    target.check(function, jax.random.split(jax.random.key(0), 19))
