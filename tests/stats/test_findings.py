import copy
import re

import numpy as np
import pytest
from helpers import CLASSIC, KEY, XOR, interrupted

import jaxnet as jn

pytestmark = pytest.mark.slow

RECIPE = CLASSIC.replace(epochs=400)


@pytest.fixture(scope="module")
def forty():
    grid = {"learning_rate": np.linspace(0.01, 0.1, 40)}
    return jn.sweep(RECIPE.replace(epochs=1), XOR, 100, grid, keep_nets=False)


def with_chances(result, chances, seed):
    """As if each setting solved the task with its own chance."""
    rigged, luck = copy.copy(result), np.random.default_rng(seed).random(len(result))
    rigged.runs = result.runs.assign(solved=luck < np.asarray(chances)[result.settings])
    return rigged


def test_the_best_its_rivals_and_the_usual_failure():
    result = jn.sweep(RECIPE, XOR, 200, {"hidden": [2, 8], "learning_rate": [0.05, 0.06]})
    found = jn.findings(result)
    assert (found.best["hidden"], [rival["hidden"] for rival in found.rivals]) == ((8,), [(8,)])
    assert "better than the other 2" in str(found)
    diagnosis = jn.diagnose(result).query("cause != 'solved'")
    assert found.cause == diagnosis["cause"].mode()[0]
    assert found.remedy in diagnosis["remedy"].tolist()
    assert found.remedy in str(found)


def test_the_luckiest_of_many_equal_settings_is_not_called_better(forty):
    beaten = [len(jn.findings(with_chances(forty, [0.5] * 40, n)).rivals) < 39 for n in range(100)]
    assert sum(beaten) <= 5


def test_a_real_leader_is_found_among_many(forty):
    found = jn.findings(with_chances(forty, [0.5] * 39 + [0.98], 0))
    assert (found.best, found.rivals) == ({"learning_rate": 0.1}, [])
    assert "and all the others" in str(found)


def test_the_seeds_that_it_asks_for_settle_a_gap_of_that_size():
    def sweep(seeds):
        grid = {"learning_rate": [0.01, 0.02]}
        return jn.sweep(RECIPE.replace(epochs=1), XOR, seeds, grid, keep_nets=False)

    few = sweep(100)
    few.runs["solved"] = np.r_[np.arange(100) < 50, np.arange(100) % 10 < 6]
    enough = sweep(100 + jn.findings(few).more_seeds)
    settled = [not jn.findings(with_chances(enough, [0.5, 0.6], n)).rivals for n in range(100)]
    assert 70 <= sum(settled) <= 92


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "one setting.*Every run solved"),
        ({"seeds": 1, "grid": {"learning_rate": [0.001, 0.1]}}, "could be luck"),
        ({"grid": {"learning_rate": [0.1, 0.2]}}, "They tie"),
        ({"grid": {"learning_rate": [0.001, 0.1]}, "keep_nets": False}, "keep_nets"),
        ({"grid": {"learning_rate": [1e38]}}, "Every run diverged.*is diverged"),
        (
            {
                "grid": {"learning_rate": [0.001, 0.1]},
                "start": jn.init(KEY, (2, 8, 1), output="sigmoid"),
            },
            "single trial",
        ),
    ],
)
def test_it_claims_no_more_than_the_runs_show(options, expected):
    found = jn.findings(jn.sweep(RECIPE, XOR, **{"seeds": 10} | options))
    assert re.search(expected, str(found), re.DOTALL)


def test_a_setting_that_had_hardly_begun_is_left_out(forty):
    found = jn.findings(interrupted(forty, np.arange(4000) < 203), "loss")
    assert len(found.rivals) <= 1
    assert "over 100 seeds" in str(found)
    assert "38 unfinished settings" in str(found)
