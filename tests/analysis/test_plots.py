import io
import itertools
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import CLASSIC, XOR
from matplotlib import pyplot
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import jaxnet as jn
from jaxnet.analysis.pictures.drawing import BLUE, CRIMSON, GREEN, ORANGE
from jaxnet.analysis.pictures.field_scale import FieldScale
from jaxnet.analysis.pictures.figures import pictures

NASTY = r"_<script>alert(1)</script> $\oops$"
DESCENT = jn.Recipe(hidden=(4,), loss="mse", optimizer="sgd", epochs=100)

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def result():
    data = {NASTY: XOR, "or": jn.datasets.or_()}
    grid = {"learning_rate": [0.05, 1e-4], "hidden": [(2,)]}
    return jn.sweep(CLASSIC, data, 200, grid, record={"w": lambda net: net.layers[0].weights})


@pytest.fixture(scope="module")
def dense():
    grid = {"learning_rate": np.geomspace(1e-3, 10, 41), "init_scale": np.linspace(0.1, 4, 40)}
    return jn.sweep(DESCENT, XOR, 4, grid)


@pytest.fixture(scope="module")
def search():
    """On number targets, so that nothing is solved."""
    x, random = np.linspace(-1, 1, 8)[:, None], np.random.default_rng(0)
    draws = zip(10 ** random.uniform(-4, 1, 200), random.uniform(0, 0.9, 200), strict=True)
    grid = [{"learning_rate": [rate], "momentum": [momentum]} for rate, momentum in draws]
    return jn.sweep(DESCENT, jn.Dataset(x, np.sin(2 * x)), 5, grid)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def texts(labels):
    return [label.get_text() for label in labels]


def colours_of_runs(ax):
    return Counter(line.get_color() for line in ax.lines if len(line.get_xdata()) > 2)


@slow
def test_each_setting_has_a_panel_of_real_runs_in_their_true_shares(result):
    first = jn.plot_curves(result)
    assert first is first.figure.axes[0]
    assert len(first.figure.axes) == 4
    assert "hidden=2" in first.get_title().splitlines()
    rows = result.where(learning_rate=0.05, data=NASTY)
    solved = result.runs["solved"].to_numpy()[rows]
    assert 60 < solved.sum() < 140
    counts = [f"{solved.sum()} solved", f"{(~solved).sum()} failed", "guessing"]
    assert texts(first.get_legend().texts) == counts
    for colour, own in ((BLUE, rows[solved]), (ORANGE, rows[~solved])):
        drawn = [line.get_ydata().tolist() for line in first.lines if line.get_color() == colour]
        assert len(drawn) == round(len(own) / 5)
        assert all(line in result.curves["loss"][own].tolist() for line in drawn)
    levels = [panel.lines[-1].get_ydata()[0] for panel in first.figure.axes[:2]]
    assert levels == pytest.approx([0.693, 0.562], abs=1e-3)


@slow
def test_a_rare_ending_is_still_drawn(ax):
    rare = jn.sweep(CLASSIC.replace(hidden=(5,)), XOR, 2000)
    assert 0 < (~rare.runs["solved"]).sum() < 25
    assert jn.plot_curves(rare, ax=ax) is ax
    assert colours_of_runs(ax) == {BLUE: 40, ORANGE: 1}


@slow
def test_settings_on_one_axes_get_a_median_for_each_ending(result, ax):
    assert jn.plot_curves(result, where={"learning_rate": 0.05}, ax=ax) is ax
    assert ax.figure.axes == [ax]
    for line, solved in zip(ax.lines, (True, False), strict=False):
        rows = result.where(learning_rate=0.05, data=NASTY, solved=solved)
        assert line.get_ydata() == pytest.approx(np.median(result.curves["loss"][rows], axis=0))
        assert line.get_color() == "C0"


@slow
def test_a_record_that_is_an_array_is_drawn_by_element(result):
    where = {"learning_rate": 0.05, "data": "or", "seed": 3}
    (weights,) = result.curves["w"][result.where(**where)]
    assert len(jn.plot_curves(result, "w", where=where).lines) == 4
    (line,) = jn.plot_curves(result, "w", where=where, index=(0, 1)).lines
    assert line.get_ydata().tolist() == weights[:, 0, 1].tolist()
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        jn.plot_curves(result, "w", index=2)


@slow
def test_of_many_settings_the_best_and_the_luckiest_are_shown(dense):
    panels = jn.plot_curves(dense).figure.axes
    legends = {
        panel.get_title().split("\n")[0].partition(": ")[2]: texts(panel.get_legend().texts)
        for panel in panels
    }
    assert len(panels) == 6
    assert legends["best of 1,640"][0] == "4 solved"
    assert legends["luck matters most"][0] == "2 solved"
    assert legends["worst"] == ["4 diverged"]
    assert panels[0].get_ylim()[1] < 100


@slow
def test_number_targets_are_coloured_by_whether_they_beat_guessing(search):
    panels = jn.plot_curves(search).figure.axes
    assert colours_of_runs(panels[0]) == {GREEN: 5}
    assert texts(panels[0].get_legend().texts)[0] == "5 beat guessing"
    slowest = search.runs.loc[search.runs["learning_rate"].idxmin(), "learning_rate"]
    rows = search.where(learning_rate=slowest)
    guessed = np.sum(search.runs["loss"][rows] >= 0.95 * np.var(search.data(0).y))
    drawn = colours_of_runs(jn.plot_curves(search, where={"learning_rate": slowest}))
    assert drawn[ORANGE] == guessed > 0


