"""`jaxnet sweep study.py:NAME`."""

from pathlib import Path

import pandas as pd
import pytest

import jaxnet as jn

STUDY = """
import jax
import jaxnet as jn

def step(total, key, *, data, stride=1.0, widths=(1,), mode="up"):
    return total + data["unit"] * stride * sum(widths) + 0.1 * jax.random.normal(key), None

experiment = jn.Experiment(lambda key: 0.0, step, lambda total: {"total": total}, steps=4)
units = {"unit": 2.0}
if __name__ == "__main__":
    raise SystemExit("ran as a script")
"""


@pytest.fixture(autouse=True)
def study(run):
    Path("study.py").write_text(STUDY)
    Path("broken.py").write_text("x = 1\nx.missing\n")


def test_an_experiment_is_swept_saved_compared_and_replayed(run):
    sets = "--set stride=1 --set stride=1.5 --set widths=2,3 --set steps=10 --set mode=down"
    outputs = "--out study.jaxnet --csv runs.csv"
    status, output, _ = run(
        f"sweep study.py:experiment --data units {sets} --maximize total {outputs}"
    )
    assert status == 0
    assert "The best of 2 settings is stride=1.5, widths=2,3, steps=10, mode=down" in output
    means = pd.read_csv("runs.csv").groupby("stride")["total"].mean()
    assert means.tolist() == pytest.approx([100, 150], abs=0.2)
    assert jn.load("study.jaxnet").state(0) == pytest.approx(100, abs=2)
    assert "is worse than" in run("compare study.jaxnet stride=1 stride=1.5")[1]
    assert "total" in run("replay study.jaxnet --seed 3")[1]
    assert "only MLPs" in run("export study.jaxnet")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("study.py", "study.py:experiment"),
        ("study.py:other", "defines no 'other', only jax, jn, step"),
        ("absent.py:run", "no file absent.py"),
        ("broken.py:run", "broken.py, line 2, raised AttributeError"),
        ("study.py:experiment", "'step' needs 'data'"),
        ("study.py:experiment --set stride", "KNOB=VALUE"),
        ("study.py:experiment --set strid=1", "unknown grid key 'strid'"),
        ("study.py:experiment --folds 3", "only a Recipe can use folds"),
        ("study.py:experiment --csv study.py", "would overwrite"),
        ("xor --set epochs=1", "for a file of your own"),
    ],
)
def test_a_mistake_is_one_line(run, command, message):
    status, _, errors = run(f"sweep {command}")
    assert (status, errors.count("\n"), message in errors) == (2, 1, True), errors


SCRIPT = """
import argparse
import jax

parser = argparse.ArgumentParser()
parser.add_argument("--scale", default=1.0)
scale = parser.parse_args().scale

def train(key, rate=1.0, epochs=1):
    return {"score": scale * epochs - (rate - 1) ** 2 + 0.01 * jax.random.normal(key)}
"""


def test_a_script_may_parse_its_own_arguments_and_a_fixed_value_holds_for_the_start(run):
    Path("script.py").write_text(SCRIPT)
    flags = "--set rate=0.99..1.01 --set epochs=40 --runs 300 --maximize score --out found.jaxnet"
    status, _, errors = run(f"search script.py:train {flags}")
    assert status == 0, errors
    assert jn.load("found.jaxnet").runs["score"].to_numpy() == pytest.approx(40, abs=0.1)
