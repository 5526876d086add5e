"""Users' models, tasks and optimizers that a recipe could silently train as something else."""

import dataclasses
import functools
import tracemalloc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, XOR, assert_close, run_python

import jaxnet as jn

LINE = jn.Model(lambda key: jnp.zeros((1, 1)), lambda w, x: x @ w)
TWICE = jn.Dataset([[1.0], [2.0]], [[2.0], [4.0]])
NOW = {"scale": 1.0}


def times_scale(h, *_):
    return h * NOW["scale"]


def scan_body(h, _):
    return times_scale(h), None


INNER = {
    "scan": lambda h: jax.lax.scan(scan_body, h, length=1)[0],
    "jit": jax.jit(times_scale),
    "inlined": jax.jit(times_scale, inline=True),
    "cond": lambda h: jax.lax.cond(h[0] > -9, times_scale, jnp.negative, h),
}


def scaled_line(inner):
    return jn.Recipe(model=jn.Model(LINE.init, lambda w, x: inner(x @ w)), loss="mse", epochs=400)


@pytest.mark.parametrize(
    "inner", ["scan", *(pytest.param(n, marks=pytest.mark.slow) for n in list(INNER)[1:])]
)
def test_a_variable_is_read_afresh_within_what_jax_has_traced_before(inner):
    recipe = scaled_line(INNER[inner])
    for NOW["scale"] in (1.0, 2.0):
        assert_close(jn.sweep(recipe, TWICE, 1).net(0), 2 / NOW["scale"], 1e-3)
        assert_close(jn.train(recipe, TWICE, KEY).net, 2 / NOW["scale"], 1e-3)


def test_a_result_refuses_to_run_a_function_that_has_changed():
    def draw(key, rows):
        return jnp.ones((rows, 1)), jnp.full(rows, NOW["target"])

    NOW.update(scale=1.0, target=2.0)
    result = jn.sweep(scaled_line(INNER["jit"]), jn.Task(draw, 2), 1)
    NOW["target"] = 5.0
    for call in (result.data, result.replay):
        with pytest.raises(ValueError, match=r"'draw' \(which reads NOW\) has changed"):
            call(0)
    assert_close(result.outputs(0, [[1.0]]), 2, 1e-3)
    NOW.update(scale=3.0, target=2.0)
    for call in (lambda row: result.outputs(row, [[1.0]]), result.replay):
        with pytest.raises(ValueError, match=r"'<lambda>'.* has changed since the sweep"):
            call(0)
    assert "can't be diagnosed" in repr(jn.findings(result))


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    weight: Any
    gain: float
    offset: float = 0.25
    repeats: int = 1


def test_a_modules_floats_are_not_trained_whether_or_not_they_are_knobs():
    def apply(net, x):
        return net.repeats * net.gain * x @ net.weight + net.offset

    model = jn.Model(lambda key, *, gain: Scaled(jnp.ones((1, 1)), 2 * gain), apply)
    recipe = jn.Recipe(model=model, loss="mse", knobs={"gain": 0.05}, weight_decay=0.1, epochs=50)
    result = jn.sweep(recipe, TWICE, 1, {"gain": [0.05, 5.0]})
    nets = [result.net(0), result.net(1), jn.train(recipe, TWICE, KEY).net]
    assert [(net.gain, net.offset) for net in nets] == [(0.1, 0.25), (10, 0.25), (0.1, 0.25)]
    assert nets[0].weight > 2
    again = jn.sweep(recipe.replace(epochs=0, gain=1.0), TWICE, 1, start=nets[0]).net(0)
    assert (again.weight, again.gain) == (nets[0].weight, 2)


@pytest.mark.parametrize(
    "fields",
    [{"weight_decay": 0.5}, {"optimizer": functools.partial(optax.adamw, weight_decay=0.5)}],
)
def test_what_has_no_gradient_is_left_alone(fields):
    def apply(params, x):
        return jnp.sin(x @ jax.lax.stop_gradient(params["frozen"])) @ params["readout"]

    def init(key):
        return dict.fromkeys(("frozen", "readout", "unused", "penalized"), jnp.ones((1, 1)))

    recipe = jn.Recipe(model=jn.Model(init, apply), loss="mse", epochs=20, **fields)
    net = jn.sweep(recipe.replace(penalty=lambda p: p["penalized"].sum()), TWICE, 1).net(0)
    assert {name for name, array in net.items() if array == 1} == {"frozen", "unused"}


