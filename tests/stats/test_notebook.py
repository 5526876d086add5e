"""How comparisons and findings show in a Jupyter notebook."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import jaxnet as jn

NAME, METRIC = "<script>alert(1)</script>" + "x" * 60, "<b>reward</b>"


@pytest.fixture
def runs():
    scores = [*np.linspace(5, 6, 20), np.nan, *np.linspace(1, 2, 19)]
    table = pd.DataFrame({"setting": np.repeat([NAME, "old"], 20), METRIC: scores})
    return jn.Runs(table, settings="setting", maximize=METRIC)


def texts_of(tag, page):
    return [html.unescape(text) for text in re.findall(f"<{tag}[^>]*>([^<]*)</{tag}>", page)]


def test_a_comparison_is_its_sentence_over_an_escaped_table(runs):
    comparison = jn.compare(runs, {"setting": NAME}, {"setting": "old"})
    page = comparison._repr_html_()
    assert not re.search("<script|<b>", page)
    assert texts_of("p", page) == [str(comparison)]
    assert page.index("</p>") < page.index("<table")
    a, b, difference, wins = np.reshape(texts_of("td", page), (4, 3)).tolist()
    assert (a[0], b[0]) == (f"a: setting={NAME}", "b: setting=old")
    expected = comparison.mean_a, comparison.mean_b, comparison.difference
    assert [float(row[1]) for row in (a, b, difference)] == pytest.approx(expected, abs=0.01)
    assert f"95% interval {difference[2]}," in str(comparison)
    assert f"{wins[1]} of the time ({wins[2]})" in str(comparison)


def test_findings_are_escaped_paragraphs(runs):
    found = jn.findings(runs)
    page = found._repr_html_()
    assert not re.search("<script|<b>", page)
    assert texts_of("p", page) == [found.verdict, "1 of 40 runs failed."]
