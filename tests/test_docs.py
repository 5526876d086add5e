"""The docs' code runs, and prints what the docs say it does."""

import os
import re
import subprocess
import sys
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
        assert float(actual) == pytest.approx(float(expected), abs=3 if percent else 0.02, rel=0.02)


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