@slow
def test_solved_rates_are_drawn_in_the_order_of_the_field(result, ax):
    jn.plot_solved(result, "learning_rate", ax=ax)
    rates = result.summary()["solved_rate"]
    assert texts(ax.get_xticklabels()) == ["0.0001", "0.05"]
    assert list(ax.containers[0][0].get_ydata()) == [rates[2], rates[0]]


@slow
def test_the_heat_map_has_each_rate_in_its_cell(result, ax):
    jn.plot_heatmap(result, "learning_rate", "data", ax=ax)
    expected = result.summary()["solved_rate"].to_numpy()[[[2, 0], [3, 1]]]
    assert ax.images[0].get_array().tolist() == expected.tolist()
    with pytest.raises(ValueError, match="fix learning_rate with"):
        jn.plot_heatmap(result, "hidden", "data", ax=ax)


@slow
def test_a_dense_heat_map_marks_divergence_and_keeps_it_off_the_scale(dense, ax):
    shares = dense.runs["diverged"].to_numpy().reshape(41, 40, 4).mean(axis=2).T
    diverged = jn.plot_heatmap(dense, "learning_rate", "init_scale", "diverged")
    assert diverged.images[0].get_array().tolist() == shares.tolist()

    jn.plot_heatmap(dense, "learning_rate", "init_scale", "loss", ax=ax)
    losses, marked = ax.images
    assert losses.get_array().max() > 1e10
    assert isinstance(losses.norm, LogNorm)
    assert losses.norm.vmax <= 2.5
    assert (~marked.get_array().mask).tolist() == (shares >= 0.5).tolist()
    assert len(ax.lines[0].get_xdata()) == np.sum((shares > 0) & (shares < 0.5)) > 0
    assert texts(ax.get_xticklabels()) == ["0.001", "0.01", "0.1", "1", "10"]
    assert ax.get_xticks() == pytest.approx([0, 10, 20, 30, 40])


@slow
def test_a_search_has_every_setting_against_each_field(search):
    rate, momentum = jn.plot_search(search)
    assert (rate.get_xscale(), momentum.get_xscale()) == ("log", "linear")
    summary = search.summary()
    marks = {line.get_marker(): line for line in rate.lines}
    points = np.concatenate([marks[marker].get_xdata() for marker in "o^x" if marker in marks])
    assert sorted(points) == sorted(summary["learning_rate"])
    assert len(marks["x"].get_xdata()) == np.sum(summary["diverged"] >= 3) > 0
    assert marks["x"].get_color() == CRIMSON
    best = search.runs.groupby("learning_rate")["loss"].median().idxmin()
    assert marks["*"].get_xdata().tolist() == [best]
    low, high = rate.get_ylim()
    assert low < summary["loss_median"].min() < marks["x"].get_ydata().max() < high < 100


@slow
def test_a_heat_map_of_a_search_has_dots_at_their_values(search, ax):
    jn.plot_heatmap(search, "learning_rate", "momentum", ax=ax)
    expected = search.summary()[["learning_rate", "momentum"]].to_numpy()
    assert ax.collections[0].get_offsets().data.tolist() == expected.tolist()


@slow
def test_boundaries_put_solved_beside_failed(result):
    endings = [re.search("solved|failed", ax.get_title())[0] for ax in jn.plot_boundaries(result)]
    assert endings == ["solved", "solved", "failed", "failed"]


@slow
@pytest.mark.parametrize(
    ("sweep", "opening"),
    [("result", "with 95% intervals"), ("dense", "over two fields"), ("search", "each field")],
)
def test_the_report_gets_pictures_that_suit_it_and_no_ticks_touch(sweep, opening, request):
    made = list(pictures(request.getfixturevalue(sweep)))
    assert opening in made[0].caption
    for figure, _ in made:
        figure.savefig(io.BytesIO(), format="raw")
        for panel in figure.axes:
            upright = [label for label in panel.get_xticklabels() if not label.get_rotation()]
            boxes = [label.get_window_extent() for label in upright if label.get_text()]
            assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize(
    ("values", "scale", "labels"),
    [
        ([(16, 16), (2,), ()], "linear", ["none", "2", "16,16"]),
        ([0.10001, 0.10002], "linear", ["0.10001", "0.10002"]),
        ([0.0, *np.geomspace(1e-3, 0.1, 9).tolist()], "log", ["0", "0.001", "0.01", "0.1"]),
        ([*np.geomspace(1, 100, 9).tolist(), None], "log", ["None", "1", "10", "100"]),
        ([(2**n,) for n in range(10)], "log", ["1", "10", "100"]),
        (list(range(10, 41)), "linear", ["10", "20", "30", "40"]),
    ],
)
def test_a_field_gets_a_scale_and_ticks_that_suit_its_values(values, scale, labels, ax):
    field = FieldScale(pd.Series(values, dtype=object))
    field.apply_to(ax.xaxis, 32)
    assert (ax.get_xscale(), texts(ax.get_xticklabels())) == (scale, labels)
    assert (np.diff(field.transform(field.positions)) > 0).all()
