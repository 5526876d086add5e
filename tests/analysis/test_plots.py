import re

import numpy as np
import pytest
from helpers import CLASSIC, XOR
from matplotlib import pyplot
from matplotlib.figure import Figure

import jaxnet as jn

pytestmark = pytest.mark.slow

NASTY = r"_<script>alert(1)</script> $\oops$"


@pytest.fixture(scope="module")
def result():
    data = {NASTY: XOR, "or": jn.datasets.or_()}
    return jn.sweep(CLASSIC.replace(hidden=(2,)), data, 20, {"learning_rate": [0.05, 1e-4]})


@pytest.fixture
def ax():
    return Figure().subplots()


def test_curves_show_the_median_and_the_level_of_guessing(result, ax):
    assert jn.plot_curves(result, where={"learning_rate": 0.05}, ax=ax) is ax
    rows = result.where(learning_rate=0.05, data="or")
    ranked = np.sort(result.curves["loss"][rows], axis=0)
    assert ax.lines[1].get_ydata().tolist() == ranked[10].tolist()
    assert [line.get_ydata()[0] for line in ax.lines[2:]] == [0.562, 0.693]
    assert len(ax.get_legend().texts) == 4


def test_solved_rates_are_drawn_in_the_order_of_the_field(result, ax):
    jn.plot_solved(result, "learning_rate", ax=ax)
    rates = result.summary()["solved_rate"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.0001", "0.05"]
    assert list(ax.containers[0][0].get_ydata()) == [rates[2], rates[0]]


def test_the_heat_map_has_each_rate_in_its_cell(result, ax):
    jn.plot_heatmap(result, "learning_rate", "data", ax=ax)
    expected = result.summary()["solved_rate"].to_numpy()[[[2, 0], [3, 1]]]
    assert ax.images[0].get_array().tolist() == expected.tolist()
    with pytest.raises(ValueError, match="learning_rate, data"):
        jn.plot_heatmap(result, "hidden", "data", ax=ax)


def test_boundaries_put_solved_beside_failed(result):
    axes = jn.plot_boundaries(result)
    pyplot.close("all")
    endings = [re.search("solved|failed", ax.get_title())[0] for ax in axes]
    assert endings == ["solved", "solved", "failed", "failed"]