def by_hand(w, x):
    h = x[None] @ w
    return ((h - h.mean(axis=0)) / jnp.sqrt(h.var(axis=0) + 1e-5))[0]


class BatchNorm:
    def __call__(self, w, x):
        return x @ w * jax.lax.rsqrt(1 + w[0] ** 2)


@pytest.mark.parametrize("apply", [by_hand, BatchNorm()])
def test_batch_normalization_is_refused(apply):
    with pytest.raises(ValueError, match=r"batch normalization.*jaxnet.Experiment"):
        jn.sweep(jn.Recipe(model=jn.Model(LINE.init, apply), loss="mse"), TWICE)


@pytest.mark.slow
def test_a_schedule_free_optimizer_is_scored_and_kept_at_its_evaluation_weights():
    recipe = jn.Recipe(
        model=LINE, loss="mse", optimizer=optax.contrib.schedule_free_adamw, epochs=30
    )
    optimizer, weight = recipe.optimizer(0.05), jnp.zeros((1, 1))
    state = optimizer.init(weight)

    def loss(weight):
        return jnp.mean((TWICE.x @ weight - TWICE.y) ** 2)

    for _ in range(30):
        updates, state = optimizer.update(jax.grad(loss)(weight), state, weight)
        weight += updates
    evaluated = optax.contrib.schedule_free_eval_params(state, weight)
    assert abs(evaluated - weight) > 0.01
    result = jn.sweep(recipe, TWICE, 1)
    assert_close([result.net(0), jn.train(recipe, TWICE, KEY).net], [evaluated] * 2, 1e-4)
    assert result.runs["loss"][0] == pytest.approx(float(loss(evaluated)), 1e-3)


def test_an_optimizer_with_weights_of_its_own_is_refused():
    recipe = jn.Recipe(optimizer=lambda rate: optax.lookahead(optax.adam(rate), 5, 0.5))
    with pytest.raises(TypeError, match=r"optimizer '<lambda>' failed.*jaxnet.Experiment"):
        jn.sweep(recipe, XOR)


def test_a_list_of_plain_settings_is_a_grid():
    grid = [{"hidden": (2, 3), "activation": "relu"}, {"hidden": (2,), "learning_rate": [0.1, 0.2]}]
    runs = jn.sweep(jn.Recipe(epochs=0), XOR, 1, grid).runs
    assert runs[["hidden", "activation", "learning_rate"]].to_numpy().tolist() == [
        [(2, 3), "relu", 0.05],
        [(2,), "tanh", 0.1],
        [(2,), "tanh", 0.2],
    ]


@pytest.mark.parametrize(("loss", "target"), [("mse", 0), ("mse", 1), ("bce", 0)])
def test_targets_that_are_all_alike_are_classes_only_to_a_loss_for_classes(loss, target):
    runs = jn.sweep(jn.Recipe(loss=loss, epochs=1), jn.Dataset(XOR.x, [target] * 4), 1).runs
    assert ("accuracy" in runs) == runs["solved"].notna()[0] == (loss == "bce")


@pytest.mark.parametrize("optimizer", [functools.partial(optax.adam, b1=0.8), optax.adam])
def test_only_parameters_written_after_a_star_are_knobs(optimizer):
    model = jn.Model(LINE.init, lambda w, x, *, eps: x @ w + 0 * eps)
    recipe = jn.Recipe(model=model, loss="mse", optimizer=optimizer, knobs={"eps": 0.1}, epochs=20)
    assert jn.sweep(recipe, TWICE, 1, {"eps": [1e-8, 100.0]}).runs["loss"].nunique() == 1


