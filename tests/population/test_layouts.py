"""Every fast layout against `train`, and against a GPU's compiler."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close, assert_equals_solo_runs, blobs

import jaxnet as jn
from jaxnet.population import jobs, programs, runner, tiling
from jaxnet.population.layouts import RowsLast, RunsLast, UnitsLast
from jaxnet.population.machine import Machine, accelerator

LAYOUTS = [UnitsLast(), RowsLast(), RunsLast()]
# These mix a row's units, and so would mix runs or rows if they were shown several.
CENTRED = jn.Activation(
    "centred", lambda z: jnp.tanh(z - z.mean()), lambda z: 1 / (1 + z @ z) + z * 0
)
DISTANCE = jn.Loss(
    "distance",
    lambda z, y: jnp.linalg.norm(z - y),
    lambda z, y: (z - y) / jnp.linalg.norm(z - y),
    output="softmax",
)


@pytest.fixture(params=LAYOUTS, ids=str)
def layout(request, monkeypatch):
    monkeypatch.setattr(jobs, "choose_tiling", lambda *_: tiling.Tiling(request.param, 4, 8))


def test_whole_batches_of_shared_rows_equal_vmap_of_train(layout):
    recipe, data = jn.Recipe(hidden=(17, 3, 17), epochs=15), blobs(75, inputs=6)
    result = jn.sweep(recipe, data, 6, record_at=range(15))
    runs = jax.vmap(lambda seed: jn.train(recipe, data, jax.random.key(seed)))(np.arange(6))
    assert_close((result.net(range(6)), result.curves["loss"]), tuple(runs), 1e-4)


def test_minibatches_of_uneven_weighted_folds_equal_solo_runs(layout):
    data = blobs(25, classes=3, weights=np.arange(25) % 4)
    recipe = jn.Recipe(
        hidden=(5,), loss="cross_entropy", epochs=6, batch_size=6, clip_norm=0.5, schedule="linear"
    )
    result = jn.sweep(recipe, data, [3, 2**32 - 1], {"weight_decay": [0, 0.5]}, folds=2)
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


def test_users_functions_see_one_run(layout):
    def largest(net):
        return abs(net.layers[0].weights).max()

    recipe = jn.Recipe(
        hidden=(4,), activation=CENTRED, loss=DISTANCE, optimizer=optax.lamb, epochs=9
    )
    grid = {"learning_rate": [0.01, 0.1]}
    result = jn.sweep(recipe, blobs(4, classes=4), 3, grid, record={"largest": largest})
    assert_equals_solo_runs(result, range(6))
    assert_close(result.curves["largest"][:, -1], jax.vmap(largest)(result.net(range(6))), 1e-6)


def assert_full_precision_for_cuda(*traced):
    text = "".join(each.lower(lowering_platforms=("cuda",)).as_text() for each in traced)
    products = re.findall(r"dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


def test_each_layout_lowers_for_cuda(layout, monkeypatch):
    seen = []
    monkeypatch.setattr(runner.Runner, "run", lambda self, *_: seen.extend(self.jobs))
    monkeypatch.setattr(programs.Program, "compiled", lambda self: None)
    jn.sweep(jn.Recipe(hidden=(9,), batch_size=10), blobs(30, inputs=6), 2)
    assert_full_precision_for_cuda(*(program.traced for program in seen[0].programs))


def test_train_lowers_for_cuda():
    assert_full_precision_for_cuda(jax.jit(jn.train).trace(jn.Recipe(batch_size=3), XOR, KEY))


class Device:
    def __init__(self, platform):
        self.platform = platform


@pytest.mark.parametrize(
    ("sizes", "batch_size", "shares_rows", "runs", "expected"),
    [
        ((2, 8, 1), 4, True, 4096, RunsLast),
        ((2, 40, 40, 1), 4, True, 256, UnitsLast),
        ((2, 16, 16, 1), 194, True, 256, RowsLast),
        ((20, 8, 1), 32, True, 256, RunsLast),
        ((20, 8, 1), 32, False, 256, UnitsLast),
        ((20, 8, 1), 1, False, 256, RunsLast),
        ((20, 8, 1), 128, False, 256, RowsLast),
        ((30, 64, 64, 1), 32, False, 128, UnitsLast),
        ((784, 256, 10), 128, False, 1, UnitsLast),
    ],
)
def test_the_tiling_follows_from_shapes_and_memory(sizes, batch_size, shares_rows, runs, expected):
    work = tiling.Workload(sizes, batch_size, 2000, runs, "float32", shares_rows)
    cpu = tiling.choose_tiling(work, Machine((Device("cpu"),), 2, 2**21, 1e-5, 3e10))
    assert type(cpu.layout) is expected
    assert cpu.size == 1 or cpu.size * work.run_bytes(batch_size) <= 2**21
    many = work._replace(runs=10**8)
    small, large = (
        tiling.choose_tiling(many, accelerator((Device("gpu"),), memory)).size
        for memory in (2**30, 2**36)
    )
    assert cpu.size < small < large
    assert small * work.run_bytes(batch_size) < 2**30 / 8
