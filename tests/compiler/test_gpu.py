"""What is particular to GPU kernels: barriers, the choice of mode, and the launch."""

import re

import emulator
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close
from jax.extend.mlir import ir

import jaxnet as jn
from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets import cpu, cuda, gpu

X = np.random.default_rng(0).integers(-3, 4, (3, 4, 4), np.int32)
BARRIER = "call void @llvm.nvvm.barrier0()"


def program(function, *arguments, in_lanes=False):
    signature = Signature.of(arguments, 0)
    return program_of(trace(function, signature), signature, in_lanes)


def mixing(x):
    return jax.lax.fori_loop(0, 3, lambda _, x: (x @ x.T)[::-1] % 7 + x[1, 2], x)


def is_right(kernel, function):
    shapes, expected = [jax.ShapeDtypeStruct(X.shape, X.dtype)], jax.vmap(function)(X)
    answers = (emulator.emulate(kernel, len(X), [X], shapes, seed)[0] for seed in range(4))
    return all(np.array_equal(answer, expected) for answer in answers)


@pytest.fixture
def launches(monkeypatch):
    return emulator.pretend_to_have_a_gpu(monkeypatch)


def test_removing_barriers_gives_wrong_answers(launches):
    kernel = gpu.block_kernel(program(mixing, X), threads=5)
    assert is_right(kernel, mixing)
    parts = kernel.text.split(BARRIER)
    without_each = [BARRIER.join(parts[:k]) + BARRIER.join(parts[k:]) for k in range(1, len(parts))]
    # The other barriers are redundant: next to another, or after the last write.
    assert sum(not is_right(kernel._replace(text=text), mixing) for text in without_each) >= 2
    assert not is_right(kernel._replace(text="".join(parts)), mixing)


def test_a_number_that_all_threads_read_is_not_overwritten_first(launches, monkeypatch):
    def function(x):
        return jax.lax.fori_loop(0, 3, lambda _, x: x + x[1, 2], x)

    kernel = gpu.block_kernel(program(function, X), threads=5)
    assert is_right(kernel, function)
    monkeypatch.setattr(
        gpu._BlockCode, "_has_pending_reads", property(lambda _: False, lambda *_: None), False
    )
    assert not is_right(gpu.block_kernel(program(function, X), threads=5), function)


@pytest.mark.parametrize(
    ("size", "mode", "threads"), [(4, "thread", 32), (15, "block", 64), (60, "block", 256)]
)
def test_the_mode_follows_from_the_program(size, mode, threads):
    kernel = gpu.kernel_for(program(mixing, np.zeros((1, size, size), np.int32)), emulator.H100)
    assert (kernel.mode, kernel.threads) == (mode, threads)


def test_long_unrolled_code_gets_a_block_though_it_fits_in_registers():
    def draws(x):
        return sum(jax.random.uniform(jax.random.key(x + k), (32,)) for k in range(5))

    assert gpu.kernel_for(program(draws, X[:, 0, 0]), emulator.H100).mode == "block"


def test_what_shared_memory_cannot_hold_goes_to_global_memory():
    large = program(mixing, np.zeros((1, 100, 100), np.int32))
    assert gpu.kernel_for(large, emulator.H100).spilled_bytes == 0
    kernel = gpu.kernel_for(large, gpu.GpuSpec(40, 2**16))
    assert 0 < kernel.shared_bytes <= 2**16 < kernel.shared_bytes + kernel.spilled_bytes
    assert ".nc." not in kernel.ptx().split("bar.sync", 1)[1], "that cache misses others' writes"
    with pytest.raises(NotImplementedError, match="on a GPU with 64 KB"):
        gpu.kernel_for(program(mixing, np.zeros((1, 999, 999), np.int32)), gpu.GpuSpec(40, 2**16))


@pytest.mark.parametrize("order", [1, -1])
def test_the_least_used_array_is_the_one_that_is_spilled(order):
    def function(x):
        def step(i, state):
            busy, idle = state[::order]
            return (busy * 3 + 1, idle.at[i].set(busy[i]))[::order]

        return jax.lax.fori_loop(0, 9, step, (x, jnp.tile(x, 2)[:960])[::order])

    kernel = gpu.block_kernel(program(function, np.zeros((1, 1024), np.int32)), 32, capacity=4096)
    assert (kernel.shared_bytes, kernel.spilled_bytes) == (4 * 1024, 4 * 960)


