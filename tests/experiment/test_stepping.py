"""A sweep of an experiment gives what its functions, called by hand, would."""

import dataclasses
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import walks
from helpers import assert_close
from walks import DESCENT

import jaxnet as jn
from jaxnet.engine import tile


def counter(step, measure=None, steps=10, **more):
    return jn.Experiment(lambda key: 0.0, step, measure, steps=steps, **more)


def test_a_bare_function_gives_what_it_gives_for_the_seeds_key(backend):
    grid = {"rate": [0, 0.3], "shape": ["round", "square"]}
    result = jn.sweep(walks.run, seeds=[4, 2**32 - 1], grid=grid, backend=backend)
    assert list(result.runs) == ["rate", "shape", "seed", "error", "near", "diverged"]
    assert result.runs["near"].dtype == bool
    assert result.steps.tolist() == list(range(20))
    for row in (0, 7):
        run = result.runs.iloc[row]
        expected = walks.run(jax.random.key(run["seed"]), run["rate"], shape=run["shape"])
        assert_close(result.state(row), expected, 1e-5)
        assert_close(result.curves["errors"][row], expected["errors"], 1e-5)
        assert run["error"] == result.state(row)["error"]
    assert list(result.curves) == ["errors"]
    assert len(result.where(length=20, shape="square")) == 4


def test_a_lone_number_is_the_value_and_curves_of_unequal_length_are_padded():
    result = jn.sweep(lambda key: jax.random.uniform(key), seeds=3)
    assert result.runs["value"][2] == jax.random.uniform(jax.random.key(2))
    curves = jn.sweep(lambda key, n: {"up": jnp.arange(n)}, seeds=1, grid={"n": [3, 2]}).curves
    np.testing.assert_array_equal(curves["up"], [[0, 1, 2], [0, 1, np.nan]])


def test_steps_are_averaged_and_measures_are_taken_at_the_records(backend, builds):
    def step(total, key, *, index, stride=1.0):
        return total + stride, {
            "index": index,
            "pair": jnp.array([total, 1]),
            "odd": index % 2 == 1,
        }

    def measure(total, *, index, steps):
        return {"total": total, "left": steps - index}

    grid = {"steps": [10, 6], "stride": [1.0, 0.5]}
    result = jn.sweep(counter(step, measure), None, 1, grid, record_at=[0, 4, 6], backend=backend)
    assert len(builds) == 3
    assert result.steps.tolist() == [0, 4, 6]
    np.testing.assert_array_equal(result.curves["index"][0], [np.nan, 1.5, 4.5])
    np.testing.assert_array_equal(result.curves["pair"][1, 1], [0.75, 1])
    assert result.curves["total"][1].tolist() == [0, 2, 3]
    assert result.curves["left"][2].tolist() == [6, 2, 0]
    assert result.runs[["total", "index", "odd"]].to_numpy().tolist()[1:3] == [
        [5, 7.5, 0.5],
        [6, 4.5, 0.5],
    ]
    assert result.runs["left"].dtype == int
    assert not result.runs["diverged"].any()


def test_an_average_over_millions_of_steps_keeps_its_digits():
    experiment = counter(lambda state, key: (state, {"tenth": 0.1 + state}), steps=20_000_000)
    assert jn.sweep(experiment, seeds=1, record_at=[]).runs["tenth"][0] == pytest.approx(0.1, 1e-6)


def test_keys_depend_on_the_seed_and_the_step_alone_and_are_none_of_inits(monkeypatch):
    def step(seen, key, *, index, unused=0.0):
        return seen.at[index].set(jax.random.key_data(key)), None

    def measure(seen, *, key):
        return {"bits": jax.random.key_data(key)}

    experiment = jn.Experiment(lambda key: jnp.zeros((8, 2), jnp.uint32), step, measure, steps=8)
    result = jn.sweep(experiment, seeds=[0, 1], record_at=range(9))
    monkeypatch.setattr(tile, "_CALL_SECONDS", 0)
    other = jn.sweep(experiment, seeds=[1], grid={"steps": [5], "unused": [2.0]})
    np.testing.assert_array_equal(other.state(0)[:5], result.state(1)[:5])

    children = jax.random.split(jax.random.key(0), 32)
    theirs = [children, jax.vmap(lambda key: jax.random.split(key, 16))(children).ravel()]
    bits = [*map(jax.random.key_data, theirs), *result.state([0, 1]), *result.curves["bits"]]
    bits = np.concatenate(bits, dtype=float)
    assert len(np.unique(bits, axis=0)) == len(bits)


