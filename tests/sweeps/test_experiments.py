"""All that is around a run works for an experiment: files, checkpoints, verdicts and pictures."""

import collections
import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import walks
from matplotlib import pyplot
from walks import DESCENT

import jaxnet as jn
from jaxnet.engine import tile

GRID = {"rate": [0.01, 0.2], "noise": [0.05, 0.1]}


@pytest.fixture(scope="module")
def result():
    return jn.sweep(DESCENT, seeds=30, grid=GRID, minimize="error", maximize="moves")


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.runs, second.runs, check_exact=True)
    assert list(first.curves) == list(second.curves)
    np.testing.assert_equal(first.curves, second.curves)
    chex.assert_trees_all_equal(first.state(first.runs), second.state(second.runs))


def test_a_saved_result_opens_without_its_functions(result, tmp_path):
    bare = jn.sweep(walks.run, seeds=3, grid={"shape": ["round", "square"]})
    for each in (result, bare):
        jn.save(tmp_path / "saved", each)
        jn.save(tmp_path / "again", jn.load(tmp_path / "saved"))
        loaded = jn.load(tmp_path / "again")
        assert_same(loaded, each)
        assert (repr(loaded), loaded.metrics) == (repr(each), each.metrics)
        assert loaded.steps.tolist() == each.steps.tolist()
    assert len(loaded.where(rate=0.1)) == 6


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Line:
    slope: jax.Array


def test_a_users_types_come_back_as_named_tuples_or_with_their_functions(tmp_path):
    def init(key, *, data):
        line = Line(jnp.ones(data["x"].shape[1]))
        return line, optax.adam(0.1).init(line), collections.OrderedDict(b=1, a=2)

    experiment = jn.Experiment(init, lambda state, key: (state, None), steps=1, name="still")
    result = jn.sweep(experiment, {"x": np.ones((5, 2))}, 2)
    jn.save(tmp_path / "saved", result)
    line, (adam, _), ordered = jn.load(tmp_path / "saved").state(1)
    assert (line.slope.tolist(), adam.mu.slope.shape, ordered) == ([1, 1], (2,), {"b": 1, "a": 2})
    chex.assert_trees_all_equal(jn.load(tmp_path / "saved", [experiment]).state(1), result.state(1))
    with pytest.raises(ValueError, match="'still' now keeps other arrays"):
        jn.load(tmp_path / "saved", [experiment.replace(keep=lambda state: state[0])]).state(1)


@pytest.mark.parametrize("had_folder", [True, False])
def test_a_half_done_run_goes_on_to_the_same_result(result, tmp_path, monkeypatch, had_folder):
    call = {"seeds": 30, "grid": GRID, "minimize": "error", "maximize": "moves"}
    train, next_stops, firsts = tile.Tile.train, tile.Tile._next_stops, []

    def interrupt_between_records(self):
        for _ in train(self):
            if self.snapshot.step == 21:
                raise KeyboardInterrupt
            yield

    with monkeypatch.context() as patch:
        patch.setattr(tile, "_CALL_SECONDS", 0)
        patch.setattr(tile.Tile, "train", interrupt_between_records)
        with pytest.raises(jn.SweepInterrupted) as stopped:
            jn.sweep(DESCENT, **call, checkpoint=tmp_path if had_folder else None)
    if not had_folder:
        stopped.value.save_checkpoint(tmp_path)
    monkeypatch.setattr(
        tile.Tile, "_next_stops", lambda self, now: firsts.append(now.step) or next_stops(self, now)
    )
    assert_same(jn.sweep(DESCENT, **call, checkpoint=tmp_path), result)
    assert 21 in firsts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"data": np.array([1.0, 3.0])}, "its data"),
        ({"start": 1.0}, "its start"),
        ({"grid": {"steps": [4]}}, "its experiment or grid"),
        ({"keep_best": True, "minimize": "value"}, "records or keeps"),
        ({"stride": 2.0}, "your own functions"),
        ({"name": "other"}, "your own functions"),
    ],
)
def test_the_checkpoint_of_another_sweep_is_refused(change, part, tmp_path):
    def sweep(stride=1.0, name="value", **options):
        def step(total, key, *, data):
            return total + stride * data.sum(), {name: total}

        options = {"data": np.ones(2), "start": 0.0, "seeds": 2, "checkpoint": tmp_path} | options
        return jn.sweep(jn.Experiment(lambda key: 0.0, step, steps=3), **options)

    assert_same(sweep(), sweep())
    with pytest.raises(ValueError, match=part):
        sweep(**change)


def test_verdicts_go_by_the_first_metric_and_its_direction(result):
    slow, quick = ({"rate": rate, "noise": 0.05} for rate in GRID["rate"])
    comparison = jn.compare(result, quick, slow)
    means = [result.runs["error"][result.where(**side)].mean() for side in (quick, slow)]
    assert comparison.difference == pytest.approx(means[0] - means[1], rel=1e-5)
    assert "is better than" in repr(comparison)
    assert "is lower than" in repr(jn.compare(result, quick, slow, "size"))
    assert jn.findings(result).best == quick
    summary = result.summary()
    assert (
        summary["solved_rate"].tolist()
        == result.runs["solved"].to_numpy().reshape(4, 30).mean(1).tolist()
    )
    assert (summary["solved_low"] < summary["solved_high"]).all()
    with pytest.raises(TypeError, match="networks of a Recipe"):
        jn.diagnose(result)


@pytest.mark.slow
def test_pictures_and_the_report(result, tmp_path):
    first = jn.plot_curves(result)
    assert (first.get_ylabel(), first.get_yscale(), len(first.figure.axes)) == ("error", "log", 4)
    image = jn.plot_heatmap(result, "rate", "noise").images[0].get_array()
    assert image[0, 0] == pytest.approx(result.summary()["error_median"][0])
    assert len(jn.plot_search(result)) == 2
    assert jn.plot_solved(result).get_ylabel() == "solved"
    bare = jn.sweep(walks.run, seeds=8, grid={"rate": [0.01, 0.2]}, maximize="near")
    assert len(jn.plot_curves(bare).lines[0].get_xdata()) == 20
    pyplot.close("all")

    jn.save(tmp_path / "saved", result)
    lone = jn.sweep(lambda key: {"<b>$x$": jax.random.normal(key)}, seeds=8)
    for each, words in (
        (jn.load(tmp_path / "saved"), "minimize=[&#39;error&#39;]"),
        (bare, "jn.sweep(run, seeds=8"),
        (lone, "&lt;b&gt;"),
    ):
        jn.report(each, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert words in page
        assert "epoch" not in page.partition("<img")[0]
