"""All that reads a sweep reads one of a user's model, task and knobs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import XOR
from matplotlib import pyplot
from own import LINE, SMALL, TAUGHT, draw, teacher

import jaxnet as jn

SGD = jn.Recipe(model=LINE, loss="mse", optimizer="sgd", learning_rate=0.1, epochs=100)


def ridge(weights, *, pull):
    return pull * jnp.sum(weights**2)


@pytest.fixture(scope="module")
def result():
    recipe = SGD.replace(penalty=ridge, knobs={"pull": 0.0, "noise": 0.1})
    grid = {"pull": [0, 1, 50], "noise": [0.1, 1]}
    record = {"size_of_loss": lambda weights: jnp.sum(weights**2)}
    return jn.sweep(recipe, TAUGHT, 20, grid, test=TAUGHT, record=record)


def test_a_record_is_compared_as_higher_or_lower(result):
    a, b = {"pull": 1, "noise": 0.1}, {"pull": 0, "noise": 0.1}
    comparison = jn.compare(result, a, b, metric="size_of_loss")
    sizes = [result.runs["size_of_loss"][result.where(**side)].mean() for side in (a, b)]
    assert comparison.difference == pytest.approx(sizes[0] - sizes[1], rel=1e-5)
    assert repr(comparison).startswith("pull=1, noise=0.1 is lower than pull=0, noise=0.1")


@pytest.mark.slow
def test_diverged_runs_have_no_record_to_rank(result):
    assert result.runs["size_of_loss"][result.where(pull=50)].isna().all()
    found = jn.findings(result, "size_of_loss")
    assert (found.best, found.highest["pull"], found.lowest["pull"]) == (None, 0, 1)
    assert "Of 4 settings, the mean size_of_loss is highest for" in repr(found)
    assert "interrupted" not in repr(found)


@pytest.mark.slow
def test_pictures_and_the_report(result, tmp_path):
    image = jn.plot_heatmap(result, "pull", "noise", "size_of_loss").images[0].get_array()
    assert image[0, 0] == pytest.approx(result.summary()["size_of_loss_median"][0])
    assert len(jn.plot_search(result, "size_of_loss")) == 2
    assert len(jn.plot_curves(result).figure.axes) == 6
    assert len(jn.plot_boundaries(result)) == 4
    pyplot.close("all")

    jn.save(tmp_path / "saved", result)
    for each in (result, jn.load(tmp_path / "saved")):
        jn.report(each, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert "model=line" in page
        assert "hidden=" not in page
        assert page.count("<img") >= 4


def noisy_side(key, rows):
    x, y = draw(key, rows, jnp.ones(2), noise=0.5)
    return x, y > 0


def large(key, rows, weights):
    x, y = draw(key, rows, weights)
    return 1000 * x, y


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "data", "cause"),
    [
        (SGD.replace(learning_rate=30), TAUGHT, "diverged"),
        (SGD.replace(learning_rate=0.0005), TAUGHT, "still_learning"),
        (SGD.replace(clip_norm=0.001), TAUGHT, "clipped"),
        (jn.Recipe(model=SMALL, weight_decay=3, epochs=500), XOR, "too_much_decay"),
        (
            jn.Recipe(model=SMALL, loss="mse", epochs=50),
            jn.Task(large, 30, setup=teacher),
            "unscaled",
        ),
    ],
)
def test_causes_that_need_no_layers_are_found_and_mended(recipe, data, cause):
    found = jn.diagnose(jn.sweep(recipe, data, 12))
    typical = found[found["cause"] == cause]
    assert len(typical) >= 9
    assert typical["helped"].min() >= 0.5
    assert recipe.replace(**typical["changes"].iloc[0]).model is recipe.model
    assert found["dead_share"].isna().all()


@pytest.mark.slow
def test_each_run_is_judged_by_its_own_rows_and_knobs_keep_their_columns(result):
    rows = [0, 1, 25]
    found = jn.diagnose(result, rows, trials=False)
    assert list(found["guessing_loss"]) == pytest.approx([result.data(r).y.var() for r in rows])
    assert list(found["knob_pull"]) == [0, 0, 0]


@pytest.mark.slow
def test_stopped_runs_are_no_failures_and_masked_units_are_not_dead():
    recipe = jn.Recipe(activation="relu", epochs=20)
    stopped = jn.sweep(recipe, XOR, 6, until=lambda scores: scores["loss"] < 10)
    assert set(jn.diagnose(stopped)["cause"]) == {"stopped"}

    start = jax.tree.map(lambda array: abs(array) + 0.1, stopped.start([0, 1, 2]))
    mask = jax.tree.map(lambda array: np.ones(array.shape), start)
    mask.layers[0].weights[..., 3:] = mask.layers[0].bias[..., 3:] = 0
    masked = jn.sweep(recipe.replace(epochs=1), XOR, 3, start=start, mask=mask)
    found = jn.diagnose(masked)
    assert list(found["dead_share"]) == [0, 0, 0]
    assert found["helped"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "data"),
    [
        (SGD.replace(optimizer="adam", epochs=200, knobs={"noise": 0.0}), TAUGHT),
        (SGD.replace(learning_rate=0.01, epochs=1000), jn.Task(draw, 1, setup=teacher, fresh=True)),
        (jn.Recipe(model=LINE, epochs=300), jn.Task(noisy_side, 200)),
    ],
    ids=["exact", "online", "noisy classes"],
)
def test_runs_that_are_as_good_as_the_data_allows_are_no_failures(recipe, data):
    assert jn.findings(jn.sweep(recipe, data, 16)).cause is None


@pytest.mark.slow
def test_a_remedy_hasnt_helped_if_the_held_out_rows_pay_for_it():
    # More epochs would fit the noise.
    recipe = jn.Recipe(hidden=32, loss="mse", learning_rate=0.01, epochs=150, knobs={"noise": 1.0})
    alone, judged = (jn.sweep(recipe, TAUGHT, 16, test=test) for test in (None, jn.Task(draw, 200)))
    longer = [
        sum("epochs" in c and c["epochs"] > 150 for c in found["changes"][found["helped"] > 0])
        for found in map(jn.diagnose, (alone, judged))
    ]
    assert longer[0] > 8
    assert longer[1] == 0


@pytest.mark.slow
def test_a_crushing_penalty_and_a_start_of_zeros_are_named():
    recipe = SGD.replace(penalty=ridge, knobs={"pull": 8.0, "noise": 0.0})
    found = jn.diagnose(jn.sweep(recipe, TAUGHT, 8, tolerance=0.2))
    assert found["changes"][0] == {"pull": 0.008}
    zeros = jn.Model(lambda key: jnp.zeros((2, 2)), lambda w, x: jnp.tanh(x @ w[0]) * w[1, 0])
    found = jn.diagnose(jn.sweep(SGD.replace(model=zeros), TAUGHT, 2))
    assert "init draw random weights" in found["remedy"][0]
