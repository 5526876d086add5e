"""The docs' Python runs, and prints what the docs say it does."""

import re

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


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("tutorial", "sweeps", "own-models", "compiler")),
        *(f"docs/{name}.md" for name in ("analysis", "diagnosis", "pictures")),
    ],
)
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pattern = r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    blocks, names = re.findall(pattern, (ROOT / page).read_text(encoding="utf-8"), re.DOTALL), {}
    assert blocks
    for code, documented in blocks:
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
                assert anchor in [heading.replace(" ", "-") for heading in headings]
