"""Loops and branches against XLA, and state that is updated in place."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets import cpu

X = np.random.default_rng(0).integers(-9, 10, (19, 3, 3), np.int32)
COUNTS = np.arange(19, dtype=np.int32) % 7 - 1

STEPS = {
    "swap": lambda i, a, b: (b, a),
    "fibonacci": lambda i, a, b: (a + b, a),
    "transpose": lambda i, a, b: (a.T + b, b + a[::-1]),
    "broadcast": lambda i, a, b: (a - a[0], b + a[1, 1]),
    "product": lambda i, a, b: (a[:, :2] @ b[:2], b @ a),
    "one twice": lambda i, a, b: (a + i, a + i),
    "unchanged": lambda i, a, b: (a, b + a),
    "constant": lambda i, a, b: (jnp.ones_like(a), b + a),
    "write one": lambda i, a, b: (a.at[i % 3].set(b[0] + i), b + 1),
    "write and read": lambda i, a, b: (a.at[i % 3].add(a[0]), b + a),
    "write crossed": lambda i, a, b: (b.at[0].add(i), a.at[1].add(1)),
    "nested": lambda i, a, b: (lax.fori_loop(0, i, lambda _, a: a + b, a), b + 1),
    "nested, read after": lambda i, a, b: (lax.fori_loop(0, 2, lambda _, a: a * 2, a), b + a),
    "nested on a constant": lambda i, a, b: (a + lax.fori_loop(0, 2, lambda _, b: b + 1, b), b),
    "branch": lambda i, a, b: lax.cond(a[0, 0] > i, lambda: (b, a), lambda: (a - 1, b)),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.slow
def test_a_loops_carry(target, step):
    def function(a, b, count):
        return lax.fori_loop(0, count, lambda i, state: STEPS[step](i, *state), (a, b)), a + 1

    for in_axes in ((0, 0, 0), (0, 0, None), (None, 0, None), (None, None, 0)):
        given = [a if k == 0 else a[5] for a, k in zip((X, -X[::-1], COUNTS), in_axes, strict=True)]
        target.check(function, *given, in_axes=in_axes)


def test_a_condition_that_writes_leaves_the_carry_alone(target):
    def function(x, limit):
        return lax.while_loop(lambda x: x.at[0, 0].set(0).sum() < limit, lambda x: x + 1, x)

    target.check_sharing(function, X, COUNTS * 9)


def test_varying_propagates_through_the_carry(target):
    def function(x):
        zero = jnp.zeros(3, np.int32)
        return lax.fori_loop(0, 4, lambda _, s: (s[1], s[2], s[2] + x), (zero, zero, zero))[0]

    target.check(function, X[:, 0])


def test_what_a_skipped_loop_would_have_used_is_still_there(target):
    def function(x, count):
        squares = x * x
        return lax.fori_loop(0, count, lambda _, y: y @ squares, x) + squares

    target.check(function, X, 0, in_axes=(0, None))


def test_branches_at_any_index(target):
    def function(x, index):
        branches = [lambda: (x, 1), lambda: (x @ x, x.sum()), lambda: (jnp.ones_like(x), index)]
        return lax.switch(index, branches), lax.cond(index > 2, jnp.negative, jnp.transpose, x)

    target.check_sharing(function, X, COUNTS)


def test_scan_and_its_gradient(target):
    def loss(w, xs):
        last, outputs = lax.scan(
            lambda h, x: (jnp.tanh(w @ h + x), h.sum()), xs[0], xs, reverse=True
        )
        return last.sum() + (outputs**2).sum()

    target.check_sharing(jax.value_and_grad(loss, (0, 1)), X / 9, X[::-1] / 9, tolerance=1e-5)


def test_a_run_that_never_leaves_on_nan_harms_no_other(target):
    def halvings(x):
        return lax.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))

    target.check(halvings, np.float32([1e30, np.nan, 0, 3, -np.inf]))


@pytest.mark.parametrize(
    "name",
    [
        *("adabelief", "adadelta", "adafactor", "adagrad", "adamax", "adamw", "amsgrad", "lamb"),
        *("lars", "lion", "nadam", "novograd", "radam", "rmsprop", "yogi"),
    ],
)
@pytest.mark.slow
def test_optax_optimizers(target, name):
    optimizer = optax.chain(optax.clip_by_global_norm(3.0), getattr(optax, name)(0.01))

    def function(w):
        def step(_, state):
            gradient = jax.grad(lambda w: jnp.sum(jnp.sin(w) ** 2))(state[0])
            updates, moments = optimizer.update(gradient, state[1], state[0])
            return optax.apply_updates(state[0], updates), moments

        return lax.fori_loop(0, 8, step, (w, optimizer.init(w)))[0]

    target.check(function, X[:, :2] / 9 + 0.2, tolerance=1e-5)


def learn(q, i):
    """A step of Q-learning, which reads the table twice and then updates it."""
    state, after = i * 7 % len(q), i * 3 % len(q)
    return q.at[state, i % 4].add(1 + q[after].max() - q[state, i % 4] // 2)


def read_after(q, i):
    new = q.at[i % len(q)].set(i)
    return new.at[0].add(q[i * 5 % len(q)])


UPDATES = {
    "read first": lambda q, n: lax.fori_loop(0, 9, lambda i, q: learn(q, i + n), q),
    "read after": lambda q, n: lax.fori_loop(0, 9, lambda i, q: read_after(q, i + n), q),
    "swap rows": lambda q, n: lax.fori_loop(
        0, 9, lambda i, q: q.at[i].set(q[n]).at[n].set(q[i]), q
    ),
    "episodes": lambda q, n: lax.fori_loop(
        0, 3, lambda _, q: lax.fori_loop(0, n + q[1, 1] % 3, lambda i, q: learn(q, i), q), q
    ),
    "branch": lambda q, n: lax.fori_loop(
        0, n, lambda i, q: lax.cond(q[i, 0] % 2 == 0, learn, lambda q, _: q, q, i), q
    ),
}


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.slow
def test_a_table_that_is_updated_in_place(target, update):
    tables = np.random.default_rng(0).integers(-9, 10, (19, 11, 4), np.int32)
    target.check_sharing(UPDATES[update], tables, COUNTS)


@pytest.mark.parametrize("update", UPDATES)
def test_a_table_that_is_read_and_updated_is_never_copied(update):
    table = np.zeros((1, 1000, 4), np.int32)
    signature = Signature.of((table, COUNTS[:1]), 0)
    program = program_of(trace(UPDATES[update], signature), signature, in_lanes=True)
    kernel = cpu.CpuKernel(program, cpu.host())
    # There is no room for a second table.
    assert kernel.scratch_bytes < 1.5 * table.nbytes * kernel.processor.lanes
