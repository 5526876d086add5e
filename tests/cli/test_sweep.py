import importlib
import os
import re
import sys
from unittest.mock import Mock

import pandas as pd
import pytest
from helpers import run_python

import jaxnet as jn
from jaxnet.cli.recipe_flags import optax_optimizers
from jaxnet.engine.tile import Tile


@pytest.mark.slow
def test_a_grid_with_its_files_and_a_replay(run, tmp_path):
    status, output, errors = run(
        "sweep xor --hidden 2 --hidden 4,4 --epochs 300 --seeds 20 --optimizer lion "
        "--learning-rate 0.01 --csv runs.csv --report r.html --out r.jaxnet --checkpoint folder"
    )
    assert (status, errors) == (0, "")
    assert "40 runs: 2 settings x 20 seeds" in output
    runs, saved = pd.read_csv("runs.csv"), jn.load("r.jaxnet", optax_optimizers())
    assert output.endswith(f"\n\n{jn.findings(saved)}\n")
    assert runs["hidden"].unique().tolist() == ["(2,)", "(4, 4)"]
    assert runs["solved"].tolist() == saved.runs["solved"].tolist()
    assert "jaxnet sweep xor --hidden 2" in (tmp_path / "r.html").read_text("utf-8")
    assert list((tmp_path / "folder").iterdir())

    status, output, _ = run("replay r.jaxnet --seed 17")
    assert status == 0
    assert "Row 37: hidden=4,4, seed=17" in output
    assert f"{saved.runs['loss'][37]:.4g}" in output
    assert "they go from 0 to 19" in run("replay r.jaxnet --seed 99")[2]


def test_every_recipe_field_is_a_flag_and_help_needs_no_jax():
    script = "import sys; from jaxnet.cli.main import main; main(['sweep', '--help']); "
    output = run_python("-c", script + "print({'jax', 'pandas', 'numpy'} & set(sys.modules))")
    for field in jn.Recipe().in_use:
        assert f"--{field.replace('_', '-')} " in output
    assert "Examples:" in output
    assert output.endswith("set()\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep xro", "choose from xor"),
        ("sweep xor:3", "size"),
        (f"sweep spirals:{10**30}", "size"),
        ("sweep xor --hiden 2", "--hidden"),
        ("sweep xor --hidden two", "16,16"),
        ("sweep xor --epochs many", "--epochs"),
        ("sweep xor --activation rleu", "relu"),
        ("sweep xor --momentum 0.9", "would ignore"),
        ("sweep xor --device tpu", "no TPU"),
        ("sweep xor --backend llvm", "auto, kernel, xla"),
        ("sweep xor --backend kernel --dtype float64", "a kernel can't have float64"),
        ("sweep sine --loss bce", "mse for numbers"),
        ("sweep xor --csv nowhere/runs.csv", "no folder nowhere"),
        ("sweep xor --csv same --out same", "overwrite"),
        ("sweep xor --checkpoint same --out same", "is a folder"),
        ("sweep table.csv", "--target"),
        ("sweep xor --ignore x", "--target"),
        ("sweep table.csv --target y --group x", "--folds"),
        ("sweep table.csv --target y --csv table.csv", "overwrite"),
        ("replay table.csv --seed 1", "not saved by jaxnet"),
        ("replay missing --seed 1", "no file"),
        ("replay table.csv", "--seed"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run, tmp_path, line, message):
    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_without_the_extra_a_table_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    for name in [name for name in sys.modules if re.match(r"jaxnet\.(tabular|estimators)", name)]:
        monkeypatch.delitem(sys.modules, name)
    for line in ("sweep table.csv --target y", "fit table.csv --target y", "predict m table.csv"):
        status, _, errors = run(line)
        assert (status, "pip install '.[tabular]'" in errors) == (2, True)
    with pytest.raises(ImportError, match="tabular extra"):
        importlib.import_module("jaxnet.estimators")


def test_ctrl_c_keeps_the_finished_runs_beside_the_earlier_files(run, tmp_path, monkeypatch):
    result = jn.sweep(jn.Recipe(epochs=1), jn.datasets.parity(3), 2, keep_nets=False, record_at=[])

    def interrupt(*_, **__):
        raise jn.SweepInterrupted(result)

    monkeypatch.setattr(jn, "sweep", interrupt)
    status, _, errors = run("sweep xor --csv a.csv --report a.html")
    assert status == 130
    kept = ["a.partial.csv", "a.partial.jaxnet"]
    assert sorted(path.name for path in tmp_path.iterdir()) == kept
    assert all(word in errors for word in (*kept, "--checkpoint"))
    assert jn.load("a.partial.jaxnet").runs.equals(result.runs)


def test_ctrl_c_saves_the_progress_of_a_long_sweep(run, tmp_path, monkeypatch):
    def cut_short(self, train=Tile.train):
        yield next(train(self))
        raise KeyboardInterrupt

    monkeypatch.setattr("jaxnet.cli.sweep._SECONDS_WORTH_SAVING", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(Tile, "train", cut_short)
        status, _, errors = run("sweep xor --seeds 3")
    folder = tmp_path / errors.split("--checkpoint ")[1].strip()
    assert (status, any(folder.glob("*tile*"))) == (130, True)
    assert "3 runs" in run(f"sweep xor --seeds 3 --checkpoint {folder.name}")[1]


@pytest.mark.skipif(os.name != "posix", reason="POSIX pipes")
def test_ctrl_c_sends_the_finished_runs_to_a_pipe_under_its_own_name(run, tmp_path, monkeypatch):
    result = jn.sweep(jn.Recipe(epochs=2), jn.datasets.xor(), 10)
    monkeypatch.setattr(jn, "sweep", Mock(side_effect=jn.SweepInterrupted(result)))
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert run("sweep xor --csv pipe")[0] == 130
        assert len(reader.readlines()) == 11
    assert [path.name for path in tmp_path.iterdir()] == ["pipe"]


@pytest.mark.slow
def test_a_table_says_what_it_left_out_and_keeps_groups_whole(run, tmp_path):
    rows = [f"{row},{row % 6},{row * 7 % 11},{row % 5},{row**2}" for row in range(30)]
    (tmp_path / "table.csv").write_text("\n".join(["id,bed,size,late,y", *rows, "30,0,0,0,"]))
    flags = "--target y --ignore late --group bed --folds 6 --epochs 1 --seeds 1 --out r"
    status, _, errors = run(f"sweep table.csv {flags}")
    assert status == 0, errors
    assert "Left out column 'id': an identifier.\n" in errors
    assert "Left out 1 of 31 rows: no 'y'.\n" in errors
    result = jn.load("r")
    assert result.data(0).x.shape == (25, 1)
    assert [len(set(fold.test % 6)) for fold in result.plan.folds[0]] == [1] * 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("sine --dtype float64 --tolerance 0.5", "solved"),
        ("modular_addition:5 --batch-size 8 --shuffle no --clip-norm 1", "median accuracy"),
        ("table.csv --target Kind --folds 3", "median test_accuracy"),
    ],
)
def test_other_data(run, tmp_path, line, column):
    rows = [f"{size},5;{'big' if size > 20 else 'small'}" for size in range(40)]
    (tmp_path / "table.csv").write_text("\n".join(["size;kind", *rows]))
    status, output, errors = run(f"sweep {line} --epochs 30 --seeds 3 --report r.html --out r")
    assert status == 0, errors
    assert column in output
    assert run("replay r --row 0")[0] == 0
