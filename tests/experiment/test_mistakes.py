"""Bad input is refused before any program is built, with the name of the function at fault."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import walks
from walks import DESCENT

import jaxnet as jn

RANDOM = np.random.default_rng(0)


def begin(key):
    return {"x": jnp.zeros(2), "n": 0}


def named(name, function):
    function.__name__ = name
    return function


def stepping(function):
    return jn.Experiment(begin, named("move", function), steps=3)


def measuring(function):
    return jn.Experiment(begin, lambda s, key: (s, {"loss": 1.0}), named("look", function), steps=3)


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (stepping(lambda s, key: s), "'move' must give a pair"),
        (
            stepping(lambda s, key: (s | {"x": jnp.zeros(3)}, None)),
            r"'move'.*\['x'\].*\[2\].*\[3\]",
        ),
        (stepping(lambda s, key: (s | {"n": s["n"] + 0.5}, None)), "'move'.*int32.*float32"),
        (stepping(lambda s, key: ({"x": s["x"]}, None)), r"'move'.*has no state\['n'\]"),
        (stepping(lambda s, key: (s | {"y": 1}, None)), r"'move'.*adds state\['y'\]"),
        (stepping(lambda s, key: (s | {"n": "one"}, None)), r"'move' gave 'one' at state\['n'\]"),
        (stepping(lambda s, key: (s, {"loss": "low"})), "'move' gave str as 'loss'"),
        (stepping(lambda s, key: (s, {"key": key})), "'move' gave an array of key"),
        (stepping(lambda s, key: (s, {1: 1.0})), "'move' must name its numbers with text"),
        (stepping(lambda s, key, *, rate: (s, rate)), "'move' needs 'rate'"),
        (stepping(lambda s, key, *, data: (s, data)), "'move' needs 'data'.*second argument"),
        (stepping(lambda s, key, index: (s, index)), r"'move' would never get 'index'"),
        (stepping(lambda s, key: (s, 1.0 if s["n"] else 0.0)), "'move' can't be traced"),
        (stepping(lambda s, key: (s, RANDOM.normal())), "'move' gives other values each time"),
        (measuring(lambda s: None), "'look' gave NoneType"),
        (measuring(lambda s: {"z": 1j * s["n"]}), "'look' gave an array of complex64 as 'z'"),
        (measuring(lambda s: {"inner": {"a": s["x"]}}), "'look' gave dict as 'inner'"),
        (measuring(lambda s: {"solved": 0.5}), "'look' must give one bool as 'solved'"),
        (measuring(lambda s: {"seed": 1}), "'look' gives 'seed', which clashes"),
        (measuring(lambda s: {"loss": 1}), "'look' both give 'loss'"),
        (named("run", lambda key: "done"), "'run' gave str"),
        (named("run", lambda key: {"a": 1, "b": None}), "'run' gave NoneType as 'b'"),
        (named("run", lambda key: (1.0, 2.0)), "'run' gave tuple"),
        (named("run", lambda key, rate: rate), "'run' needs 'rate'"),
        (named("run", lambda: 1.0), "'run' raised TypeError"),
        (jn.Experiment(named("begin", lambda key: None), begin, steps=1), "'begin' must give"),
        ("study", "an Experiment or a function of a key, not str"),
    ],
)
def test_a_faulty_function_is_named(subject, message, builds):
    with pytest.raises((TypeError, ValueError), match=message):
        jn.sweep(subject)
    assert not builds


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (DESCENT, {"grid": {"rat": [1.0]}}, "unknown grid key 'rat'.*rate"),
        (DESCENT.replace(knobs={"speed": 1.0}), {}, "nothing reads the knob 'speed'"),
        (DESCENT, {"data": 100}, "nothing in 'descent' reads data.*seeds="),
        (DESCENT, {"minimize": "eror"}, "unknown metric 'eror'.*error"),
        (DESCENT, {"minimize": "place"}, "unknown metric 'place'"),
        (DESCENT, {"minimize": "error", "maximize": ["error"]}, "both"),
        (DESCENT, {"minimise": "error"}, "unexpected keyword argument 'minimise'"),
        (DESCENT, {"keep_best": True}, "give minimize or maximize"),
        (DESCENT, {"keep_best": True, "minimize": "solved_at"}, "can't go by 'solved_at'"),
        (DESCENT, {"until": lambda s: s["eror"] < 1}, "no score 'eror'"),
        (measuring(lambda s: 1.0), {"until": "solved"}, "measure must give it"),
        (DESCENT, {"record_at": [41]}, "step 41, but training ends at 40"),
        (DESCENT, {"record_at": range(10**9)}, "record_at has more values than the limit"),
        (DESCENT, {"grid": {"width": range(10**12)}}, "more values than the limit"),
        (DESCENT, {"grid": {"steps": [2**31]}}, "the limit is"),
        (DESCENT, {"grid": {"width": [10**6]}, "seeds": 10**6}, "GiB of memory"),
        (DESCENT, {"start": {"place": np.zeros(3)}}, "lacks the array"),
        (stepping(lambda s, key: (s, None)), {"start": {"x": np.zeros(2), "n": 0.5}}, "float64"),
        (DESCENT, {"test": 1}, "only a Recipe can use test.*score them in measure"),
        (DESCENT, {"folds": 3}, "only a Recipe can use folds"),
        (DESCENT, {"mask": 1}, "only a Recipe can use mask"),
        (DESCENT, {"tolerance": 0.1}, "a bool called solved"),
        (walks.run, {"record": {}}, "give those numbers from your function"),
        (walks.run, {"until": "solved"}, "write it as a jaxnet.Experiment"),
        (walks.run, {"record_at": []}, "write it as a jaxnet.Experiment"),
        (lambda key, seed: seed, {"grid": {"seed": [1]}}, "knob 'seed' would shadow"),
        (lambda key, a: {"a": a}, {"grid": {"a": [1]}}, "gives 'a', which clashes with the grid"),
        (lambda key, data: 1, {"data": np.array(["a"])}, "data must be an array of numbers"),
        (lambda key, data: 1, {"data": [np.array([2**40])]}, r"data\[0\].*int32 can't hold"),
    ],
)
def test_a_faulty_call_is_refused(subject, options, message, builds):
    with pytest.raises((TypeError, ValueError), match=message):
        jn.sweep(subject, **options)
    assert not builds


def test_an_endless_list_is_refused():
    with pytest.raises(ValueError, match="more values than the limit"):
        jn.sweep(DESCENT, grid={"width": itertools.count()})


def from_a_seed(seed):
    return jax.random.normal(jax.random.PRNGKey(seed))


def as_a_float(key):
    return float(jax.random.normal(key))


def printing(key):
    print(f"{jax.random.normal(key):.3f}")


def indexing_numpy(key):
    return np.arange(5.0)[jax.random.randint(key, (), 0, 5)]


@pytest.mark.parametrize(
    ("script", "remedy"),
    [
        (from_a_seed, "'seed', its first parameter, gets a JAX key"),
        (as_a_float, r"leave out float\(\)"),
        (printing, "leave out .* print"),
        (indexing_numpy, "jnp.asarray on your data"),
    ],
)
def test_a_half_ported_script_is_told_its_line_and_the_remedy(script, remedy):
    line = script.__code__.co_firstlineno + 1
    with pytest.raises(TypeError, match=rf"test_mistakes.py:{line}: .*{remedy}"):
        jn.sweep(script)


def test_inner_dicts_of_scalars_are_columns_and_other_trees_are_only_kept(tmp_path):
    def run(key):
        return {"test": {"loss": 2.0, "top": {"one": True}}, "params": {"b": jnp.ones(3), "c": 1.0}}

    jn.save(tmp_path / "saved", jn.sweep(run, seeds=2, minimize="test/loss"))
    result = jn.load(tmp_path / "saved")
    assert result.runs.iloc[0].to_dict() == {
        "seed": 0,
        "test/loss": 2,
        "test/top/one": True,
        "diverged": False,
    }
    assert result.state(0)["params"]["b"].tolist() == [1, 1, 1]