def test_a_state_holds_any_arrays_and_keep_picks_from_it(backend):
    result = jn.sweep(DESCENT, seeds=[7, 8], grid={"noise": [0]}, backend=backend)
    state, first = result.state(0), walks.init(jax.random.key(7))
    assert (state["moves"], state["moves"].dtype, state["key"]) == (40, jnp.int32, first["key"])
    assert_close(state["place"], 0.9**40 * first["place"], 1e-6)
    assert result.state([1, 0])["key"][1] == first["key"]


def test_keep_and_data_reach_the_functions_that_name_them():
    def step(total, key, *, data, index):
        return total + data["rows"][index] * len(data["name"]) * jnp.ones(data["size"]).sum(), None

    data = {"rows": np.arange(10.0), "name": "ab", "size": 3}
    result = jn.sweep(counter(step, keep=lambda total, *, data: [total, data["rows"][1]]), data, 1)
    assert result.state(0) == [270, 1]


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class TrainState:
    weight: Any
    moments: Any
    count: int
    gain: float
    optimizer: Any = dataclasses.field(metadata={"static": True})


def test_a_module_may_count_in_python_and_hold_an_optimizer_that_reads_a_knob(builds):
    def init(key, *, rate):
        optimizer = optax.sgd(2 * rate)
        return TrainState(jnp.ones(()), optimizer.init(jnp.ones(())), 0, 0.5, optimizer)

    def step(state, key):
        assert state.gain == 0.5
        update, _ = state.optimizer.update(state.gain * state.weight, state.moments)
        return dataclasses.replace(state, weight=state.weight + update, count=state.count + 1), None

    result = jn.sweep(jn.Experiment(init, step, steps=3), seeds=1, grid={"rate": [0.5, 0.25]})
    assert len(builds) == 3
    assert result.state([0, 1]).weight.tolist() == [0.5**3, 0.75**3]
    assert (result.state(0).count, result.state(0).gain) == (3, 0.5)


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_knob_in_a_module_is_not_taken_for_an_array_to_train(is_bare):
    def init(key, *, gain):
        return TrainState(jnp.ones(()), None, 0, gain, None)

    def halve_arrays(state, key):
        return jax.tree.map(lambda a: a / 2 if isinstance(a, jax.Array) else a, state), None

    def run(key, gain):
        return {"state": halve_arrays(init(key, gain=gain), key)[0]}

    subject = run if is_bare else jn.Experiment(init, halve_arrays, steps=1)
    result = jn.sweep(subject, seeds=1, grid={"gain": [0.1, 10.0]})
    states = [result.state(row)["state"] if is_bare else result.state(row) for row in (0, 1)]
    assert [(state.weight, state.gain) for state in states] == [(0.5, 0.1), (0.5, 10)]
    with pytest.raises(ValueError, match="one setting"):
        result.state([0, 1])


def test_a_float_knob_is_as_weakly_typed_as_pythons():
    def run(key, scale):
        return {"half": (scale * jnp.ones((2, 2), jnp.bfloat16))}

    assert jn.sweep(run, seeds=1, grid={"scale": [3.0]}).state(0)["half"].dtype == jnp.bfloat16


def test_until_stops_a_run_at_its_first_record_that_is_solved(backend):
    call = {"seeds": 20, "grid": {"rate": [0.2]}, "record_at": range(41), "backend": backend}
    whole, result = jn.sweep(DESCENT, **call), jn.sweep(DESCENT, **call, until="solved")
    first = whole.curves["solved"].argmax(axis=1)
    assert len(set(first)) > 3
    for column in ("stopped_at", "solved_at", "moves"):
        assert result.runs[column].tolist() == first.tolist()
    assert_close(result.state(range(20))["place"], whole.curves["place"][range(20), first], 1e-6)
    assert np.isnan(result.curves["error"][0, first[0] + 1 :]).all()


