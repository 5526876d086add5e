"""The advice of `diagnose` is followed, and must work."""

import importlib.util
import re

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import CLASSIC, KEY, ROOT, XOR

import jaxnet as jn
from jaxnet.supervised.diagnosis import trials
from jaxnet.supervised.diagnosis.remedies import FailedSetting, other_remedies, remedies_for
from jaxnet.training.recipe import MLP_FIELDS

slow = pytest.mark.slow
SGD = CLASSIC.replace(loss="mse", optimizer="sgd")


def usual_advice(result, **options):
    table = jn.diagnose(result, **options).query("cause != 'solved'")
    return table[table["remedy"] == table["remedy"].mode()[0]].iloc[0]


@slow
@pytest.mark.parametrize("tries", [True, False])
@pytest.mark.parametrize(
    ("recipe", "cause", "field"),
    [
        (CLASSIC.replace(weight_decay=3), "too_much_decay", "weight_decay"),
        (SGD.replace(learning_rate=2, clip_norm=1), "unstable", "learning_rate"),
        (SGD.replace(learning_rate=0.1, clip_norm=1e-4), "clipped", "clip_norm"),
        (SGD.replace(learning_rate=9), "diverged", "learning_rate"),
        (CLASSIC.replace(learning_rate=0), "stuck|still_learning", "learning_rate"),
        (CLASSIC.replace(init_scale=100), "saturated", "init_scale"),
    ],
)
def test_the_faulty_field_is_named_and_pasting_its_value_solves(recipe, cause, field, tries):
    advice = usual_advice(jn.sweep(recipe, XOR, 32), trials=tries)
    assert re.fullmatch(cause, advice["cause"])
    assert list(advice["changes"]) == [field]
    assert eval(f"dict({advice['remedy'].partition(':')[0]})") == advice["changes"]
    assert advice["helped"] > 0.9 if tries else np.isnan(advice["helped"])
    fresh = jn.sweep(recipe.replace(**advice["changes"]), XOR, range(100, 132))
    assert fresh.runs["solved"].mean() > 0.9


@slow
@pytest.mark.parametrize(("x_scale", "y_scale"), [(1, 1e10), (1e10, 1)])
def test_huge_values_are_rescaled_by_the_code_in_the_remedy(x_scale, y_scale):
    sine, recipe = jn.datasets.sine(32), jn.Recipe(loss="mse", epochs=500)
    x = np.column_stack([sine.x * x_scale, np.ones(32)])
    names = {"x": x, "y": (sine.y + 5) * y_scale, "np": np}
    advice = usual_advice(jn.sweep(recipe, jn.Dataset(names["x"], names["y"]), 16))
    assert advice["cause"] in ("diverged", "unscaled")
    assert advice["changes"] == {}
    exec(advice["remedy"].partition(":")[0], names)
    after = jn.sweep(recipe, jn.Dataset(names["x"], names["y"]), 16)
    assert after.runs["loss"].median() < 0.1 * names["y"].var()


@slow
@pytest.mark.parametrize("keep_best", [False, True])
def test_the_remedy_for_overfitting_lowers_the_held_out_loss(keep_best):
    random = np.random.default_rng(0)
    x = random.normal(size=(80, 8))
    train, test = jn.Dataset(x, x[:, 0] + random.normal(size=80)).split(0.7)
    recipe, options = jn.Recipe(loss="mse", epochs=500), {"test": test, "keep_best": keep_best}
    result = jn.sweep(recipe, train, 16, **options)
    advice = usual_advice(result)
    assert advice["cause"] == "overfitting"
    assert "keep_best" not in advice["remedy"]
    assert ("epochs" in advice["changes"]) != keep_best
    if advice["changes"]:
        after = jn.sweep(recipe.replace(**advice["changes"]), train, 16, **options)
        assert after.runs["test_loss"].median() < result.runs["test_loss"].median()


@slow
def test_contradictory_rows_have_no_known_cause_and_no_remedy():
    data = jn.Dataset([[0, 0], [0, 0], [1, 1], [1, 1]], [0, 1, 0, 1])
    advice = usual_advice(jn.sweep(CLASSIC.replace(epochs=200), data, 16))
    assert (advice["cause"], advice["changes"], advice["helped"]) == ("unknown", {}, 0)


