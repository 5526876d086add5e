import errno
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import psutil
import pytest
import safetensors.numpy
from helpers import start_python

import jaxnet as jn
from jaxnet.system import memory

QUICK = "sweep xor --epochs 2 --seeds 10"
TABLE = "x,y\n" + "".join(f"{row * 7 % 41},{row * 7 % 41 > 20}\n" for row in range(40))
PROGRAM = "import sys; from jaxnet.cli.main import run; sys.exit(run())"


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("sweep table.csv --target carry --target sum --hidden none", "--target"),
        ("sweep xor --seeds 2 --seeds=3", "--seeds"),
        ("sweep xor --keep-nets --no-keep-nets", "--keep-nets"),
        ("fit table.csv --target y --out a --out b", "--out"),
        ("predict model table.csv --sheet a --sheet b", "--sheet"),
        ("replay result --seed 1 --seed 2", "--seed"),
        ("compare result hidden=2 hidden=3 --metric loss --metric solved", "--metric"),
    ],
)
def test_a_flag_of_one_value_is_refused_twice(run, line, flag):
    status, _, errors = run(line)
    assert status == 2
    assert errors.startswith(f"jaxnet: {flag}")
    assert errors.endswith("only once, not 2 times\n")


@pytest.mark.parametrize(
    ("place", "broken", "line"),
    [
        (
            "jaxnet.tabular.reading.files.delimited._split",
            lambda *_: [()],
            "fit table.csv --target y",
        ),
        ("jaxnet.cli.arguments.built_in", lambda: None, QUICK),
        ("jaxnet.cli.arguments.built_in", lambda *_: (), QUICK),
        ("jaxnet.sweep", lambda *_, **__: np.stack([]), QUICK),
        ("jaxnet.sweep", lambda *_, **__: {}["key"], QUICK),
    ],
    ids=["passed on", "our call", "our unpacking", "a library's refusal", "another kind"],
)
def test_a_bug_is_told_apart_from_a_mistake(run, monkeypatch, place, broken, line):
    Path("table.csv").write_text(TABLE)
    monkeypatch.setattr(place, broken)
    status, _, errors = run(line)
    assert status == 70
    assert errors.startswith("Traceback")
    assert "a bug in jaxnet" in errors


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        RuntimeError("can't start new thread"),
        jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 8 GiB\nand pages of buffers"),
    ],
)
def test_running_out_of_memory_is_one_line(run, monkeypatch, error):
    monkeypatch.setattr("jaxnet.engine.tile.Tile.train", raising(error))
    status, _, errors = run(QUICK)
    assert (status, errors.count("\n")) == (2, 1)
    assert errors.startswith("jaxnet: out of memory")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these")
@pytest.mark.parametrize(("kind", "use"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
@pytest.mark.parametrize(("left", "message"), [(2**20, "to start"), (2**29, "runs need about")])
def test_ulimit_is_respected(run, monkeypatch, kind, use, left, message):
    monkeypatch.setattr(memory, "count_cores", lambda: 1)
    memory.check_memory_to_start.cache_clear()
    limit = getattr(psutil.Process().memory_info(), use) + left
    limits = {getattr(psutil, kind): (limit, limit)}
    none = (psutil.RLIM_INFINITY,) * 2
    monkeypatch.setattr(psutil.Process, "rlimit", lambda _, asked: limits.get(asked, none))
    status, _, errors = run("sweep xor --epochs 2 --seeds 3000000")
    assert (status, "MiB is available" in errors, message in errors) == (2, True, True)


def test_a_full_disk_for_one_output_leaves_the_others(run, monkeypatch):
    full = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr(safetensors.numpy, "save_file", raising(full))
    monkeypatch.setattr(jn, "findings", raising(full))
    monkeypatch.setattr(jn, "report", lambda _, path: path.touch())
    status, output, errors = run(f"{QUICK} --out result --csv runs.csv --report page.html")
    assert (status, errors.count("\n")) == (2, 1)
    assert "can't write result: No space left" in errors
    assert "10 runs" in output
    assert len(pd.read_csv("runs.csv")) == 10
    assert Path("page.html").exists()


@pytest.mark.slow
def test_a_model_that_cannot_be_saved_still_gets_its_report(run, monkeypatch):
    Path("table.csv").write_text(TABLE)
    monkeypatch.setattr(safetensors.numpy, "save_file", raising(OSError("No space left")))
    flags = "--target y --folds 3 --steps 32 --out model --report page.html"
    status, output, errors = run(f"fit table.csv {flags}")
    assert (status, errors) == (2, "jaxnet: can't write model: No space left\n")
    assert output.endswith("Wrote the report to page.html.\n")


def test_ctrl_c_while_saving_waits_for_the_files(run, monkeypatch):
    save, before = jn.save, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(
        jn, "save", lambda *given: signal.raise_signal(signal.SIGINT) or save(*given)
    )
    status, *_ = run(f"{QUICK} --out result --csv runs.csv")
    signal.signal(signal.SIGINT, before)
    assert status == 130
    assert len(jn.load("result")) == len(pd.read_csv("runs.csv")) == 10


@pytest.mark.slow
def test_an_output_that_is_standard_output_is_added_to_it_and_nothing_else_is(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as appended:
        command = [sys.executable, "-c", PROGRAM, *QUICK.split(), "--no-keep-nets", "--csv", log]
        ended = subprocess.run(command, stdout=appended, stderr=subprocess.PIPE, check=True)
    earlier, header, *rows = log.read_text("utf-8").splitlines()
    assert (earlier, header[:5], len(rows)) == ("earlier", "seed,", 10)
    assert b"10 runs" in ended.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe gives EPIPE only on POSIX")
def test_a_reader_that_leaves_costs_no_output(tmp_path):
    with start_python("-c", PROGRAM, *QUICK.split(), "--out", tmp_path / "result") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert len(jn.load(tmp_path / "result")) == 10
