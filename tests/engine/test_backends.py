"""Both backends against `train`, and the choice between them."""

import gc
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close, assert_equals_solo_runs, blobs, workload

import jaxnet as jn
from jaxnet.compiler.targets import cuda, gpu, sharding
from jaxnet.engine import backends, programs, tiling
from jaxnet.engine.machine import Machine, accelerator

# These mix a row's units, and so would mix runs or rows if they were shown several.
CENTRED = jn.Activation(
    "centred", lambda z: jnp.tanh(z - z.mean()), lambda z: 1 / (1 + z @ z) + z * 0, check=False
)
DISTANCE = jn.Loss(
    "distance",
    lambda z, y: jnp.linalg.norm(z - y),
    lambda z, y: (z - y) / jnp.linalg.norm(z - y),
    output="softmax",
)


def test_whole_batches_of_shared_rows_equal_vmap_of_train(backend):
    recipe, data = jn.Recipe(hidden=(17, 3, 17), epochs=15), blobs(75, inputs=6)
    result = jn.sweep(recipe, data, 6, record_at=range(15), backend=backend)
    runs = jax.vmap(lambda seed: jn.train(recipe, data, jax.random.key(seed)))(np.arange(6))
    assert_close((result.net(range(6)), result.curves["loss"]), tuple(runs), 1e-4)


@pytest.mark.slow
def test_minibatches_of_uneven_weighted_folds_equal_solo_runs(backend):
    data = blobs(25, classes=3, weights=np.arange(25) % 4)
    recipe = jn.Recipe(
        hidden=(5,), loss="cross_entropy", epochs=6, batch_size=6, clip_norm=0.5, schedule="linear"
    )
    result = jn.sweep(
        recipe, data, [3, 2**32 - 1], {"weight_decay": [0, 0.5]}, folds=2, backend=backend
    )
    assert_equals_solo_runs(result, range(8))
    for row in (0, 7):
        net, run = result.net(row), result.runs.iloc[row]
        train, test = (data.take(rows) for rows in jn.make_folds(data, 2)[int(run["fold"])])
        loss, gradients = jn.backprop(net, train.x, train.y, recipe.loss, train.weights)
        expected = {
            "loss": loss,
            "grad_norm": optax.tree.norm(gradients),
            "accuracy": np.average(jn.predict(net, train.x) == train.y, weights=train.weights),
            "test_loss": jn.loss(net, test.x, test.y, recipe.loss, test.weights),
            "test_accuracy": np.average(jn.predict(net, test.x) == test.y, weights=test.weights),
        }
        np.testing.assert_allclose(run[list(expected)].tolist(), list(expected.values()), 1e-4)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.slow
def test_large_batches_are_summed_in_chunks_that_use_each_row_once(shuffle):
    data = blobs(173, weights=np.arange(173) % 5)
    recipe = jn.Recipe(hidden=(4,), optimizer="sgd", epochs=3, batch_size=67, shuffle=shuffle)
    result = jn.sweep(recipe, data, 2, {"batch_size": [67, None]}, folds=3, backend="kernel")
    assert_equals_solo_runs(result, [1, 2, 6, 11], 1e-5)


@pytest.mark.slow
def test_users_functions_see_one_run(backend):
    def largest(net):
        return abs(net.layers[0].weights).max()

    recipe = jn.Recipe(
        hidden=(4,), activation=CENTRED, loss=DISTANCE, optimizer=optax.lamb, epochs=9
    )
    grid = {"learning_rate": [0.01, 0.1]}
    result = jn.sweep(
        recipe, blobs(4, classes=4), 3, grid, record={"largest": largest}, backend=backend
    )
    assert_equals_solo_runs(result, range(6))
    assert_close(result.curves["largest"][:, -1], jax.vmap(largest)(result.net(range(6))), 1e-6)


