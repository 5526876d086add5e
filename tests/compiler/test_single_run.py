"""One run at a time, on arrays long enough to fill vectors and to leave ragged ends."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxnet.compiler.cost import Cost
from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets import cpu

FUNCTIONS = {
    "products": lambda a: (a @ a.T, a.T @ a, (jnp.tanh(a) @ a.T).T, a @ a[0], a[:, 0] @ a),
    "reductions": lambda a: (a.sum(0), a.sum(1), a.max(1), a.argmin(0), jnp.exp(a).sum()),
    "views": lambda a: (a.T + 1, a[::-1, ::2], a.ravel() * 2, jnp.pad(a, 3), jnp.tile(a, 2)),
    "sorts": lambda a: (jnp.sort(a, 0), jnp.argsort(a.round(), 1)),
    "indexing": lambda a: (a[a.argmax(0) // 2], a.at[a.argmin(0) // 2].add(a[0][None])),
    "convolutions": jax.grad(lambda a: (lax.conv(a[None], a[..., None], (1,), "SAME") ** 2).sum()),
}


def kernel(function, x, in_lanes, processor):
    signature = Signature.of((x,), 0)
    return cpu.CpuKernel(program_of(trace(function, signature), signature, in_lanes), processor)


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(32, 64), (37, 83), (130, 3), (5, 17)])
@pytest.mark.parametrize("lanes", [8, 16])
def test_it_gives_the_same_bits_as_a_run_in_each_lane(name, shape, lanes):
    if name == "convolutions":
        shape = shape[:1] * 2
    x = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)
    processor = cpu.host()._replace(lanes=lanes)
    chex.assert_trees_all_equal(*(kernel(FUNCTIONS[name], x, k, processor)(x) for k in (0, 1)))


def test_a_layers_gradient_needs_no_gather():
    def loss(weights):
        return jnp.tanh(jnp.tanh(weights[:32] @ weights) @ weights).sum()

    x = np.random.default_rng(0).normal(size=(2, 40, 40)).astype(np.float32) / 8
    compiled = kernel(jax.grad(loss), x, False, cpu.host())
    assert not re.search("call .*masked.gather", compiled.text)
    np.testing.assert_allclose(compiled(x)[0], jax.vmap(jax.grad(loss))(x), atol=1e-5)


def test_a_reduction_may_combine_with_arrays():
    def function(a):
        return lax.reduce(a, 0.0, lambda x, y: jnp.stack([x, y]).max(), (0,))

    x = np.random.default_rng(0).uniform(size=(2, 3, 20)).astype(np.float32)
    np.testing.assert_array_equal(kernel(function, x, False, cpu.host())(x)[0], x.max(1))


@pytest.mark.parametrize(
    ("side", "runs", "at_once"),
    [(4, 1000, 16), (4, 2, 1), (32, 1000, 16), (32, 8, 1), (200, 1000, 1)],
)
def test_few_runs_and_large_arrays_go_one_at_a_time(side, runs, at_once):
    jaxpr = jax.make_jaxpr(lambda a: lax.fori_loop(0, 99, lambda _, a: a @ a, a))(jnp.eye(side))
    assert Cost.of_whole_run(jaxpr).runs_at_once(runs, lanes=16, cores=2) == at_once