@slow
def test_a_fit_that_is_down_to_the_noise_is_no_failure():
    result = jn.sweep(jn.Recipe(loss="mse"), jn.datasets.sine(), 32)
    assert jn.diagnose(result, trials=False)["cause"].notna().any()
    assert jn.diagnose(result)["cause"].isna().all()


@slow
def test_shrinking_the_perceptrons_loss_without_solving_is_no_help():
    recipe = jn.Recipe(loss="perceptron", hidden=(), optimizer="sgd")
    advice = usual_advice(jn.sweep(recipe, jn.datasets.circles(60), 3))
    assert "hidden" in advice["changes"]


@slow
def test_a_fault_in_the_start_network_is_said_to_be_there():
    start = jn.init(KEY, (2, 8, 1), output="sigmoid", initializer="zeros")
    advice = usual_advice(jn.sweep(CLASSIC, XOR, 2, start=start))
    assert (advice["cause"], advice["changes"]) == ("symmetric", {})
    assert advice["remedy"].startswith("start=None")


@pytest.mark.parametrize("has_start", [False, True])
@pytest.mark.parametrize(
    "recipe",
    [
        jn.Recipe(),
        jn.Recipe(hidden=(), init_scale=0, learning_rate=0, epochs=0),
        jn.Recipe(activation="leaky_relu", weight_decay=3, schedule="cosine", hidden=(1, 300)),
        jn.Recipe(optimizer="sgd", momentum=0.9, clip_norm=1e-3, activation="linear"),
        jn.Recipe(optimizer=optax.lion, initializer="zeros", activation="relu"),
    ],
)
def test_every_remedy_is_a_valid_change_that_the_sweep_would_heed(recipe, has_start):
    setting = FailedSetting(recipe, 1, False, has_start, False, False, 10)
    causes = "diverged", "symmetric", "dead_units", "overfitting", "unstable", "still_learning"
    remedies = [remedy for cause in causes for remedy in remedies_for(cause, setting)]
    for changes, _ in (*remedies, *other_remedies("stuck", setting)):
        assert recipe.replace(**changes) != recipe
        assert all(getattr(recipe, field) != value for field, value in changes.items())
        assert not (has_start and set(changes) & set(MLP_FIELDS))


@slow
def test_a_large_grid_gets_few_trials_and_a_remedy_for_every_failure(monkeypatch):
    grid = {"learning_rate": np.geomspace(1e-6, 1e-4, 40), "init_scale": np.linspace(0.5, 1, 25)}
    result, sweeps = jn.sweep(CLASSIC, XOR, 1, grid), []
    run = trials.run_plan
    monkeypatch.setattr(trials, "run_plan", lambda *a, **k: sweeps.append(1) or run(*a, **k))
    table = jn.diagnose(result)
    assert 0 < len(sweeps) < 150
    assert all("learning_rate" in changes for changes in table["changes"])
    some = jn.diagnose(result, [700, 3, 700], trials=False)
    pd.testing.assert_series_equal(some["overshoot"], table["overshoot"].iloc[[700, 3, 700]])
    np.testing.assert_allclose(some["pull"], table["pull"].iloc[[700, 3, 700]], rtol=1e-4)
    assert jn.diagnose(result, []).empty


@slow
def test_no_trial_is_run_where_none_can_be(tmp_path, monkeypatch):
    recipe = CLASSIC.replace(learning_rate=1e-5, schedule=lambda progress: 1.0)
    result = jn.sweep(recipe, XOR, 8)
    assert usual_advice(result)["helped"] == 1
    jn.save(tmp_path / "result.jaxnet", result)
    without_its_schedule = usual_advice(jn.load(tmp_path / "result.jaxnet"))
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    for advice in (without_its_schedule, usual_advice(result)):
        assert np.isnan(advice["helped"])
        assert advice["changes"] == {"learning_rate": 0.03}


@slow
def test_remedies_help_recipes_that_were_broken_on_purpose():
    spec = importlib.util.spec_from_file_location("check", ROOT / "scripts/check_remedies.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    cases = [case for case in script.cases("held-out", 1) if case.task == "parity"][:10]
    records = pd.DataFrame([record for case in cases for record in script.check(case)])
    helped = records.groupby("mode")["helps"]
    assert helped.size().min() >= 6
    assert helped.mean().min() >= 0.8
