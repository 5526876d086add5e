"""`search`: what it finds, and that its score holds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import loguniform, norm, randint, uniform

import jaxnet as jn
from jaxnet import searching
from jaxnet.engine import programs
from jaxnet.supervised.final_rows import divide_held_out

XOR = jn.datasets.xor()
SPACE = {"x": uniform(0, 1), "idle": loguniform(1e-3, 1)}


def aim(key, x=0.9, idle=0.1):
    miss = abs(x - 0.3) + 0.1 * jax.random.normal(key)
    return {"miss": jnp.where(x > 0.95, jnp.nan, miss), "other": idle}


def search(space=SPACE, runs=4000, **options):
    return jn.search(aim, space=space, runs=runs, **{"minimize": "miss"} | options)


@pytest.fixture(scope="module")
def found():
    return search()


def test_it_finds_the_best_within_its_budget_and_says_so(found):
    assert found.best["x"] == pytest.approx(0.3, abs=0.03)
    assert found.low < abs(found.best["x"] - 0.3) < found.high
    assert 3000 < len(found.runs) + len(found.result) <= 4000
    assert not set(found.runs["seed"]) & set(found.result.runs["seed"])
    assert found.importance["x"] > 0.5 > 0.05 > found.importance["idle"]
    assert "better than those that you started from (x=0.9, idle=0.1)" in str(found)
    assert "What matters most is x" in str(found)


def test_the_same_call_gives_the_same_answer_and_another_seed_another(found):
    assert str(search()) == str(found) != str(search(seed=1))


def test_the_edge_of_a_range_is_named(found):
    assert "best x" not in str(found)
    assert "is at the top of its range" in str(search({"x": uniform(0, 0.1)}))


def test_its_own_runs_give_no_verdict(found):
    with pytest.raises(TypeError, match="flatter"):
        jn.findings(found)


def test_a_list_is_raced_whole():
    assert search({"x": [0, 0.25, 1]}, runs=300).best == {"x": 0.25}


def test_ctrl_c_gives_the_best_so_far_and_a_checkpoint_goes_on(found, tmp_path, monkeypatch):
    def run_plan(plan, backend, devices, folder, progress):
        if folder.name == "round-3":
            raise KeyboardInterrupt
        return usual(plan, backend, devices, folder, progress)

    usual = searching.run_plan
    with monkeypatch.context() as patch:
        patch.setattr(searching, "run_plan", run_plan)
        with pytest.raises(jn.SearchInterrupted, match="best settings so far") as stopped:
            search(checkpoint=tmp_path)
    assert stopped.value.result.best["x"] == pytest.approx(0.3, abs=0.2)
    assert np.isnan(stopped.value.result.score)
    assert str(search(checkpoint=tmp_path)) == str(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": {}}, "space is empty"),
        ({"space": {"z": [1]}}, "unknown name 'z'"),
        ({"space": {"x": (0, 1)}}, "list of values or a SciPy"),
        ({"space": {"x": loguniform(0, 1)}}, "check its parameters"),
        ({"minimize": None, "metric": "miss"}, "which miss is best"),
        ({"metric": "other"}, "which other is best"),
        ({"runs": 30}, "give at least 52"),
        ({"seeds": 5}, "takes no seeds"),
    ],
)
def test_a_mistake_is_refused_before_any_training(changes, message, monkeypatch):
    monkeypatch.delattr(searching, "run_plan")
    with pytest.raises((TypeError, ValueError), match=message):
        search(**changes)


@pytest.mark.parametrize("space", [{"learning_rate": norm(0.1, 0.1)}, {"epochs": uniform(1, 9)}])
def test_a_distribution_must_stay_within_what_the_setting_takes(space):
    with pytest.raises(ValueError, match="reaches"):
        jn.search(jn.Recipe(), XOR, space=space)


def test_the_rows_that_score_are_in_no_fold_that_chooses():
    data = jn.datasets.parity(5)
    choosing, scoring = divide_held_out(data, None, 4)
    ((_, scored),) = scoring["folds"]
    assert not np.isin(scored, np.concatenate(jax.tree.leaves(choosing))).any()
    halves = [each["test"].x for each in divide_held_out(data, data, None)]
    assert len(np.unique(np.vstack(halves), axis=0)) == sum(map(len, halves)) == len(data)
    with pytest.raises(ValueError, match="3 folds"):
        divide_held_out(data, None, 2)


@pytest.mark.slow
def test_whole_numbers_are_thinned_and_each_program_is_built_once(monkeypatch):
    def run(key, x=0.0, size=1, kind="a"):
        return {"miss": abs(x - size / 100) + (kind != "c") + 0.1 * jax.random.normal(key)}

    built, build = [], programs._build
    monkeypatch.setattr(programs, "_build", lambda *given: built.append(given[:3]) or build(*given))
    space = {"x": uniform(0, 1), "size": randint(1, 500), "kind": list("abcdef")}
    found = jn.search(run, space=space, runs=3000, minimize="miss")
    assert (found.best["kind"], found.best["size"]) == ("c", 1)
    assert "only 1, 250, 499 were tried" in str(found)
    # On some processors, a large round gets a second kernel of wider vectors.
    assert len(built) == len(set(built))
    assert len({(stages, inputs) for stages, _, inputs in built}) == 18


@pytest.mark.slow
def test_the_interval_covers_the_winners_true_score():
    searches = [search(runs=200, seed=seed) for seed in range(150)]
    assert np.mean([s.low <= abs(s.best["x"] - 0.3) <= s.high for s in searches]) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("held_out", ["test", "folds"])
def test_pure_noise_scores_as_guessing_does(held_out):
    space, searches = {"learning_rate": loguniform(1e-3, 3), "init_scale": loguniform(0.1, 9)}, []
    for random in map(np.random.default_rng, range(40)):
        data, test = (jn.Dataset(random.normal(size=(60, 3)), np.arange(60) % 2) for _ in range(2))
        rows = {"test": test} if held_out == "test" else {"folds": 3}
        searches.append(
            jn.search(jn.Recipe(hidden=4, epochs=30), data, space=space, runs=1000, **rows)
        )
    assert np.mean([each.score for each in searches]) == pytest.approx(0.5, abs=0.035)
    assert np.mean([each.low <= 0.5 <= each.high for each in searches]) >= 0.93
    assert np.mean(["beat guessing" in str(each) for each in searches]) >= 0.93


@pytest.mark.slow
def test_an_experiment_and_its_report(tmp_path):
    def step(place, key, *, rate, sign):
        return place - sign * rate * (place + jax.random.normal(key)), None

    walk = jn.Experiment(lambda key: 5.0, step, lambda place: {"<b>": place**2}, steps=30)
    space = {"rate": loguniform(1e-3, 3), "sign": [1, -1]}
    found = jn.search(walk, space=space, runs=3000, minimize="<b>")
    assert (found.best["sign"], found.comparison) == (1, None)
    assert 0.08 < found.best["rate"] < 0.3
    assert "explains" in jn.plot_search(found)[0].get_xlabel()
    jn.report(found, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("What matters" in page, "<b>" in page) == (True, False)


def test_later_rounds_trace_nothing_again():
    traces = []

    def run(key, x=0.0):
        traces.append(x)
        return {"miss": abs(x - jax.random.uniform(key))}

    found = jn.search(run, space={"x": uniform(0, 1)}, runs=5000, minimize="miss")
    assert len(traces) <= 3 < found.runs["round"].max()
