import platform

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, XOR, assert_close, blobs

import jaxnet as jn
from jaxnet.compiler import code
from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets import cpu, llvm

RECIPE = jn.Recipe(hidden=(5, 9), loss="cross_entropy", epochs=4, batch_size=7, clip_norm=1)
DATA = blobs(20, classes=3)
X = np.arange(12, dtype=np.float32).reshape(4, 3)


def train(seed, scale):
    return jn.train(RECIPE.replace(init_scale=scale), DATA, jax.random.key(seed))


def test_train_fuses(target):
    target.check(train, np.arange(5), 1.0, in_axes=(0, None), tolerance=1e-4)


def test_a_run_is_the_same_to_the_bit_in_any_lane_beside_any_neighbours():
    many, random = jn.fuse(train), np.random.default_rng(0)
    alone = jax.device_get(many(np.array([7]), np.ones(1)))
    for lane in range(35):
        seeds = random.integers(0, 100, lane + 1 + lane % 3)
        scales = random.choice([np.nan, np.inf, 1e30, 0, 1], len(seeds))
        seeds[lane], scales[lane] = 7, 1
        among = jax.device_get(many(seeds, scales))
        chex.assert_trees_all_equal(jax.tree.map(lambda a, k=lane: a[k : k + 1], among), alone)


def kernel_of_train(processor):
    signature = Signature.of((np.arange(3), np.ones(3)), 0)
    return cpu.CpuKernel(program_of(trace(train, signature), signature, True), processor)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs AVX2")
@pytest.mark.parametrize(("lanes", "registers"), [(8, 16), (16, 8), (32, 16)])
@pytest.mark.slow
def test_every_width_of_vector_gives_the_same_bits(lanes, registers):
    avx2 = llvm.Processor(cpu.host().triple, "haswell", "", lanes, registers)
    seeds, scales = np.arange(37, dtype=np.int32), np.ones(37, np.float32)
    expected = jax.tree.leaves(jax.device_get(jn.fuse(train)(seeds, scales)))
    chex.assert_trees_all_equal(kernel_of_train(avx2)(seeds, scales), expected)


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_kernels_compile_for_arm(triple):
    kernel = kernel_of_train(llvm.Processor(triple, "generic", "+neon", 8, 16))
    text = llvm.assembly(kernel.text, kernel.processor)
    assert "fmla" in text
    assert "FPCR" in text
    assert text.count("\tbl\t") == 1, "it calls its body, and no library"


def test_pytrees_keywords_keys_and_python_numbers():
    def function(tree, factor, *, key):
        return {"sum": tree["a"] * factor + tree["b"][0], "key": jax.random.split(key), "no": None}

    in_axes = [{"a": 0, "b": None}, None]
    arguments, keys = ({"a": X, "b": [np.float64(2)]}, 3), jax.random.split(KEY, 4)
    actual = jn.fuse(function, in_axes)(*arguments, key=keys)
    expected = jax.vmap(function, tuple(in_axes))(*arguments, key=keys)
    assert isinstance(actual["sum"], jax.Array)
    chex.assert_trees_all_equal(actual, expected, strict=True)


def test_the_gradient_for_an_integer_is_empty():
    slope, nothing = jn.fuse(jax.grad(lambda x, n: x * n, (0, 1), allow_int=True))(
        X[0], np.arange(3)
    )
    assert (slope.tolist(), nothing.dtype) == ([0, 1, 2], jax.dtypes.float0)


@pytest.mark.parametrize("runs", [0, 1, 16, 17, 1000])
def test_any_number_of_runs_uses_one_trace_and_no_xla(runs, compilations):
    traces = []
    many = jn.fuse(lambda x: traces.append(x) or (x * 2, 5))
    many(X)
    x = np.arange(runs * 6.0).reshape(runs, 6)[::-1, ::2]
    doubled, fives = jax.device_get(many(x))
    assert (doubled.tolist(), fives.tolist()) == ((2 * x).tolist(), [5] * runs)
    assert (len(traces), compilations) == (1, [])


def test_large_arrays_are_not_on_the_stack():
    recipe = jn.Recipe(hidden=(400, 400), optimizer="sgd", epochs=2)
    runs = jn.fuse(lambda key: jn.train(recipe, XOR, key).losses)(jax.random.split(KEY, 2))
    assert_close(runs[1], jn.train(recipe, XOR, jax.random.split(KEY, 2)[1]).losses, 1e-4)


