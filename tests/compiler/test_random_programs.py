"""Programs made up at random agree with `vmap`. Set PROGRAMS to try more of them.

They work on integers, which wrap alike in any order, so the two must agree exactly.
"""

import math
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax


def fitted(x, shape):
    """Any array, made to have this shape."""
    size = math.prod(shape)
    return jnp.tile(x.ravel(), -(-size // x.size))[:size].reshape(shape)


def shape_from(rng):
    return tuple(rng.choice([1, 2, 3, 4, 5, 8]) for _ in range(rng.randint(0, 3)))


def as_matrix(x):
    return x.reshape(-1, x.shape[-1]) if x.ndim else x.reshape(1, 1)


def binary(rng, x, y):
    function = rng.choice([lax.add, lax.sub, lax.mul, lax.max, lax.bitwise_xor, lax.div, lax.rem])
    # XLA's compiler can crash on folding a division by 0 or -1. Those have tests of their own.
    return function(x, fitted((y & 7) + 1 if function in (lax.div, lax.rem) else y, x.shape))


def in_floats(rng, x, y):
    a, b = (as_matrix(each % 7).astype(np.float32) for each in (x, y))
    return (a * 3 + jnp.floor(jnp.tanh(a) * 2 + 0.25) - b.sum() * a).astype(np.int32)


def product(rng, x, y):
    x = as_matrix(x)
    return x @ fitted(y, (rng.choice([1, 3, 9]), x.shape[1])).T


def reduction(rng, x, y):
    axis = rng.choice([None, *range(x.ndim)])
    return rng.choice([jnp.sum, jnp.max, jnp.argmin, jnp.cumsum])(x, axis)


def padded(rng, x, y):
    edges = [(rng.randint(0, 2), rng.randint(-(n > 1), 1), rng.randint(0, 1)) for n in x.shape]
    return lax.pad(x, y.ravel()[0], edges)


def window(rng, x, y):
    sizes = [rng.randint(1, n) for n in x.shape]
    return lax.dynamic_slice(x, list(fitted(y, (x.ndim,)) % 9 - 2), sizes)


def overwritten(rng, x, y):
    update = fitted(y, [rng.randint(1, n) for n in x.shape])
    return lax.dynamic_update_slice(x, update, list(fitted(y, (x.ndim,)) % 9 - 2))


def ordered(rng, x, y):
    x = as_matrix(x)
    if rng.random() < 0.3:
        return rng.choice(lax.top_k(x, rng.randint(1, x.shape[1])))
    return rng.choice(lax.sort_key_val(x % 5, fitted(y, x.shape), rng.randint(0, 1)))


def convolved(rng, x, y):
    x, (stride, spacing, width) = as_matrix(x)[None], (rng.randint(1, 3) for _ in range(3))
    groups = rng.choice([1, x.shape[1]])
    filters = fitted(y, (2 * groups, x.shape[1] // groups, width))
    return lax.conv_general_dilated(x, filters, [stride], [(2, 1)], [spacing], None, None, groups)


def pooled(rng, x, y):
    sizes, strides = ([rng.randint(1, 3) for _ in range(2)] for _ in range(2))
    largest, pull_back = jax.vjp(
        lambda x: lax.reduce_window(x, -np.inf, lax.max, sizes, strides, "SAME"),
        as_matrix(x % 7).astype(np.float32),
    )
    return pull_back(largest + fitted(y % 7, largest.shape))[0].astype(np.int32)


def factored(rng, x, y):
    """Each way leads back to whole numbers, to which it is rounded."""
    a, b = (fitted(each % 5, (3, 3)).astype(np.float32) for each in (x, y))
    a = a @ a.T + jnp.eye(3)
    ways = [
        lambda: jnp.linalg.solve(a, a @ b),
        lambda: jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(a), a @ b),
        lambda: jnp.matmul(*jnp.linalg.qr(b)),
        lambda: jnp.linalg.eigvalsh(a).sum(),
        lambda: (jnp.linalg.svdvals(b) ** 2).sum(),
        lambda: jnp.exp(lax.lgamma(b + 1)),
    ]
    return rng.choice(ways)().round().astype(np.int32)


def read_and_updated(rng, x, y):
    x, (i, j) = as_matrix(x), fitted(y, (2,)) % 5
    return x.at[i].set(x[j] + 1).at[j].add(x[i])


OPERATIONS = [
    *(binary, binary, binary, in_floats, product, reduction, padded, window, overwritten),
    *(ordered, convolved, pooled, factored, read_and_updated),
    lambda rng, x, y: jnp.where(fitted(y, x.shape) > 0, x, rng.randint(-3, 3)),
    lambda rng, x, y: x.transpose(rng.sample(range(x.ndim), x.ndim)),
    lambda rng, x, y: jnp.flip(x),
    lambda rng, x, y: fitted(x, shape_from(rng)),
    lambda rng, x, y: x[..., None] + y.ravel()[:3],
    lambda rng, x, y: as_matrix(x)[:: rng.randint(1, 2), -rng.randint(1, 3) :],
    lambda rng, x, y: jnp.concatenate([x.ravel(), y.ravel()]),
    lambda rng, x, y: as_matrix(x)[y.ravel()[:4] % 11 - 3],
    lambda rng, x, y: as_matrix(x).at[y.ravel()[:4] % 11 - 3].add(y.ravel()[0]),
]


def run(steps, pool):
    """Each step adds to the pool an array made from those already in it."""
    pool = list(pool)
    for kind, seed, inner in steps:
        rng = random.Random(seed)
        x, y = rng.choice(pool[-3:]), rng.choice(pool)
        if inner is None:
            made = OPERATIONS[kind % len(OPERATIONS)](rng, x, y)
            pool.append(made if made.size <= 150 and made.ndim < 5 else made.ravel()[:40])
        else:
            pool += nested(kind, seed, inner, pool, (x, y))
    return pool


def nested(kind, seed, inner, pool, state):
    def body(state, steps=inner):
        rng, made = random.Random(seed), run(steps, [*pool, *state])
        candidates = made[len(pool) :]
        return tuple(fitted(rng.choice(candidates[-3:]), each.shape) for each in state)

    number = random.Random(seed + 1).choice(pool).ravel()[0] % 4
    match kind % 4:
        case 0:
            return lax.fori_loop(0, 3, lambda _, state: body(state), state)
        case 1:
            return lax.fori_loop(0, number, lambda _, state: body(state), state)
        case 2:
            last, outputs = lax.scan(lambda state, _: (body(state), state[0]), state, length=2)
            return (*last, outputs)
    return lax.switch(number, [body, lambda state: body(state, inner[::-1]), lambda s: s], state)


def programs(depth):
    inner = st.none() if depth == 0 else st.one_of(st.none(), st.none(), programs(depth - 1))
    step = st.tuples(st.sampled_from(range(2 * len(OPERATIONS))), st.integers(0, 2**16), inner)
    return st.lists(step, min_size=2 + depth, max_size=3 + 2 * depth)


@settings(max_examples=int(os.environ.get("PROGRAMS", "15")))
@given(steps=programs(2), seed=st.integers(0, 2**16))
def test_random_programs_agree_with_vmap(target, steps, seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    in_axes, runs = (0, rng.choice([0, None]), None), rng.choice([1, 5, 19])
    arguments = [
        numbers.integers(-20, 20, (runs,) * (axis == 0) + shape_from(rng), np.int32)
        for axis in in_axes
    ]
    target.check(lambda *pool: run(steps, pool)[-4:], *arguments, in_axes=in_axes)
