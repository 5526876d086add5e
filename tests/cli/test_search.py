"""`jaxnet search`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform, uniform

import jaxnet as jn


@pytest.mark.slow
def test_it_prints_what_python_does_and_writes_its_outputs(run):
    flags = "--learning-rate 1e-4..1 --init-scale 1..2 --hidden 2 --hidden 3 --epochs 50 --runs 600"
    status, output, _ = run(f"search xor {flags} --csv runs.csv --out best --report page.html")
    space = {"hidden": [2, 3], "init_scale": uniform(1, 1), "learning_rate": loguniform(1e-4, 1)}
    found = jn.search(jn.Recipe(hidden=2, epochs=50), jn.datasets.xor(), space=space, runs=600)
    assert (status, output) == (0, f"{found}\n")
    assert (len(pd.read_csv("runs.csv")), len(jn.load("best"))) == (len(found), len(found.result))
    assert "jaxnet search xor" in Path("page.html").read_text("utf-8")


def test_a_file_of_ones_own(run):
    Path("study.py").write_text("def aim(key, x=0.0):\n    return {'miss': abs(x - 3.5)}\n")
    output = run("search study.py:aim --set x=1..9 --minimize miss --runs 2000")[1]
    assert float(output.split("x=")[1].split(",")[0]) == pytest.approx(3.5, abs=0.05)


@pytest.mark.slow
def test_a_table_with_folds(run):
    pytest.importorskip("python_calamine", reason="needs the tabular extra")
    x = np.random.default_rng(0).normal(size=(150, 2))
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.prod(1)}).to_csv("table.csv", index=False)
    flags = "--target y --folds 4 --learning-rate 1e-5..1 --epochs 200 --runs 900"
    output = run(f"search table.csv {flags}")[1]
    assert float(output.split("test_loss of ")[1].split()[0]) < 0.2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search xor", "say what to search"),
        ("search xor --learning-rate 1..0.1", "LOW..HIGH"),
        ("search xor --learning-rate 0.1..1 --learning-rate 2", "not both"),
        ("sweep xor --learning-rate 0.1..1", "takes a number"),
    ],
)
def test_a_mistake_names_its_cause(run, command, message):
    status, _, errors = run(command)
    assert (status, message in errors) == (2, True)