def rarely(value):
    def draw(key, rows):
        x = jax.random.normal(key, (rows, 1))
        return x, jnp.where(x[:, 0] > 4, value, x[:, 0] > 0)

    return draw


@pytest.mark.parametrize(
    ("loss", "data", "test", "message"),
    [
        ("cross_entropy", jn.Task(rarely(2), 50, classes=2), None, "y has 2 .* from 0 to 1"),
        ("bce", jn.Task(rarely(-1), 5, fresh=True), None, r"y has -1 .*\[0, 1\]"),
        pytest.param(
            "mse", TWICE, jn.Task(rarely(np.nan), 50), "y has nan", marks=pytest.mark.slow
        ),
    ],
)
@pytest.mark.slow
def test_a_rare_bad_row_is_an_error_and_not_a_run_that_diverged(loss, data, test, message):
    with pytest.raises(ValueError, match=rf"with seed \d+, .*draw 'draw', {message}"):
        jn.sweep(jn.Recipe(loss=loss, epochs=20), data, 3000, test=test)


@pytest.mark.slow
def test_a_gradient_that_is_nan_from_the_start_is_named():
    def apply(w, x):
        return jnp.where(x @ w > 0, jnp.sqrt(x @ w), 0)

    recipe = jn.Recipe(model=jn.Model(lambda key: jnp.ones((1, 1)), apply), loss="mse", epochs=20)
    found = jn.diagnose(jn.sweep(recipe, jn.Dataset([[-1.0], [4.0]], [0.0, 3.0]), 2)).iloc[0]
    assert found["cause"] == "bad_gradient"
    assert "loss is finite and its gradient is not, from the first step" in found["evidence"]
    assert "jnp.where" in found["remedy"]


@pytest.mark.slow
def test_a_losss_threshold_is_part_of_a_checkpoint_and_of_a_saved_result(tmp_path):
    def squared(z, y):
        return ((z - y) ** 2).sum()

    def sweep(threshold, folder):
        recipe = jn.Recipe(loss=jn.Loss("squared", squared, threshold=threshold), epochs=1)
        return jn.sweep(recipe, XOR, 1, checkpoint=tmp_path / folder)

    for first, second in (0.5, 2.0), (2.0, 0.5):
        result = sweep(first, str(first))
        with pytest.raises(ValueError, match="the threshold of its loss"):
            sweep(second, str(first))
    jn.save(tmp_path / "saved", result)
    for functions in ([], [jn.Loss("squared", squared)]):
        assert jn.load(tmp_path / "saved", functions).net(0).threshold == 2


@pytest.mark.slow
@pytest.mark.parametrize(("size", "records"), [(4096, [10]), (32, range(257))])
def test_curves_take_about_their_own_size(size, records):
    def sweep(seeds):
        record = {"map": lambda net: jnp.full(size, net.layers[0].bias[0])}
        return jn.sweep(
            jn.Recipe(epochs=max(records)), XOR, seeds, record=record, record_at=records
        )

    sweep(2048)
    tracemalloc.start()
    curves = sum(curve.nbytes for curve in sweep(2048).curves.values())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.6 * curves


def test_rows_that_cannot_fit_are_refused_before_any_is_drawn():
    task = jn.Task(rarely(0), 2 * 10**9)
    with pytest.raises(ValueError, match=r"2,000,000,000 rows of Task.*GiB of memory"):
        jn.sweep(jn.Recipe(), task, folds=3)


EIGENVALUES = """
import jax.numpy as jnp, jaxnet as jn
square = lambda weights: weights.T @ weights
record = {"top": lambda net: jnp.linalg.eigvalsh(square(net.layers[1].weights))[-1]}
recipe = jn.Recipe(hidden=(64, 64), epochs=12)
print(len(jn.sweep(recipe, jn.datasets.xor(), 256, record=record, backend="xla")))
"""


@pytest.mark.slow
@pytest.mark.parametrize("devices", ["1", "2"])
def test_a_record_that_calls_lapack_doesnt_deadlock(devices):
    assert run_python("-c", EIGENVALUES, JAX_NUM_CPU_DEVICES=devices) == "256\n"
