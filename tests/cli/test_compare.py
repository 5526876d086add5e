import shlex

import optax
import pytest
from helpers import XOR

import jaxnet as jn

THIRD = 0.1 / 3


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "xor.jaxnet"
    grids = [
        {"hidden": [(), (2, 2)], "learning_rate": [THIRD, 0.1]},
        {"hidden": [()], "optimizer": [optax.lion]},
    ]
    result = jn.sweep(jn.Recipe(epochs=20), XOR, 40, grids)
    jn.save(path, result)
    return shlex.quote(str(path)), result


DEEP, FLAT = {"hidden": (2, 2), "learning_rate": 0.1}, {"hidden": (), "learning_rate": THIRD}


@pytest.mark.parametrize(
    ("sides", "a", "b"),
    [
        ("hidden=2,2 hidden=none", {"hidden": (2, 2)}, {"hidden": ()}),
        ("hidden=2,2,learning-rate=1e-1 hidden=0,learning_rate=0.0333333", DEEP, FLAT),
        (f"hidden=2,2 learning_rate=.1 vs 'hidden=none, learning_rate={THIRD}'", DEEP, FLAT),
        ("optimizer=Lion optimizer=adam", {"optimizer": optax.lion}, {"optimizer": "adam"}),
    ],
)
def test_sides_are_read_as_flags_take_them_and_as_tables_print_them(run, saved, sides, a, b):
    path, result = saved
    expected = f"{jn.compare(result, a, b, 'loss')}\n"
    assert run(f"compare {path} {sides} --metric loss") == (0, expected, "")


@pytest.mark.slow
def test_no_sides_give_the_findings(run, saved):
    path, result = saved
    assert run(f"compare {path}") == (0, f"{jn.findings(result)}\n", "")


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ("hidden=2,2", "two sides, not 1"),
        ("hidden=2,2 vs", "FIELD=VALUE"),
        ("3 2", "FIELD=VALUE"),
        ("hidden=two hidden=none", "hidden takes widths"),
        ("learning_rate=fast learning_rate=0.1", "learning_rate takes a number"),
        ("self=2 hidden=none", "choose from hidden"),
        ("hidden=5 hidden=none", "hidden=5"),
        ("hidden=2,hidden=3 hidden=none", "twice"),
        ("hidden=2,2 hidden=none --metric luck", "luck"),
        ("--metric loss", "two sides"),
    ],
)
def test_a_mistake_is_one_line(run, saved, sides, message):
    status, output, errors = run(f"compare {saved[0]} {sides}")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