def test_until_doesnt_judge_a_steps_numbers_before_there_are_any():
    experiment = counter(lambda total, key: (total + 1, {"seen": total}), knobs={"most": 3.5})
    result = jn.sweep(experiment, seeds=1, until=lambda s, *, most: ~(s["seen"] < most))
    assert result.runs["stopped_at"][0] == 5


def test_keep_best_measures_the_chosen_state_again():
    def measure(total, *, key):
        return {"luck": jax.random.normal(key), "hill": -((total - 4) ** 2)}

    experiment = counter(lambda total, key: (total + 1, None), measure)
    lucky = jn.sweep(experiment, seeds=400, keep_best=True, maximize="luck")
    assert lucky.runs["best_step"].tolist() == lucky.curves["luck"].argmax(axis=1).tolist()
    assert lucky.state(range(400)).tolist() == lucky.runs["best_step"].tolist()
    assert lucky.curves["luck"].max(axis=1).mean() > 1.4
    assert abs(lucky.runs["luck"].mean()) < 0.15
    lowest = jn.sweep(experiment, seeds=1, keep_best=True, minimize="hill", maximize="luck")
    assert lowest.runs[["best_step", "hill"]].iloc[0].tolist() == [10, -36]


def test_a_start_is_one_state_or_one_for_each_seed():
    grid = {"noise": [0.0]}
    half = jn.sweep(DESCENT.replace(steps=20), seeds=3, grid=grid)
    whole = jn.sweep(DESCENT, seeds=3, grid=grid).state([0, 1, 2])
    rest = jn.sweep(DESCENT.replace(steps=20), seeds=3, grid=grid, start=half.state([0, 1, 2]))
    chex.assert_trees_all_equal(rest.state([0, 1, 2]), whole)
    same = jn.sweep(DESCENT.replace(steps=20), seeds=3, grid=grid, start=half.state(1))
    np.testing.assert_array_equal(same.state(2)["place"], whole["place"][1])


def test_a_run_with_a_nan_has_diverged_and_ranks_last_unless_it_says_otherwise():
    def run(key, shift, own=False):
        score = 100 * shift + jnp.sqrt(jax.random.uniform(key) - shift)
        return {"score": score, "other": 1 + shift} | ({"diverged": score > 1e9} if own else {})

    result = jn.sweep(run, seeds=40, grid={"shift": [0.0, 0.9]}, maximize=["other", "score"])
    assert result.runs["diverged"].tolist() == result.runs["score"].isna().tolist()
    assert result.summary()["other_median"].tolist() == [1, -np.inf]
    assert not jn.sweep(run, None, 40, {"shift": [0.9], "own": [True]}).runs["diverged"].any()


def test_runs_that_use_no_key_are_one_trial():
    assert jn.sweep(counter(lambda n, key: (n + 1, n)), seeds=5).summary()["trials"][0] == 1
    assert jn.sweep(DESCENT, seeds=5).summary()["trials"][0] == 5


def test_a_variable_that_has_changed_is_read_afresh_and_only_then_compiled(builds):
    now = {"stride": 1.0}
    add = jax.jit(lambda total: total + now["stride"])
    experiment = counter(lambda total, key: (add(total), None), steps=7)
    for now["stride"], compiled in (1.0, 3), (1.0, 3), (2.0, 6):
        assert jn.sweep(experiment, seeds=1).state(0) == 7 * now["stride"]
        assert len(builds) == compiled


@pytest.mark.slow
def test_what_a_kernel_lacks_runs_on_xla_and_the_result_says_why():
    def run(key):
        return abs(jnp.fft.rfft(jax.random.normal(key, (8,))))[1]

    result = jn.sweep(run, seeds=3)
    assert result.environment["backend"].startswith("xla (")
    assert result.runs["value"][2] == pytest.approx(float(run(jax.random.key(2))), 1e-5)


@pytest.mark.slow
def test_a_seed_is_its_own_run_under_rbg_and_in_float64(x64):
    with jax.default_prng_impl("rbg"):
        result = jn.sweep(walks.run, seeds=[5, 2], grid={"rate": [0.1]})
        assert_close(result.state(1), walks.run(jax.random.key(2)), 1e-12)
        alone, among = (jn.sweep(DESCENT, seeds=seeds) for seeds in ([2], [5, 2]))
    assert alone.runs["error"][0] == among.runs["error"][1]
