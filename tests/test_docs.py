"""The docs' code runs, and prints what the docs say it does."""

import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from helpers import ROOT
from matplotlib import pyplot

NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def assert_same_but_for_luck(printed, documented):
    """Rounding differs among machines, and changes the fate of a few seeds."""
    assert re.sub(NUMBER, "#", printed).split() == re.sub(NUMBER, "#", documented).split()
    pairs = zip(*(re.findall(f"({NUMBER})(%?)", t) for t in (printed, documented)), strict=True)
    for (actual, percent), (expected, _) in pairs:
        last_digit = 10.0 ** Decimal(expected).as_tuple().exponent if "." in expected else 0
        allowed = 1.5 if percent else max(0.02 * abs(float(expected)), 1.01 * last_digit)
        assert abs(float(actual) - float(expected)) <= allowed, f"{actual} is not {expected}"


def test_a_small_number_must_match_as_closely_as_a_large_one():
    assert_same_but_for_luck("loss 0.00203, 47.9% of 1010", "loss 0.00205, 46.9% of 1000")
    for printed, documented in [("0.012", "0.002"), ("1e-04", "1e-05"), ("50.0%", "46.9%")]:
        with pytest.raises(AssertionError):
            assert_same_but_for_luck(printed, documented)


# Blocks marked `sh` or `py` install something, or need a cluster or a GPU.
BLOCK = re.compile(
    r"^```(python|bash)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL | re.MULTILINE
)
WITH_CODE = {
    page.name: found for page in PAGES if (found := BLOCK.findall(page.read_text("utf-8")))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_CODE)
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code, documented in WITH_CODE[page]:
        if language == "bash":
            subprocess.run(["bash", "-ec", code], check=True)
        else:
            exec(code, names)
        printed = capsys.readouterr().out
        if documented:
            assert_same_but_for_luck(printed, documented)
    pyplot.close("all")


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
                ]
