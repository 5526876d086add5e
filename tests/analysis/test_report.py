import re

import pytest
from helpers import CLASSIC, XOR

import jaxnet as jn

pytestmark = pytest.mark.slow

NASTY = r"_<script>alert(1)</script> $\oops$"


@pytest.fixture(scope="module")
def result():
    data = {NASTY: XOR, "or": jn.datasets.or_()}
    return jn.sweep(CLASSIC.replace(hidden=(2,)), data, 20, {"learning_rate": [0.05, 1e-4]})


def test_the_page_is_self_contained_and_names_stay_text(result, tmp_path):
    jn.report(result, tmp_path / "page.html", title=NASTY)
    page = (tmp_path / "page.html").read_text()
    for html in (page, result._repr_html_()):
        assert "<script" not in html
        assert "&lt;script&gt;" in html
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 4
    for expected in (
        "stuck",
        "still_learning",
        "seeds=20",
        "epochs=2000",
        result.environment["jax"],
    ):
        assert expected in page