def assert_full_precision_for_cuda(*traced):
    text = "".join(each.lower(lowering_platforms=("cuda",)).as_text() for each in traced)
    products = re.findall(r"dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


@pytest.mark.slow
def test_the_xla_back_end_lowers_for_cuda():
    recipe = jn.Recipe(hidden=(9,), batch_size=10, epochs=0, optimizer=optax.contrib.muon)
    record = {"overlap": lambda net: (net.layers[0].weights @ net.layers[1].weights).sum()}
    jn.sweep(recipe, blobs(30, inputs=6), 2, record=record, backend="xla")
    assert_full_precision_for_cuda(*(program.traced for program in programs._latest[-1]))


def test_train_lowers_for_cuda():
    recipe = jn.Recipe(batch_size=3, optimizer=optax.contrib.muon)
    assert_full_precision_for_cuda(jax.jit(lambda key: jn.train(recipe, XOR, key)).trace(KEY))


def test_xla_knows_the_options_that_make_a_gpu_repeat():
    assert jax.jit(jnp.negative).lower(1.0).compile(sharding._OPTIONS["gpu"])(1.0) == -1


def test_a_first_sweep_compiles_nothing_with_xla(compilations):
    recipe = jn.Recipe(hidden=(7, 3), epochs=5, batch_size=3, schedule="cosine", clip_norm=1)
    result = jn.sweep(recipe, blobs(11), 3, folds=2, keep_best=True, devices="cpu")
    assert result.environment["backend"] == "kernel"
    assert not compilations


def test_float32_stays_on_the_kernel_with_the_x64_switch_on(x64):
    recipe = jn.Recipe(epochs=5, batch_size=3, schedule="warmup_cosine", weight_decay=0.1)
    result = jn.sweep(recipe, XOR, 2, backend="kernel")
    assert_equals_solo_runs(result, [1])


def test_what_a_kernel_lacks_goes_to_xla_with_the_reason():
    call = {"recipe": jn.Recipe(epochs=2), "data": XOR, "seeds": 2, "devices": "cpu"}
    call["record"] = {"sum": lambda net: jnp.fft.rfft(net.layers[0].weights[0])[0].real}
    result = jn.sweep(**call)
    assert result.environment["backend"].startswith("xla (")
    assert "the operation fft" in result.environment["backend"]
    total = float(result.net(1).layers[0].weights[0].sum())
    assert result.curves["sum"][1, -1] == pytest.approx(total, abs=1e-5)
    with pytest.raises(NotImplementedError, match="fft"):
        jn.sweep(**call, backend="kernel")


@pytest.mark.slow
@pytest.mark.parametrize(("size", "backend"), [(4, "kernel"), (64, "xla (large factorizations)")])
def test_a_large_factorization_goes_to_xla(size, backend):
    def run(key):
        return {"trace": jnp.linalg.cholesky(jnp.eye(size) + jax.random.uniform(key)).trace()}

    assert jn.sweep(run, seeds=16, devices="cpu").environment["backend"] == backend


@pytest.mark.slow
def test_one_sweep_can_use_both(x64):
    grid = {"dtype": ["float32", "float64"]}
    result = jn.sweep(jn.Recipe(hidden=(), epochs=2), XOR, 1, grid, devices="cpu")
    assert result.environment["backend"] == "kernel, xla (float64)"
    assert_equals_solo_runs(result, [0, 1])


@pytest.mark.slow
def test_any_number_of_epochs_shares_one_program(builds, backend):
    recipe = jn.Recipe(hidden=(2, 2), schedule="linear")
    result = jn.sweep(recipe, XOR, 2, {"epochs": range(1, 41)}, backend=backend)
    assert len(builds) == 3
    assert_equals_solo_runs(result, [13, 79])


@pytest.mark.slow
def test_programs_are_freed_once_used(monkeypatch):
    alive, call = [], backends._KernelExecutable.__call__

    def count_and_call(self, *arguments):
        alive.append(sum(each.advance.is_compiled for each in list(programs._alive.values())))
        return call(self, *arguments)

    monkeypatch.setattr(programs, "_latest", programs.collections.deque(maxlen=1))
    monkeypatch.setattr(programs, "_alive", type(programs._alive)())
    monkeypatch.setattr(backends._KernelExecutable, "__call__", count_and_call)
    monkeypatch.setattr("jaxnet.engine.queue._GROUPS_AHEAD", 1)
    monkeypatch.setattr("jaxnet.engine.queue._KERNELS_AHEAD", 1)
    monkeypatch.setattr("jaxnet.engine.machine.count_cores", lambda: 1)
    gc.disable()
    try:
        jn.sweep(jn.Recipe(epochs=1), XOR, 1, {"hidden": range(1, 9)}, devices="cpu")
    finally:
        gc.enable()
    assert max(alive) <= 4
    assert len(programs._alive) == 1


CPU = Machine(tuple(jax.devices("cpu")[:1]), 2, 2**21, 1e-5, 3e10)


@pytest.mark.parametrize(
    ("sizes", "batch_size", "steps", "runs", "reason"),
    [
        ((2, 8, 1), 4, 2000, 1, None),
        ((2, 8, 1), 4, 10**7, 1, None),
        ((2, 16, 16, 1), 194, 2000, 1, None),
        ((30, 64, 64, 1), 32, 280, 128, None),
        ((30, 64, 64, 1), 32, 7000, 1, None),
        ((784, 256, 10), 128, 80, 1000, None),
        ((784, 256, 10), 128, 80, 1, "very few runs"),
    ],
)
def test_the_back_end_follows_from_shapes_and_counts(sizes, batch_size, steps, runs, reason):
    work = workload(sizes, batch_size, steps, runs)
    assert tiling.why_xla_is_better(work, tiling.kernel_tiling(work, CPU), CPU) == reason


@pytest.mark.parametrize("runs", [33, 1000, 4096, 10**6])
def test_a_kernels_tiles_keep_every_core_busy(runs):
    size = tiling.kernel_tiling(workload((2, 8, 1), 4, 2000, runs), CPU).size
    assert size < runs
    assert -(-runs // (size * CPU.cores)) * size * CPU.cores <= 1.05 * runs + 64


class GpuSpec:
    platform = "gpu"


@pytest.mark.parametrize("runs", [33, 1025, 8449, 70_000, 10**6 + 1])
@pytest.mark.parametrize("tiling_for", [tiling.kernel_tiling, tiling.xla_tiling])
def test_a_gpu_trains_few_spare_runs(runs, tiling_for, monkeypatch):
    monkeypatch.setattr(cuda, "spec_of", lambda devices: gpu.GpuSpec(132, 2**17))
    size = tiling_for(workload((8, 50, 1), 32, 2000, runs), accelerator((GpuSpec(),), 2**34)).size
    assert runs + -runs % size <= 1.04 * runs


def test_xlas_tiles_follow_from_memory():
    work = workload((30, 64, 64, 1), 32, 2000, 10**8)
    small, large = (
        tiling.xla_tiling(work, accelerator((GpuSpec(),), memory)).size for memory in (2**30, 2**36)
    )
    cpu = tiling.xla_tiling(work, CPU).size
    assert cpu < small < large
    assert cpu * work.cost.run_bytes <= CPU.tile_bytes
    assert small * work.cost.run_bytes < 2**30 / 8
