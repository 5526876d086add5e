"""`jaxnet compare runs.csv`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnet as jn

pytest.importorskip("python_calamine", reason="needs the tabular extra")

FLAGS = "--setting algorithm --setting 'step size' --seed seed --maximize eval/reward"
SCORES = np.random.default_rng(0).normal(size=(2, 8)).round(2) + np.array([[1010], [1013]])
LONG = pd.DataFrame(
    {
        "algorithm": np.repeat(["ppo", "sac"], 8),
        "step size": 0.5,
        "seed": np.tile(range(8), 2),
        "eval/reward": SCORES.ravel(),
    }
)


@pytest.mark.parametrize(
    "saved_as",
    [
        {},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"},
        {"sep": "\t", "encoding": "utf-16"},
    ],
)
def test_an_export_gives_the_verdict_that_python_does(run, saved_as):
    frame = LONG.assign(**{"eval/reward": LONG["eval/reward"].where(LONG.index != 2)})
    frame.to_csv("runs.csv", index=False, **saved_as)
    runs = jn.Runs(frame, settings=["algorithm", "step size"], seed="seed", maximize="eval/reward")
    expected = jn.compare(runs, {"algorithm": "sac", "step size": 0.5}, {"algorithm": "ppo"})
    assert run(f"compare runs.csv {FLAGS} 'algorithm=sac,step size=0.5' algorithm=ppo")[:2] == (
        0,
        f"{expected}\n",
    )
    assert run(f"compare runs.csv {FLAGS}")[:2] == (0, f"{jn.findings(runs)}\n")


def test_a_column_for_each_setting_may_be_shorter_than_another(run):
    wide = pd.DataFrame({"ppo": SCORES[0], "sac": [*SCORES[1, :6], None, None]})
    wide.to_csv("wide.csv")
    status, output, errors = run("compare wide.csv --maximize reward setting=sac setting=ppo")
    assert (status, "is better" in output, "6 and 8 unpaired runs" in output) == (0, True, True)
    assert "'sac' ends 2 rows early" in errors
    wide.rename_axis("Seed").to_csv("wide.csv")
    assert "2 failed runs" in run("compare wide.csv --maximize reward")[1]


@pytest.mark.parametrize("written", ["-inf", "inf", "-Infinity", "NaN"])
def test_a_score_that_blew_up_is_a_failed_run(run, written):
    LONG.astype(str).replace(str(SCORES[0, 1]), written).to_csv("runs.csv", index=False)
    assert "1 of 16 runs failed" in run(f"compare runs.csv {FLAGS}")[1]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
@pytest.mark.parametrize("sides", ["", "setting=Łódź setting=ppo"])
def test_a_name_that_the_terminal_cannot_show_is_escaped(run, monkeypatch, encoding, sides):
    pd.DataFrame({"ppo": SCORES[0], "Łódź": SCORES[1]}).to_csv("wide.csv", index=False)
    terminal = io.TextIOWrapper(io.BytesIO(), encoding)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", terminal)
        assert run(f"compare wide.csv --maximize reward {sides}")[0] == 0
    assert rb"setting=\u0141" in terminal.buffer.getvalue()


@pytest.mark.slow
def test_the_report(run):
    LONG.to_csv("runs.csv")
    assert run(f"compare runs.csv {FLAGS} --report page.html")[0] == 0
    assert "The best of 2 settings is algorithm=sac" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("frame", "flags", "message"),
    [
        (LONG, FLAGS.replace("--seed seed", "--seed trial"), "trial"),
        (LONG.astype(str).replace(str(SCORES[0, 1]), "crashed"), FLAGS, "crashed"),
        (
            LONG,
            "--setting 'step size' --seed seed --maximize eval/reward",
            "'algorithm' tells them",
        ),
        (LONG.query("seed < 3"), f"{FLAGS} algorithm=sac algorithm=ppo", "at least 5 seeds"),
        (LONG, "--maximize eval/reward", "with --setting"),
        (LONG, "", "pass it as --setting"),
    ],
)
def test_a_mistake_names_its_cause(run, frame, flags, message):
    frame.to_csv("runs.csv", index=False)
    status, output, errors = run(f"compare runs.csv {flags}")
    assert (status, output) == (2, "")
    assert message in errors.splitlines()[-1]