@pytest.mark.parametrize("terms", [129, 1000, 40_000])
@pytest.mark.slow
def test_a_sum_split_across_threads_has_the_bits_of_the_cpus(launches, terms):
    def function(x):
        return x.sum(), jnp.tanh(x).sum(0), x[:, 0] @ x

    x = np.random.default_rng(0).normal(size=(2, terms, 2)).astype(np.float32)
    kernel = gpu.block_kernel(program(function, x), threads=5)
    expected = cpu.CpuKernel(program(function, x, in_lanes=True), cpu.host())(x)
    np.testing.assert_equal(emulator.emulate(kernel, len(x), [x], expected, seed=0), expected)


@pytest.mark.parametrize(
    ("function", "iterations"),
    [
        (lambda x, i: x.sum(), 3),
        (lambda x, i: x.at[i].add(1).max(), 11),
        (lambda x, i: jax.vmap(lambda row, k: row.at[k].add(1))(x[:7], i).max(), 7),
    ],
)
def test_sums_and_scatters_are_split_across_threads(monkeypatch, function, iterations):
    counts, usual = [], gpu._BlockCode.parallel_for
    monkeypatch.setattr(
        gpu._BlockCode, "parallel_for", lambda c, *a: counts.append(np.prod(a[0])) or usual(c, *a)
    )
    gpu.block_kernel(
        program(function, np.zeros((1, 30, 11), np.float32), np.zeros((1, 7), int)), 32
    )
    assert iterations in counts


def test_the_launch_lowers_for_cuda_in_the_form_that_xla_parses():
    kernel = gpu.kernel_for(program(mixing, X), emulator.H100, "block")
    traced = jax.jit(lambda x: cuda._on_one_gpu(kernel, x)).trace(X)
    module = traced.lower(lowering_platforms=("cuda",)).compiler_ir("stablehlo")
    (call,) = module.body.operations[0].regions[0].blocks[0].operations[-1].operands
    attributes = call.owner.attributes
    assert attributes["call_target_name"].value == "__gpu$xla.gpu.ptx"
    config = ir.Attribute.parse(attributes["backend_config"].value, module.context)
    assert config["kernel_data"].value == kernel.ptx()
    assert re.search(rf"\.entry {config['name'].value}\(", kernel.ptx())
    sizes = [config[name].value for name in ("grid_x", "block_x", "shared_mem_bytes")]
    assert sizes == [len(X), kernel.threads, kernel.shared_bytes]
    assert [index.value for index in config["output_indices"]] == [1]


def test_fuse_launches_on_a_gpu(launches):
    def function(key, scale):
        return {"draw": jax.random.normal(key, (3,)) * scale, "key": jax.random.fold_in(key, 1)}

    keys = jax.random.split(KEY, 35)
    actual, expected = (f(function, (0, None))(keys, 2) for f in (jn.fuse, jax.vmap))
    assert_close(actual["draw"], expected["draw"], 1e-5)
    assert (actual["key"] == expected["key"]).all()
    assert [kernel.mode for kernel in launches] == ["thread"]


def test_fuse_never_reiterations_what_a_gpu_got_wrong(launches, monkeypatch):
    launch = cuda.launch
    monkeypatch.setattr(cuda, "launch", lambda *call: [launch(*call)[0].at[99].multiply(1.001)])
    many = jn.fuse(jnp.exp)
    for _ in range(2):
        with pytest.raises(NotImplementedError, match="other results on this GPU"):
            many(np.ones(100))


@pytest.mark.parametrize(
    ("code", "kind"), [("ILLEGAL_ADDRESS", RuntimeError), ("OUT_OF_MEMORY", cuda.GpuError)]
)
def test_xla_is_offered_a_failed_launch_only_if_the_gpu_still_works(
    launches, monkeypatch, code, kind
):
    def fail(*_):
        raise jax.errors.JaxRuntimeError(f"INTERNAL: CUDA_ERROR_{code}: it failed")

    signature = Signature.of((X,), 0)
    many = cuda.GpuLaunch(trace(jnp.negative, signature), signature, jax.devices()[:1], len(X))
    monkeypatch.setattr(cuda.Sharded, "__call__", fail)
    with pytest.raises(RuntimeError, match=code) as caught:
        many(X)
    assert (caught.type, "Restart" in str(caught.value)) == (kind, kind is RuntimeError)