def test_a_scans_outputs_are_written_in_place():
    def function(x):
        return jax.lax.scan(lambda x, _: (x + 1, x), x, length=300_000)[1][-1]

    # Copying them at every step would take hours.
    assert jn.fuse(function)(np.zeros(1)).tolist() == [299_999]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (jnp.fft.rfft, "fft"),
        (lambda x: jnp.linalg.eigvals(jnp.diag(x)), "custom_call"),
        (lambda x: jax.debug.print("{}", x) or x, "callback|token"),
        (lambda x: x.astype(jnp.bfloat16), "bf16"),
        (lambda x: jnp.dot(x, x, preferred_element_type=int), "from float32 to int32"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x.view(np.uint8), "bitcast_convert"),
        (lambda x: jax.lax.reduce_precision(x, 5, 10), "reduce_precision"),
        (lambda x: jnp.cumsum(jnp.broadcast_to(x, (2**30, 3)), 1)[x.argmax()], "shape"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_it_lacks_is_named(function, name):
    with pytest.raises(NotImplementedError, match=name):
        jn.fuse(function)(X)


@pytest.mark.parametrize("backend", ["kernel", "auto"])
def test_a_failed_check_raises_the_librarys_own_error(backend):
    def complain(x):
        raise ValueError("not positive")

    def checked(x):
        return jax.lax.cond(
            x.min() > 0,
            lambda: x,
            lambda: jax.pure_callback(complain, x, x, vmap_method="sequential"),
        )

    many = jn.fuse(checked, backend=backend)
    np.testing.assert_array_equal(many(np.ones((4, 3))), 1)
    with pytest.raises(Exception, match="not positive"):
        many(-np.ones((4, 3))).block_until_ready()


def test_arrays_beyond_the_free_memory_are_refused(monkeypatch):
    monkeypatch.setattr("jaxnet.system.memory.available_memory", lambda: 2**24)
    with pytest.raises(NotImplementedError, match="of arrays for each core"):
        jn.fuse(lambda x: jnp.sort(jnp.tile(x, 2**21))[9])(X)


def test_an_enormous_program_is_refused(monkeypatch):
    monkeypatch.setattr(code, "MAX_INSTRUCTIONS", 100)
    with pytest.raises(NotImplementedError, match="100 instructions"):
        jn.fuse(train)(np.arange(2), np.ones(2))
    with pytest.warns(UserWarning, match="write that loop with jax.lax.scan"):
        unrolled = jn.fuse(lambda x: sum(jnp.sin(x + k) for k in range(9)), backend="auto")(X)
    np.testing.assert_allclose(unrolled, sum(np.sin(X + k) for k in range(9)), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jn.fuse(3), "function of one run"),
        (lambda: jn.fuse(abs, 1), "0 or None"),
        (lambda: jn.fuse(abs, None)(X), "axis of runs"),
        (lambda: jn.fuse(abs)(1.0), r"shapes are \(\)"),
        (lambda: jn.fuse(jnp.add)(X, X[:2]), r"\(4, 3\), \(2, 3\)"),
        (lambda: jn.fuse(jnp.add, (0, 0, None))(X, X), "doesn't fit"),
        (lambda: jn.fuse(abs)("text"), "text"),
        (lambda: jax.jit(jn.fuse(abs))(X), "concrete arrays"),
        (lambda: jax.grad(lambda a: jn.fuse(lambda x: x * a)(X).sum())(1.0), "concrete arrays"),
        (lambda: jax.jit(lambda a: jn.fuse(lambda x: x * a)(X))(1.0), "concrete arrays"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_kernel_checks_the_arrays_that_it_is_given():
    kernel = kernel_of_train(cpu.host())
    with pytest.raises(TypeError, match="expected float32"):
        kernel(np.arange(3, dtype=np.int32), np.ones(2, np.float32))


@pytest.mark.parametrize("backend", ["auto", "xla"])
def test_other_backends_run_what_a_kernel_cannot(backend):
    def spectrum(signal):
        return abs(jnp.fft.rfft(signal))

    signals, many = np.eye(3, 4, dtype=np.float32), jn.fuse(spectrum, backend=backend)
    for call in (many, many, jax.jit(many)):
        np.testing.assert_allclose(call(signals), abs(np.fft.rfft(signals)), atol=1e-6)


@pytest.mark.parametrize("runs", [0, 1, 7, 200])
def test_xla_splits_any_number_of_runs(runs):
    def function(key, scale):
        return jax.random.split(key), scale * jax.random.bits(key, (3,), np.uint8)

    keys = jax.random.split(KEY, runs)
    actual = jn.fuse(function, (0, None), backend="xla")(keys, 3)
    chex.assert_trees_all_equal(actual, jax.vmap(function, (0, None))(keys, 3), strict=True)


@pytest.mark.parametrize("backend", ["auto", "xla"])
def test_other_backends_can_be_differentiated(backend):
    def total(a):
        return jn.fuse(lambda x: x * a, backend=backend)(X).sum()

    assert jax.grad(total)(1.0) == jax.jit(jax.grad(total))(1.0) == X.sum()


@pytest.mark.parametrize(("size", "kernels"), [(4, 1), (64, 0)])
def test_auto_leaves_a_large_factorization_to_xla(size, kernels, monkeypatch):
    made, kernel = [], cpu.CpuKernel
    monkeypatch.setattr(cpu, "CpuKernel", lambda *given: made.append(1) or kernel(*given))
    many = jn.fuse(lambda x: jnp.linalg.cholesky(x * jnp.eye(size)).trace(), backend="auto")
    assert (many(np.array([1.0, 4])).tolist(), len(made)) == ([size, 2 * size], kernels)
