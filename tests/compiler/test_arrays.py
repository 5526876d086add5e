"""Views, indexing, reductions and products against XLA. Whole numbers make every sum exact."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxnet as jn

RUNS = 19
WILD = np.array([0, 1, 2, 3, 4, 5, 6, -1, -2, -7, 40, 2**31 - 1, -(2**31), 2**30], np.int32)


def whole(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).integers(-9, 10, (RUNS, *shape)).astype(dtype)


def wild(*shape):
    return np.random.default_rng(1).choice(WILD, (RUNS, *shape))


@pytest.mark.parametrize("dtype", ["float32", "bool", "int8"])
def test_views(target, dtype):
    def function(x):
        zero = jnp.zeros((), dtype)
        return (
            x.transpose(2, 0, 1),
            [
                x.reshape(shape)
                for shape in ((48,), (6, 8), (4, 1, 12), (1, 2, 2, 3, 4, 1), (3, 16))
            ],
            x.T.reshape(2, 24),
            x[1:, ::2, 7:1:-3],
            jnp.flip(x, (0, 2)),
            lax.broadcast_in_dim(x[:, :1, 0], (2, 2, 3), (1, 2)),
            jnp.concatenate([x, x[:, :0], x[:, 1:]], axis=1),
            lax.pad(x[0], x[1, 1, 1], [(1, 2, 1), (-3, -2, 2)]),
            lax.pad(x[0], zero, [(-1, 0, 1), (-4, -1, 2)]),
            lax.pad(x[0], zero, [(-4, 3, 0), (0, -7, 0)]),
            lax.pad(x[0, :0], zero, [(1, 1, 0), (0, 0, 0)]),
            jnp.tril(x[0]),
            jnp.roll(x[0], 3),
        )

    target.check(function, whole(2, 3, 8, dtype=dtype))


def test_constants(target):
    table, marks = np.arange(5000, dtype=np.float32), np.arange(9) % 2 == 0
    key = jax.random.key(3)

    def function(i):
        picks = [jnp.asarray(each)[i] for each in (table, marks, np.int8([-3, 4, 5]))]
        return picks, jnp.eye(3), jnp.arange(4) * i, jnp.full(2, -jnp.inf), jax.random.bits(key)

    target.check(function, wild())


def test_slices_at_any_start(target):
    def function(x, i):
        return (
            lax.dynamic_slice(x, (i[0], i[1]), (2, 3)),
            lax.dynamic_slice(x, (i[0], i[1]), (4, 1), allow_negative_indices=False),
            lax.dynamic_slice(x, tuple(i.astype(np.uint8)), (1, 1)),
            lax.dynamic_update_slice(x, -x[:2, :2], (i[1], i[0])),
            lax.dynamic_update_slice(x + 1, x[:1], tuple(i.astype(np.uint32))),
        )

    target.check_sharing(function, whole(4, 5), wild(2))


@pytest.mark.parametrize("mode", ["clip", "fill", "promise_in_bounds"])
def test_gathers_at_any_index(target, mode):
    def function(x, i):
        get = {"mode": mode, "wrap_negative_indices": mode != "clip"}
        return (
            x.at[i].get(**get),
            x.at[:, i[0]].get(**get),
            x.at[i[0], i[1]].get(**get),
            x.at[i[0], 1:].get(**get),
            (x > 0).at[i].get(**get),
            jnp.take_along_axis(x[:2], i, axis=1, mode=mode),
            jax.vmap(lambda row, k: lax.dynamic_slice(row, (k,), (3,)))(x[:3], i[0]),
        )

    target.check_sharing(function, whole(5, 7), wild(2, 3))


@pytest.mark.parametrize("length", [1, 2, 5, 8, 16, 37])
def test_whole_rows_of_a_shared_table(target, length):
    table = np.arange(6 * length, dtype=np.float32).reshape(6, length)
    target.check(lambda x, i: x[i], table, wild(3), in_axes=(None, 0))


@pytest.mark.parametrize("mode", ["clip", "drop"])
@pytest.mark.slow
def test_scatters_at_any_index(target, mode):
    def function(x, i, new):
        return (
            x.at[i].add(new, mode=mode),
            x.at[:, i].max(new.T[:4], mode=mode),
            x.at[i[0]].set(new[0], mode=mode),
            x.at[i, i[::-1]].multiply(2, mode=mode),
            x.at[i[0], 1:3].min(-5, mode=mode),
            x[0, :1].at[i].add(1, mode=mode),
            jax.grad(lambda x: (x.at[i].get(mode="clip") * new).sum())(x),
            jax.vmap(lambda row, k: row.at[k].add(1, mode=mode))(x[:3], i),
        )

    target.check_sharing(function, whole(4, 5), wild(3), whole(3, 5, seed=1))


def test_reductions(target):
    def function(x):
        reductions = (jnp.sum, jnp.max, jnp.min, jnp.any, jnp.all)
        return (
            [f(x, axis) for f in reductions for axis in (None, 0, 2, (0, 2))],
            [f(x, axis) for f in (jnp.argmax, jnp.argmin) for axis in (None, 1)],
            (x * x).sum(1),
            x[0, 0, :4].prod(),
            x[:0].sum(0),
            x.astype(int).sum((1, 2)),
            jnp.cumsum(x[0], 1),
            lax.cummax(x[0], 0, reverse=True),
            lax.reduce_window(x[0], -np.inf, lax.max, (2, 3), (1, 2), "SAME", None, (1, 2)),
        )

    x = whole(2, 3, 11)
    x[0, 0, 1, 2], x[1, 1, 1, 1], x[2] = np.inf, -np.inf, 0
    target.check(function, x)


def test_nan_wins_a_maximum(target):
    x = np.where(np.eye(5, dtype=bool), np.nan, whole(5)[:5])
    target.check(lambda x: (x.max(), x.min(), x.argmax(), x.argmin()), x)


@pytest.mark.parametrize(
    "formula",
    [
        *("ik,kj->ij", "ki,jk->ij", "k,k->", "ik,k->i", "k,kj->j", "i,j->ij", "it,tj->ij"),
        *("bik,bkj->bij", "ibk,jkb->bji", "ikt,tkj->ij", "bk,bk->b", "bik,ktj->bitj", "iz,zj->ij"),
    ],
)
def test_products(target, formula):
    sizes = {"i": 7, "j": 11, "k": 5, "b": 3, "t": 2, "z": 0}
    left, right = (map(sizes.get, side) for side in formula.split("->")[0].split(","))
    target.check_sharing(
        lambda a, b: jnp.einsum(formula, a, b), whole(*left), whole(*right, seed=1)
    )


def test_products_of_other_types(target):
    def function(a, b):
        return a @ b, jnp.matmul(a, b, preferred_element_type=np.int32), a @ b.astype(float)

    target.check(function, whole(3, 4, dtype=np.int8) * 9, whole(4, 2, dtype=np.int8))


@pytest.mark.parametrize("terms", [128, 129, 300])
def test_every_term_of_a_long_sum_counts_once(target, terms):
    target.check(lambda x: (x.sum(), x.sum(0), x.T @ x), whole(terms, 2))


def test_a_long_sum_keeps_its_digits(target):
    def function(x):
        terms = jnp.broadcast_to(x, (1_000_003,))
        return terms.sum(), terms @ terms

    x = np.float32([0.1, 0.7])
    np.testing.assert_allclose(target(function, x), [1_000_003 * x, 1_000_003 * x**2], 1e-5)


def test_a_window_takes_its_first_value_once(target):
    target.check(lambda x: lax.reduce_window(x, 1.0, lax.add, (3,), (1,), "SAME"), whole(5))


def test_a_long_cumulative_sum_is_quick_and_keeps_its_digits():
    # Summing each window afresh would take hours.
    sums = jn.fuse(jnp.cumsum)(np.full((1, 2_000_000), 0.1, np.float32))
    np.testing.assert_allclose(sums[0], 0.1 * np.arange(1, 2_000_001), 1e-6)


def test_searching_a_sorted_array(target):
    def function(x):
        knots = jnp.array([-np.inf, -2, -0.0, 1, 3, np.nan])
        return jnp.searchsorted(knots, x), jnp.interp(x, knots[1:5], knots[1:5] ** 2)

    target.check(function, np.float32([-np.inf, -3, -2, -0.0, 0, 0.5, 9, np.nan]), tolerance=1e-6)


def test_long_chains_neither_overflow_the_stack_nor_explode(target):
    def function(x):
        chain = blurred = x
        for _ in range(600):
            chain = (chain + 1).T
        for _ in range(30):
            blurred = blurred[:, 1:] + blurred[:, :-1]
        return chain, blurred

    # XLA does explode, so NumPy is the reference.
    x = whole(2, 32, dtype=np.int32)
    np.testing.assert_equal([each[-1] for each in target(function, x)], function(x[-1]))
