import html
import re

import pytest
from helpers import CLASSIC, KEY, XOR

import jaxnet as jn

pytestmark = pytest.mark.slow

NASTY = r"_<script>alert(1)</script> $\oops$"


@pytest.fixture(scope="module")
def result():
    data = {NASTY: XOR, "or": jn.datasets.or_()}
    return jn.sweep(CLASSIC.replace(hidden=(2,)), data, 20, {"learning_rate": [0.05, 1e-4]})


def test_the_page_is_self_contained_and_names_stay_text(result, tmp_path):
    jn.report(result, tmp_path / "page.html", title=NASTY)
    page = (tmp_path / "page.html").read_text("utf-8")
    for text in (page, result._repr_html_()):
        assert "<script" not in text
        assert "&lt;script&gt;" in text
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 4
    for expected in (
        "stuck",
        "still learning",
        "seeds=20",
        "epochs=2000",
        result.environment["jax"],
    ):
        assert expected in page


def test_the_page_opens_with_the_findings(result, tmp_path):
    jn.report(result, tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert page.index(jn.findings(result).paragraphs[0]) < page.index("<table>")


def test_the_page_tells_of_the_starting_network(tmp_path):
    start = jn.init(KEY, (2, 2, 1), "tanh", "sigmoid")
    result = jn.sweep(jn.Recipe(hidden=(64,), activation="relu", epochs=3), XOR, 2, start=start)
    jn.report(result, tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert "2-2-1: tanh, sigmoid" in page
    assert "(64,)" not in page
    assert "'relu'" not in page
